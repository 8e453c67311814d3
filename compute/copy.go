package compute

import "github.com/godwit/godwit/quant"

const (
	// OpCopy packs its operand row after row. I32 stays I32, and all else becomes F32.
	OpCopy Op = "copy"
	// OpCast converts I32 to F32, or F32 to its own type.
	OpCast Op = "cast"
)

// Copy returns t packed row after row. I32 stays I32, and every other type becomes F32.
func (t *Tensor) Copy() *Tensor {
	if t.Type == quant.I32 {
		return t.Graph.node(OpCopy, quant.I32, t.Shape, t)
	}
	return t.Graph.node(OpCopy, quant.F32, t.Shape, t).derive(unchanged)
}

// Cast returns t as F32, F16, BF16 or I32. Floats round to the nearest. I32 rounds towards zero,
// stops at the ends of its range, and has 0 for NaN.
func (t *Tensor) Cast(to quant.Type) *Tensor {
	switch {
	case t.Type == to:
		return t
	case to != quant.F32 && to != quant.F16 && to != quant.BF16 && to != quant.I32:
		return t.Graph.node(OpCast, quant.F32, t.Shape, t).refuse("it gives F32, F16, BF16 or I32, not " + to.String())
	case to == quant.F32 && t.Type != quant.I32:
		return t.Copy()
	case to != quant.F32:
		t = t.Cast(quant.F32)
	}
	return t.Graph.node(OpCast, to, t.Shape, t).derive(unchanged)
}

func (t *Tensor) isFloat() bool {
	return t.Type == quant.F32 || t.Type == quant.F16 || t.Type == quant.BF16
}

func (t *Tensor) isInteger() bool {
	return t.Type == quant.I8 || t.Type == quant.I16 || t.Type == quant.I32
}

// widened returns F16 and BF16 as F32, and anything else as it is.
func (t *Tensor) widened() *Tensor {
	if t.isFloat() {
		return t.Cast(quant.F32)
	}
	return t
}

func (t *Tensor) hasDenseRows() bool {
	return t.dim(-1) == 1 || t.Strides[len(t.Strides)-1] == 1
}

// denseRows returns t, or a copy if the values of a row are not neighbours.
func (t *Tensor) denseRows() *Tensor {
	if t.hasDenseRows() {
		return t
	}
	return t.Copy()
}

// packed returns t, or a copy unless it lies row after row.
func (t *Tensor) packed() *Tensor {
	for axis, stride := len(t.Shape)-1, 1; axis >= 0; axis-- {
		if t.Shape[axis] != 1 && t.Strides[axis] != stride {
			return t.Copy()
		}
		stride *= t.Graph.Largest(t.Shape[axis])
	}
	return t
}
