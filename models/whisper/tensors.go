package whisper

import (
	"cmp"
	"fmt"

	"github.com/godwit/godwit/gguf"
	"github.com/godwit/godwit/models"
)

// sizes describe a model, under the names of config.json.
type sizes struct {
	Vocabulary     int `json:"vocab_size"`
	Bands          int `json:"num_mel_bins"`
	Width          int `json:"d_model"`
	AudioPositions int `json:"max_source_positions"`
	EncoderLayers  int `json:"encoder_layers"`
	EncoderHeads   int `json:"encoder_attention_heads"`
	EncoderHidden  int `json:"encoder_ffn_dim"`
	Context        int `json:"max_target_positions"`
	DecoderLayers  int `json:"decoder_layers"`
	DecoderHeads   int `json:"decoder_attention_heads"`
	DecoderHidden  int `json:"decoder_ffn_dim"`
}

// setMetadata checks the sizes and stores them.
func (s *sizes) setMetadata(meta *gguf.Metadata) error {
	const most, mostLayers = models.MaxCheckpointSize, models.MaxCheckpointLayers
	c := models.Conversion{Metadata: meta}
	return cmp.Or(
		c.SetSize("whisper.vocab_size", "vocab_size", s.Vocabulary, most),
		c.SetSize("whisper.encoder.mels_count", "num_mel_bins", s.Bands, most),
		c.SetSize("whisper.encoder.context_length", "max_source_positions", s.AudioPositions, most),
		c.SetSize("whisper.encoder.embedding_length", "d_model", s.Width, most),
		c.SetSize("whisper.encoder.block_count", "encoder_layers", s.EncoderLayers, mostLayers),
		c.SetSize("whisper.encoder.attention.head_count", "encoder_attention_heads", s.EncoderHeads, most),
		c.SetSize("whisper.encoder.feed_forward_length", "encoder_ffn_dim", s.EncoderHidden, most),
		c.SetSize("whisper.decoder.context_length", "max_target_positions", s.Context, most),
		c.SetSize("whisper.decoder.embedding_length", "d_model", s.Width, most),
		c.SetSize("whisper.decoder.block_count", "decoder_layers", s.DecoderLayers, mostLayers),
		c.SetSize("whisper.decoder.attention.head_count", "decoder_attention_heads", s.DecoderHeads, most),
		c.SetSize("whisper.decoder.feed_forward_length", "decoder_ffn_dim", s.DecoderHidden, most),
		c.SetPositive("whisper.attention.layer_norm_epsilon", "the norms' epsilon", 1e-5),
	)
}

// names are what GGUF, Transformers and OpenAI call one thing. whisper.cpp keeps OpenAI's.
type names struct{ gguf, transformers, openAI string }

func (n names) join(rest names) names {
	return names{n.gguf + rest.gguf, n.transformers + rest.transformers, n.openAI + rest.openAI}
}

type tensor struct {
	names
	shape []int
}

type tensorList []tensor

// module adds a weight and its bias.
func (list *tensorList) module(n names, shape ...int) {
	list.weight(n, shape...)
	*list = append(*list, tensor{n.join(names{".bias", ".bias", ".bias"}), shape[:1]})
}

func (list *tensorList) weight(n names, shape ...int) {
	*list = append(*list, tensor{n.join(names{".weight", ".weight", ".weight"}), shape})
}

func (list *tensorList) attention(n names, width int) {
	list.module(n.join(names{"_norm", "_layer_norm", "_ln"}), width)
	list.module(n.join(names{"_q", ".q_proj", ".query"}), width, width)
	list.weight(n.join(names{"_k", ".k_proj", ".key"}), width, width)
	list.module(n.join(names{"_v", ".v_proj", ".value"}), width, width)
	list.module(n.join(names{"_output", ".out_proj", ".out"}), width, width)
}

func (list *tensorList) stack(n names, layers, width, hidden int, attentions ...names) {
	for i := range layers {
		number := fmt.Sprintf(".%d.", i)
		block := n.join(names{number, number, number})
		for _, attention := range attentions {
			list.attention(block.join(attention), width)
		}
		list.module(block.join(names{"ffn_norm", "final_layer_norm", "mlp_ln"}), width)
		list.module(block.join(names{"ffn_up", "fc1", "mlp.0"}), hidden, width)
		list.module(block.join(names{"ffn_down", "fc2", "mlp.2"}), width, hidden)
	}
}

// tensors lists all but the token embedding, in the order that the network uses them.
func (s *sizes) tensors() (list tensorList) {
	self, cross := names{"attn", "self_attn", "attn"}, names{"cross_attn", "encoder_attn", "cross_attn"}
	list.module(names{"enc.conv1", "encoder.conv1", "encoder.conv1"}, s.Width, s.Bands, kernelWidth)
	list.module(names{"enc.conv2", "encoder.conv2", "encoder.conv2"}, s.Width, s.Width, kernelWidth)
	list = append(list, tensor{names{"enc.position_embd.weight", "encoder.embed_positions.weight", "encoder.positional_embedding"}, []int{s.AudioPositions, s.Width}})
	list.stack(names{"enc.blk", "encoder.layers", "encoder.blocks"}, s.EncoderLayers, s.Width, s.EncoderHidden, self)
	list.module(names{"enc.output_norm", "encoder.layer_norm", "encoder.ln_post"}, s.Width)

	list = append(list, tensor{names{"position_embd.weight", "decoder.embed_positions.weight", "decoder.positional_embedding"}, []int{s.Context, s.Width}})
	list.stack(names{"blk", "decoder.layers", "decoder.blocks"}, s.DecoderLayers, s.Width, s.DecoderHidden, self, cross)
	list.module(names{"output_norm", "decoder.layer_norm", "decoder.ln"}, s.Width)
	return list
}

func (s *sizes) embedding() tensor {
	return tensor{names{"token_embd.weight", "decoder.embed_tokens.weight", "decoder.token_embedding.weight"}, []int{s.Vocabulary, s.Width}}
}
