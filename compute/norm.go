package compute

import (
	"slices"

	"github.com/godwit/godwit/quant"
)

// The ops over the last axis. A norm's operands are its input, and then a weight and a bias if it has them.
const (
	OpRMSNorm   Op = "rms_norm" // with Epsilon
	OpLayerNorm Op = "norm"     // with Epsilon
	OpSoftmax   Op = "soft_max"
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
		require(epsilon >= 0, "epsilon is negative or NaN")
}

// Softmax returns e^t over its sum along the last axis.
func (t *Tensor) Softmax() *Tensor { return t.denseRows().unary(OpSoftmax) }
