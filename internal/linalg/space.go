// Package linalg is the dense float32 algebra of calibration: products, Cholesky factors and
// triangular solves, on matrices that are cut into squares. Results don't depend on the thread count.
package linalg

import (
	"context"
	"errors"
	"fmt"
	"unsafe"

	"github.com/edsrzf/mmap-go"

	"github.com/godwit/godwit/internal/kernel"
	"github.com/godwit/godwit/internal/pool"
)

// Side is the rows and the columns of a Square.
const Side = kernel.Side

// A Square is one tile of a Matrix.
type Square = kernel.Square

// A Space has the threads and the memory of one computation. It keeps the first error, the end of its
// context included, and after one its operations do nothing. It is not safe for concurrent use.
type Space struct {
	Kernels *kernel.Set

	ctx      context.Context
	team     *pool.Team
	mappings []mmap.MMap        // off the Go heap, whose collector would let them double
	unused   map[int][][]Square // by length
	err      error
}

// NewSpace returns a space with 1 to pool.MaxThreads threads. The caller must Close it.
func NewSpace(ctx context.Context, threads int) *Space {
	return &Space{Kernels: kernel.Default(), ctx: ctx, team: pool.NewTeam(threads), unused: map[int][][]Square{}}
}

// Close frees every matrix.
func (s *Space) Close() (err error) {
	s.team.Close()
	for _, mapping := range s.mappings {
		err = errors.Join(err, mapping.Unmap())
	}
	return err
}

// Err returns the first error.
func (s *Space) Err() error {
	s.Fail(s.ctx.Err())
	return s.err
}

// Fail records an error, unless there is one already.
func (s *Space) Fail(err error) {
	if s.err == nil {
		s.err = err
	}
}

// Threads returns the number of workers.
func (s *Space) Threads() int { return s.team.Threads() }

// Cancelled tells a long item of Each that it may give up.
func (s *Space) Cancelled() bool { return s.ctx.Err() != nil }

type task func(worker, item int)

func (t task) Run(worker, item int) { t(worker, item) }

// Each calls do for every item, in parallel. No two calls run at once with the same worker.
func (s *Space) Each(items int, do func(worker, item int)) {
	if s.Err() != nil {
		return
	}
	s.Fail(s.team.Run(task(func(worker, item int) {
		if !s.Cancelled() {
			do(worker, item)
		}
	}), items))
}

// squares returns n squares of zeros, or nil after an error.
func (s *Space) squares(n int) []Square {
	if s.Err() != nil {
		return nil
	}
	if unused := s.unused[n]; len(unused) > 0 {
		squares := unused[len(unused)-1]
		s.unused[n] = unused[:len(unused)-1]
		s.Each((n+Side-1)/Side, func(_, i int) { clear(squares[i*Side : min(n, (i+1)*Side)]) })
		return squares
	}
	bytes := n * int(unsafe.Sizeof(Square{}))
	mapping, err := mmap.MapRegion(nil, bytes, mmap.COPY, mmap.ANON, 0)
	if err != nil {
		s.Fail(fmt.Errorf("allocating %d bytes: %w", bytes, err))
		return nil
	}
	s.mappings = append(s.mappings, mapping)
	return unsafe.Slice((*Square)(unsafe.Pointer(&mapping[0])), n)
}

// Free gives the matrices' memory to later ones of the same sizes.
func (s *Space) Free(matrices ...Matrix) {
	for _, m := range matrices {
		s.unused[len(m.squares)] = append(s.unused[len(m.squares)], m.squares)
	}
}
