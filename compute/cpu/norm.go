package cpu

import (
	"math"

	"github.com/godwit/godwit/compute"
	"github.com/godwit/godwit/internal/kernel"
)

func buildNorm(p *program, node *compute.Tensor, out *operand, in []*operand) step {
	centres := node.Op == compute.OpLayerNorm
	return p.eachRow(out, func(_ *worker, row int) {
		dst, x := out.row(row), in[0].row(row)
		var shift float32
		if centres {
			shift = -p.kernels.Sum(x) / float32(len(x))
		}
		variance := p.kernels.SumSquares(x, shift) / float32(len(x))
		scale := float32(1 / math.Sqrt(float64(variance+node.Epsilon)))
		if variance > math.MaxFloat32 { // an overflow must not pass for a row of zeros
			scale = float32(math.NaN())
		}
		p.kernels.Affine(dst, x, shift, scale)
		for i, factor := range in[1:] {
			p.mapRow([]kernel.Op{kernel.Mul, kernel.Add}[i], dst, dst, factor.floats())
		}
	})
}

func buildSoftmax(p *program, _ *compute.Tensor, out *operand, in []*operand) step {
	return p.eachRow(out, func(_ *worker, row int) {
		dst, x := out.row(row), in[0].row(row)
		p.kernels.Affine(dst, dst, 0, 1/p.kernels.Exp(dst, x, -p.kernels.Max(x)))
	})
}
