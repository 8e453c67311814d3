package models

import (
	"math"

	"github.com/godwit/godwit/compute"
)

// A Linear is a matrix [outputs, inputs] with an optional bias. Every matmul with weights goes through one.
type Linear struct {
	Weight, Bias *Weight
	// Precise is set for an output head, whose input has values of very different sizes.
	Precise bool
}

// Forward maps [tokens, inputs] to [tokens, outputs].
func (l Linear) Forward(p *Pass, x *compute.Tensor) *compute.Tensor {
	if p.Intercept != nil {
		return p.Intercept(l, x)
	}
	return l.Apply(p, x)
}

// Apply is Forward without the pass's Intercept.
func (l Linear) Apply(p *Pass, x *compute.Tensor) *compute.Tensor {
	if l.Precise {
		x = x.PreciseMatMul(p.Weight(l.Weight))
	} else {
		x = x.MatMul(p.Weight(l.Weight))
	}
	if l.Bias != nil {
		x = x.Add(p.floats(l.Bias))
	}
	return x
}

// An RMSNorm scales each row to a root mean square of 1, and then by its weight.
type RMSNorm struct {
	Weight  *Weight
	Epsilon float32
}

// Forward normalizes x along its last axis.
func (n RMSNorm) Forward(p *Pass, x *compute.Tensor) *compute.Tensor {
	return x.RMSNorm(p.floats(n.Weight), n.Epsilon)
}

// A LayerNorm gives each row a mean of 0 and a variance of 1, and then its weight and bias.
type LayerNorm struct {
	Weight, Bias *Weight
	Epsilon      float32
}

// Forward normalizes x along its last axis.
func (n LayerNorm) Forward(p *Pass, x *compute.Tensor) *compute.Tensor {
	return x.LayerNorm(p.floats(n.Weight), p.floats(n.Bias), n.Epsilon)
}

// Attention is causal self-attention over a layer's cache.
type Attention struct {
	Heads   int
	KV      compute.KVShape
	Context int
	Rotary  *Rotary // nil if positions are in the embeddings
}

// Forward takes projections [tokens, heads*headDim] and returns the same for the rows that [Pass.Carried] keeps.
func (a Attention) Forward(p *Pass, layer int, q, k, v *compute.Tensor) *compute.Tensor {
	split := func(x *compute.Tensor, heads int) *compute.Tensor {
		return x.Reshape(x.Shape[0], compute.Dim(heads), compute.Dim(a.KV.HeadDim))
	}
	q, k, v = split(q, a.Heads), split(k, a.KV.Heads), split(v, a.KV.Heads)
	if a.Rotary != nil {
		q, k = a.Rotary.Forward(p, q), a.Rotary.Forward(p, k)
	}
	cache := p.Caches[layer].Store(p.Paging, k, v)

	paging := compute.Paging{Positions: p.Carried(layer, p.Paging.Positions), Tables: p.Carried(layer, p.Paging.Tables), Pages: p.Paging.Pages}
	mixed := cache.Attend(paging, p.Carried(layer, q), float32(1/math.Sqrt(float64(a.KV.HeadDim))), a.Context)
	return mixed.Reshape(mixed.Shape[0], compute.Dim(a.Heads*a.KV.HeadDim))
}
