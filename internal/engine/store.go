package engine

import (
	"cmp"
	"context"
	"fmt"
	"math"

	"github.com/godwit/godwit/compute"
)

// A store hands out numbered places, pages or slots, and counts their users. A place has the same number in every layer's buffer.
type store struct {
	buffers  []compute.Buffer // nil for a layer that keeps nothing here
	sizes    []int            // of a place in each, in bytes
	capacity int              // places that the buffers hold
	limit    int              // on the capacity
	users    []int32          // by place, of those ever used
	free     []int32

	// reclaim may release sequences, so that their places are used again before new memory is.
	// It reports whether it did.
	reclaim func() bool
}

func newStore(backend compute.Backend, sizes []int, capacity, limit int) (s *store, err error) {
	s = &store{buffers: make([]compute.Buffer, len(sizes)), sizes: sizes, capacity: capacity, limit: limit}
	for i, size := range sizes {
		if size > 0 && err == nil {
			s.buffers[i], err = backend.Allocate(capacity * size)
			s.limit = min(s.limit, math.MaxInt>>4/size)
		}
	}
	return s, err
}

// placeBytes returns the size of a place in all layers. The store may be nil.
func (s *store) placeBytes() (bytes int) {
	for i := 0; s != nil && i < len(s.sizes); i++ {
		bytes += s.sizes[i]
	}
	return bytes
}

func (s *store) touchedBytes() int {
	if s == nil {
		return 0
	}
	return len(s.users) * s.placeBytes()
}

func (s *store) drop(place int32) {
	if s.users[place]--; s.users[place] == 0 {
		s.free = append(s.free, place)
	}
}

func (s *store) take(ctx context.Context) (int32, error) {
	for len(s.free) == 0 && s.reclaim != nil && s.reclaim() {
	}
	if len(s.free) == 0 {
		if err := s.grow(ctx, len(s.users)+1); err != nil {
			return 0, fmt.Errorf("growing the KV cache: %w", err)
		}
		s.free, s.users = append(s.free, int32(len(s.users))), append(s.users, 0)
	}
	place := s.free[len(s.free)-1]
	s.free, s.users[place] = s.free[:len(s.free)-1], 1
	return place, nil
}

func (s *store) grow(ctx context.Context, places int) error {
	if places <= s.capacity {
		return nil
	}
	if places > s.limit {
		return fmt.Errorf("it is at its limit of %d bytes", s.touchedBytes())
	}
	capacity := min(2*s.capacity, s.limit)
	for i, buffer := range s.buffers {
		if buffer == nil {
			continue
		}
		if err := cmp.Or(buffer.Grow(capacity*s.sizes[i]), ctx.Err()); err != nil {
			return err
		}
	}
	s.capacity = capacity
	return nil
}

func (s *store) copy(dst, src int32) error {
	for i, buffer := range s.buffers {
		if buffer == nil {
			continue
		}
		if err := compute.Move(buffer, int(dst)*s.sizes[i], int(src)*s.sizes[i], s.sizes[i]); err != nil {
			return err
		}
	}
	return nil
}
