// Package devicetest has a driver whose devices are the CPU, for tests of device choice and splitting.
package devicetest

import (
	"context"
	"errors"
	"math"
	"sync"
	"sync/atomic"
	"testing"

	"github.com/godwit/godwit/compute"
	"github.com/godwit/godwit/compute/cpu"
)

// The errors of a [Driver]'s devices.
var (
	ErrMemory = errors.New("the device is out of memory")
	ErrLost   = errors.New("the device is lost")
)

// A Driver stands in for Vulkan's. A device refuses to hold more than its Memory.
type Driver struct {
	List              []compute.Device
	ProbeErr, OpenErr error
	Declines          compute.Op
	Taken             int64 // of the memory, by another program after the listing
	OnImport          func()

	// Lost fails every run, and GivesNaN spoils every result.
	Lost, GivesNaN atomic.Bool

	Listings, Opened, Closed, Imports atomic.Int64
}

// Install registers the driver as "vulkan", and no other, until the test ends.
func Install(t testing.TB, d compute.Driver) {
	real := compute.LookupDriver("vulkan")
	compute.Register("vulkan", d)
	t.Cleanup(func() { compute.Register("vulkan", real) })
}

// GPU installs a driver with one discrete device.
func GPU(t testing.TB, memory int64) *Driver {
	d := &Driver{List: []compute.Device{{Name: "stand-in", Kind: compute.Discrete, Memory: memory}}}
	Install(t, d)
	return d
}

// Probe returns ProbeErr.
func (d *Driver) Probe() error { return d.ProbeErr }

// Devices returns List.
func (d *Driver) Devices() ([]compute.Device, error) {
	d.Listings.Add(1)
	return d.List, nil
}

// Open returns a device, or OpenErr.
func (d *Driver) Open(index int) (compute.Backend, error) {
	if d.OpenErr != nil {
		return nil, d.OpenErr
	}
	inner, err := cpu.New(1)
	d.Opened.Add(1)
	return &backend{Backend: inner, driver: d, room: d.List[index].Memory - d.Taken}, err
}

type backend struct {
	compute.Backend
	driver *Driver

	lock     sync.Mutex
	room     int64
	counters compute.Counters
}

func (b *backend) Supports(node *compute.Tensor) bool {
	return b.Backend.Supports(node) && node.Op != b.driver.Declines
}

func (b *backend) take(bytes int) error {
	b.lock.Lock()
	defer b.lock.Unlock()
	if b.room -= int64(bytes); b.room < 0 {
		return ErrMemory
	}
	return nil
}

func (b *backend) Allocate(bytes int) (compute.Buffer, error) {
	if err := b.take(bytes); err != nil {
		return nil, err
	}
	return b.Backend.Allocate(bytes)
}

func (b *backend) Import(data []byte) (compute.Buffer, error) {
	if b.driver.Imports.Add(1); b.driver.OnImport != nil {
		b.driver.OnImport()
	}
	if err := b.take(len(data)); err != nil {
		return nil, err
	}
	return b.Backend.Import(data)
}

func (b *backend) Compile(outputs ...*compute.Tensor) (compute.Program, error) {
	nodes, _, err := compute.Schedule(b.Supports, outputs...)
	if err != nil {
		return nil, err
	}
	inner, err := b.Backend.Compile(outputs...)
	if err != nil {
		return nil, err
	}
	return &program{inner, b, int64(len(nodes))}, nil
}

// Counters counts a dispatch for each node, a submission for each run, and the results that are read.
func (b *backend) Counters() compute.Counters {
	b.lock.Lock()
	defer b.lock.Unlock()
	return b.counters
}

func (b *backend) Close() error {
	b.driver.Closed.Add(1)
	return b.Backend.Close()
}

type program struct {
	compute.Program
	backend *backend
	nodes   int64
}

func (p *program) Run(ctx context.Context, sizes ...int) error {
	b := p.backend
	if b.driver.Lost.Load() {
		return ErrLost
	}
	b.lock.Lock()
	b.counters.Dispatches += p.nodes
	b.counters.Submissions++
	b.lock.Unlock()
	return p.Program.Run(ctx, sizes...)
}

func (p *program) Read(output *compute.Tensor, offset int, dst []byte) error {
	b := p.backend
	b.lock.Lock()
	b.counters.Downloaded += int64(len(dst))
	b.lock.Unlock()
	err := p.Program.Read(output, offset, dst)
	if b.driver.GivesNaN.Load() {
		copy(dst, compute.Bytes([]float32{float32(math.NaN())}))
	}
	return err
}
