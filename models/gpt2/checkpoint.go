package gpt2

import (
	"cmp"
	"encoding/json"
	"errors"
	"fmt"
	"regexp"
	"slices"
	"strings"

	"github.com/godwit/godwit/models"
)

var checkpoint = models.Checkpoint{ModelTypes: []string{"gpt2"}, Convert: convertCheckpoint}

type checkpointConfig struct {
	VocabSize      int     `json:"vocab_size"`
	Context        int     `json:"n_positions"`
	Width          int     `json:"n_embd"`
	Inner          int     `json:"n_inner"`
	Layers         int     `json:"n_layer"`
	Heads          int     `json:"n_head"`
	Epsilon        float64 `json:"layer_norm_epsilon"`
	Activation     string  `json:"activation_function"`
	ScaleByWidth   bool    `json:"scale_attn_weights"`
	ScaleByLayer   bool    `json:"scale_attn_by_inverse_layer_idx"`
	CrossAttention bool    `json:"add_cross_attention"`
	Tied           bool    `json:"tie_word_embeddings"`
}

// tanhGELUNames are Transformers' names for the one function that the network has.
var tanhGELUNames = []string{"gelu_new", "gelu_fast", "gelu_pytorch_tanh"}

func convertCheckpoint(text []byte, c *models.Conversion) error {
	config := checkpointConfig{ // Transformers' defaults
		VocabSize: 50257, Context: 1024, Width: 768, Layers: 12, Heads: 12,
		Epsilon: 1e-5, Activation: "gelu_new", ScaleByWidth: true, Tied: true,
	}
	if err := json.Unmarshal(text, &config); err != nil {
		return err
	}
	config.Inner = cmp.Or(config.Inner, 4*config.Width)
	if err := cmp.Or(config.setMetadata(c), config.checkSupported()); err != nil {
		return err
	}
	config.addTensors(c)
	return nil
}

func (config *checkpointConfig) checkSupported() error {
	switch {
	case config.Heads > 0 && config.Width%config.Heads != 0:
		return fmt.Errorf("n_embd (%d) is not a multiple of n_head (%d)", config.Width, config.Heads)
	case !slices.Contains(tanhGELUNames, config.Activation):
		return fmt.Errorf("activation_function %q is not supported (supported: %s)", config.Activation, strings.Join(tanhGELUNames, ", "))
	case !config.ScaleByWidth:
		return errors.New("scale_attn_weights = false is not supported")
	case config.ScaleByLayer:
		return errors.New("scale_attn_by_inverse_layer_idx is not supported")
	case config.CrossAttention:
		return errors.New("add_cross_attention is not supported")
	}
	return nil
}

func (config *checkpointConfig) setMetadata(c *models.Conversion) error {
	const most = models.MaxCheckpointSize
	return cmp.Or(
		c.SetSize("gpt2.block_count", "n_layer", config.Layers, models.MaxCheckpointLayers),
		c.SetSize("gpt2.vocab_size", "vocab_size", config.VocabSize, most),
		c.SetSize("gpt2.context_length", "n_positions", config.Context, most),
		c.SetSize("gpt2.embedding_length", "n_embd", config.Width, most),
		c.SetSize("gpt2.feed_forward_length", "n_inner", config.Inner, most),
		c.SetSize("gpt2.attention.head_count", "n_head", config.Heads, most),
		c.SetPositive("gpt2.attention.layer_norm_epsilon", "layer_norm_epsilon", config.Epsilon),
	)
}

func (config *checkpointConfig) addTensors(c *models.Conversion) {
	width, inner := config.Width, config.Inner
	c.VocabSize = config.VocabSize
	c.Prefixes = []string{"transformer."}
	c.Ignored = regexp.MustCompile(`\.attn\.(masked_)?bias$`) // the causal mask; c_attn.bias is a weight

	c.AddEmbeddings("wte.weight", width, config.Tied)
	c.AddModule(models.CheckpointTensor{Name: "position_embd", From: "wpe", Shape: []int{config.Context, width}, KeepF32: true}, false)
	c.AddModule(models.CheckpointTensor{Name: "output_norm", From: "ln_f", Shape: []int{width}}, true)
	for i := range config.Layers {
		for _, t := range []models.CheckpointTensor{
			{Name: "attn_norm", From: "ln_1", Shape: []int{width}},
			{Name: "attn_qkv", From: "attn.c_attn", Shape: []int{3 * width, width}, Transposed: true},
			{Name: "attn_output", From: "attn.c_proj", Shape: []int{width, width}, Transposed: true},
			{Name: "ffn_norm", From: "ln_2", Shape: []int{width}},
			{Name: "ffn_up", From: "mlp.c_fc", Shape: []int{inner, width}, Transposed: true},
			{Name: "ffn_down", From: "mlp.c_proj", Shape: []int{width, inner}, Transposed: true},
		} {
			t.Name, t.From = fmt.Sprintf("blk.%d.%s", i, t.Name), fmt.Sprintf("h.%d.%s", i, t.From)
			c.AddModule(t, true)
		}
	}
}
