package compute

import (
	"slices"

	"github.com/godwit/godwit/quant"
)

// The ops that change variables. They run in the order that they were built, like all ops:
// one built earlier reads the old values, and one built later the new.
const (
	// OpAssign converts its second operand to the type of its first, and writes it there.
	OpAssign Op = "assign"
	// OpAdamW has weights, the moments m and v, a gradient and the factors. It writes the first three.
	OpAdamW Op = "adamw"
)

// written returns the operands that an op writes in place, if any. Its result is the first of them.
func (t *Tensor) written() []*Tensor {
	switch t.Op {
	case OpStoreKV, OpAssign:
		return t.Inputs[:1]
	case OpAdamW:
		return t.Inputs[:3]
	}
	return nil
}

// InPlace reports whether the op writes to its operands. As an output of a program, it can't be read.
func (t *Tensor) InPlace() bool { return t.written() != nil }

// Changed returns the Storage of everything that the op writes.
func (t *Tensor) Changed() []*Tensor {
	changed := []*Tensor{t.Storage}
	if t.isScan() {
		return append(changed, t.Inputs[0])
	}
	for _, w := range t.written() {
		if w.Storage != t.Storage {
			changed = append(changed, w.Storage)
		}
	}
	return changed
}

// Assign writes u, broadcast and converted as by Cast, to t: a variable or a view of one.
// That happens only in a program whose outputs have the result, or depend on it.
func (t *Tensor) Assign(u *Tensor) *Tensor {
	if u.Storage == t.Storage || u.Type != quant.F32 && u.Type != quant.I32 {
		u = u.Copy()
	}
	if u.Type == quant.I32 && t.Type != quant.I32 {
		u = u.Cast(quant.F32)
	}
	return t.alias(OpAssign, u.Broadcast(t.Shape...)).requireWritable().
		require(t.isFloat() || t.Type == quant.I32, "it writes F32, F16, BF16 or I32")
}

func (t *Tensor) requireWritable() *Tensor {
	for i, w := range t.written() {
		t.require(w.Storage.Op == OpVariable, "it writes only to a variable").
			require(!slices.ContainsFunc(t.Inputs[i+1:], func(in *Tensor) bool { return in.Storage == w.Storage }), "it writes to another of its operands")
		for axis, stride := range w.Strides {
			t.require(stride != 0 || w.Shape[axis] == 1, "it can't write to a broadcast")
		}
	}
	return t
}

// The places in the factors of [Tensor.AdamW].
const (
	AdamSkip = iota // unless it is 0, nothing changes
	AdamGradientFactor
	AdamMeanRate   // 1 - β1
	AdamSquareRate // 1 - β2
	AdamKeptBefore
	AdamStepSize
	AdamRootFactor
	AdamEpsilon
	AdamDecayAfter
	AdamFactors // their number
)

// AdamW is one step of the optimizer, in place on the variables t, m and v. Package optim works out its factors:
//
//	g = gradient * GradientFactor
//	m += (g - m) * MeanRate
//	v += (g² - v) * SquareRate
//	t = t*KeptBefore - StepSize * m / (√v * RootFactor + Epsilon)
//	t -= t * DecayAfter
//
// t and the gradient are of any float type, and the moments are F32.
func (t *Tensor) AdamW(m, v, gradient, factors *Tensor) *Tensor {
	return t.alias(OpAdamW, m, v, gradient, factors.denseRows()).requireWritable().
		require(t.isFloat() && gradient.isFloat() && m.Type == quant.F32 && v.Type == quant.F32, "it takes float weights and gradients, and F32 moments").
		require(slices.Equal(t.Shape, gradient.Shape) && slices.Equal(t.Shape, m.Shape) && slices.Equal(t.Shape, v.Shape), "the shapes differ").
		require(factors.Type == quant.F32 && slices.Equal(factors.Shape, Shape{AdamFactors}), "the factors must be one row of AdamFactors F32")
}
