package cpu

import (
	"context"
	"errors"
	"fmt"
	"slices"

	"github.com/godwit/godwit/compute"
	"github.com/godwit/godwit/internal/fault"
	"github.com/godwit/godwit/internal/kernel"
)

type program struct {
	backend *Backend
	kernels *kernel.Set
	graph   *compute.Graph
	steps   []step
	outputs map[*compute.Tensor]*operand

	operands, variables []*operand
	arena               *buffer
	encoded             []byte // the arena's end, for the current matmul's inputs
	encodedBytes        int
	workers             []*worker
	matmuls             []*matmuls

	sizes     []int // that the operands are resolved for
	resolved  bool
	cancelled <-chan struct{}
	region    region
}

func newProgram(b *Backend, g *compute.Graph) *program {
	p := &program{backend: b, kernels: b.kernels, graph: g, outputs: map[*compute.Tensor]*operand{}}
	p.workers, p.region.program = make([]*worker, b.team.Threads()), p
	return p
}

var errProgramClosed = errors.New("the program is closed")

func (p *program) Run(ctx context.Context, sizes ...int) error {
	if p.arena.data == nil {
		return errProgramClosed
	}
	if err := p.resolve(sizes); err != nil {
		return err
	}
	p.cancelled = ctx.Done()
	return fault.Guard(func() error {
		for _, step := range p.steps {
			if err := step(); err != nil {
				return err
			}
			if p.isCancelled() {
				return ctx.Err()
			}
		}
		return nil
	})
}

func (p *program) isCancelled() bool {
	select {
	case <-p.cancelled:
		return true
	default:
		return false
	}
}

// resolve fits the operands to the sizes. With the same sizes, only those whose buffer moved need it.
func (p *program) resolve(sizes []int) error {
	if p.resolved && slices.Equal(sizes, p.sizes) && !slices.ContainsFunc(p.variables, (*operand).isStale) {
		return nil
	}
	p.resolved = false
	if err := p.graph.CheckSizes(sizes); err != nil {
		return err
	}
	for _, o := range p.operands {
		if err := o.resolve(sizes); err != nil {
			return err
		}
	}
	for _, m := range p.matmuls {
		m.cutWork()
	}
	p.sizes, p.resolved = append(p.sizes[:0], sizes...), true
	return nil
}

// isStale reports whether the buffer has grown or been freed since the operand was resolved.
func (o *operand) isStale() bool {
	return o.data != nil && (o.buffer.data == nil || &o.data[0] != &o.buffer.data[o.start])
}

func (p *program) Read(output *compute.Tensor, offset int, dst []byte) error {
	o := p.outputs[output]
	switch {
	case p.arena.data == nil:
		return errProgramClosed
	case o == nil:
		return errors.New("that tensor is not an output of the program")
	case offset < 0 || offset > len(o.data)-len(dst):
		return fmt.Errorf("%d bytes at %d are outside the %d that the last run gave %s", len(dst), offset, len(o.data), output)
	}
	copy(dst, o.data[offset:])
	return nil
}

func (p *program) Close() error {
	if p.arena == nil {
		return nil
	}
	return p.arena.Free()
}
