package llama

import (
	"cmp"
	"encoding/json"
	"fmt"

	"github.com/godwit/godwit/gguf"
	"github.com/godwit/godwit/models"
	"github.com/godwit/godwit/models/internal/transformers"
)

// defaults are where Transformers' for a model type differ from Llama's.
var defaults = map[string]string{
	"llama":   `{}`,
	"mistral": `{"max_position_embeddings": 131072, "intermediate_size": 14336, "num_key_value_heads": 8, "sliding_window": 4096}`,
	"smollm3": `{"vocab_size": 128256, "max_position_embeddings": 32768, "hidden_size": 2048, "num_hidden_layers": 36, "num_attention_heads": 16,
		"num_key_value_heads": 4, "rope_theta": 2e6, "no_rope_layer_interval": 4}`,
	"qwen2": `{"vocab_size": 151936, "max_position_embeddings": 32768, "intermediate_size": 22016, "num_key_value_heads": 32}`,
	"qwen3": `{"vocab_size": 151936, "max_position_embeddings": 32768, "intermediate_size": 22016, "num_key_value_heads": 32, "head_dim": 128}`,
	"qwen3_moe": `{"vocab_size": 151936, "max_position_embeddings": 32768, "hidden_size": 2048, "intermediate_size": 6144, "num_hidden_layers": 24,
		"num_key_value_heads": 4, "num_experts": 128, "num_experts_per_tok": 8, "moe_intermediate_size": 768, "decoder_sparse_step": 1}`,
	"phi3": `{"vocab_size": 32064, "max_position_embeddings": 4096, "hidden_size": 3072, "intermediate_size": 8192, "rms_norm_eps": 1e-5}`,
}

// config is the fields that only some relatives have.
type config struct {
	ModelType    string `json:"model_type"`
	UsesWindow   bool   `json:"use_sliding_window"`
	Rotated      []int  `json:"no_rope_layers"` // 1 where a layer does have RoPE
	Unrotated    int    `json:"no_rope_layer_interval"`
	Experts      int    `json:"num_experts"`
	LocalExperts int    `json:"num_local_experts"`
	UsedExperts  int    `json:"num_experts_per_tok"`
	ExpertInner  int    `json:"moe_intermediate_size"`
	Normalized   bool   `json:"norm_topk_prob"`
	SparseStep   int    `json:"decoder_sparse_step"`
	DenseLayers  []int  `json:"mlp_only_layers"`
}

func (v variant) convert(text []byte, c *models.Conversion) error {
	var own config
	if err := json.Unmarshal(text, &own); err != nil {
		return err
	}
	d, err := transformers.Open(text, defaults[own.ModelType], c)
	if err != nil {
		return err
	}
	transformers.Read(d, &own)
	v.convertWindow(d, &own)
	v.convertRope(d, &own)
	if v.experts {
		d.Require(own.Normalized, "norm_topk_prob = false")
		d.Require(own.SparseStep == 1 && len(own.DenseLayers) == 0, "a layer without experts")
	}
	d.Blocks(nil, func(b transformers.Block, _ int) { v.addLayer(b, &own) })
	return d.Err()
}

func (v variant) convertWindow(d *transformers.Decoder, own *config) {
	switch {
	case v.windowed && d.Window != nil:
		d.SetSize("attention.sliding_window", "sliding_window", *d.Window)
	case v.windowed:
		d.Set("attention.sliding_window", gguf.ValueOf(uint32(0)))
	case (own.ModelType == "mistral" || own.UsesWindow) && d.Window != nil && *d.Window < d.Context:
		d.SetContext("sliding_window", *d.Window) // these files attend to every earlier token, which is right only inside the window
	}
}

func (v variant) convertRope(d *transformers.Decoder, own *config) {
	rope := d.Rope()
	d.Require(rope.Sliding == nil, "rope_parameters for each layer type")
	d.Require(rope.RotatedShare == 1 || v.fused, fmt.Sprint("partial_rotary_factor ", rope.RotatedShare))
	if v.fused && (rope.Type == "su" || rope.Type == "yarn") { // Phi-3's older names for it
		rope.Type = "longrope"
	}
	if d.SetRope(rope, d.HeadSize); v.fused {
		d.SetOriginalContext(rope)
	}
	for i := 0; v.unrotated > 0 && i < d.Layers; i++ {
		agrees := own.Unrotated == v.unrotated
		if own.Rotated != nil {
			agrees = i < len(own.Rotated) && (own.Rotated[i] != 0) == v.rotates(i)
		}
		d.Require(agrees, fmt.Sprint("no_rope_layers with a period other than ", v.unrotated))
	}
}

func (v variant) addLayer(b transformers.Block, own *config) {
	width, queries, keys := b.Width, b.Heads*b.HeadSize, *b.KVHeads*b.HeadSize
	project := func(name string, heads int, rotated bool) {
		t := models.CheckpointTensor{Name: "attn_" + name, From: "self_attn." + name + "_proj", Shape: []int{heads * b.HeadSize, width}}
		if rotated && !v.halves {
			t.RotaryHeads = heads
		}
		b.AddModule(t, b.AttentionBias || own.ModelType == "qwen2")
	}
	if b.AddNorm("attn_norm", "input_layernorm", width); v.fused {
		b.AddLinear("attn_qkv", "self_attn.qkv_proj", false, queries+2*keys, width)
	} else {
		project("q", b.Heads, true)
		project("k", *b.KVHeads, true)
		project("v", *b.KVHeads, false)
	}
	if b.AddLinear("attn_output", "self_attn.o_proj", b.AttentionBias && !v.fused && own.ModelType != "qwen2", width, queries); v.headNorms {
		b.AddNorm("attn_q_norm", "self_attn.q_norm", b.HeadSize)
		b.AddNorm("attn_k_norm", "self_attn.k_norm", b.HeadSize)
	}
	switch b.AddNorm("ffn_norm", "post_attention_layernorm", width); {
	case v.experts:
		b.AddExperts("mlp.experts", "mlp.gate", cmp.Or(own.LocalExperts, own.Experts), own.UsedExperts, own.ExpertInner)
	case v.fused:
		b.AddLinear("ffn_up", "mlp.gate_up_proj", false, 2*b.Inner, width)
		b.AddLinear("ffn_down", "mlp.down_proj", false, width, b.Inner)
	default:
		b.AddMLP(b.Inner)
	}
}
