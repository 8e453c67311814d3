package compute

import (
	"slices"

	"github.com/godwit/godwit/quant"
)

// The ops whose operands are queries, keys, values and positions. They use Factor.
const (
	OpCausalAttention Op = "causal_attention"
	OpMutualAttention Op = "mutual_attention"
	// OpCausalAttentionBack also has the result's gradient. It gives [tokens, 3, heads, headDim]: the gradients
	// of the queries, keys and values, with those of a shared head not yet summed.
	OpCausalAttentionBack Op = "causal_attention_back"
)

// CausalAttention is attention for training: it has no cache, rounds nothing, and keeps no scores for its
// gradient. The queries t are [tokens, heads, headDim]. Keys and values may have fewer heads, each of which
// serves consecutive query heads.
//
// Token i sees tokens i-positions[i] to i. So sequences lie one after another, each with its I32 positions
// from 0, and smaller positions make a sliding window. One that reaches before the first token fails the run.
func (t *Tensor) CausalAttention(keys, values, positions *Tensor, scale float32) *Tensor {
	tokens, heads, headDim, kvHeads := t.dim(0), t.dim(1), t.dim(2), keys.dim(1)
	n, form := t.attendWithin(OpCausalAttention, keys, values, positions, scale, positions.causalMask)
	return n.derive(sharedRules(3, func(g *Tensor) (gradients []*Tensor) {
		back := t.Graph.node(OpCausalAttentionBack, quant.F32, Shape{tokens, 3, heads, headDim}, append(slices.Clip(n.Inputs), g.denseRows())...)
		back.Factor = scale
		back.compose = func() *Tensor {
			unshared := func(x *Tensor) *Tensor { return x.repeat(n.Op, 1, int(heads/kvHeads), 1) }
			parts := gradientsThrough(form, g, t, unshared(keys), unshared(values))
			return parts[0].Concat(1, parts[1:]...).Reshape(back.Shape...)
		}
		for i := range 3 {
			gradients = append(gradients, back.Slice(1, i, i+1).Reshape(t.Shape...))
		}
		return gradients
	})...)
}

// MutualAttention is an encoder's attention: [Tensor.CausalAttention] in which a token sees all of its sequence.
// The positions must count up from 0 in each.
func (t *Tensor) MutualAttention(keys, values, positions *Tensor, scale float32) *Tensor {
	n, form := t.attendWithin(OpMutualAttention, keys, values, positions, scale, positions.sequenceMask)
	return n.derive(sharedRules(3, func(g *Tensor) []*Tensor { return gradientsThrough(form, g, t, keys, values) })...)
}

// attendWithin returns the op's node, and its composed form as a function of queries, keys and values.
func (t *Tensor) attendWithin(op Op, keys, values, positions *Tensor, scale float32, mask func() *Tensor) (n *Tensor, form func(...*Tensor) *Tensor) {
	tokens, heads, headDim, kvHeads := t.dim(0), t.dim(1), t.dim(2), keys.dim(1)
	n = t.Graph.node(op, quant.F32, t.Shape, t.denseRows(), keys.denseRows(), values.denseRows(), positions.denseRows())
	form = func(in ...*Tensor) *Tensor { return in[0].attendAll(in[1], in[2], mask(), scale) }
	n.Factor, n.compose = scale, func() *Tensor { return form(t, keys, values) }
	return n.require(t.Type == quant.F32 && keys.Type == quant.F32 && values.Type == quant.F32, "it takes F32").
		require(len(t.Shape) == 3 && heads > 0 && headDim > 0 && kvHeads > 0 && heads%kvHeads == 0 &&
			slices.Equal(keys.Shape, Shape{tokens, kvHeads, headDim}) && slices.Equal(values.Shape, keys.Shape),
			"it takes [tokens, heads, headDim], with a multiple of the keys' and values' heads in the queries").
		require(positions.isIndices() && positions.dim(0) == tokens, "positions must be I32 [tokens]"), form
}

// attendAll is attention from a whole matrix of scores for each head.
func (t *Tensor) attendAll(keys, values, mask *Tensor, scale float32) *Tensor {
	weights := t.Permute(1, 0, 2).MatMul(keys.Permute(1, 0, 2)).MaskedSoftmax(scale, mask, 0)
	return weights.Transpose().OutProd(values.Permute(1, 0, 2)).Permute(1, 0, 2).Copy()
}

// causalMask maps positions to [tokens, tokens], which is 0 where a token sees another and hugely negative elsewhere.
func (t *Tensor) causalMask() *Tensor {
	tokens := t.dim(0)
	order := t.Graph.Range(tokens, 0, 1)
	distance := order.Reshape(tokens, 1).Sub(order)
	return distance.Neg().ReLU().Add(distance.Sub(t.Cast(quant.F32).Reshape(tokens, 1)).ReLU()).Scale(-1e30)
}

// sequenceMask is causalMask for tokens that see all others whose sequence starts where theirs does.
func (t *Tensor) sequenceMask() *Tensor {
	starts := t.Graph.Range(t.dim(0), 0, 1).Sub(t.Cast(quant.F32))
	return starts.Reshape(t.dim(0), 1).Sub(starts).Abs().Scale(-1e30)
}
