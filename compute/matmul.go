package compute

import "github.com/godwit/godwit/quant"

const (
	// OpMatMul multiplies its first operand by the transpose of its second. It uses Precise.
	OpMatMul Op = "mul_mat"
	// OpRows picks rows of its first operand.
	OpRows Op = "get_rows"
)

// MatMul returns t · weightsᵀ: [..., m, k] by [..., n, k] gives [..., m, n]. The weights may have any
// type but I32. Batch dimensions broadcast, and so does one that divides the other: each of its
// entries then serves that many consecutive ones.
//
// With quantized weights, t is rounded to int8 with a scale for every 32 values.
func (t *Tensor) MatMul(weights *Tensor) *Tensor {
	shape, ok := make(Shape, max(len(t.Shape), len(weights.Shape), 2)), true
	for axis := range len(shape) - 2 {
		a, b := t.dim(axis-len(shape)), weights.dim(axis-len(shape))
		switch {
		case a == b || b == 1 || a > 0 && b > 0 && a%b == 0:
			shape[axis] = a
		case a == 1 || a > 0 && b > 0 && b%a == 0:
			shape[axis] = b
		default:
			shape[axis], ok = a, false
		}
	}
	shape[len(shape)-2], shape[len(shape)-1] = t.dim(-2), weights.dim(-2)
	return t.Graph.node(OpMatMul, quant.F32, shape, t.denseRows(), weights.denseRows()).
		require(len(t.Shape) >= 2 && len(weights.Shape) >= 2, "it takes matrices").
		require(t.Type == quant.F32 && weights.Type != quant.I32, "it takes F32 by float or quantized weights").
		require(t.dim(-1) == weights.dim(-1) && !t.dim(-1).IsSymbol(), "the rows must have one fixed length").
		require(ok, "the batch dimensions don't broadcast")
}

// PreciseMatMul is MatMul with t rounded to about 16 bits, for inputs whose values differ much in size.
func (t *Tensor) PreciseMatMul(weights *Tensor) *Tensor {
	n := t.MatMul(weights)
	n.Precise = true
	return n
}

// Rows returns t[indices] for I32 indices [n]: the result is [n, ...]. I32 stays I32, and every other
// type becomes F32. An index out of range fails the run.
func (t *Tensor) Rows(indices *Tensor) *Tensor {
	shape, result := Shape{indices.dim(0)}, quant.F32
	if len(t.Shape) > 0 {
		shape = append(shape, t.Shape[1:]...)
	}
	if t.Type == quant.I32 {
		result = quant.I32
	}
	return t.Graph.node(OpRows, result, shape, t, indices.denseRows()).
		require(len(t.Shape) > 1 || len(t.Shape) == 1 && !t.Type.IsQuantized(), "it has no rows").
		require(indices.isIndices(), "indices must be one row of I32")
}

func (t *Tensor) isIndices() bool { return t.Type == quant.I32 && len(t.Shape) == 1 }
