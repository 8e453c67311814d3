package main

import (
	"fmt"

	"github.com/godwit/godwit/gguf"
	"github.com/godwit/godwit/quant"
)

// designs have the sizes of SmolLM2, GPT-2 and Whisper, and small ones that a software driver can run.
var designs = map[string]func() *model{
	"llama-mini":   size{layers: 2, width: 256, hidden: 512, heads: 4, kvHeads: 2, vocabulary: 512}.llama,
	"llama-135M":   size{layers: 30, width: 576, hidden: 1536, heads: 9, kvHeads: 3, vocabulary: 49152}.llama,
	"llama-360M":   size{layers: 32, width: 960, hidden: 2560, heads: 15, kvHeads: 5, vocabulary: 49152}.llama,
	"llama-1.7B":   size{layers: 24, width: 2048, hidden: 8192, heads: 32, kvHeads: 32, vocabulary: 49152}.llama,
	"gpt2-mini":    size{layers: 2, width: 256, hidden: 1024, heads: 4, vocabulary: 513}.gpt2,
	"gpt2-124M":    size{layers: 12, width: 768, hidden: 3072, heads: 12, vocabulary: 50257}.gpt2,
	"whisper-mini": size{layers: 1, width: 64, hidden: 256, heads: 1, vocabulary: 2048}.whisper,
	"whisper-base": size{layers: 6, width: 512, hidden: 2048, heads: 8, vocabulary: 51865}.whisper,
}

type size struct{ layers, width, hidden, heads, kvHeads, vocabulary int }

type model struct {
	architecture string
	metadata     *gguf.Metadata
	tensors      []*gguf.Tensor
}

func (s size) llama() *model {
	m := s.start("llama")
	s.setStack(m, "", 8192)
	m.setSize("attention.head_count_kv", s.kvHeads)
	m.metadata.Set("llama.attention.layer_norm_rms_epsilon", gguf.ValueOf(float32(1e-5)))
	keys := s.width / s.heads * s.kvHeads
	for i := range s.layers {
		block := fmt.Sprintf("blk.%d.", i)
		m.add(block+"attn_norm.weight", s.width)
		m.add(block+"attn_q.weight", s.width, s.width)
		m.add(block+"attn_k.weight", keys, s.width)
		m.add(block+"attn_v.weight", keys, s.width)
		m.add(block+"attn_output.weight", s.width, s.width)
		m.add(block+"ffn_norm.weight", s.width)
		m.add(block+"ffn_gate.weight", s.hidden, s.width)
		m.add(block+"ffn_up.weight", s.hidden, s.width)
		m.add(block+"ffn_down.weight", s.width, s.hidden)
	}
	m.add("output_norm.weight", s.width)
	return m
}

func (s size) gpt2() *model {
	m := s.start("gpt2")
	s.setStack(m, "", 1024)
	s.addStack(m, "", 1024, func(block string) {
		m.addBiased(block+"attn_norm", s.width)
		m.addBiased(block+"attn_qkv", 3*s.width, s.width)
		m.addBiased(block+"attn_output", s.width, s.width)
	})
	return m
}

// whisper has no vocabulary for speech, so it serves bench ops alone.
func (s size) whisper() *model {
	const bands, positions, context = 80, 1500, 448
	m := s.start("whisper")
	s.setStack(m, "encoder.", positions)
	s.setStack(m, "decoder.", context)
	m.setSize("encoder.mels_count", bands)
	m.addBiased("enc.conv1", s.width, bands, 3)
	m.addBiased("enc.conv2", s.width, s.width, 3)
	attention := func(name string) {
		m.addBiased(name+"_norm", s.width)
		for _, part := range []string{"_q", "_k", "_v", "_output"} {
			m.addBiased(name+part, s.width, s.width)
		}
	}
	s.addStack(m, "enc.", positions, func(block string) { attention(block + "attn") })
	s.addStack(m, "", context, func(block string) {
		attention(block + "attn")
		attention(block + "cross_attn")
	})
	return m
}

// start returns a model with an embedding, and a vocabulary that spells text in bytes.
func (s size) start(architecture string) *model {
	const normal, unknown, control, oneByte = 1, 2, 3, 6
	tokens, kinds := []string{"<unk>", "<s>", "</s>"}, []int32{unknown, control, control}
	for i := range 256 {
		tokens, kinds = append(tokens, fmt.Sprintf("<0x%02X>", i)), append(kinds, oneByte)
	}
	for len(tokens) < s.vocabulary {
		tokens, kinds = append(tokens, fmt.Sprint("▁", len(tokens))), append(kinds, normal)
	}
	m := &model{architecture: architecture, metadata: &gguf.Metadata{}}
	m.metadata.Set("general.architecture", gguf.ValueOf(architecture))
	m.metadata.Set("tokenizer.ggml.model", gguf.ValueOf("llama"))
	m.metadata.Set("tokenizer.ggml.tokens", gguf.ArrayOf(tokens))
	m.metadata.Set("tokenizer.ggml.token_type", gguf.ArrayOf(kinds))
	m.add("token_embd.weight", s.vocabulary, s.width)
	return m
}

func (s size) setStack(m *model, prefix string, context int) {
	m.setSize(prefix+"block_count", s.layers)
	m.setSize(prefix+"context_length", context)
	m.setSize(prefix+"embedding_length", s.width)
	m.setSize(prefix+"feed_forward_length", s.hidden)
	m.setSize(prefix+"attention.head_count", s.heads)
}

// addStack adds layers with learned positions, layer norms and a plain MLP.
func (s size) addStack(m *model, prefix string, context int, addAttention func(block string)) {
	m.metadata.Set(m.architecture+".attention.layer_norm_epsilon", gguf.ValueOf(float32(1e-5)))
	m.add(prefix+"position_embd.weight", context, s.width)
	m.tensors[len(m.tensors)-1].Type = quant.F32 // as converters keep it
	for i := range s.layers {
		block := fmt.Sprintf("%sblk.%d.", prefix, i)
		addAttention(block)
		m.addBiased(block+"ffn_norm", s.width)
		m.addBiased(block+"ffn_up", s.hidden, s.width)
		m.addBiased(block+"ffn_down", s.width, s.hidden)
	}
	m.addBiased(prefix+"output_norm", s.width)
}

func (m *model) setSize(key string, size int) {
	m.metadata.Set(m.architecture+"."+key, gguf.ValueOf(uint32(size)))
}

func (m *model) add(name string, shape ...int) {
	t := &gguf.Tensor{Name: name, Type: quant.F16, Shape: shape}
	if len(shape) == 1 {
		t.Type = quant.F32
	}
	m.tensors = append(m.tensors, t)
}

func (m *model) addBiased(name string, shape ...int) {
	m.add(name+".weight", shape...)
	m.add(name+".bias", shape[0])
}
