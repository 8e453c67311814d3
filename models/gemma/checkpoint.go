package gemma

import (
	"cmp"
	"fmt"
	"math"
	"regexp"
	"strconv"

	"github.com/godwit/godwit/gguf"
	"github.com/godwit/godwit/models"
	"github.com/godwit/godwit/models/internal/transformers"
)

const shared = `"hidden_size": 2304, "intermediate_size": 9216, "num_attention_heads": 8, "num_key_value_heads": 4, "head_dim": 256,
	"max_position_embeddings": 131072, "hidden_activation": "gelu_pytorch_tanh", "sliding_window_pattern": 6, "rope_theta": 1e6, "rope_local_base_freq": 1e4`

// defaults are Transformers'.
var defaults = map[generation]string{
	3: `{` + shared + `, "vocab_size": 262208, "num_hidden_layers": 26, "sliding_window": 4096, "query_pre_attn_scalar": 256}`,
	4: `{` + shared + `, "vocab_size": 262144, "num_hidden_layers": 30, "sliding_window": 512, "global_head_dim": 512, "hidden_size_per_layer_input": 256,
		"rope_parameters": {"full_attention": {"rope_type": "proportional", "partial_rotary_factor": 0.25}}}`,
}

type config struct {
	*transformers.Decoder `json:"-"`
	generation
	sliding []bool

	Activation    string   `json:"hidden_activation"`
	Period        int      `json:"sliding_window_pattern"`
	LocalBase     float64  `json:"rope_local_base_freq"`
	LogitLimit    float64  `json:"final_logit_softcapping"`
	ScoreLimit    float64  `json:"attn_logit_softcapping"`
	Bidirectional flexible `json:"use_bidirectional_attention"`
	QueryScalar   float64  `json:"query_pre_attn_scalar"` // Gemma 3; the rest are Gemma 4's

	GlobalHeadSize int              `json:"global_head_dim"`
	GlobalKVHeads  int              `json:"num_global_key_value_heads"`
	ByLayer        map[string]heads `json:"per_layer_config"` // in place of those two
	KeysAreValues  bool             `json:"attention_k_eq_v"`
	Sharing        int              `json:"num_kv_shared_layers"`
	DoubleWide     bool             `json:"use_double_wide_mlp"`
	InputSize      int              `json:"hidden_size_per_layer_input"`
	HasExperts     bool             `json:"enable_moe_block"`
	Experts        int              `json:"num_experts"`
	UsedExperts    int              `json:"top_k_experts"`
	ExpertInner    int              `json:"moe_intermediate_size"`
}

type heads struct {
	Size  int `json:"head_dim"`
	Count int `json:"num_key_value_heads"`
}

// A flexible is the JSON of a setting that is a flag in one generation and a word in the other.
type flexible string

func (f *flexible) UnmarshalJSON(text []byte) error {
	*f = flexible(text)
	return nil
}

func (g generation) convert(text []byte, conversion *models.Conversion) error {
	d, err := transformers.Open(text, defaults[g], conversion)
	if err != nil {
		return err
	}
	c := &config{Decoder: d, generation: g}
	transformers.Read(d, c)
	d.Require(c.Activation == "gelu_pytorch_tanh", fmt.Sprintf("hidden_activation %q", c.Activation))
	d.Require(c.ScoreLimit == 0, "attn_logit_softcapping")
	d.Require(c.Bidirectional != "true" && c.Bidirectional != `"all"`, "use_bidirectional_attention")
	if c.sliding = d.Partial(c.Period); d.Window != nil {
		d.SetSize("attention.sliding_window", "sliding_window", *d.Window)
	}
	if c.LogitLimit != 0 {
		d.SetPositive("final_logit_softcapping", "final_logit_softcapping", c.LogitLimit)
	}
	rope, norm := d.Rope(), transformers.PlusOne
	local := cmp.Or(rope.Sliding, &transformers.Rope{})
	d.Require(cmp.Or(local.Type, "default") == "default", "scaled RoPE in sliding layers")
	if d.SetPositive("rope.freq_base_swa", "rope_theta", cmp.Or(local.Base, c.LocalBase)); g == 3 {
		d.SetPeriod("attention.sliding_window_pattern", c.sliding)
		d.SetRope(rope, d.HeadSize)
	} else {
		norm = nil
		c.convertGemma4(rope)
	}
	d.Blocks(norm, c.addLayer)
	return d.Err()
}

func (c *config) convertGemma4(rope *transformers.Rope) {
	c.sliding[c.Layers-1] = false
	global := c.headsOf(c.Layers - 1)
	var counts, inners []int32
	for i, slides := range c.sliding {
		own := c.headsOf(i)
		c.Require(slides && own.Size == c.HeadSize || !slides && own.Size == global.Size, "per_layer_config with other sizes of heads")
		c.SetSize("attention.head_count_kv", "num_key_value_heads", own.Count)
		counts, inners = append(counts, int32(own.Count)), append(inners, int32(c.innerOf(i)))
	}
	c.Require(c.Sharing >= 0 && c.Sharing < c.Layers && c.InputSize >= 0 && c.InputSize <= models.MaxCheckpointSize, "this num_kv_shared_layers or hidden_size_per_layer_input")
	c.Set("attention.head_count_kv", gguf.ArrayOf(counts))
	c.Set("feed_forward_length", gguf.ArrayOf(inners))
	c.Set("attention.sliding_window_pattern", gguf.ArrayOf(c.sliding))
	c.Set("attention.shared_kv_layers", gguf.ValueOf(uint32(c.Sharing)))
	c.Set("embedding_length_per_layer_input", gguf.ValueOf(uint32(c.InputSize)))
	c.SetHeadSize("_swa", c.HeadSize)
	c.SetHeadSize("", global.Size)
	c.SetRope(rope, global.Size)
	unused := c.Conversion.Ignored.String()
	for i := c.Layers - c.Sharing; i < c.Layers && c.Err() == nil; i++ {
		unused += fmt.Sprintf(`|layers\.%d\.self_attn\.[kv]_`, i)
	}
	if c.Conversion.Ignored = regexp.MustCompile(unused); c.InputSize > 0 {
		outside := transformers.Block{Decoder: c.Decoder}
		outside.AddLinear("per_layer_token_embd", "embed_tokens_per_layer", false, c.VocabSize, c.Layers*c.InputSize)
		outside.AddLinear("per_layer_model_proj", "per_layer_model_projection", false, c.Layers*c.InputSize, c.Width)
		outside.AddNorm("per_layer_proj_norm", "per_layer_projection_norm", c.InputSize)
	}
}

func (c *config) headsOf(layer int) heads {
	var own heads
	if c.generation == 4 && c.ByLayer == nil && !c.sliding[layer] {
		if own.Size = c.GlobalHeadSize; c.KeysAreValues {
			own.Count = c.GlobalKVHeads
		}
	}
	for key, listed := range c.ByLayer { // the numbers may have leading zeros
		if number, err := strconv.Atoi(key); err == nil && number == layer {
			own = listed
		}
	}
	return heads{cmp.Or(own.Size, c.HeadSize), cmp.Or(own.Count, *c.KVHeads)}
}

func (c *config) innerOf(layer int) int {
	if c.DoubleWide && layer >= c.Layers-c.Sharing {
		return 2 * c.Inner
	}
	return c.Inner
}

func (c *config) addLayer(b transformers.Block, i int) {
	width := c.Width
	b.AddNorm("attn_norm", "input_layernorm", width)
	c.addAttention(b, i)
	b.AddNorm("post_attention_norm", "post_attention_layernorm", width)
	b.AddNorm("ffn_norm", "pre_feedforward_layernorm", width)
	b.AddMLP(c.innerOf(i))
	if b.AddNorm("post_ffw_norm", "post_feedforward_layernorm", width); c.HasExperts {
		b.AddExperts("experts", "router.proj", c.Experts, c.UsedExperts, c.ExpertInner)
		b.Add(models.CheckpointTensor{Name: "ffn_gate_inp.scale", From: "router.scale", Shape: []int{width}})
		b.Add(models.CheckpointTensor{Name: "ffn_down_exps.scale", From: "router.per_expert_scale", Shape: []int{c.Experts}})
		b.AddNorm("post_ffw_norm_1", "post_feedforward_layernorm_1", width)
		b.AddNorm("pre_ffw_norm_2", "pre_feedforward_layernorm_2", width)
		b.AddNorm("post_ffw_norm_2", "post_feedforward_layernorm_2", width)
	}
	if c.InputSize > 0 {
		b.AddLinear("inp_gate", "per_layer_input_gate", false, c.InputSize, width)
		b.AddLinear("proj", "per_layer_projection", false, width, c.InputSize)
		b.AddNorm("post_norm", "post_per_layer_input_norm", width)
	}
	b.Add(models.CheckpointTensor{Name: "layer_output_scale.weight", From: "layer_scalar", Shape: []int{1}, Optional: true})
}

func (c *config) addAttention(b transformers.Block, i int) {
	own := c.headsOf(i)
	b.AddLinear("attn_q", "self_attn.q_proj", c.AttentionBias, c.Heads*own.Size, c.Width)
	b.AddLinear("attn_output", "self_attn.o_proj", c.AttentionBias, c.Width, c.Heads*own.Size)
	if i < c.Layers-c.Sharing {
		b.AddLinear("attn_k", "self_attn.k_proj", c.AttentionBias, own.Count*own.Size, c.Width)
		if b.AddNorm("attn_k_norm", "self_attn.k_norm", own.Size); c.sliding[i] || !c.KeysAreValues {
			b.AddLinear("attn_v", "self_attn.v_proj", c.AttentionBias, own.Count*own.Size, c.Width)
		}
	}
	if c.generation == 3 { // a file has no key for the scale of the scores, so one that differs from the usual goes here
		factor := 1 / float32(math.Sqrt(c.QueryScalar)) / gemma3Scale(c.Layers, c.Width, c.Heads, own.Size)
		b.Norm = func(x float32) float32 { return (x + 1) * factor }
	}
	b.AddNorm("attn_q_norm", "self_attn.q_norm", own.Size)
}
