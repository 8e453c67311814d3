package compute

import (
	"cmp"
	"fmt"
	"math"
	"slices"

	"github.com/godwit/godwit/quant"
)

// The ops between packed images and their packed patches. They use Window.
const (
	OpIm2Col2D Op = "im2col_2d" // it pads with Low
	OpCol2Im   Op = "col2im"    // each pixel is the sum of its places in the patches
)

// A Window slides over images [batch, height, width, channels]. Each field is for the height and then the width.
type Window struct {
	Size     [2]int
	Stride   [2]int // zero means 1, or in a pool the size
	Padding  [2]int // on each side
	Dilation [2]int // zero means 1
}

// Im2Col2D maps images to the window's patches, [batch, down, across, pixels of the window, channels], padded with zeros.
func (t *Tensor) Im2Col2D(w Window) *Tensor { return t.patches(w, 0) }

func (t *Tensor) patches(w Window, padding float32) *Tensor {
	shape, valid := Shape{t.dim(0), 1, 1, 1, t.dim(3)}, true
	for i := range 2 {
		w.Stride[i], w.Dilation[i] = cmp.Or(w.Stride[i], 1), cmp.Or(w.Dilation[i], 1)
		room := int(t.dim(1+i)) + 2*w.Padding[i] - (w.Size[i]-1)*w.Dilation[i] - 1
		valid = valid && min(w.Size[i], w.Stride[i], w.Dilation[i], w.Padding[i]+1, room+1) >= 1 &&
			max(w.Size[i], w.Stride[i], w.Dilation[i], w.Padding[i]) <= math.MaxInt16
		if valid {
			shape[1+i], shape[3] = Dim(room/w.Stride[i]+1), shape[3]*Dim(w.Size[i])
		}
	}
	n := t.Graph.node(OpIm2Col2D, quant.F32, shape, t.packed())
	n.Window, n.Low = w, padding
	return n.requireFloats().
		require(len(t.Shape) == 4 && !slices.ContainsFunc(t.Shape[1:], Dim.IsSymbol), "it takes [batch, height, width, channels], of which only the batch may be a symbol").
		require(valid, fmt.Sprintf("the window %+v doesn't fit", w)).
		derive(func(g *Tensor) *Tensor { return g.col2im(w, t.Shape) })
}

func (t *Tensor) col2im(w Window, images Shape) *Tensor {
	n := t.Graph.node(OpCol2Im, quant.F32, images, t.packed())
	n.Window = w
	return n
}

// Conv2D convolves images [batch, height, width, inputs] with a kernel [outputs, inputs, height, width], which is
// PyTorch's and GGUF's layout, and gives [batch, down, across, outputs]. The window's size may be left out.
// With a height of 1 it is a convolution in one dimension.
func (t *Tensor) Conv2D(kernel *Tensor, w Window) *Tensor {
	size := [2]int{int(kernel.dim(2)), int(kernel.dim(3))}
	if len(kernel.Shape) != 4 || slices.ContainsFunc(kernel.Shape, Dim.IsSymbol) || kernel.dim(1) != t.dim(-1) || cmp.Or(w.Size, size) != size {
		return t.Graph.node("conv2d", quant.F32, t.Shape, t, kernel).refuse("the kernel must be [outputs, the images' channels, the window's size]")
	}
	w.Size = size
	p := t.Im2Col2D(w)
	rows := append(p.Shape[:3].joined(), p.dim(3)*p.dim(4))
	flat := kernel.Permute(0, 2, 3, 1).Reshape(kernel.dim(0), rows[len(rows)-1])
	return p.Reshape(rows...).MatMul(flat).Reshape(p.dim(0), p.dim(1), p.dim(2), kernel.dim(0))
}

// MaxPool2D returns the largest value of each channel in each place of the window. Padding never wins.
func (t *Tensor) MaxPool2D(w Window) *Tensor {
	return t.pool(w, float32(math.Inf(-1)), (*Tensor).MaxAxis)
}

// AveragePool2D returns the mean of each channel in each place of the window. Padding counts as zeros.
func (t *Tensor) AveragePool2D(w Window) *Tensor { return t.pool(w, 0, (*Tensor).MeanAxis) }

func (t *Tensor) pool(w Window, padding float32, reduce func(t *Tensor, axis int) *Tensor) *Tensor {
	w.Stride = [2]int{cmp.Or(w.Stride[0], w.Size[0]), cmp.Or(w.Stride[1], w.Size[1])}
	p := t.patches(w, padding).require(2*w.Padding[0] <= w.Size[0] && 2*w.Padding[1] <= w.Size[1], "a pool's padding is at most half its size")
	return reduce(p, 3).Reshape(p.Shape.with(3)...)
}
