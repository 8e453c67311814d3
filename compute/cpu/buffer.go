package cpu

import (
	"errors"
	"fmt"

	"github.com/edsrzf/mmap-go"

	"github.com/godwit/godwit/compute"
	"github.com/godwit/godwit/internal/fault"
)

// A buffer is imported memory, or an anonymous mapping: that stays off the Go heap, where it would
// inflate the host program's GC target, and takes RAM only where it is touched.
type buffer struct {
	backend  *Backend
	data     []byte // nil once freed
	imported bool
}

var errReadOnly = errors.New("an imported buffer is read-only")

// Allocate returns a buffer of zeros.
func (b *Backend) Allocate(bytes int) (compute.Buffer, error) {
	allocated, err := b.allocate(bytes)
	if err != nil {
		return nil, err
	}
	return allocated, nil
}

func (b *Backend) allocate(bytes int) (*buffer, error) {
	data, err := mapZeros(bytes)
	if err != nil {
		return nil, err
	}
	allocated := &buffer{backend: b, data: data}
	if err := b.track(allocated); err != nil {
		return nil, errors.Join(err, allocated.Free())
	}
	return allocated, nil
}

// Import returns a read-only buffer that uses data in place.
func (b *Backend) Import(data []byte) (compute.Buffer, error) {
	imported := &buffer{backend: b, data: data, imported: true}
	if err := b.track(imported); err != nil {
		return nil, err
	}
	return imported, nil
}

func (b *Backend) track(added *buffer) error {
	b.lock.Lock()
	defer b.lock.Unlock()
	if b.buffers == nil {
		return errClosed
	}
	b.buffers[added] = struct{}{}
	return nil
}

func mapZeros(bytes int) ([]byte, error) {
	if bytes < 1 {
		return nil, fmt.Errorf("can't allocate %d bytes", bytes)
	}
	data, err := mmap.MapRegion(nil, bytes, mmap.COPY, mmap.ANON, 0)
	if err != nil {
		return nil, fmt.Errorf("allocating %d bytes: %w", bytes, err)
	}
	return data, nil
}

func (b *buffer) checkRange(offset, bytes int) error {
	if offset < 0 || bytes < 0 || offset > len(b.data)-bytes {
		return fmt.Errorf("%d bytes at %d are outside a buffer of %d", bytes, offset, len(b.data))
	}
	return nil
}

func (b *buffer) Read(offset int, dst []byte) error {
	if err := b.checkRange(offset, len(dst)); err != nil {
		return err
	}
	return fault.Guard(func() error {
		copy(dst, b.data[offset:])
		return nil
	})
}

func (b *buffer) Write(offset int, src []byte) error {
	if b.imported {
		return errReadOnly
	}
	if err := b.checkRange(offset, len(src)); err != nil {
		return err
	}
	copy(b.data[offset:], src)
	return nil
}

func (b *buffer) Move(dst, src, bytes int) error {
	if err := b.checkRange(src, bytes); err != nil {
		return err
	}
	return b.Write(dst, b.data[src:][:bytes])
}

func (b *buffer) Grow(bytes int) error {
	switch {
	case bytes <= len(b.data):
		return nil
	case b.imported:
		return errReadOnly
	case b.data == nil:
		return errors.New("the buffer is freed")
	}
	grown, err := mapZeros(bytes)
	if err != nil {
		return err
	}
	old := mmap.MMap(b.data)
	copy(grown, old)
	b.data = grown
	return old.Unmap()
}

func (b *buffer) Free() error {
	b.backend.lock.Lock()
	delete(b.backend.buffers, b)
	b.backend.lock.Unlock()
	data := mmap.MMap(b.data)
	if b.data = nil; data == nil || b.imported {
		return nil
	}
	return data.Unmap()
}
