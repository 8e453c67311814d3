package cpu

import (
	"math"

	"github.com/godwit/godwit/compute"
	"github.com/godwit/godwit/internal/kernel"
)

func buildReduce(p *program, node *compute.Tensor, out *operand, in []*operand) step {
	x, axis := in[0], compute.MaxRank-len(node.Shape)+node.Axis
	op, empty := kernel.Add, float32(0)
	if node.Op == compute.OpMax {
		op, empty = kernel.Maximum, negativeInfinity
	}
	var reduce step
	if x.tensor.Strides[node.Axis] == 1 || node.Op == compute.OpSumSquares {
		reduce = p.reduceRuns(node, out, x, axis)
	} else {
		reduce = p.reduceAcross(op, out, x, axis)
	}
	return func() error {
		if x.data == nil {
			spread(out.floats(), empty)
			return nil
		}
		return reduce()
	}
}

// reduceAcross combines whole pieces, one after another along the axis.
func (p *program) reduceAcross(op kernel.Op, out, x *operand, axis int) step {
	return p.eachPiece([]*operand{out, x}, &x.shape[axis], func(c *piece) {
		total, rest, stride := kernel.Rows{Data: c.target(0)}, x.shape[axis]-1, x.strides[axis]
		if c.gather(total.Data, 1); c.isFlat(1) && rest > 0 {
			p.kernels.Map(op, total, total, kernel.Rows{Data: x.floats()[c.starts[1]+stride:], Stride: stride}, rest, len(total.Data))
		} else {
			for range rest {
				c.starts[1] += stride
				p.mapRow(op, total.Data, total.Data, c.load(1))
			}
		}
		c.store(0, total.Data)
	})
}

// reduceRuns is for an axis whose values are neighbours. A long run is cut into parts of a fixed
// size, so that threads can share it and no sum depends on their number.
func (p *program) reduceRuns(node *compute.Tensor, out, x *operand, axis int) step {
	const partValues = chunkValues
	combine := p.kernels.Sum
	if node.Op == compute.OpMax {
		combine = p.maxOrNaN
	}
	first := combine
	if node.Op == compute.OpSumSquares {
		first = func(x []float32) float32 { return p.kernels.SumSquares(x, 0) }
	}
	var partials []float32
	if most := ceilDiv(node.Graph.Largest(x.tensor.Shape[node.Axis]), partValues); most > 1 {
		partials = make([]float32, most*node.Bytes()/4)
	}
	parts := func() int { return ceilDiv(x.shape[axis], partValues) }
	start := func(o *operand, result int) int {
		return o.rowStart(result/out.columns(), &out.shape) + result%out.columns()*o.strides[columnAxis]
	}
	reducePart := func(_ *worker, item int) {
		result, part := item/parts(), item%parts()
		value := first(x.floats()[start(x, result):][part*partValues : min(x.shape[axis], (part+1)*partValues)])
		if partials == nil {
			out.floats()[start(out, result)] = value
		} else {
			partials[item] = value
		}
	}
	return func() error {
		results, parts := out.rows()*out.columns(), parts()
		err := p.each(results*parts, min(partValues, x.shape[axis]), reducePart)
		for result := 0; partials != nil && result < results; result++ {
			out.floats()[start(out, result)] = combine(partials[result*parts:][:parts])
		}
		return err
	}
}

func (p *program) maxOrNaN(x []float32) float32 {
	if largest := p.kernels.Largest(x); math.IsNaN(float64(largest)) {
		return largest
	}
	return p.kernels.Max(x)
}

// buildMaxBack passes each gradient along the axis until a value that is not below the largest takes it.
func buildMaxBack(p *program, node *compute.Tensor, out *operand, in []*operand) step {
	x, axis := in[0], compute.MaxRank-len(node.Shape)+node.Axis
	first := &operand{tensor: node}
	route := p.eachPiece([]*operand{first, x, in[1], in[2]}, &x.shape[axis], func(c *piece) {
		largest, left, passed := c.load(2), c.spare(3), c.spare(4)
		c.gather(left, 3)
		for range x.shape[axis] {
			dst := c.target(0)
			p.mapRow(kernel.Sub, passed, largest, c.load(1))
			p.mapRow(kernel.WherePositive, passed, left, passed)
			p.mapRow(kernel.Sub, dst, left, passed)
			c.store(0, dst)
			left, passed = passed, left
			c.starts[0], c.starts[1] = c.starts[0]+out.strides[axis], c.starts[1]+x.strides[axis]
		}
	})
	return func() error {
		*first = *out
		first.shape[axis] = 1
		return route()
	}
}
