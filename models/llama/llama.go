package llama

import (
	"github.com/godwit/godwit/compute"
	"github.com/godwit/godwit/models"
)

// network is the transformer of "LLaMA" (Touvron et al., 2023), with the grouped queries of Llama 2.
type network struct {
	spec       models.Spec
	embedding  models.Embedding
	layers     []layer
	outputNorm models.RMSNorm
	output     models.Linear
}

type layer struct {
	attentionNorm, mlpNorm models.RMSNorm
	query, key, value, mix models.Linear // with no key, query makes all three
	attention              models.Attention
	mlp                    models.GatedMLP
	experts                *models.Experts // in place of the MLP
}

func (v variant) load(l *models.Loader) models.Network {
	if !v.experts {
		l.RefuseUnlessZero("expert_count", "a mixture of experts")
	}
	width, context := l.Size("embedding_length"), l.Size("context_length")
	n, attention := &network{outputNorm: l.RMSNorm("output_norm", width)}, l.Attention(width, context)
	n.embedding, n.output = l.Embeddings(width)
	n.spec = models.Spec{Width: width, Logits: n.embedding.Rows(), Context: context}
	if v.windowed {
		attention.Window = l.Count("attention.sliding_window")
	}
	l.Blocks(func(block string) {
		n.spec.Layers = append(n.spec.Layers, models.LayerState{KV: attention.KV})
		n.layers = append(n.layers, v.loadLayer(l, block, width, attention))
	})
	pairing := models.Neighbours
	if v.halves {
		pairing = models.Halves
	}
	rotary := l.Rotary(pairing, attention.KV.HeadDim, context)
	for i := 0; i < len(n.layers) && rotary != nil; i++ {
		if n.spec.ShortContext = rotary.ShortContext; v.rotates(i) {
			n.layers[i].attention.Rotary = rotary
		}
	}
	return n
}

func (v variant) loadLayer(l *models.Loader, block string, width int, a models.Attention) layer {
	queries, keys := a.Heads*a.KV.HeadDim, a.KV.Heads*a.KV.HeadDim
	own := layer{attentionNorm: l.RMSNorm(block+"attn_norm", width), attention: a}
	if l.Has(block + "attn_qkv.weight") {
		own.query = l.Linear(block+"attn_qkv", queries+2*keys, width)
	} else {
		own.query, own.key, own.value = l.Linear(block+"attn_q", queries, width), l.Linear(block+"attn_k", keys, width), l.Linear(block+"attn_v", keys, width)
	}
	if own.mix, own.mlpNorm = l.Linear(block+"attn_output", width, queries), l.RMSNorm(block+"ffn_norm", width); v.headNorms {
		own.attention = l.WithHeadNorms(a, block)
	}
	switch {
	case v.experts:
		own.experts = l.Experts(block, width, models.SwiGLU)
	case v.fused:
		hidden := l.Size("feed_forward_length")
		own.mlp = models.GatedMLP{Up: l.Linear(block+"ffn_up", 2*hidden, width), Down: l.Linear(block+"ffn_down", width, hidden), Gating: models.SwiGLU}
	default:
		own.mlp = l.GatedMLP(block, width, l.Size("feed_forward_length"), models.SwiGLU)
	}
	return own
}

func (n *network) Spec() models.Spec { return n.spec }

func (n *network) Embed(p *models.Pass) *compute.Tensor { return n.embedding.Forward(p) }

func (n *network) Layer(p *models.Pass, i int, x *compute.Tensor) *compute.Tensor {
	l := &n.layers[i]
	q, k, v := l.project(p, l.attentionNorm.Forward(p, x))
	h := l.attention.Forward(p, i, q, k, v)
	x = p.Carried(i, x).Add(l.mix.Forward(p, h))

	if h = l.mlpNorm.Forward(p, x); l.experts != nil {
		return x.Add(l.experts.Forward(p, h, h))
	}
	return x.Add(l.mlp.Forward(p, h))
}

func (l *layer) project(p *models.Pass, x *compute.Tensor) (q, k, v *compute.Tensor) {
	if q = l.query.Forward(p, x); l.key.Weight != nil {
		return q, l.key.Forward(p, x), l.value.Forward(p, x)
	}
	queries, keys := l.attention.Heads*l.attention.KV.HeadDim, l.attention.KV.Heads*l.attention.KV.HeadDim
	return q.Slice(1, 0, queries), q.Slice(1, queries, queries+keys), q.Slice(1, queries+keys, queries+2*keys)
}

func (n *network) Head(p *models.Pass, x *compute.Tensor) *compute.Tensor {
	return n.output.Forward(p, n.outputNorm.Forward(p, x))
}
