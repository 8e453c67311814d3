package compute

import (
	"math"
	"math/bits"

	"github.com/godwit/godwit/quant"
)

const (
	// OpSoftmax works along the last axis.
	OpSoftmax Op = "soft_max"
	// OpMaskedSoftmax is that of its first operand times Factor, plus its second times its third. Those two
	// are broadcast already, and the third is constant along a row.
	OpMaskedSoftmax Op = "soft_max_masked"
	// OpSoftmaxBack has a softmax's result and its gradient. It multiplies by Factor.
	OpSoftmaxBack Op = "soft_max_back"
	// OpDiagMask puts Low in each matrix where column > row + Offsets[0].
	OpDiagMask Op = "diag_mask"
)

// Softmax returns e^t over its sum along the last axis.
func (t *Tensor) Softmax() *Tensor {
	n := t.denseRows().unary(OpSoftmax)
	return n.derive(n.softmaxBack(1))
}

func (t *Tensor) softmaxBack(factor float32) rule {
	return func(g *Tensor) *Tensor {
		n := t.binary(OpSoftmaxBack, g.denseRows())
		n.Factor = factor
		return n
	}
}

// LogSoftmax returns the logarithm of Softmax, without its underflow.
func (t *Tensor) LogSoftmax() *Tensor {
	shifted := t.Sub(t.MaxAxis(-1).Detach())
	return shifted.Sub(shifted.Exp().SumRows().Log())
}

// MaskedSoftmax returns Softmax(t*scale + mask), where the mask broadcasts to t and may be nil.
//
// A positive maxBias, usually 8, asks for ALiBi. Then t is [..., heads, rows, columns], and the mask has
// minus each distance, which every head multiplies by a slope of its own.
func (t *Tensor) MaskedSoftmax(scale float32, mask *Tensor, maxBias float32) *Tensor {
	g, slopes := t.Graph, t.Graph.Constant(1)
	if maxBias > 0 && t.dim(-3) > 0 {
		slopes = g.alibiSlopes(int(t.dim(-3)), maxBias)
	}
	given := mask != nil
	if !given {
		mask = g.zeros(Shape{t.dim(-1)})
	}
	mask = mask.widened()
	rows := mask.Broadcast(mask.Shape.with(max(0, len(mask.Shape)-1), t.dim(-1))...).denseRows() // copies no more than it must
	n := g.node(OpMaskedSoftmax, quant.F32, t.Shape, t.denseRows(), rows.Broadcast(t.Shape...), slopes.Broadcast(t.Shape...)).requireFloats()
	n.Factor = scale
	n.compose = func() *Tensor { return t.Scale(scale).Add(mask.Mul(slopes)).Softmax() }
	return n.require(maxBias == 0 || maxBias > 0 && given && t.dim(-3) > 0, "ALiBi takes a positive bias, a mask and a fixed number of heads").
		derive(n.softmaxBack(scale), func(g *Tensor) *Tensor { return n.softmaxBack(1)(g).Mul(slopes) })
}

// alibiSlopes returns [heads, 1, 1]. Heads past a power of two take every other slope of twice as many.
func (g *Graph) alibiSlopes(heads int, maxBias float32) *Tensor {
	whole := 1 << (bits.Len(uint(heads)) - 1)
	step := -maxBias / float32(whole) * math.Ln2
	logs := g.Range(Dim(whole), step, step)
	if heads > whole {
		logs = logs.Concat(0, g.Range(Dim(heads-whole), step/2, step))
	}
	if heads == 1 {
		return logs.Exp().Reshape()
	}
	return logs.Exp().Reshape(Dim(heads), 1, 1)
}

// DiagMaskInf returns matrices with -Inf where column > row + past, so that a softmax sees no later token.
func (t *Tensor) DiagMaskInf(past int) *Tensor { return t.diagMask(past, float32(math.Inf(-1))) }

func (t *Tensor) diagMask(past int, value float32) *Tensor {
	n := t.denseRows().unary(OpDiagMask)
	n.Offsets[0], n.Low = min(past, math.MaxInt32/2), value
	return n.require(len(t.Shape) >= 2 && past >= 0, "it takes matrices, and a past that is not negative").
		derive(func(g *Tensor) *Tensor { return g.diagMask(past, 0) })
}
