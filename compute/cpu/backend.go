// Package cpu runs compute graphs on the CPU, with the widest kernels that it has.
//
// On one kernel set, a row of a result has the same bits whatever the number of threads and whatever
// other rows are computed with it. GODWIT_ISA caps the set: generic, avx2, avxvnni, avx512 or neon.
package cpu

import (
	"errors"
	"fmt"
	"runtime"
	"sync"

	"github.com/godwit/godwit/compute"
	"github.com/godwit/godwit/internal/kernel"
	"github.com/godwit/godwit/internal/pool"
)

// Backend is the CPU. It is safe for concurrent use.
type Backend struct {
	kernels *kernel.Set
	team    *pool.Team

	lock    sync.Mutex
	buffers map[*buffer]struct{} // nil once closed
}

var _ compute.Backend = (*Backend)(nil)

var errClosed = errors.New("the backend is closed")

// New returns a backend that uses this many threads. Zero means GOMAXPROCS, which follows the
// process's CPU affinity and its container's quota. All backends share one pool of workers.
func New(threads int) (*Backend, error) {
	if threads < 0 || threads > pool.MaxThreads {
		return nil, fmt.Errorf("threads is %d, outside 1 to %d", threads, pool.MaxThreads)
	}
	if threads == 0 {
		threads = min(runtime.GOMAXPROCS(0), pool.MaxThreads)
	}
	kernels, err := kernel.Select()
	if err != nil {
		return nil, err
	}
	return &Backend{kernels: kernels, team: pool.NewTeam(threads), buffers: map[*buffer]struct{}{}}, nil
}

// String names the kernel set and the number of threads.
func (b *Backend) String() string {
	return fmt.Sprintf("cpu (%s, %d threads)", b.kernels.Name, b.team.Threads())
}

// Supports reports whether the backend runs the node as it is.
func (b *Backend) Supports(node *compute.Tensor) bool {
	if node.Op == compute.OpCausalAttention || node.Op == compute.OpMutualAttention || node.Op == compute.OpCausalAttentionBack {
		return supportsCausalAttention(node)
	}
	return node.Op == compute.OpMatMul || builderOf(node.Op) != nil
}

// Close frees every buffer and program, and lets the workers go.
func (b *Backend) Close() error {
	b.lock.Lock()
	buffers := b.buffers
	b.buffers = nil
	b.lock.Unlock()
	if buffers == nil {
		return nil
	}
	b.team.Close()
	var err error
	for buffer := range buffers {
		err = errors.Join(err, buffer.Free())
	}
	return err
}
