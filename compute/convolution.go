package compute

import "github.com/godwit/godwit/quant"

// OpIm2Col gathers what a convolution reads for each output. It uses Stride.
const OpIm2Col Op = "im2col"

// Im2Col maps [steps, channels] to [⌈steps/stride⌉, channels, width]: output i has the width steps
// centred on step i*stride, with zeros beyond both ends. The width is odd.
func (t *Tensor) Im2Col(width, stride int) *Tensor {
	steps := int(t.dim(0))
	n := t.Graph.node(OpIm2Col, quant.F32, Shape{Dim(max(0, steps-1)/max(1, stride) + 1), t.dim(1), Dim(max(1, width))}, t.denseRows())
	n.Stride = stride
	return n.requireFloats().
		require(len(t.Shape) == 2 && steps > 0 && t.dim(1) > 0, "it takes a matrix of fixed size").
		require(width > 0 && width%2 == 1 && stride > 0, "the width must be odd, and the stride positive").
		derive(func(g *Tensor) *Tensor {
			w := Window{Size: [2]int{1, width}, Stride: [2]int{1, stride}, Padding: [2]int{0, width / 2}, Dilation: [2]int{1, 1}}
			return g.Transpose().Reshape(1, 1, n.dim(0), n.dim(2), n.dim(1)).col2im(w, Shape{1, 1, t.dim(0), t.dim(1)}).Reshape(t.Shape...)
		})
}

// Conv1D convolves [steps, inputs] with a kernel [outputs, inputs, width], padded by half the width.
// It returns [⌈steps/stride⌉, outputs].
func (t *Tensor) Conv1D(kernel *Tensor, stride int) *Tensor {
	patches, size := t.Im2Col(int(kernel.dim(2)), stride), kernel.dim(1)*kernel.dim(2)
	return patches.Reshape(patches.dim(0), size).MatMul(kernel.Reshape(kernel.dim(0), size))
}
