package bert

import (
	"cmp"
	"encoding/json"
	"fmt"
	"regexp"
	"slices"
	"strings"

	"github.com/godwit/godwit/gguf"
	"github.com/godwit/godwit/models"
)

type config struct {
	Classes    []string          `json:"architectures"`
	Labels     map[string]string `json:"id2label"`
	VocabSize  int               `json:"vocab_size"`
	Context    int               `json:"max_position_embeddings"`
	Segments   int               `json:"type_vocab_size"`
	Width      int               `json:"hidden_size"`
	Inner      int               `json:"intermediate_size"`
	Layers     int               `json:"num_hidden_layers"`
	Heads      int               `json:"num_attention_heads"`
	Epsilon    float64           `json:"layer_norm_eps"`
	Activation string            `json:"hidden_act"`
	Positions  string            `json:"position_embedding_type"`
	Decodes    bool              `json:"is_decoder"`
}

func key(name string) string { return Architecture + "." + name }

func convert(text []byte, c *models.Conversion) error {
	config := config{
		VocabSize: 30522, Context: 512, Segments: 2, Width: 768, Inner: 3072, Layers: 12, Heads: 12, Epsilon: 1e-12, Activation: "gelu", Positions: "absolute",
	}
	if err := json.Unmarshal(text, &config); err != nil {
		return err
	}
	const most = models.MaxCheckpointSize
	ranks := slices.Contains(config.Classes, "BertForSequenceClassification")
	switch err := cmp.Or(
		c.SetSize(key("block_count"), "num_hidden_layers", config.Layers, models.MaxCheckpointLayers),
		c.SetSize(key("vocab_size"), "vocab_size", config.VocabSize, most),
		c.SetSize(key("context_length"), "max_position_embeddings", config.Context, most),
		c.SetSize(key("embedding_length"), "hidden_size", config.Width, most),
		c.SetSize(key("feed_forward_length"), "intermediate_size", config.Inner, most),
		c.SetSize(key("attention.head_count"), "num_attention_heads", config.Heads, most),
		c.SetSize("tokenizer.ggml.token_type_count", "type_vocab_size", config.Segments, most),
		c.SetPositive(key("attention.layer_norm_epsilon"), "layer_norm_eps", config.Epsilon),
	); {
	case err != nil:
		return err
	case config.Activation != "gelu" || config.Positions != "absolute" || config.Decodes:
		return fmt.Errorf("hidden_act %q with position_embedding_type %q is not supported; an encoder with gelu and absolute positions is", config.Activation, config.Positions)
	case ranks && len(config.Labels) != 1:
		return fmt.Errorf("a classifier with %d labels is not supported; a reranker has one", cmp.Or(len(config.Labels), 2))
	}
	c.Metadata.Set(key("attention.causal"), gguf.ValueOf(false))
	c.VocabSize, c.Prefixes, c.Ignored = config.VocabSize, []string{"bert."}, regexp.MustCompile(`position_ids$|^cls\.|pooler\.`)
	config.addTensors(c)
	if setPooling(c, models.PoolMean); ranks {
		setPooling(c, models.PoolRank)
		c.Ignored = regexp.MustCompile(`position_ids$`)
		c.AddModule(models.CheckpointTensor{Name: "cls", From: "pooler.dense", Shape: []int{config.Width, config.Width}}, true)
		c.AddModule(models.CheckpointTensor{Name: "cls.output", From: "classifier", Shape: []int{1, config.Width}}, true)
		return nil
	}
	c.Metadata.Set(key(normalizedKey), gguf.ValueOf(false))
	c.Companions = companions(c)
	return nil
}

func setPooling(c *models.Conversion, kind models.PoolingKind) {
	c.Metadata.Set(key("pooling_type"), gguf.ValueOf(uint32(1+slices.Index(poolings[1:], kind))))
}

func (config *config) addTensors(c *models.Conversion) {
	width := config.Width
	add := func(name, from string, hasBias bool, shape ...int) {
		c.AddModule(models.CheckpointTensor{Name: name, From: from, Shape: shape}, hasBias)
		if added := c.Tensors[len(c.Tensors)-1:]; strings.HasSuffix(from, "LayerNorm") { // the first checkpoints have TensorFlow's names
			c.Tensors[len(c.Tensors)-2].Twin, added[0].Twin = from+".gamma", from+".beta"
		}
	}
	add("token_embd", "embeddings.word_embeddings", false, config.VocabSize, width)
	add("token_types", "embeddings.token_type_embeddings", false, config.Segments, width)
	add("position_embd", "embeddings.position_embeddings", false, config.Context, width)
	add("token_embd_norm", "embeddings.LayerNorm", true, width)
	for i := range config.Layers {
		name, from := fmt.Sprintf("blk.%d.", i), fmt.Sprintf("encoder.layer.%d.", i)
		add(name+"attn_q", from+"attention.self.query", true, width, width)
		add(name+"attn_k", from+"attention.self.key", true, width, width)
		add(name+"attn_v", from+"attention.self.value", true, width, width)
		add(name+"attn_output", from+"attention.output.dense", true, width, width)
		add(name+"attn_output_norm", from+"attention.output.LayerNorm", true, width)
		add(name+"ffn_up", from+"intermediate.dense", true, config.Inner, width)
		add(name+"ffn_down", from+"output.dense", true, width, config.Inner)
		add(name+"layer_output_norm", from+"output.LayerNorm", true, width)
	}
}
