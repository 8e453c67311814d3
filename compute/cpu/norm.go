package cpu

import (
	"math"

	"github.com/godwit/godwit/compute"
	"github.com/godwit/godwit/internal/kernel"
)

// normalize returns the factor that it multiplied by.
func (p *program) normalize(dst, x []float32, centres bool, epsilon float32) float32 {
	var shift float32
	if centres {
		shift = -p.kernels.Sum(x) / float32(len(x))
	}
	variance := p.kernels.SumSquares(x, shift) / float32(len(x))
	scale := float32(1 / math.Sqrt(float64(variance+epsilon)))
	if variance > math.MaxFloat32 { // an overflow must not pass for a row of zeros
		scale = float32(math.NaN())
	}
	p.kernels.Affine(dst, x, shift, scale)
	return scale
}

func buildNorm(p *program, node *compute.Tensor, out *operand, in []*operand) step {
	centres := node.Op == compute.OpLayerNorm
	return p.eachRow(out, func(_ *worker, row int) {
		dst := out.row(row)
		p.normalize(dst, in[0].row(row), centres, node.Epsilon)
		for i, factor := range in[1:] {
			p.mapRow([]kernel.Op{kernel.Mul, kernel.Add}[i], dst, dst, factor.floats())
		}
	})
}

// buildNormBack gives scale·(g - y·mean(g·y) - mean(g)), where y is the normalized row and g has the weight in it.
func buildNormBack(p *program, node *compute.Tensor, out *operand, in []*operand) step {
	centres := node.Op == compute.OpLayerNormBack
	return p.eachRow(out, func(w *worker, row int) {
		y, g := out.row(row), in[1].row(row)
		scale, count := p.normalize(y, in[0].row(row), centres, node.Epsilon), float32(len(y))
		if len(in) > 2 {
			weighted := w.scratch(len(g))
			p.mapRow(kernel.Mul, weighted, g, in[2].floats())
			g = weighted
		}
		if p.kernels.Blend(y, g, -scale*p.kernels.Dot(g, y)/count, scale); centres {
			p.kernels.Affine(y, y, -scale*p.kernels.Sum(g)/count, 1)
		}
	})
}
