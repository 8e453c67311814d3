package models

import (
	"fmt"
	"math"

	"github.com/godwit/godwit/compute"
	"github.com/godwit/godwit/gguf"
)

// The names in a GGUF LoRA file, as llama.cpp has them. A suffix follows the whole name of the weight.
const (
	AdapterAlphaKey = "adapter.lora.alpha"
	AdapterSuffixA  = ".lora_a"
	AdapterSuffixB  = ".lora_b"
)

// A LowRank adds Scale·B·A to a matrix, as in "LoRA" (Hu et al., 2021). A is [rank, inputs] and B is
// [outputs, rank]. For the token embedding A is [tokens, rank], and a tied head is left as it is.
type LowRank struct {
	A, B  *Weight
	Scale float32
}

// addTo returns y plus the update for the input x.
func (u *LowRank) addTo(p *Pass, y, x *compute.Tensor) *compute.Tensor {
	if p.Training {
		return y.AddLowRank(x, p.Weight(u.A), p.Weight(u.B), u.Scale)
	}
	return u.addExpanded(p, y, x.MatMul(p.Weight(u.A)))
}

// addExpanded returns y plus the update, given A's part of it: [tokens, rank].
func (u *LowRank) addExpanded(p *Pass, y, low *compute.Tensor) *compute.Tensor {
	return low.Scale(u.Scale).MatMul(p.Weight(u.B)).Add(y)
}

// An adapter is a LoRA file that is being bound.
type adapter struct {
	*Loader
	alpha float64 // 0 stands for the rank
}

func (l *Loader) openAdapter(file *gguf.File) *adapter {
	a := &adapter{Loader: &Loader{file: file, backend: l.backend, architecture: l.architecture, bound: map[string]bool{}}}
	for _, want := range [][2]string{{"general.type", "adapter"}, {"adapter.type", "lora"}, {"general.architecture", l.architecture}} {
		if got, _ := file.Metadata.String(want[0]); got != want[1] {
			a.fail(fmt.Errorf("its %s is %q, and must be %q", want[0], got, want[1]))
		}
	}
	if key := "adapter.alora.invocation_tokens"; file.Metadata.Has(key) {
		a.fail(fmt.Errorf("it has %s: an activated LoRA is not supported", key))
	}
	if file.Metadata.Has(AdapterAlphaKey) {
		var err error
		if a.alpha, err = file.Metadata.Float(AdapterAlphaKey); err != nil || !(math.Abs(a.alpha) <= math.MaxFloat32) {
			a.fail(fmt.Errorf("its %s is not a finite number", AdapterAlphaKey))
		}
	}
	return a
}

// update returns what the adapter adds to a matrix, or nil.
func (a *adapter) update(w *Weight) *LowRank {
	if a == nil || !a.Has(w.Name+AdapterSuffixA) && !a.Has(w.Name+AdapterSuffixB) {
		return nil
	}
	rank, outputs, inputs := 1, int(w.Shape[0]), int(w.Shape[1])
	if b, ok := a.file.Tensor(w.Name + AdapterSuffixB); ok && len(b.Shape) == 2 {
		rank = max(1, b.Shape[1])
	}
	shapeA := []int{rank, inputs}
	if w.Name == tokenEmbedding {
		shapeA, outputs = []int{outputs, rank}, inputs
	}
	u := &LowRank{B: a.Weight(w.Name+AdapterSuffixB, outputs, rank), A: a.Weight(w.Name+AdapterSuffixA, shapeA...), Scale: 1}
	if a.alpha != 0 {
		u.Scale = float32(a.alpha / float64(rank))
	}
	return u
}

func (a *adapter) finish() error {
	if a == nil {
		return nil
	}
	if err := a.Loader.finish(); err != nil {
		return fmt.Errorf("the adapter doesn't fit this model: %w", err)
	}
	return nil
}
