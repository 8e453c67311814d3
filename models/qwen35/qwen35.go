package qwen35

import (
	"github.com/godwit/godwit/compute"
	"github.com/godwit/godwit/models"
)

// network is Qwen3 in which most layers have "Gated Delta Networks" (Yang et al., 2024) in place of attention.
// Its RoPE has sections for time, height and width, which are all the same for text.
type network struct {
	spec       models.Spec
	embedding  models.Embedding
	layers     []layer
	outputNorm models.RMSNorm
	output     models.Linear
}

type layer struct {
	mixerNorm, mlpNorm models.RMSNorm
	delta              *deltaNet // or else
	attention          *gatedAttention
	mix                models.Linear
	mlp                models.GatedMLP
}

func (n *network) Spec() models.Spec { return n.spec }

func (n *network) Embed(p *models.Pass) *compute.Tensor { return n.embedding.Forward(p) }

func (n *network) Layer(p *models.Pass, i int, x *compute.Tensor) *compute.Tensor {
	l := &n.layers[i]
	h := l.mixerNorm.Forward(p, x)
	if l.delta != nil {
		h = p.Carried(i, l.delta.forward(p, p.States[i], h))
	} else {
		h = l.attention.forward(p, i, h)
	}
	x = p.Carried(i, x).Add(l.mix.Forward(p, h))
	return x.Add(l.mlp.Forward(p, l.mlpNorm.Forward(p, x)))
}

func (n *network) Head(p *models.Pass, x *compute.Tensor) *compute.Tensor {
	return n.output.Forward(p, n.outputNorm.Forward(p, x))
}

type gatedAttention struct {
	models.Attention
	query, key, value models.Linear // each head of the query is followed by its gate
}

func (a *gatedAttention) forward(p *models.Pass, layer int, x *compute.Tensor) *compute.Tensor {
	size := a.KV.HeadDim
	both := a.query.Forward(p, x).Reshape(x.Shape[0], compute.Dim(a.Heads), compute.Dim(2*size))
	mixed := a.Forward(p, layer, both.Slice(2, 0, size), a.key.Forward(p, x), a.value.Forward(p, x))
	return mixed.Mul(p.Carried(layer, both.Slice(2, size, 2*size)).Sigmoid().Reshape(mixed.Shape...))
}

type deltaNet struct {
	deltaSizes
	qkv, gate, step, strength models.Linear
	kernel, rates             *models.Weight
	norm                      models.RMSNorm
}

type deltaSizes struct{ taps, keyHeads, keyDim, heads, valueDim int }

func (s deltaSizes) channels() int  { return 2*s.keyHeads*s.keyDim + s.heads*s.valueDim }
func (s deltaSizes) convState() int { return (s.taps - 1) * s.channels() }

func (d *deltaNet) forward(p *models.Pass, state compute.State, x *compute.Tensor) *compute.Tensor {
	const lengthEpsilon = 1e-6
	tokens, keys := x.Shape[0], d.keyHeads*d.keyDim
	split := func(t *compute.Tensor, heads, size int) *compute.Tensor {
		return t.Reshape(tokens, compute.Dim(heads), compute.Dim(size))
	}
	qkv, gate, steps, strengths := d.qkv.Forward(p, x), d.gate.Forward(p, x), d.step.Forward(p, x), d.strength.Forward(p, x)
	qkv = state.Conv(qkv, p.Weight(d.kernel)).SiLU()
	q, k := split(qkv.Slice(1, 0, keys), d.keyHeads, d.keyDim), split(qkv.Slice(1, keys, 2*keys), d.keyHeads, d.keyDim)
	v := split(qkv.Slice(1, 2*keys, d.channels()), d.heads, d.valueDim)
	recalled := state.After(d.convState()).DeltaRule(q, k, v, steps, strengths, p.Floats(d.rates), lengthEpsilon)
	return gate.SwiGLU(d.norm.Forward(p, recalled).Reshape(gate.Shape...))
}
