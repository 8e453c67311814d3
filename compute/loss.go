package compute

import (
	"slices"

	"github.com/godwit/godwit/quant"
)

// The ops whose operands are logits [rows, classes] and I32 targets [rows]. A target past the last class fails the run.
const (
	OpCrossEntropy     Op = "cross_entropy"
	OpCrossEntropyBack Op = "cross_entropy_back" // its third operand is the gradient of the losses
)

// CrossEntropy returns the loss of each row of logits [rows, classes], as [rows]. The targets are F32
// probabilities of the same shape, or I32 classes [rows]. A negative class has a loss of 0, and no gradient.
func (t *Tensor) CrossEntropy(targets *Tensor) *Tensor {
	rows, classes := t.dim(0), t.dim(1)
	against := func(probabilities *Tensor) *Tensor {
		return t.LogSoftmax().Mul(probabilities).SumRows().Neg().Reshape(rows)
	}
	if len(t.Shape) == 2 && targets.Type == quant.F32 && slices.Equal(t.Shape, targets.Shape) {
		return against(targets)
	}
	n := t.Graph.node(OpCrossEntropy, quant.F32, Shape{rows}, t.denseRows(), targets.denseRows())
	form := func(in ...*Tensor) *Tensor { return in[0].CrossEntropy(targets.oneHot(classes)) }
	n.compose = func() *Tensor { return form(t) }
	return n.require(len(t.Shape) == 2 && t.Type == quant.F32 && classes > 0, "logits must be F32 [rows, a fixed number of classes]").
		require(targets.isIndices() && targets.dim(0) == rows, "targets must be I32 [rows], or F32 like the logits").
		derive(func(g *Tensor) *Tensor {
			back := t.Graph.node(OpCrossEntropyBack, quant.F32, t.Shape, n.Inputs[0], n.Inputs[1], g.denseRows())
			back.compose = func() *Tensor { return gradientsThrough(form, g, t)[0] }
			return back
		})
}
