package models

import "github.com/godwit/godwit/compute"

// An Embedding is a row for each token.
type Embedding struct {
	Weight *Weight
	Update *LowRank // may be nil
}

// Rows returns the number of tokens.
func (e Embedding) Rows() int { return int(e.Weight.Shape[0]) }

// Forward returns the rows of the pass's tokens.
func (e Embedding) Forward(p *Pass) *compute.Tensor {
	x := p.Weight(e.Weight).Rows(p.Tokens)
	if e.Update == nil {
		return x
	}
	return e.Update.addExpanded(p, x, p.Weight(e.Update.A).Rows(p.Tokens))
}

// A Linear is a matrix [outputs, inputs] with an optional bias. Every matmul with weights goes through one.
type Linear struct {
	Weight, Bias *Weight
	Update       *LowRank // may be nil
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
	multiply := x.MatMul
	if l.Precise {
		multiply = x.PreciseMatMul
	}
	y := multiply(p.Weight(l.Weight))
	if l.Bias != nil {
		y = y.Add(p.Floats(l.Bias))
	}
	if l.Update != nil {
		y = l.Update.addTo(p, y, x)
	}
	return y
}

// A Convolution is a kernel [outputs, inputs, width] with a bias, padded by half its width.
type Convolution struct {
	Weight, Bias *Weight
	Stride       int
}

// Forward maps [steps, inputs] to [steps/stride, outputs].
func (c Convolution) Forward(p *Pass, x *compute.Tensor) *compute.Tensor {
	return x.Conv1D(p.Weight(c.Weight), c.Stride).Add(p.Floats(c.Bias))
}

// An RMSNorm scales each row to a root mean square of 1, and then by its weight if it has one.
type RMSNorm struct {
	Weight  *Weight
	Epsilon float32
}

// Forward normalizes x along its last axis.
func (n RMSNorm) Forward(p *Pass, x *compute.Tensor) *compute.Tensor {
	return x.RMSNorm(p.Floats(n.Weight), n.Epsilon)
}

// A LayerNorm gives each row a mean of 0 and a variance of 1, and then its weight and bias.
type LayerNorm struct {
	Weight, Bias *Weight
	Epsilon      float32
}

// Forward normalizes x along its last axis.
func (n LayerNorm) Forward(p *Pass, x *compute.Tensor) *compute.Tensor {
	return x.LayerNorm(p.Floats(n.Weight), p.Floats(n.Bias), n.Epsilon)
}
