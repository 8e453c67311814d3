package cpu

import (
	"fmt"
	"math"

	"github.com/godwit/godwit/compute"
	"github.com/godwit/godwit/internal/kernel"
)

// softmax sets dst, which may be x, to that of x times a factor.
func (p *program) softmax(dst, x []float32, factor float32) {
	p.kernels.Affine(dst, dst, 0, factor/p.kernels.Exp(dst, x, -p.kernels.Max(x)))
}

// softmaxBack sets dst, which may be g, to factor·y·(g - y·g).
func (p *program) softmaxBack(dst, y, g []float32, factor float32) {
	p.kernels.Affine(dst, g, -p.kernels.Dot(y, g), factor)
	p.mapRow(kernel.Mul, dst, dst, y)
}

func buildSoftmax(p *program, _ *compute.Tensor, out *operand, in []*operand) step {
	return p.eachRow(out, func(_ *worker, row int) { p.softmax(out.row(row), in[0].row(row), 1) })
}

func buildMaskedSoftmax(p *program, node *compute.Tensor, out *operand, in []*operand) step {
	slopes := in[2]
	return p.eachRow(out, func(_ *worker, row int) {
		dst := out.row(row)
		p.kernels.Affine(dst, in[0].row(row), 0, node.Factor)
		p.kernels.Blend(dst, in[1].row(row), 1, slopes.floats()[slopes.rowStart(row, &out.shape)])
		p.softmax(dst, dst, 1)
	})
}

func buildSoftmaxBack(p *program, node *compute.Tensor, out *operand, in []*operand) step {
	return p.eachRow(out, func(_ *worker, row int) { p.softmaxBack(out.row(row), in[0].row(row), in[1].row(row), node.Factor) })
}

func buildDiagMask(p *program, node *compute.Tensor, out *operand, in []*operand) step {
	return p.eachRow(out, func(_ *worker, row int) {
		dst := out.row(row)
		kept := copy(dst[:min(len(dst), row%out.shape[rowAxis]+node.Offsets[0]+1)], in[0].row(row))
		spread(dst[kept:], node.Low)
	})
}

// eachTarget returns the step that calls do for every row of logits, once it has checked their targets.
func (p *program) eachTarget(node *compute.Tensor, logits, targets *operand, do func(row, target int)) step {
	visit := func(_ *worker, row int) { do(row, int(targets.ints()[row])) }
	return func() error {
		for _, target := range targets.ints() {
			if int(target) >= logits.columns() {
				return fmt.Errorf("%s: target %d is outside its %d classes", node.Describe(), target, logits.columns())
			}
		}
		return p.each(len(targets.ints()), logits.columns(), visit)
	}
}

func buildCrossEntropy(p *program, node *compute.Tensor, out *operand, in []*operand) step {
	return p.eachTarget(node, in[0], in[1], func(row, target int) {
		if out.floats()[row] = 0; target >= 0 {
			x := in[0].row(row)
			largest := p.kernels.Max(x)
			out.floats()[row] = float32(math.Log(float64(p.kernels.Exp(nil, x, -largest)))) - (x[target] - largest)
		}
	})
}

func buildCrossEntropyBack(p *program, node *compute.Tensor, out *operand, in []*operand) step {
	return p.eachTarget(node, in[0], in[1], func(row, target int) {
		dst, g := out.row(row), in[2].floats()[row]
		if target < 0 {
			clear(dst)
			return
		}
		p.softmax(dst, in[0].row(row), g)
		dst[target] -= g
	})
}
