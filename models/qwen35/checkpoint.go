package qwen35

import (
	"math"

	"github.com/godwit/godwit/gguf"
	"github.com/godwit/godwit/models"
	"github.com/godwit/godwit/models/internal/transformers"
)

// defaults are Transformers'.
const defaults = `{"vocab_size": 248320, "max_position_embeddings": 32768, "intermediate_size": 12288, "num_attention_heads": 16, "num_key_value_heads": 4,
	"head_dim": 256, "partial_rotary_factor": 0.25, "full_attention_interval": 4, "linear_conv_kernel_dim": 4,
	"linear_num_key_heads": 16, "linear_key_head_dim": 128, "linear_num_value_heads": 32, "linear_value_head_dim": 128}`

type config struct {
	Period   int `json:"full_attention_interval"`
	Taps     int `json:"linear_conv_kernel_dim"`
	KeyHeads int `json:"linear_num_key_heads"`
	KeyDim   int `json:"linear_key_head_dim"`
	Heads    int `json:"linear_num_value_heads"`
	ValueDim int `json:"linear_value_head_dim"`
}

func convert(text []byte, conversion *models.Conversion) error {
	d, err := transformers.Open(text, defaults, conversion)
	if err != nil {
		return err
	}
	var c config
	transformers.Read(d, &c)
	d.SetSize("ssm.conv_kernel", "linear_conv_kernel_dim", c.Taps)
	d.SetSize("ssm.group_count", "linear_num_key_heads", c.KeyHeads)
	d.SetSize("ssm.state_size", "linear_key_head_dim", c.KeyDim)
	d.SetSize("ssm.time_step_rank", "linear_num_value_heads", c.Heads)
	d.SetSize("ssm.inner_size", "linear_value_head_dim", c.Heads*c.ValueDim)
	d.Require(c.Heads%max(1, c.KeyHeads) == 0, "linear_num_value_heads that is no multiple of linear_num_key_heads")
	recurrent := d.Partial(c.Period)
	d.SetPeriod("full_attention_interval", recurrent)
	d.SetRope(d.Rope(), d.HeadSize)
	d.Set("rope.dimension_sections", gguf.ArrayOf([]int32{11, 11, 10, 0})) // llama.cpp wants some
	d.Blocks(transformers.PlusOne, func(b transformers.Block, i int) {
		if b.AddNorm("attn_norm", "input_layernorm", d.Width); recurrent[i] {
			addDeltaNet(b, deltaSizes{c.Taps, c.KeyHeads, c.KeyDim, c.Heads, c.ValueDim})
		} else {
			addAttention(b)
		}
		b.AddNorm("post_attention_norm", "post_attention_layernorm", d.Width)
		b.AddMLP(d.Inner)
	})
	return d.Err()
}

func addAttention(b transformers.Block) {
	queries, keys := b.Heads*b.HeadSize, *b.KVHeads*b.HeadSize
	b.AddLinear("attn_q", "self_attn.q_proj", b.AttentionBias, 2*queries, b.Width)
	b.AddLinear("attn_k", "self_attn.k_proj", b.AttentionBias, keys, b.Width)
	b.AddLinear("attn_v", "self_attn.v_proj", b.AttentionBias, keys, b.Width)
	b.AddLinear("attn_output", "self_attn.o_proj", b.AttentionBias, b.Width, queries)
	b.AddNorm("attn_q_norm", "self_attn.q_norm", b.HeadSize)
	b.AddNorm("attn_k_norm", "self_attn.k_norm", b.HeadSize)
}

// addDeltaNet reorders the value heads. In a checkpoint those of one key head are neighbours, and in GGUF they take turns.
func addDeltaNet(b transformers.Block, s deltaSizes) {
	order := func(first, size int) func(int) int {
		return func(i int) int {
			if i < first {
				return i
			}
			head := (i - first) / size
			return i + (head%s.keyHeads*(s.heads/s.keyHeads)+head/s.keyHeads-head)*size
		}
	}
	reordered := func(name, from string, rows func(int) int, shape ...int) models.CheckpointTensor {
		return models.CheckpointTensor{Name: name, From: "linear_attn." + from, Shape: shape, Saved: shape, Rows: rows}
	}
	values, channels := s.heads*s.valueDim, order(2*s.keyHeads*s.keyDim, s.valueDim)
	taps, rates := reordered("ssm_conv1d.weight", "conv1d.weight", channels, s.channels(), s.taps), reordered("ssm_a", "A_log", order(0, 1), s.heads)
	mix := reordered("ssm_out.weight", "out_proj.weight", nil, b.Width, values)
	taps.Saved, mix.Columns = []int{s.channels(), 1, s.taps}, order(0, s.valueDim)
	rates.Convert = func(x float32) float32 { return float32(-math.Exp(float64(x))) }
	for _, t := range []models.CheckpointTensor{
		reordered("attn_qkv.weight", "in_proj_qkv.weight", channels, s.channels(), b.Width),
		reordered("attn_gate.weight", "in_proj_z.weight", order(0, s.valueDim), values, b.Width),
		reordered("ssm_alpha.weight", "in_proj_a.weight", order(0, 1), s.heads, b.Width),
		reordered("ssm_beta.weight", "in_proj_b.weight", order(0, 1), s.heads, b.Width),
		reordered("ssm_dt.bias", "dt_bias", order(0, 1), s.heads),
		reordered("ssm_norm.weight", "norm.weight", nil, s.valueDim),
		taps, rates, mix,
	} {
		b.Add(t)
	}
}
