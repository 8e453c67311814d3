package convert

import (
	"cmp"
	"fmt"
	"slices"
	"strings"

	"github.com/godwit/godwit/internal/source"
	"github.com/godwit/godwit/quant"
)

// A mix is llama-quantize's choice of more bits for the matrices that suffer most.
type mix struct {
	fileType FileType
	weighted bool // by an imatrix, or by calibration

	architecture    string
	layers, experts int
	queriesPerKey   int
	head            string   // the output matrix, or the embedding tied to it
	values, downs   []string // the names of those matrices, by layer
}

func newMix(src *source.Source, fileType FileType, weighted bool) *mix {
	m := &mix{fileType: fileType, weighted: weighted, head: "token_embd.weight"}
	m.architecture, _ = src.Metadata.String("general.architecture")
	size := func(key string) int { // 0 if absent; of the first layer, where layers differ
		if each, _ := src.Metadata.Ints(m.architecture + "." + key); len(each) > 0 {
			return int(each[0])
		}
		n, _ := src.Metadata.Int(m.architecture + "." + key)
		return int(n)
	}
	m.layers, m.experts = size("block_count"), size("expert_count")
	m.queriesPerKey = size("attention.head_count") / cmp.Or(size("attention.head_count_kv"), size("attention.head_count"), 1)
	for _, t := range src.Tensors {
		switch _, kept := floatType(src, t); {
		case kept:
		case t.Name == "output.weight":
			m.head = t.Name
		case containsAny(t.Name, "attn_v.weight", "attn_qkv.weight", "attn_kv_b.weight"):
			m.values = append(m.values, t.Name)
		case strings.Contains(t.Name, "ffn_down"):
			m.downs = append(m.downs, t.Name)
		}
	}
	m.layers = cmp.Or(m.layers, len(m.downs)) // an encoder's and a decoder's together
	slices.SortFunc(m.values, byLayer)
	slices.SortFunc(m.downs, byLayer)
	return m
}

func containsAny(name string, parts ...string) bool {
	return slices.ContainsFunc(parts, func(part string) bool { return strings.Contains(name, part) })
}

func layerOf(name string) int {
	layer := -1
	_, _ = fmt.Sscanf(name, "blk.%d.", &layer)
	return layer
}

func byLayer(a, b string) int { return cmp.Or(cmp.Compare(layerOf(a), layerOf(b)), cmp.Compare(a, b)) }

func (m *mix) is(types ...FileType) bool { return slices.Contains(types, m.fileType) }

// typeOf returns a matrix's type, whether its rows fit that or not.
func (m *mix) typeOf(name string) quant.Type {
	base, falcon := m.fileType.Base(), m.architecture == "falcon"
	if !base.IsQuantized() || base == quant.Q8_0 {
		return base
	}
	if i, ok := slices.BinarySearchFunc(m.values, name, byLayer); ok {
		return m.valueType(i)
	}
	if i, ok := slices.BinarySearchFunc(m.downs, name, byLayer); ok {
		if m.experts > 1 {
			i = layerOf(name)
		}
		return m.downType(i, falcon)
	}
	isHead := name == m.head || name == "per_layer_token_embd.weight" && m.head != "output.weight"
	switch {
	case isHead && falcon, m.experts == 8 && strings.Contains(name, "attn_k.weight"):
		return quant.Q8_0
	case isHead:
		return quant.Q6_K
	case m.experts == 8 && !falcon && strings.Contains(name, "attn_output.weight") && m.is(Q4_K_S, Q4_K_M, IQ4_NL, IQ4_XS):
		return quant.Q5_K
	}
	return base
}

// getsMoreBits picks the first and last eighth of n, and every third between.
func getsMoreBits(i, n int) bool { return i < n/8 || i >= 7*n/8 || (i-n/8)%3 == 2 }

func (m *mix) valueType(i int) quant.Type {
	switch {
	case m.experts == 8:
		return quant.Q8_0
	case m.is(Q4_K_M, Q5_K_M) && getsMoreBits(i, len(m.values)):
		return quant.Q6_K
	case m.is(IQ4_NL, IQ4_XS) && m.queriesPerKey >= 4, m.is(Q4_K_S) && i < 4, m.is(Q4_K_S, Q4_K_M) && m.is70B():
		return quant.Q5_K
	}
	return m.fileType.Base()
}

func (m *mix) is70B() bool {
	switch m.architecture {
	case "llama":
		return m.layers == 80 && m.queriesPerKey > 1
	case "qwen2", "deci", "olmo":
		return m.layers == 80
	}
	return m.architecture == "jais2" && m.layers == 68
}

func (m *mix) downType(i int, falcon bool) quant.Type {
	early := i < m.layers/8
	switch {
	case m.is(Q4_K_M) && falcon && i >= m.layers/16 && getsMoreBits(i, m.layers):
		return quant.Q5_K
	case m.is(Q4_K_M, Q5_K_M) && getsMoreBits(i, m.layers):
		return quant.Q6_K
	case early && (m.is(IQ4_NL, IQ4_XS) && !m.weighted || m.is(Q4_K_S) && !falcon):
		return quant.Q5_K
	case early && m.weighted && m.is(Q4_0):
		return quant.Q4_1
	case early && m.weighted && m.is(Q5_0):
		return quant.Q5_1
	}
	return m.fileType.Base()
}

// fallbacks have blocks of 32, and no fewer bits.
var fallbacks = map[quant.Type]quant.Type{
	quant.Q4_K: quant.Q5_0, quant.Q5_K: quant.Q5_1, quant.Q6_K: quant.Q8_0, quant.IQ4_XS: quant.IQ4_NL,
}

// fitting returns the wanted type, or the nearest one whose blocks fill a row.
func fitting(wanted quant.Type, rowSize int) quant.Type {
	if rowSize%wanted.BlockSize() == 0 {
		return wanted
	}
	if fallback, ok := fallbacks[wanted]; ok {
		return fitting(fallback, rowSize)
	}
	return quant.F16
}
