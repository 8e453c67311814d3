package qwen35

import "github.com/godwit/godwit/models"

func load(l *models.Loader) models.Network {
	width, hidden, context := l.Size("embedding_length"), l.Size("feed_forward_length"), l.Size("context_length")
	n, attention := &network{outputNorm: l.RMSNorm("output_norm", width)}, l.Attention(width, context)
	n.embedding, n.output = l.Embeddings(width)
	n.spec = models.Spec{Width: width, Logits: n.embedding.Rows(), Context: context}
	sizes, count := loadSizes(l), l.Size("block_count")-l.Count("nextn_predict_layers")
	if count < 1 {
		l.Refuse("nextn_predict_layers", "leaves no layer")
	}
	var attending []*gatedAttention
	l.Blocks(func(block string) {
		if len(n.layers) >= count { // the blocks that predict further tokens
			l.Skip(block)
			return
		}
		own := layer{mixerNorm: l.RMSNorm(block+"attn_norm", width), mlpNorm: l.RMSNorm(block+"post_attention_norm", width)}
		state := models.LayerState{KV: attention.KV}
		if l.InPattern("attention.recurrent_layers", len(n.layers), l.SizeOr("full_attention_interval", 4)) {
			own.delta, own.mix = loadDeltaNet(l, block, width, sizes), l.Linear(block+"ssm_out", width, sizes.heads*sizes.valueDim)
			state = models.LayerState{Recurrent: sizes.convState() + sizes.heads*sizes.keyDim*sizes.valueDim}
		} else {
			queries, keys := attention.Heads*attention.KV.HeadDim, attention.KV.Heads*attention.KV.HeadDim
			own.attention = &gatedAttention{l.WithHeadNorms(attention, block),
				l.Linear(block+"attn_q", 2*queries, width), l.Linear(block+"attn_k", keys, width), l.Linear(block+"attn_v", keys, width)}
			own.mix, attending = l.Linear(block+"attn_output", width, queries), append(attending, own.attention)
		}
		own.mlp = l.GatedMLP(block, width, hidden, models.SwiGLU)
		n.layers, n.spec.Layers = append(n.layers, own), append(n.spec.Layers, state)
	})
	if len(attending) > 0 {
		rotary := l.Rotary(models.Halves, attention.KV.HeadDim, context)
		for _, a := range attending {
			a.Rotary = rotary
		}
	}
	return n
}

func loadSizes(l *models.Loader) deltaSizes {
	s := deltaSizes{taps: l.Size("ssm.conv_kernel"), keyHeads: l.Size("ssm.group_count"), keyDim: l.Size("ssm.state_size"), heads: l.Size("ssm.time_step_rank")}
	if s.valueDim = l.Size("ssm.inner_size") / s.heads; s.heads%s.keyHeads != 0 || s.valueDim == 0 || s.taps < 2 {
		l.Refuse("ssm.time_step_rank", "is %d, which doesn't fit the other ssm keys", s.heads)
	}
	return s
}

func loadDeltaNet(l *models.Loader, block string, width int, s deltaSizes) *deltaNet {
	d := &deltaNet{
		deltaSizes: s, qkv: l.Linear(block+"attn_qkv", s.channels(), width), gate: l.Linear(block+"attn_gate", s.heads*s.valueDim, width),
		step: l.Linear(block+"ssm_alpha", s.heads, width), strength: l.Linear(block+"ssm_beta", s.heads, width),
		kernel: l.Transposed(block+"ssm_conv1d.weight", s.channels(), s.taps), rates: l.Weight(block+"ssm_a", s.heads), norm: l.RMSNorm(block+"ssm_norm", s.valueDim),
	}
	d.step.Bias = l.Weight(block+"ssm_dt.bias", s.heads)
	return d
}
