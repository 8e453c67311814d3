// Package split runs a graph on two backends: a device, and a host for the nodes that the device
// doesn't support and the weights that it has no room for.
//
// A node runs where its cache or its weight is, and any other node where the one before it ran.
// Each run of nodes on one side is a program of that side; a graph that is wholly on the device is
// one program, which is called directly.
package split

import (
	"context"
	"errors"
	"sync"

	"github.com/godwit/godwit/compute"
)

// A Side is where a variable lies, or where a node runs.
type Side int

// The sides.
const (
	Device Side = iota
	Host
	// Either is for small variables, such as inputs. They are copied to each side that reads them.
	Either
)

// Backend is a device and a host as one. It is safe for concurrent use if they are.
type Backend struct {
	sides [2]compute.Backend
	place func(variable *compute.Tensor) Side

	lock    sync.Mutex
	watched context.Context
	nodes   [2]int
	closed  bool
}

var _ compute.Backend = (*Backend)(nil)

var errClosed = errors.New("the backend is closed")

// New takes over two backends. Compile asks place about each variable, and only then gives it
// memory on a side. With a nil place, everything that the device supports runs there.
func New(device, host compute.Backend, place func(variable *compute.Tensor) Side) *Backend {
	if place == nil {
		place = func(*compute.Tensor) Side { return Device }
	}
	return &Backend{sides: [2]compute.Backend{device, host}, place: place, watched: context.Background()}
}

// Supports reports whether either side runs the node as it is.
func (b *Backend) Supports(node *compute.Tensor) bool {
	return b.sides[Device].Supports(node) || b.sides[Host].Supports(node)
}

// Watch makes Compile give up between two uploads once ctx is done, until stop is called.
func (b *Backend) Watch(ctx context.Context) (stop func()) {
	b.lock.Lock()
	defer b.lock.Unlock()
	b.watched = ctx
	return func() { b.Watch(context.Background()) }
}

// check returns why the backend can't take more memory, if it can't.
func (b *Backend) check() error {
	b.lock.Lock()
	defer b.lock.Unlock()
	if b.closed {
		return errClosed
	}
	return b.watched.Err()
}

// Nodes returns how many nodes of all the graphs compiled so far run on each side.
func (b *Backend) Nodes() (device, host int) {
	b.lock.Lock()
	defer b.lock.Unlock()
	return b.nodes[Device], b.nodes[Host]
}

// Counters returns the device's, or zeros if it keeps none.
func (b *Backend) Counters() compute.Counters {
	if counter, ok := b.sides[Device].(compute.Counter); ok {
		return counter.Counters()
	}
	return compute.Counters{}
}

// Close closes both sides.
func (b *Backend) Close() error {
	b.lock.Lock()
	b.closed = true
	b.lock.Unlock()
	return errors.Join(b.sides[Device].Close(), b.sides[Host].Close())
}
