package gpt2

import (
	"github.com/godwit/godwit/compute"
	"github.com/godwit/godwit/models"
)

// network is the transformer of "Language Models are Unsupervised Multitask Learners" (Radford et al., 2019).
type network struct {
	spec       models.Spec
	embedding  models.Embedding
	positions  *models.Weight
	attention  models.Attention
	layers     []layer
	outputNorm models.LayerNorm
	output     models.Linear
}

type layer struct {
	attentionNorm, mlpNorm models.LayerNorm
	qkv, mix, up, down     models.Linear
}

func load(l *models.Loader) models.Network {
	width, hidden, context := l.Size("embedding_length"), l.Size("feed_forward_length"), l.Size("context_length")
	n := &network{
		positions:  l.Weight("position_embd.weight", context, width),
		attention:  l.Attention(width, context),
		outputNorm: l.LayerNorm("output_norm", width),
	}
	n.embedding, n.output = l.Embeddings(width)
	n.spec = models.Spec{Width: width, Logits: n.embedding.Rows(), Context: context}
	l.Blocks(func(block string) {
		n.spec.Layers = append(n.spec.Layers, models.LayerState{KV: n.attention.KV})
		n.layers = append(n.layers, layer{
			attentionNorm: l.LayerNorm(block+"attn_norm", width),
			qkv:           l.Linear(block+"attn_qkv", 3*width, width),
			mix:           l.Linear(block+"attn_output", width, width),
			mlpNorm:       l.LayerNorm(block+"ffn_norm", width),
			up:            l.Linear(block+"ffn_up", hidden, width),
			down:          l.Linear(block+"ffn_down", width, hidden),
		})
	})
	return n
}

func (n *network) Spec() models.Spec { return n.spec }

func (n *network) Embed(p *models.Pass) *compute.Tensor {
	return n.embedding.Forward(p).Add(p.Weight(n.positions).Rows(p.Paging.Positions))
}

func (n *network) Layer(p *models.Pass, i int, x *compute.Tensor) *compute.Tensor {
	l, width := &n.layers[i], n.spec.Width
	qkv := l.qkv.Forward(p, l.attentionNorm.Forward(p, x))
	h := n.attention.Forward(p, i, qkv.Slice(1, 0, width), qkv.Slice(1, width, 2*width), qkv.Slice(1, 2*width, 3*width))
	x = p.Carried(i, x).Add(l.mix.Forward(p, h))

	h = l.up.Forward(p, l.mlpNorm.Forward(p, x)).GELUTanh()
	return x.Add(l.down.Forward(p, h))
}

func (n *network) Head(p *models.Pass, x *compute.Tensor) *compute.Tensor {
	return n.output.Forward(p, n.outputNorm.Forward(p, x))
}
