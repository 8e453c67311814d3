// Package transformers reads what the config.json of Transformers' decoders have in common.
package transformers

import (
	"cmp"
	"encoding/json"
	"errors"
	"fmt"
	"regexp"
	"slices"

	"github.com/godwit/godwit/gguf"
	"github.com/godwit/godwit/models"
)

// A Decoder is a checkpoint that is being converted. Its methods keep the first error.
type Decoder struct {
	Config
	Conversion *models.Conversion
	texts      []json.RawMessage // the defaults, and then what the checkpoint says
	prefix     string            // of the keys
	err        error
}

// Config is the common fields of config.json.
type Config struct {
	ModelType     string   `json:"model_type"`
	VocabSize     int      `json:"vocab_size"`
	Context       int      `json:"max_position_embeddings"`
	Window        *int     `json:"sliding_window"`
	LayerTypes    []string `json:"layer_types"`
	Width         int      `json:"hidden_size"`
	Inner         int      `json:"intermediate_size"`
	Layers        int      `json:"num_hidden_layers"`
	Heads         int      `json:"num_attention_heads"`
	KVHeads       *int     `json:"num_key_value_heads"`
	HeadSize      int      `json:"head_dim"`
	Epsilon       float64  `json:"rms_norm_eps"`
	Activation    string   `json:"hidden_act"`
	AttentionBias bool     `json:"attention_bias"`
	MLPBias       bool     `json:"mlp_bias"`
	Causal        bool     `json:"is_causal"`
	Tied          bool     `json:"tie_word_embeddings"`
}

// common are Transformers' defaults for Llama, but for one: unless the config says otherwise, a missing output matrix means tied embeddings.
const common = `{"vocab_size": 32000, "max_position_embeddings": 2048, "hidden_size": 4096, "intermediate_size": 11008, "num_hidden_layers": 32,
	"num_attention_heads": 32, "rms_norm_eps": 1e-6, "hidden_act": "silu", "is_causal": true, "tie_word_embeddings": true}`

// notText matches saved buffers, and the parts of a checkpoint for images, sound and extra predictions.
var notText = regexp.MustCompile(`rotary_emb\.inv_freq$|^(model\.)?(visual|vision_tower|audio_tower|multi_modal_projector|embed_vision|embed_audio|mtp)\.`)

// Open reads a config, or the one for text inside it, over a family's defaults in JSON.
func Open(text []byte, defaults string, c *models.Conversion) (*Decoder, error) {
	var outer struct {
		Inner json.RawMessage `json:"text_config"`
	}
	if err := json.Unmarshal(text, &outer); err != nil {
		return nil, err
	}
	architecture, err := c.Metadata.String("general.architecture")
	d := &Decoder{Conversion: c, texts: []json.RawMessage{[]byte(common), []byte(defaults), text}, prefix: architecture + ".", err: err}
	if outer.Inner != nil {
		d.texts[2] = outer.Inner
	}
	Read(d, &d.Config)
	d.KVHeads = cmp.Or(d.KVHeads, &d.Heads)
	d.HeadSize = cmp.Or(d.HeadSize, d.Width/max(d.Heads, 1))
	c.VocabSize, c.Ignored = d.VocabSize, notText
	c.Prefixes = []string{"model.language_model.", "language_model.model.", "language_model.", "model."}
	d.setMetadata()
	return d, d.err
}

// Read fills a family's own fields from the config.
func Read[Fields any](d *Decoder, fields *Fields) {
	for _, text := range d.texts {
		d.Fail(json.Unmarshal(text, fields))
	}
}

// Fail keeps an error, which may be nil.
func (d *Decoder) Fail(err error) { d.err = cmp.Or(d.err, err) }

// Err returns the first error.
func (d *Decoder) Err() error { return d.err }

// Require refuses a setting of the config unless the condition holds.
func (d *Decoder) Require(condition bool, setting string) {
	if !condition {
		d.Fail(errors.New(setting + " is not supported"))
	}
}

// Set stores a key, which is given without the architecture.
func (d *Decoder) Set(key string, value gguf.Value) { d.Conversion.Metadata.Set(d.prefix+key, value) }

// SetSize stores the size that a field of the config has.
func (d *Decoder) SetSize(key, field string, size int) {
	d.Fail(d.Conversion.SetSize(d.prefix+key, field, size, models.MaxCheckpointSize))
}

// SetPositive stores the number that a field of the config has.
func (d *Decoder) SetPositive(key, field string, x float64) {
	d.Fail(d.Conversion.SetPositive(d.prefix+key, field, x))
}

// SetContext stores the most tokens in a sequence.
func (d *Decoder) SetContext(field string, tokens int) {
	d.Fail(d.Conversion.SetSize(d.prefix+"context_length", field, tokens, 1<<30))
}

// SetHeadSize stores the size of keys and values, under keys that may have a suffix.
func (d *Decoder) SetHeadSize(suffix string, size int) {
	const widestHead = 1 << 12
	for _, key := range []string{"attention.key_length", "attention.value_length", "rope.dimension_count"} {
		d.Fail(d.Conversion.SetSize(d.prefix+key+suffix, "head_dim", size, widestHead))
	}
	if size%2 != 0 {
		d.Fail(fmt.Errorf("head_dim (%d) is odd, and RoPE rotates pairs", size))
	}
}

func (d *Decoder) setMetadata() {
	d.Fail(d.Conversion.SetSize(d.prefix+"block_count", "num_hidden_layers", d.Layers, models.MaxCheckpointLayers))
	d.SetSize("vocab_size", "vocab_size", d.VocabSize)
	d.SetContext("max_position_embeddings", d.Context)
	d.SetSize("embedding_length", "hidden_size", d.Width)
	d.SetSize("feed_forward_length", "intermediate_size", d.Inner)
	d.SetSize("attention.head_count", "num_attention_heads", d.Heads)
	d.SetSize("attention.head_count_kv", "num_key_value_heads", *d.KVHeads)
	d.SetHeadSize("", d.HeadSize)
	d.SetPositive("attention.layer_norm_rms_epsilon", "rms_norm_eps", d.Epsilon)
	switch {
	case d.err != nil:
	case d.Heads%*d.KVHeads != 0:
		d.Fail(fmt.Errorf("num_attention_heads (%d) is not a multiple of num_key_value_heads (%d)", d.Heads, *d.KVHeads))
	case d.Activation != "silu" && d.Activation != "swish":
		d.Fail(fmt.Errorf("hidden_act %q is not supported (supported: silu)", d.Activation))
	case d.LayerTypes != nil && len(d.LayerTypes) != d.Layers:
		d.Fail(fmt.Errorf("layer_types has %d entries for %d layers", len(d.LayerTypes), d.Layers))
	}
	d.Require(d.Causal, "is_causal = false")
}

// Partial returns which layers are not of full attention. Unless the config lists them, all but each period's last are.
func (d *Decoder) Partial(period int) (partial []bool) {
	for i := range d.Layers {
		if partial = append(partial, (i+1)%max(1, period) != 0); d.LayerTypes != nil {
			partial[i] = d.LayerTypes[i] != "full_attention"
		}
	}
	return partial
}

// SetPeriod stores how often a layer is of full attention, for a family whose files can't list them.
func (d *Decoder) SetPeriod(key string, partial []bool) {
	period := cmp.Or(slices.Index(partial, false)+1, len(partial)+1)
	for i, is := range partial {
		d.Require(is == ((i+1)%period != 0), "layer_types with no period")
	}
	d.SetSize(key, "layer_types", period)
}

// A Block adds the tensors of one layer, or of none.
type Block struct {
	*Decoder
	name, from string
	// Norm, if not nil, changes the weights of norms.
	Norm func(float32) float32
}

// Blocks adds the embeddings and the last norm, and calls add for each layer.
func (d *Decoder) Blocks(norm func(float32) float32, add func(b Block, layer int)) {
	d.Conversion.AddEmbeddings("embed_tokens.weight", d.Width, d.Tied)
	Block{Decoder: d, Norm: norm}.AddNorm("output_norm", "norm", d.Width)
	for i := 0; i < d.Layers && d.err == nil; i++ {
		add(Block{d, fmt.Sprintf("blk.%d.", i), fmt.Sprintf("layers.%d.", i), norm}, i)
	}
}

func (b Block) own(t models.CheckpointTensor) models.CheckpointTensor {
	if t.Name, t.From = b.name+t.Name, b.from+t.From; t.Each != "" {
		t.Each = b.from + t.Each
	}
	return t
}

// Add adds a tensor by its whole names within the layer.
func (b Block) Add(t models.CheckpointTensor) {
	b.Conversion.Tensors = append(b.Conversion.Tensors, b.own(t))
}

// AddModule adds a weight, and its bias if it has one.
func (b Block) AddModule(t models.CheckpointTensor, hasBias bool) {
	b.Conversion.AddModule(b.own(t), hasBias)
}

// AddLinear is AddModule for a plain matrix.
func (b Block) AddLinear(name, from string, hasBias bool, outputs, inputs int) {
	b.AddModule(models.CheckpointTensor{Name: name, From: from, Shape: []int{outputs, inputs}}, hasBias)
}

// AddNorm adds the weight of a norm.
func (b Block) AddNorm(name, from string, size int) {
	b.AddModule(models.CheckpointTensor{Name: name, From: from, Shape: []int{size}, Convert: b.Norm}, false)
}

// AddMLP adds a gated MLP.
func (b Block) AddMLP(inner int) {
	b.AddLinear("ffn_gate", "mlp.gate_proj", b.MLPBias, inner, b.Width)
	b.AddLinear("ffn_up", "mlp.up_proj", b.MLPBias, inner, b.Width)
	b.AddLinear("ffn_down", "mlp.down_proj", b.MLPBias, b.Width, inner)
}

// AddExperts adds gated MLPs, which are saved one by one or in two tensors, and their router.
func (b Block) AddExperts(from, router string, count, used, inner int) {
	b.SetSize("expert_count", "num_experts", count)
	b.SetSize("expert_used_count", "the number of experts for each token", used)
	b.SetSize("expert_feed_forward_length", "moe_intermediate_size", inner)
	b.AddLinear("ffn_gate_inp", router, false, count, b.Width)
	for half, name := range []string{"gate", "up"} {
		b.Add(models.CheckpointTensor{
			Name: "ffn_" + name + "_exps.weight", Shape: []int{count, inner, b.Width}, Each: from + ".%d." + name + "_proj.weight",
			From: from + ".gate_up_proj", Saved: []int{count, 2 * inner, b.Width}, Rows: func(i int) int { return i + (i/inner+half)*inner },
		})
	}
	b.Add(models.CheckpointTensor{Name: "ffn_down_exps.weight", Shape: []int{count, b.Width, inner}, From: from + ".down_proj", Each: from + ".%d.down_proj.weight"})
}

// PlusOne is for norms that are saved as their difference from 1.
func PlusOne(x float32) float32 { return x + 1 }
