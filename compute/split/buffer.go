package split

import (
	"errors"
	"fmt"
	"sync"

	"github.com/godwit/godwit/compute"
	"github.com/godwit/godwit/internal/fault"
)

// A buffer has a copy on each side that has needed it so far, and they have the same contents.
type buffer struct {
	backend  *Backend
	imported []byte

	lock   sync.Mutex
	bytes  int
	copies [2]compute.Buffer
	shared [2]bool // with a program
	// home is the one side of a cache, or of anything else that a program writes. It is Either till then.
	home  Side
	freed bool
}

var (
	errReadOnly = errors.New("an imported buffer is read-only")
	errFreed    = errors.New("the buffer is freed")
)

// Allocate returns a buffer of zeros.
func (b *Backend) Allocate(bytes int) (compute.Buffer, error) {
	if bytes < 1 {
		return nil, fmt.Errorf("can't allocate %d bytes", bytes)
	}
	return b.newBuffer(bytes, nil)
}

// Import returns a read-only buffer of data, which a side imports when it first needs it.
func (b *Backend) Import(data []byte) (compute.Buffer, error) { return b.newBuffer(len(data), data) }

func (b *Backend) newBuffer(bytes int, imported []byte) (compute.Buffer, error) {
	if err := b.check(); err != nil {
		return nil, err
	}
	return &buffer{backend: b, imported: imported, bytes: bytes, home: Either}, nil
}

// share returns a side's copy, for a program. If that is to be the only one, it drops the other.
func (b *buffer) share(side Side, only bool) (compute.Buffer, error) {
	b.lock.Lock()
	defer b.lock.Unlock()
	other := 1 - side
	if b.home == other || only && b.shared[other] {
		return nil, errors.New("it is written in place, and both sides need it")
	}
	own, err := b.on(side)
	if err != nil {
		return nil, err
	}
	if b.shared[side] = true; only {
		b.home, err = side, b.drop(other)
	}
	return own, err
}

// on returns a side's copy, and makes it if there is none.
func (b *buffer) on(side Side) (compute.Buffer, error) {
	if b.freed {
		return nil, errFreed
	}
	if b.copies[side] != nil {
		return b.copies[side], nil
	}
	if err := b.backend.check(); err != nil {
		return nil, err
	}
	var made compute.Buffer
	err := fault.Guard(func() (err error) {
		if b.imported != nil {
			made, err = b.backend.sides[side].Import(b.imported)
		} else {
			made, err = b.backend.sides[side].Allocate(b.bytes)
		}
		return err
	})
	if err != nil {
		return nil, err
	}
	if from := b.copies[1-side]; from != nil && b.imported == nil {
		contents := make([]byte, b.bytes)
		if err := errors.Join(from.Read(0, contents), made.Write(0, contents)); err != nil {
			return nil, errors.Join(err, made.Free())
		}
	}
	b.copies[side] = made
	return made, nil
}

func (b *buffer) drop(side Side) error {
	dropped := b.copies[side]
	if b.copies[side] = nil; dropped == nil {
		return nil
	}
	return dropped.Free()
}

func (b *buffer) homeSide() Side {
	b.lock.Lock()
	defer b.lock.Unlock()
	return b.home
}

// nearest returns the host's copy, unless only the device has one.
func (b *buffer) nearest() (compute.Buffer, error) {
	if b.copies[Host] == nil && b.copies[Device] != nil && b.imported == nil {
		return b.copies[Device], nil
	}
	return b.on(Host)
}

func (b *buffer) Read(offset int, dst []byte) error {
	b.lock.Lock()
	defer b.lock.Unlock()
	nearest, err := b.nearest()
	if err != nil {
		return err
	}
	return nearest.Read(offset, dst)
}

func (b *buffer) Write(offset int, src []byte) error {
	return b.change(func(c compute.Buffer) error { return c.Write(offset, src) })
}

func (b *buffer) Move(dst, src, bytes int) error {
	return b.change(func(c compute.Buffer) error { return compute.Move(c, dst, src, bytes) })
}

func (b *buffer) change(do func(compute.Buffer) error) error {
	b.lock.Lock()
	defer b.lock.Unlock()
	if b.imported != nil {
		return errReadOnly
	}
	if _, err := b.nearest(); err != nil {
		return err
	}
	return b.eachCopy(do)
}

func (b *buffer) Grow(bytes int) error {
	b.lock.Lock()
	defer b.lock.Unlock()
	switch {
	case b.freed:
		return errFreed
	case bytes <= b.bytes:
		return nil
	case b.imported != nil:
		return errReadOnly
	}
	if err := b.eachCopy(func(c compute.Buffer) error { return c.Grow(bytes) }); err != nil {
		return err
	}
	b.bytes = bytes
	return nil
}

func (b *buffer) eachCopy(do func(compute.Buffer) error) error {
	for _, c := range b.copies {
		if c == nil {
			continue
		}
		if err := do(c); err != nil {
			return err
		}
	}
	return nil
}

func (b *buffer) Free() error {
	b.lock.Lock()
	defer b.lock.Unlock()
	b.freed = true
	return errors.Join(b.drop(Device), b.drop(Host))
}
