package cpu

import (
	"math"

	"github.com/godwit/godwit/compute"
)

func buildRotations(p *program, node *compute.Tensor, out *operand, in []*operand) step {
	token := func(_ *worker, token int) {
		position, frequencies := float32(in[0].ints()[token]), in[1].floats()
		cosines, sines := out.row(2*token), out.row(2*token+1)
		fill(cosines[2*len(frequencies):], 1)
		clear(sines[2*len(frequencies):])
		for pair, frequency := range frequencies {
			s, c := math.Sincos(float64(position * frequency))
			sin, cos, i := float32(s)*node.Factor, float32(c)*node.Factor, pair/node.Stride*node.Stride+pair
			cosines[i], cosines[i+node.Stride], sines[i], sines[i+node.Stride] = cos, cos, -sin, sin
		}
	}
	const trigonometryCost = 32
	return func() error { return p.each(in[0].columns(), trigonometryCost*out.columns(), token) }
}

func buildRotate(p *program, node *compute.Tensor, out *operand, in []*operand) step {
	token := func(_ *worker, token int) {
		dst, src := out.matrix(token*out.strides[matrixAxis]), in[0].matrix(token*in[0].strides[matrixAxis])
		cosines, sines := in[1].row(2*token), in[1].row(2*token+1)
		for head := range out.shape[rowAxis] {
			p.kernels.Rotate(dst.Row(head, len(sines)), src.Row(head, len(sines)), cosines, sines, node.Stride)
		}
	}
	return func() error { return p.each(out.shape[matrixAxis], out.shape[rowAxis]*out.columns(), token) }
}
