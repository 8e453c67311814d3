package models

import (
	"cmp"
	"math"

	"github.com/godwit/godwit/compute"
	"github.com/godwit/godwit/quant"
)

// Attention is causal self-attention over a layer's cache.
type Attention struct {
	Heads   int
	KV      compute.KVShape
	Context int
	Window  int     // the positions that a token sees, its own included; 0 is all
	Scale   float32 // of the scores; 0 stands for 1/√headDim
	Rotary  *Rotary // nil if positions are in the embeddings, or nowhere
	// The norms of each head, where the network has them.
	QueryNorm, KeyNorm, ValueNorm *RMSNorm
}

// Forward takes projections [tokens, heads*headDim] and returns the same for the rows that [Pass.Carried] keeps.
func (a Attention) Forward(p *Pass, layer int, q, k, v *compute.Tensor) *compute.Tensor {
	q = a.rotated(p, a.normed(p, q, a.Heads, a.QueryNorm))
	k, v = a.rotated(p, a.normed(p, k, a.KV.Heads, a.KeyNorm)), a.normed(p, v, a.KV.Heads, a.ValueNorm)
	if !p.Training {
		p.Caches[layer] = p.Caches[layer].Store(p.Paging, k, v)
	} else if p.projected == nil {
		p.projected = map[int][2]*compute.Tensor{layer: {k, v}}
	} else {
		p.projected[layer] = [2]*compute.Tensor{k, v}
	}
	return a.over(p, layer, layer, q)
}

// Shared is Forward with the keys and values of an earlier layer.
func (a Attention) Shared(p *Pass, layer, earlier int, q *compute.Tensor) *compute.Tensor {
	return a.over(p, layer, earlier, a.rotated(p, a.normed(p, q, a.Heads, a.QueryNorm)))
}

// Mutual is Forward for whole texts, in which every token sees every other. It uses no cache.
func (a Attention) Mutual(p *Pass, layer int, q, k, v *compute.Tensor) *compute.Tensor {
	mixed := a.split(q, a.Heads).MutualAttention(a.split(k, a.KV.Heads), a.split(v, a.KV.Heads), p.Paging.Positions, a.scale())
	return p.Carried(layer, a.join(mixed))
}

func (a Attention) over(p *Pass, layer, owner int, q *compute.Tensor) *compute.Tensor {
	if !p.Training {
		q = p.Carried(layer, q)
		return a.attend(p.Caches[owner], p.matchingPaging(q, p.Paging), q)
	}
	reach, kv := p.Paging.Positions, p.projected[owner]
	if a.Window > 0 {
		reach = reach.Cast(quant.F32).Clamp(0, float32(a.Window-1)).Cast(quant.I32)
	}
	return p.Carried(layer, a.join(q.CausalAttention(kv[0], kv[1], reach, a.scale())))
}

func (a Attention) normed(p *Pass, x *compute.Tensor, heads int, norm *RMSNorm) *compute.Tensor {
	if norm == nil {
		return a.split(x, heads)
	}
	return norm.Forward(p, a.split(x, heads))
}

func (a Attention) rotated(p *Pass, x *compute.Tensor) *compute.Tensor {
	if a.Rotary == nil {
		return x
	}
	return a.Rotary.Forward(p, x)
}

func (a Attention) split(x *compute.Tensor, heads int) *compute.Tensor {
	return x.Reshape(x.Shape[0], compute.Dim(heads), compute.Dim(a.KV.HeadDim))
}

func (a Attention) scale() float32 {
	return cmp.Or(a.Scale, float32(1/math.Sqrt(float64(a.KV.HeadDim))))
}

// attend takes queries [tokens, heads, headDim] and returns [tokens, heads*headDim].
func (a Attention) attend(cache compute.Cache, paging compute.Paging, q *compute.Tensor) *compute.Tensor {
	return a.join(cache.Sliding(a.Window).Attend(paging, q, a.scale(), a.Context))
}

func (a Attention) join(x *compute.Tensor) *compute.Tensor {
	return x.Reshape(x.Shape[0], compute.Dim(a.Heads*a.KV.HeadDim))
}

// Attention reads the attention.* keys.
func (l *Loader) Attention(width, context int) Attention {
	return l.LayerAttention(0, "", width, context)
}

// LayerAttention is Attention for a layer with its own number of cached heads, whose lengths' keys may have a suffix.
func (l *Loader) LayerAttention(layer int, suffix string, width, context int) Attention {
	heads := l.Size("attention.head_count")
	kvHeads, keyLength, valueLength := heads, "attention.key_length"+suffix, "attention.value_length"+suffix
	if l.isSet("attention.head_count_kv") {
		kvHeads = l.LayerSize("attention.head_count_kv", layer)
	}
	if heads%kvHeads != 0 {
		l.Refuse("attention.head_count_kv", "is %d, which doesn't divide the %d heads", kvHeads, heads)
	}
	if width%heads != 0 && !l.isSet(keyLength) {
		l.Refuse("attention.head_count", "is %d, which doesn't divide the width of %d", heads, width)
	}
	headDim := l.SizeOr(keyLength, width/heads)
	if valueDim := l.SizeOr(valueLength, headDim); valueDim != headDim {
		l.Refuse(valueLength, "is %d, and keys have %d; they must be equal", valueDim, headDim)
	}
	return Attention{Heads: heads, KV: compute.KVShape{Heads: kvHeads, HeadDim: headDim}, Context: context}
}

// WithHeadNorms returns a with a block's norms of queries and keys.
func (l *Loader) WithHeadNorms(a Attention, block string) Attention {
	a.QueryNorm, a.KeyNorm = new(l.RMSNorm(block+"attn_q_norm", a.KV.HeadDim)), new(l.RMSNorm(block+"attn_k_norm", a.KV.HeadDim))
	return a
}
