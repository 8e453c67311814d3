package llama

import (
	"github.com/godwit/godwit/compute"
	"github.com/godwit/godwit/models"
)

// network is the transformer of "LLaMA" (Touvron et al., 2023), with the grouped queries of Llama 2.
type network struct {
	spec       models.Spec
	embedding  models.Embedding
	attention  models.Attention
	layers     []layer
	outputNorm models.RMSNorm
	output     models.Linear
}

type layer struct {
	attentionNorm, mlpNorm models.RMSNorm
	query, key, value, mix models.Linear
	gate, up, down         models.Linear
}

func load(l *models.Loader) models.Network {
	l.RefuseUnlessZero("expert_count", "a mixture of experts")
	width, hidden, context := l.Size("embedding_length"), l.Size("feed_forward_length"), l.Size("context_length")
	n := &network{attention: l.Attention(width, context), outputNorm: l.RMSNorm("output_norm", width)}
	n.embedding, n.output = l.Embeddings(width)
	n.spec = models.Spec{Width: width, Logits: n.embedding.Rows(), Context: context}
	kv := n.attention.KV
	queries, keys := n.attention.Heads*kv.HeadDim, kv.Heads*kv.HeadDim
	l.Blocks(func(block string) {
		n.spec.Layers = append(n.spec.Layers, models.LayerState{KV: kv})
		n.layers = append(n.layers, layer{
			attentionNorm: l.RMSNorm(block+"attn_norm", width),
			query:         l.Linear(block+"attn_q", queries, width),
			key:           l.Linear(block+"attn_k", keys, width),
			value:         l.Linear(block+"attn_v", keys, width),
			mix:           l.Linear(block+"attn_output", width, queries),
			mlpNorm:       l.RMSNorm(block+"ffn_norm", width),
			gate:          l.Linear(block+"ffn_gate", hidden, width),
			up:            l.Linear(block+"ffn_up", hidden, width),
			down:          l.Linear(block+"ffn_down", width, hidden),
		})
	})
	n.attention.Rotary = l.Rotary(kv.HeadDim, context)
	return n
}

func (n *network) Spec() models.Spec { return n.spec }

func (n *network) Embed(p *models.Pass) *compute.Tensor { return n.embedding.Forward(p) }

func (n *network) Layer(p *models.Pass, i int, x *compute.Tensor) *compute.Tensor {
	l := &n.layers[i]
	h := l.attentionNorm.Forward(p, x)
	h = n.attention.Forward(p, i, l.query.Forward(p, h), l.key.Forward(p, h), l.value.Forward(p, h))
	x = p.Carried(i, x).Add(l.mix.Forward(p, h))

	h = l.mlpNorm.Forward(p, x)
	h = l.gate.Forward(p, h).SwiGLU(l.up.Forward(p, h))
	return x.Add(l.down.Forward(p, h))
}

func (n *network) Head(p *models.Pass, x *compute.Tensor) *compute.Tensor {
	return n.output.Forward(p, n.outputNorm.Forward(p, x))
}
