//go:build cgo && (!darwin || vulkan)

package vulkan

import (
	"context"
	"errors"
	"fmt"

	"github.com/godwit/godwit/compute"
)

type buffer struct {
	backend *Backend
	region
	imported bool
}

// largestInput is the most bytes of a buffer that the host writes directly, with no transfer.
// It takes in a pass's tokens, positions and page tables.
const largestInput = 64 << 10

var (
	errReadOnly = errors.New("an imported buffer is read-only")
	errFreed    = errors.New("the buffer is freed")
)

// Allocate returns a buffer of zeros.
func (b *Backend) Allocate(bytes int) (compute.Buffer, error) {
	if err := b.acquire(context.Background()); err != nil {
		return nil, err
	}
	defer b.yield()
	r, err := b.zeros(bytes)
	if err != nil {
		return nil, err
	}
	return &buffer{backend: b, region: r}, nil
}

// Import copies data to the device.
func (b *Backend) Import(data []byte) (compute.Buffer, error) {
	if err := b.acquire(context.Background()); err != nil {
		return nil, err
	}
	defer b.yield()
	r, err := b.uploaded(data)
	if err != nil {
		return nil, err
	}
	return &buffer{backend: b, region: r, imported: true}, nil
}

func (b *Backend) zeros(bytes int) (region, error) {
	if bytes <= largestInput {
		return b.filled(inbound, bytes, b.queue.zero)
	}
	return b.filled(onDevice, bytes, b.queue.zero)
}

func (b *Backend) uploaded(data []byte) (region, error) {
	return b.filled(onDevice, len(data), func(r region) error { return b.queue.upload(r, data) })
}

func (b *Backend) filled(where placement, bytes int, fill func(region) error) (region, error) {
	r, err := b.memory.allocate(where, bytes)
	if err != nil {
		return r, err
	}
	if err = fill(r); err != nil {
		b.discard(&r)
	}
	return r, err
}

// discard releases a region that a waiting transfer may still use.
func (b *Backend) discard(r *region) {
	_ = b.queue.flush() // a loss is kept, for the next call
	b.memory.release(r)
}

// acquireRange takes the backend's turn, if the bytes are in the buffer.
func (b *buffer) acquireRange(offset, bytes int) error {
	if err := b.backend.acquire(context.Background()); err != nil {
		return err
	}
	err := b.checkRange(offset, bytes)
	if err != nil {
		b.backend.yield()
	}
	return err
}

func (b *buffer) checkRange(offset, bytes int) error {
	switch {
	case b.chunk == nil:
		return errFreed
	case offset < 0 || bytes < 0 || offset > b.bytes-bytes:
		return fmt.Errorf("%d bytes at %d are outside a buffer of %d", bytes, offset, b.bytes)
	}
	return nil
}

func (b *buffer) Read(offset int, dst []byte) error {
	if err := b.acquireRange(offset, len(dst)); err != nil {
		return err
	}
	defer b.backend.yield()
	return b.backend.queue.download(dst, b.slice(offset, len(dst)))
}

func (b *buffer) Write(offset int, src []byte) error {
	if b.imported {
		return errReadOnly
	}
	if err := b.acquireRange(offset, len(src)); err != nil {
		return err
	}
	defer b.backend.yield()
	return b.backend.queue.upload(b.slice(offset, len(src)), src)
}

func (b *buffer) Move(dst, src, bytes int) error {
	if b.imported {
		return errReadOnly
	}
	if err := b.acquireRange(dst, bytes); err != nil {
		return err
	}
	defer b.backend.yield()
	if err := b.checkRange(src, bytes); err != nil || bytes == 0 {
		return err
	}
	to, from := b.slice(dst, bytes), b.slice(src, bytes)
	switch {
	case to.overlaps(from):
		return fmt.Errorf("%d bytes at %d overlap those at %d", bytes, dst, src)
	case b.isMapped():
		copy(to.mapped(), from.mapped())
		return nil
	}
	return b.backend.queue.copy(to, from)
}

func (b *buffer) Grow(bytes int) error {
	if err := b.acquireRange(0, 0); err != nil {
		return err
	}
	defer b.backend.yield()
	switch {
	case bytes <= b.bytes:
		return nil
	case b.imported:
		return errReadOnly
	}
	grown, err := b.backend.zeros(bytes)
	if err != nil {
		return err
	}
	if grown.isMapped() { // and so is the smaller one
		copy(grown.mapped(), b.mapped())
	} else if err := b.backend.queue.copy(grown, b.region); err != nil {
		b.backend.discard(&grown)
		return err
	}
	b.backend.discard(&b.region)
	b.region = grown
	return b.backend.queue.lost
}

func (b *buffer) Free() error {
	b.backend.tearDown(func() { b.backend.memory.release(&b.region) })
	return nil
}
