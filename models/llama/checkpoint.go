package llama

import (
	"cmp"
	"encoding/json"
	"errors"
	"fmt"

	"github.com/godwit/godwit/models"
)

var checkpoint = models.Checkpoint{ModelTypes: []string{"llama", "mistral"}, Convert: convertCheckpoint}

type checkpointConfig struct {
	ModelType     string  `json:"model_type"`
	VocabSize     int     `json:"vocab_size"`
	Context       int     `json:"max_position_embeddings"`
	Window        *int    `json:"sliding_window"`
	Width         int     `json:"hidden_size"`
	Inner         int     `json:"intermediate_size"`
	Layers        int     `json:"num_hidden_layers"`
	Heads         int     `json:"num_attention_heads"`
	KVHeads       *int    `json:"num_key_value_heads"`
	HeadSize      int     `json:"head_dim"`
	Epsilon       float64 `json:"rms_norm_eps"`
	Activation    string  `json:"hidden_act"`
	AttentionBias bool    `json:"attention_bias"`
	MLPBias       bool    `json:"mlp_bias"`
	Causal        bool    `json:"is_causal"`
	Tied          bool    `json:"tie_word_embeddings"`
}

func convertCheckpoint(text []byte, c *models.Conversion) error {
	config, err := parseCheckpointConfig(text)
	if err != nil {
		return err
	}
	if err := config.setMetadata(c); err != nil {
		return err
	}
	if err := config.checkSupported(); err != nil {
		return err
	}
	if err := convertCheckpointRope(text, &config, c); err != nil {
		return err
	}
	config.addTensors(c)
	return nil
}

// parseCheckpointConfig fills in Transformers' defaults, but for one: unless the
// config says otherwise, a missing output matrix means tied embeddings.
func parseCheckpointConfig(text []byte) (checkpointConfig, error) {
	config := checkpointConfig{
		VocabSize: 32000, Context: 2048, Width: 4096, Inner: 11008, Layers: 32, Heads: 32,
		Epsilon: 1e-6, Activation: "silu", Causal: true, Tied: true,
	}
	if err := json.Unmarshal(text, &config); err != nil {
		return config, err
	}
	if config.ModelType == "mistral" {
		config.Context, config.Inner, config.KVHeads, config.Window = 131072, 14336, new(8), new(4096)
		if err := json.Unmarshal(text, &config); err != nil {
			return config, err
		}
	} else {
		config.Window = nil // Transformers' Llama has none, whatever the config says
	}
	config.KVHeads = cmp.Or(config.KVHeads, &config.Heads)
	config.HeadSize = cmp.Or(config.HeadSize, config.Width/max(config.Heads, 1))
	return config, nil
}

func (config *checkpointConfig) checkSupported() error {
	switch {
	case config.Heads%*config.KVHeads != 0:
		return fmt.Errorf("num_attention_heads (%d) is not a multiple of num_key_value_heads (%d)", config.Heads, *config.KVHeads)
	case config.HeadSize%2 != 0:
		return fmt.Errorf("head_dim (%d) is odd, and RoPE rotates pairs", config.HeadSize)
	case config.Activation != "silu" && config.Activation != "swish":
		return fmt.Errorf("hidden_act %q is not supported (supported: silu)", config.Activation)
	case !config.Causal:
		return errors.New("is_causal = false is not supported")
	}
	return nil
}

func (config *checkpointConfig) setMetadata(c *models.Conversion) error {
	const most, longestContext, widestHead = models.MaxCheckpointSize, 1 << 30, 1 << 12
	// The network attends to every earlier token, which is right only inside the window.
	context, contextField := config.Context, "max_position_embeddings"
	if config.Window != nil && *config.Window < context {
		context, contextField = *config.Window, "sliding_window"
	}
	return cmp.Or(
		c.SetSize("llama.block_count", "num_hidden_layers", config.Layers, models.MaxCheckpointLayers),
		c.SetSize("llama.vocab_size", "vocab_size", config.VocabSize, most),
		c.SetSize("llama.context_length", contextField, context, longestContext),
		c.SetSize("llama.embedding_length", "hidden_size", config.Width, most),
		c.SetSize("llama.feed_forward_length", "intermediate_size", config.Inner, most),
		c.SetSize("llama.attention.head_count", "num_attention_heads", config.Heads, most),
		c.SetSize("llama.attention.head_count_kv", "num_key_value_heads", *config.KVHeads, most),
		c.SetSize("llama.attention.key_length", "head_dim", config.HeadSize, widestHead),
		c.SetSize("llama.attention.value_length", "head_dim", config.HeadSize, widestHead),
		c.SetSize("llama.rope.dimension_count", "head_dim", config.HeadSize, widestHead),
		c.SetPositive("llama.attention.layer_norm_rms_epsilon", "rms_norm_eps", config.Epsilon),
	)
}

func (config *checkpointConfig) addTensors(c *models.Conversion) {
	width, inner := config.Width, config.Inner
	heads, kvHeads := config.Heads, *config.KVHeads
	queries, keys := heads*config.HeadSize, kvHeads*config.HeadSize
	c.VocabSize = config.VocabSize
	c.Prefix = "model."
	c.Ignored = []string{"rotary_emb.inv_freq"}

	c.AddEmbeddings("embed_tokens.weight", width, config.Tied)
	c.AddModule(models.CheckpointTensor{Name: "output_norm", From: "norm", Shape: []int{width}}, false)
	for i := range config.Layers {
		add := func(name, from string, hasBias bool, rotaryHeads int, shape ...int) {
			name, from = fmt.Sprintf("blk.%d.%s", i, name), fmt.Sprintf("layers.%d.%s", i, from)
			c.AddModule(models.CheckpointTensor{Name: name, From: from, Shape: shape, RotaryHeads: rotaryHeads}, hasBias)
		}
		add("attn_norm", "input_layernorm", false, 0, width)
		add("attn_q", "self_attn.q_proj", config.AttentionBias, heads, queries, width)
		add("attn_k", "self_attn.k_proj", config.AttentionBias, kvHeads, keys, width)
		add("attn_v", "self_attn.v_proj", config.AttentionBias, 0, keys, width)
		add("attn_output", "self_attn.o_proj", config.AttentionBias, 0, width, queries)
		add("ffn_norm", "post_attention_layernorm", false, 0, width)
		add("ffn_gate", "mlp.gate_proj", config.MLPBias, 0, inner, width)
		add("ffn_up", "mlp.up_proj", config.MLPBias, 0, inner, width)
		add("ffn_down", "mlp.down_proj", config.MLPBias, 0, width, inner)
	}
}
