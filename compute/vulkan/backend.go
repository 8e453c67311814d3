//go:build cgo && (!darwin || vulkan)

package vulkan

import (
	"context"
	"errors"
	"fmt"

	vk "github.com/vulkan-go/vulkan"

	"github.com/godwit/godwit/compute"
)

var (
	// ErrOutOfMemory is wrapped by the error of a call that the device had no memory for.
	ErrOutOfMemory = errors.New("out of GPU memory")
	// ErrDeviceLost is wrapped by the error of every call after the device has failed or been reset.
	// The backend can then only be closed.
	ErrDeviceLost = errors.New("the GPU was lost")

	errClosed = errors.New("the backend is closed")
)

// Backend is one Vulkan device. It is safe for concurrent use; runs take turns.
type Backend struct {
	*device
	submissionWork int // in arithmetic operations

	turn      chan struct{} // a lock on all below, whose wait can be cancelled
	closed    bool
	memory    allocator
	queue     queue
	pipelines pipelines
	programs  map[*program]struct{}
}

var _ interface {
	compute.Backend
	compute.Counter
} = (*Backend)(nil)

// New opens the device that is vulkan:index among [compute.Devices].
func New(index int) (*Backend, error) {
	devices, err := usableDevices()
	if err != nil {
		return nil, err
	}
	if index < 0 || index >= len(devices) {
		return nil, fmt.Errorf("there is no Vulkan device %d: they go from 0 to %d", index, len(devices)-1)
	}
	return open(devices[index])
}

func open(d *device) (*Backend, error) {
	handle, err := d.open()
	if err != nil {
		return nil, err
	}
	b := &Backend{device: d, turn: make(chan struct{}, 1), memory: allocator{device: d, handle: handle}, programs: map[*program]struct{}{}}
	// Systems reset a GPU that is busy for about 2 s. These take a slow one of each kind under 0.2 s.
	if b.submissionWork = 2e10; d.kind == compute.Discrete {
		b.submissionWork = 2e11
	}
	if err := errors.Join(b.queue.open(&b.memory), b.pipelines.open(handle, d)); err != nil {
		return nil, errors.Join(err, b.Close())
	}
	return b, nil
}

// String names the device, and its matrix units if they are used.
func (b *Backend) String() string {
	if s := b.matrices; b.hasMatrices() {
		return fmt.Sprintf("vulkan (%s, %dx%dx%d matrices)", b.name, s.m, s.n, s.k)
	}
	return fmt.Sprintf("vulkan (%s)", b.name)
}

// Counters returns the totals since the backend was opened.
func (b *Backend) Counters() compute.Counters {
	q := &b.queue
	return compute.Counters{Dispatches: q.dispatches.Load(), Submissions: q.submissions.Load(), Uploaded: q.uploaded.Load(), Downloaded: q.downloaded.Load()}
}

// acquire takes the turn, once the device is idle: a cancelled run may have left it working.
func (b *Backend) acquire(ctx context.Context) (err error) {
	select {
	case b.turn <- struct{}{}:
	case <-ctx.Done():
		return ctx.Err()
	}
	if err = errClosed; !b.closed {
		err = b.queue.wait(ctx)
	}
	if err != nil {
		b.yield()
	}
	return err
}

func (b *Backend) yield() { <-b.turn }

// tearDown calls free once the device uses nothing. It does so on a lost device too, but not on a closed one.
func (b *Backend) tearDown(free func()) {
	b.turn <- struct{}{}
	defer b.yield()
	if !b.closed {
		_ = b.queue.flush() // a loss is kept, for the next call that needs the device
		free()
	}
}

// Close saves the compiled pipelines, and frees the device with every buffer and program.
func (b *Backend) Close() error {
	b.tearDown(func() {
		b.closed = true
		vk.DeviceWaitIdle(b.memory.handle)
		for p := range b.programs {
			p.free()
		}
		b.pipelines.close()
		b.queue.close()
		for _, c := range b.memory.chunks {
			b.memory.destroy(c)
		}
		vk.DestroyDevice(b.memory.handle, nil)
	})
	return nil
}
