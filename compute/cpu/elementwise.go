package cpu

import (
	"math"

	"github.com/godwit/godwit/compute"
	"github.com/godwit/godwit/internal/kernel"
	"github.com/godwit/godwit/quant"
)

// mapOps are the ops that are one kernel, and so can follow a matmul in its step.
var mapOps = map[compute.Op]kernel.Op{
	compute.OpAdd: kernel.Add, compute.OpSub: kernel.Sub, compute.OpMul: kernel.Mul, compute.OpDiv: kernel.Div,
	compute.OpAbs: kernel.Abs, compute.OpSqrt: kernel.Sqrt, compute.OpLog: kernel.Log, compute.OpExp: kernel.Exp,
	compute.OpWherePositive: kernel.WherePositive, compute.OpNotFinite: kernel.NotFinite,
	compute.OpTanh: kernel.Tanh, compute.OpSigmoid: kernel.Sigmoid, compute.OpReLU: kernel.ReLU, compute.OpLeakyReLU: kernel.LeakyReLU,
	compute.OpSiLU: kernel.SiLU, compute.OpGELU: kernel.GELU, compute.OpGELUExact: kernel.GELUExact, compute.OpGELUQuick: kernel.GELUQuick,
	compute.OpSiLUBack: kernel.SiLUBack, compute.OpGELUBack: kernel.GELUBack, compute.OpGELUExactBack: kernel.GELUExactBack,
	compute.OpSwiGLU: kernel.SwiGLU,
}

func buildMap(p *program, node *compute.Tensor, out *operand, in []*operand) step {
	op := mapOps[node.Op]
	return p.eachPiece(append([]*operand{out}, in...), nil, func(c *piece) {
		dst, a := c.target(0), c.load(1)
		if len(in) == 1 {
			p.mapRow(op, dst, a, a)
		} else {
			p.mapRow(op, dst, a, c.load(2))
		}
		c.store(0, dst)
	})
}

func (p *program) mapRow(op kernel.Op, dst, a, b []float32) {
	p.kernels.Map(op, kernel.Rows{Data: dst}, kernel.Rows{Data: a}, kernel.Rows{Data: b}, 1, len(dst))
}

// transform returns the step that makes each piece of out from that of x.
func (p *program) transform(out, x *operand, do func(dst, x []float32)) step {
	return p.eachPiece([]*operand{out, x}, nil, func(c *piece) {
		dst := c.target(0)
		do(dst, c.load(1))
		c.store(0, dst)
	})
}

// convert returns the step that copies x to out, in out's type.
func (p *program) convert(out, x *operand) step {
	switch from, to := x.tensor.Type, out.tensor.Type; {
	case from == quant.I32 && to != quant.I32:
		return p.transform(out, x, func(dst, x []float32) { p.mapRow(kernel.FromInt, dst, x, x) })
	case from != quant.I32 && to == quant.I32:
		return p.transform(out, x, func(dst, x []float32) { p.mapRow(kernel.ToInt, dst, x, x) })
	}
	return p.eachPiece([]*operand{out, x}, nil, func(c *piece) {
		if c.isFlat(0) {
			c.gather(c.target(0), 1)
		} else {
			c.store(0, c.load(1))
		}
	})
}

func buildCopy(p *program, _ *compute.Tensor, out *operand, in []*operand) step {
	return p.convert(out, in[len(in)-1])
}

func buildScale(p *program, node *compute.Tensor, out *operand, in []*operand) step {
	return p.transform(out, in[0], func(dst, x []float32) { p.kernels.Affine(dst, x, 0, node.Factor) })
}

func buildClamp(p *program, node *compute.Tensor, out *operand, in []*operand) step {
	low, high := aligned(shortRow), aligned(shortRow)
	spread(low, node.Low)
	spread(high, node.High)
	return p.transform(out, in[0], func(dst, x []float32) {
		for i := 0; i < len(dst); i += shortRow {
			part := dst[i:min(len(dst), i+shortRow)]
			p.mapRow(kernel.Maximum, part, x[i:], low)
			p.mapRow(kernel.Minimum, part, part, high)
		}
	})
}

func buildSine(p *program, node *compute.Tensor, out *operand, in []*operand) step {
	op, exact := kernel.Sin, math.Sin
	if node.Op == compute.OpCos {
		op, exact = kernel.Cos, math.Cos
	}
	return p.transform(out, in[0], func(dst, x []float32) {
		if p.mapRow(op, dst, x, x); p.kernels.Largest(x) <= kernel.LargestAngle {
			return
		}
		for i, angle := range x {
			if max(angle, -angle) > kernel.LargestAngle {
				dst[i] = float32(exact(float64(angle)))
			}
		}
	})
}

func buildRange(p *program, node *compute.Tensor, out *operand, _ []*operand) step {
	counts := make([]float32, min(pieceValues, node.Bytes()/4))
	for i := range counts {
		counts[i] = float32(i)
	}
	return p.eachPiece([]*operand{out}, nil, func(c *piece) {
		dst := c.target(0)
		p.kernels.Affine(dst, counts[:len(dst)], float32(c.starts[0]), node.Factor)
		p.kernels.Affine(dst, dst, node.Low, 1)
	})
}

func buildAdamW(p *program, _ *compute.Tensor, _ *operand, in []*operand) step {
	factors := in[4]
	update := p.eachPiece(in[:4], nil, func(c *piece) {
		state := [...][]float32{c.load(0), c.load(1), c.load(2)}
		p.kernels.AdamW(state[0], state[1], state[2], c.load(3), (*kernel.AdamFactors)(factors.floats()[compute.AdamGradientFactor:]))
		for i, values := range state {
			c.store(i, values)
		}
	})
	return func() error {
		if factors.floats()[compute.AdamSkip] != 0 {
			return nil
		}
		return update()
	}
}
