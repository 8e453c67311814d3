package bert

import (
	"github.com/godwit/godwit/compute"
	"github.com/godwit/godwit/models"
)

// network is the encoder of "BERT" (Devlin et al., 2018).
type network struct {
	spec                models.Spec
	embedding           models.Embedding
	positions, segments *models.Weight
	embeddingNorm       models.LayerNorm
	attention           models.Attention
	layers              []layer
	pooler, score       models.Linear // of a reranker
}

type layer struct {
	query, key, value, mix, up, down models.Linear
	attentionNorm, mlpNorm           models.LayerNorm
}

func load(l *models.Loader) models.Network {
	width, hidden, context := l.Size("embedding_length"), l.Size("feed_forward_length"), l.Size("context_length")
	n := &network{
		positions: l.Weight("position_embd.weight", context, width), segments: l.Table("token_types.weight", width),
		embeddingNorm: l.LayerNorm("token_embd_norm", width), attention: l.Attention(width, context),
	}
	n.embedding, _ = l.Embeddings(width)
	n.spec = models.Spec{Width: width, Logits: n.embedding.Rows(), Context: min(context, l.SizeOr(LengthKey, context)), Pooling: n.loadPooling(l, width)}
	l.Blocks(func(block string) {
		square := func(name string) models.Linear { return l.Linear(block+name, width, width) }
		n.spec.Layers = append(n.spec.Layers, models.LayerState{})
		n.layers = append(n.layers, layer{
			square("attn_q"), square("attn_k"), square("attn_v"), square("attn_output"),
			l.Linear(block+"ffn_up", hidden, width), l.Linear(block+"ffn_down", width, hidden),
			l.LayerNorm(block+"attn_output_norm", width), l.LayerNorm(block+"layer_output_norm", width),
		})
	})
	return n
}

func (n *network) loadPooling(l *models.Loader, width int) models.Pooling {
	if l.Has(ScoreWeight) {
		if !l.Has("cls.weight") {
			l.Refuse("pooling_type", "is that of a reranker, and the file lacks its pooler, which llama.cpp's converter drops: use the checkpoint")
		}
		n.pooler, n.score = l.Linear("cls", width, width), l.Linear("cls.output", 1, width)
		n.pooler.Precise, n.score.Precise = true, true
		return models.Pooling{Kind: models.PoolRank}
	}
	kind := l.Count("pooling_type")
	if kind >= len(poolings) || poolings[kind] == models.PoolRank {
		l.Refuse("pooling_type", "is %d; without %s it must be from 0 to 3", kind, ScoreWeight)
		return models.Pooling{}
	}
	return models.Pooling{Kind: poolings[kind], Normalized: l.FlagOr(normalizedKey, true), QueryPrefix: l.TextOr(queryKey, ""), DocumentPrefix: l.TextOr(documentKey, "")}
}

func (n *network) Spec() models.Spec { return n.spec }

func (n *network) Embed(p *models.Pass) *compute.Tensor {
	x := n.embedding.Forward(p).Add(p.Weight(n.segments).Rows(p.Segments)).Add(p.Weight(n.positions).Rows(p.Paging.Positions))
	return n.embeddingNorm.Forward(p, x)
}

func (n *network) Layer(p *models.Pass, i int, x *compute.Tensor) *compute.Tensor {
	l := &n.layers[i]
	h := n.attention.Mutual(p, i, l.query.Forward(p, x), l.key.Forward(p, x), l.value.Forward(p, x))
	x = l.attentionNorm.Forward(p, p.Carried(i, x).Add(l.mix.Forward(p, h)))
	return l.mlpNorm.Forward(p, x.Add(l.down.Forward(p, l.up.Forward(p, x).GELU())))
}

func (n *network) Head(p *models.Pass, x *compute.Tensor) *compute.Tensor {
	if n.score.Weight == nil {
		return x
	}
	return n.score.Forward(p, n.pooler.Forward(p, x).Tanh())
}
