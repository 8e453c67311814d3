package cpu

import (
	"math"

	"github.com/godwit/godwit/compute"
)

func buildRotations(p *program, node *compute.Tensor, out *operand, in []*operand) step {
	token := func(_ *worker, token int) {
		position, frequencies := float32(in[0].ints()[token]), in[1].floats()
		cosines, sines := out.row(2*token), out.row(2*token+1)
		for i := 0; i < len(cosines); i += 2 {
			sin, cos := float32(0), float32(1)
			if i/2 < len(frequencies) {
				s, c := math.Sincos(float64(position * frequencies[i/2]))
				sin, cos = float32(s)*node.Factor, float32(c)*node.Factor
			}
			cosines[i], cosines[i+1], sines[i], sines[i+1] = cos, cos, -sin, sin
		}
	}
	const trigonometryCost = 32
	return func() error { return p.each(in[0].columns(), trigonometryCost*out.columns(), token) }
}

func buildRotate(p *program, _ *compute.Tensor, out *operand, in []*operand) step {
	token := func(_ *worker, token int) {
		dst, src := out.matrix(token*out.strides[matrixAxis]), in[0].matrix(token*in[0].strides[matrixAxis])
		cosines, sines := in[1].row(2*token), in[1].row(2*token+1)
		for head := range out.shape[rowAxis] {
			p.kernels.Rotate(dst.Row(head, len(sines)), src.Row(head, len(sines)), cosines, sines)
		}
	}
	return func() error { return p.each(out.shape[matrixAxis], out.shape[rowAxis]*out.columns(), token) }
}
