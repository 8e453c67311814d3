package engine

import (
	"github.com/godwit/godwit/compute"
	"github.com/godwit/godwit/quant"
)

// An input is a row of I32 that each pass writes.
type input struct {
	buffer compute.Buffer
	values []int32
}

func (in *input) bind(g *compute.Graph, name string, length compute.Dim) *compute.Tensor {
	return g.Variable(name, in.buffer, quant.I32, length)
}

func flag(set bool) int32 {
	if set {
		return 1
	}
	return 0
}

type inputs []*input

func (all inputs) allocate(backend compute.Backend, length int) (err error) {
	for _, in := range all {
		if in.buffer, err = backend.Allocate(4 * length); err != nil {
			return err
		}
	}
	return nil
}

func (all inputs) clear() {
	for _, in := range all {
		in.values = in.values[:0]
	}
}

func (all inputs) write() error {
	for _, in := range all {
		if err := in.buffer.Grow(4 * cap(in.values)); err != nil {
			return err
		}
		if err := in.buffer.Write(0, compute.Bytes(in.values)); err != nil {
			return err
		}
	}
	return nil
}
