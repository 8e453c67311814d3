package cpu

import "github.com/godwit/godwit/compute"

func buildIm2Col(p *program, node *compute.Tensor, out *operand, in []*operand) step {
	x := in[0]
	steps, channels, width := int(x.tensor.Shape[0]), int(node.Shape[1]), int(node.Shape[2])
	zeros := make([]float32, channels)
	stepAt := func(i int) []float32 {
		if i < 0 || i >= steps {
			return zeros
		}
		return x.row(i)
	}
	gather := func(_ *worker, i int) {
		dst, first := out.floats()[i*channels*width:][:channels*width], i*node.Stride-width/2
		if width == 3 { // one pass over dst takes half the time
			a, b, c := stepAt(first)[:channels], stepAt(first + 1)[:channels], stepAt(first + 2)[:channels]
			for j := range a {
				patch := (*[3]float32)(dst[3*j:])
				patch[0], patch[1], patch[2] = a[j], b[j], c[j]
			}
			return
		}
		for tap := range width {
			for j, v := range stepAt(first + tap) {
				dst[j*width+tap] = v
			}
		}
	}
	return func() error { return p.each(int(node.Shape[0]), channels*width, gather) }
}
