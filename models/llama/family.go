// Package llama is Llama and its near relatives: Mistral, SmolLM3, Qwen2, Qwen3 and Phi-3. Importing it registers them.
package llama

import "github.com/godwit/godwit/models"

// A variant is how a relative differs.
type variant struct {
	architecture string
	modelTypes   []string
	halves       bool // RoPE pairs a head's halves. Llama's converter reorders the rows to make them neighbours
	headNorms    bool // of queries and keys
	experts      bool
	fused        bool // one matrix makes queries, keys and values, and one the gate and up
	windowed     bool
	unrotated    int // each layer of this period has no RoPE
}

var variants = []variant{
	{architecture: "llama", modelTypes: []string{"llama", "mistral"}},
	{architecture: "smollm3", modelTypes: []string{"smollm3"}, unrotated: 4},
	{architecture: "qwen2", modelTypes: []string{"qwen2"}, halves: true},
	{architecture: "qwen3", modelTypes: []string{"qwen3"}, halves: true, headNorms: true},
	{architecture: "qwen3moe", modelTypes: []string{"qwen3_moe"}, halves: true, headNorms: true, experts: true},
	{architecture: "phi3", modelTypes: []string{"phi3"}, halves: true, fused: true, windowed: true},
}

func init() {
	for _, v := range variants {
		models.Register(models.Family{Architecture: v.architecture, Load: v.load, Checkpoint: models.Checkpoint{ModelTypes: v.modelTypes, Convert: v.convert}})
	}
}

func (v variant) rotates(layer int) bool { return v.unrotated == 0 || (layer+1)%v.unrotated != 0 }
