package compute

import (
	"fmt"
	"slices"

	"github.com/godwit/godwit/quant"
)

// The ops over the last axis. A norm's operands are its input, and then a weight and a bias if it has them.
const (
	OpRMSNorm   Op = "rms_norm" // with Epsilon
	OpLayerNorm Op = "norm"     // with Epsilon
	// These have the input, the gradient of the result, and the weight if there is one. They give the input's gradient.
	OpRMSNormBack   Op = "rms_norm_back"
	OpLayerNormBack Op = "norm_back"
)

// RMSNorm returns t / √(mean(t²) + epsilon) * weight along the last axis. The weight may be nil.
func (t *Tensor) RMSNorm(weight *Tensor, epsilon float32) *Tensor {
	return t.norm(OpRMSNorm, weight, nil, epsilon)
}

// LayerNorm returns (t - mean) / √(variance + epsilon) * weight + bias along the last axis.
// The bias may be nil, or both it and the weight.
func (t *Tensor) LayerNorm(weight, bias *Tensor, epsilon float32) *Tensor {
	return t.norm(OpLayerNorm, weight, bias, epsilon)
}

func (t *Tensor) norm(op Op, weight, bias *Tensor, epsilon float32) *Tensor {
	inputs, fits := []*Tensor{t.denseRows()}, true
	for _, factor := range []*Tensor{weight, bias} {
		if factor != nil {
			inputs = append(inputs, factor.denseRows())
			fits = fits && slices.Equal(factor.Shape, Shape{t.dim(-1)})
		}
	}
	n := t.Graph.node(op, quant.F32, t.Shape, inputs...).requireFloats()
	n.Epsilon = epsilon
	if weight != nil {
		n.compose = func() *Tensor {
			scaled := t.norm(op, nil, nil, epsilon).Mul(weight)
			if bias == nil {
				return scaled
			}
			return scaled.Add(bias)
		}
	}
	return n.require(fits, "a weight or bias must be one row").
		require(weight != nil || bias == nil, "a bias needs a weight").
		require(epsilon >= 0, "epsilon is negative or NaN").
		derive(n.normBack, func(g *Tensor) *Tensor { return g.Mul(t.norm(op, nil, nil, epsilon)) }, unchanged)
}

// normBack is the rule for the input of the norm t.
func (t *Tensor) normBack(g *Tensor) *Tensor {
	op := OpRMSNormBack
	if t.Op == OpLayerNorm {
		op = OpLayerNormBack
	}
	n := t.Graph.node(op, quant.F32, t.Shape, slices.Insert(slices.Clone(t.Inputs[:min(2, len(t.Inputs))]), 1, g.denseRows())...)
	n.Epsilon = t.Epsilon
	return n
}

// GroupNorm is LayerNorm over each group of consecutive channels of each entry in [batch, ..., channels].
// The weight and bias are for each channel, and either may be nil.
func (t *Tensor) GroupNorm(groups int, weight, bias *Tensor, epsilon float32) *Tensor {
	batch, channels := t.dim(0), t.dim(-1)
	if len(t.Shape) < 2 || slices.ContainsFunc(t.Shape[1:], Dim.IsSymbol) || groups < 1 || int(channels)%groups != 0 ||
		weight != nil && !slices.Equal(weight.Shape, Shape{channels}) || bias != nil && !slices.Equal(bias.Shape, Shape{channels}) {
		return t.unary("group_norm").refuse(fmt.Sprintf("it takes [batch, ..., channels] in %d equal groups, and a weight and bias of one row", groups))
	}
	places, own := t.Shape[1 : len(t.Shape)-1].joined()[0], channels/Dim(groups)
	grouped := t.Reshape(batch, places, Dim(groups), own).Permute(0, 2, 1, 3)
	y := grouped.Reshape(batch, Dim(groups), places*own).LayerNorm(nil, nil, epsilon).Reshape(grouped.Shape...).Permute(0, 2, 1, 3)
	if weight != nil {
		y = y.Mul(weight.Reshape(Dim(groups), own))
	}
	if bias != nil {
		y = y.Add(bias.Reshape(Dim(groups), own))
	}
	return y.Reshape(t.Shape...)
}
