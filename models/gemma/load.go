package gemma

import "github.com/godwit/godwit/models"

// A loader binds a network's layers in turn.
type loader struct {
	*models.Loader
	*network
	generation
	count, owners int // of the layers, and of those with keys and values
	window        int
}

func (g generation) load(l *models.Loader) models.Network {
	width, context, count := l.Size("embedding_length"), l.Size("context_length"), l.Size("block_count")
	n := &network{outputNorm: l.RMSNorm("output_norm", width), largest: l.Limit("final_logit_softcapping")}
	n.embedding, n.output = l.Embeddings(width)
	n.spec = models.Spec{Width: width, Logits: n.embedding.Rows(), Context: context}
	if size := l.Count("embedding_length_per_layer_input"); size > 0 {
		n.inputs = &layerInputs{l.Weight("per_layer_token_embd.weight", n.spec.Logits, count*size),
			l.Linear("per_layer_model_proj", count*size, width), l.RMSNorm("per_layer_proj_norm", size), size}
	}
	own := &loader{l, n, g, count, count - l.Count("attention.shared_kv_layers"), l.Count("attention.sliding_window")}
	l.Blocks(own.addLayer)
	var global, local *models.Rotary
	for i := range n.layers {
		a := &n.layers[i].attention
		switch {
		case a.Window == 0 && global == nil:
			global = l.Rotary(models.Halves, a.KV.HeadDim, context)
		case a.Window > 0 && local == nil:
			local = l.LocalRotary(models.Halves, a.KV.HeadDim)
		}
		if a.Rotary = global; a.Window > 0 {
			a.Rotary = local
		}
	}
	return n
}

func (l *loader) addLayer(block string) {
	i, width := len(l.layers), l.spec.Width
	own := l.loadAttention(block, i)
	own.attentionNorm, own.mixNorm = l.RMSNorm(block+"attn_norm", width), l.RMSNorm(block+"post_attention_norm", width)
	own.mlpNorm, own.resultNorm = l.RMSNorm(block+"ffn_norm", width), l.RMSNorm(block+"post_ffw_norm", width)
	if own.mlp = l.GatedMLP(block, width, l.LayerSize("feed_forward_length", i), models.GeGLU); l.Has(block + "ffn_gate_inp.weight") {
		own.mixture = &mixture{
			l.RMSNorm(block+"post_ffw_norm_1", width), models.RMSNorm{Weight: l.Weight(block+"ffn_gate_inp.scale", width), Epsilon: own.mlpNorm.Epsilon},
			l.RMSNorm(block+"pre_ffw_norm_2", width), l.RMSNorm(block+"post_ffw_norm_2", width), l.Experts(block, width, models.GeGLU),
		}
	}
	if in := l.inputs; in != nil {
		own.input = layerInput{l.Linear(block+"inp_gate", in.size, width), l.Linear(block+"proj", width, in.size), l.RMSNorm(block+"post_norm", width)}
	}
	if l.Has(block + "layer_output_scale.weight") {
		own.scale = l.Weight(block+"layer_output_scale.weight", 1)
	}
	var state models.LayerState
	if i < l.owners {
		state.KV = own.attention.KV
	}
	l.layers, l.spec.Layers = append(l.layers, own), append(l.spec.Layers, state)
}

func (l *loader) loadAttention(block string, i int) (own layer) {
	width, a := l.spec.Width, l.attentionOf(i)
	queries, keys := a.Heads*a.KV.HeadDim, a.KV.Heads*a.KV.HeadDim
	own.query, own.mix = l.Linear(block+"attn_q", queries, width), l.Linear(block+"attn_output", width, queries)
	if i >= l.owners {
		a.QueryNorm = new(l.RMSNorm(block+"attn_q_norm", a.KV.HeadDim))
		l.Skip(block + "attn_k") // some files have them all the same
		l.Skip(block + "attn_v")
		own.attention, own.owner = a, l.ownerFor(a)
		return own
	}
	own.attention, own.key = l.WithHeadNorms(a, block), l.Linear(block+"attn_k", keys, width)
	if l.generation == 3 || l.Has(block+"attn_v.weight") {
		own.value = l.Linear(block+"attn_v", keys, width)
	}
	return own
}

func (l *loader) attentionOf(i int) models.Attention {
	slides, suffix := l.window > 0 && l.InPattern("attention.sliding_window_pattern", i, 6), ""
	if slides && l.generation == 4 {
		suffix = "_swa"
	}
	a := l.LayerAttention(i, suffix, l.spec.Width, l.spec.Context)
	if slides {
		a.Window = l.window
	}
	if a.Scale = gemma3Scale(l.count, l.spec.Width, a.Heads, a.KV.HeadDim); l.generation == 4 {
		a.Scale, a.ValueNorm = 1, &models.RMSNorm{Epsilon: l.outputNorm.Epsilon}
	}
	return a
}

// gemma3Scale is the scale of the scores, which files don't have. The model of 62 layers has its own.
func gemma3Scale(layers, width, heads, headDim int) float32 {
	if layers == 62 {
		return 1 / root(width/heads)
	}
	return 1 / root(headDim)
}

// ownerFor returns the last layer that keeps keys and values for such attention.
func (l *loader) ownerFor(a models.Attention) int {
	for i := l.owners - 1; i >= 0; i-- {
		if theirs := l.layers[i].attention; theirs.Window == a.Window && theirs.KV == a.KV {
			return i
		}
	}
	l.Refuse("attention.shared_kv_layers", "leaves layer %d no keys and values of its kind", len(l.layers))
	return 0
}
