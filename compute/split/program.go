package split

import (
	"context"
	"errors"
	"slices"

	"github.com/godwit/godwit/compute"
)

type program struct {
	segments []*segment
	outputs  map[*compute.Tensor]result
	crossing []byte
}

// A segment is consecutive nodes on one side.
type segment struct {
	side     Side
	received []transfer
	kept     []*compute.Tensor
	program  compute.Program
}

// A transfer copies as much of a result as a run's sizes reach.
type transfer struct {
	from result
	to   *compute.Tensor
}

func (p *program) Run(ctx context.Context, sizes ...int) error {
	for _, s := range p.segments { // the first has no transfers, and checks the sizes
		for _, t := range s.received {
			if err := p.transfer(t, t.to.Extent(sizes)); err != nil {
				return err
			}
		}
		if err := s.program.Run(ctx, sizes...); err != nil {
			return err
		}
	}
	return nil
}

func (p *program) transfer(t transfer, bytes int) error {
	if bytes == 0 {
		return nil
	}
	p.crossing = slices.Grow(p.crossing[:0], bytes)[:bytes]
	if err := t.from.read(0, p.crossing); err != nil {
		return err
	}
	return t.to.Buffer.Write(t.to.Type.RowBytes(t.to.Offset), p.crossing)
}

func (r result) read(offset int, dst []byte) error {
	return r.segment.program.Read(r.tensor, offset, dst)
}

func (p *program) Read(output *compute.Tensor, offset int, dst []byte) error {
	r, ok := p.outputs[output]
	if !ok {
		return errors.New("that tensor is not an output of the program")
	}
	return r.read(offset, dst)
}

func (p *program) Close() (err error) {
	for _, s := range p.segments {
		if s.program != nil {
			err = errors.Join(err, s.program.Close())
		}
		for _, t := range s.received {
			err = errors.Join(err, t.to.Buffer.Free())
		}
		s.received = nil
	}
	return err
}
