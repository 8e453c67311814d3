package compute

import (
	"slices"

	"github.com/godwit/godwit/quant"
)

const (
	// OpMatMul multiplies its first operand by the transpose of its second. It uses Precise.
	OpMatMul Op = "mul_mat"
	// OpOutProd multiplies the transpose of its first operand by its second, and adds a third if it has one.
	OpOutProd Op = "out_prod"
)

// MatMul returns t · weightsᵀ: [..., m, k] by [..., n, k] gives [..., m, n]. t is of any float type, and
// the weights may be quantized too. Batch dimensions broadcast, and so does one that divides the other:
// each of its entries then serves that many consecutive ones.
//
// With quantized weights, t is rounded to int8 with a scale for every 32 values.
func (t *Tensor) MatMul(weights *Tensor) *Tensor {
	x := t.widened().denseRows()
	return x.product(OpMatMul, t.dim(-2), weights.dim(-2), weights).
		require(t.dim(-1) == weights.dim(-1) && !t.dim(-1).IsSymbol(), "the rows must have one fixed length").
		derive(x.matMulRules(weights)...)
}

func (t *Tensor) matMulRules(weights *Tensor) []rule {
	return []rule{func(g *Tensor) *Tensor { return g.Transpose().OutProd(weights) }, func(g *Tensor) *Tensor {
		if t.dim(-1) < 16 && t.dim(-1) < g.dim(-1) { // an adapter's rank: long rows fill the vectors
			return t.OutProd(g).Transpose()
		}
		return g.OutProd(t)
	}}
}

// AddLowRank returns t + scale · x·downᵀ·upᵀ, as a LoRA adapter does: t is [tokens, outputs], x [tokens, inputs],
// down [rank, inputs] and up [outputs, rank]. For many tokens it is faster than the same from MatMul and Add.
func (t *Tensor) AddLowRank(x, down, up *Tensor, scale float32) *Tensor {
	if x.MatMul(down).MatMul(up); t.Graph.err != nil { // these check the shapes
		return t
	}
	return x.widened().thinMatMul(down).Scale(scale).thinMatMul(up, t.denseRows()).
		require(len(x.Shape) == 2 && len(down.Shape) == 2 && len(up.Shape) == 2, "it takes matrices").
		require(t.Type == quant.F32 && slices.Equal(t.Shape, Shape{x.dim(0), up.dim(0)}), "it adds to F32 [tokens, outputs]")
}

// thinMatMul is MatMul for weights that are so few that it pays to transpose them, and read t where it lies.
func (t *Tensor) thinMatMul(weights *Tensor, addend ...*Tensor) *Tensor {
	n := t.Transpose().outProd(weights.Cast(quant.F32).Transpose(), addend...)
	n.sources = append([]*Tensor{t, weights}, addend...)
	return n.derive(append(t.matMulRules(weights), unchanged)...)
}

// PreciseMatMul is MatMul with t rounded to about 16 bits, for inputs whose values differ much in size.
func (t *Tensor) PreciseMatMul(weights *Tensor) *Tensor {
	n := t.MatMul(weights)
	n.Precise = true
	return n
}

// OutProd returns tᵀ · u, the sum of the outer products of their rows: [..., r, m] by [..., r, n] gives
// [..., m, n]. Types and batches are as in MatMul, and r may be a symbol. A transposed t costs nothing,
// so t.Transpose().OutProd(u) is the plain product t · u.
//
// With u quantized, a backend may round both to 16-bit integers.
func (t *Tensor) OutProd(u *Tensor) *Tensor {
	x := t.widened()
	n := x.outProd(u)
	n.onto = func(sum *Tensor) *Tensor { return x.outProd(u, sum.denseRows()) }
	return n
}

func (t *Tensor) outProd(u *Tensor, addend ...*Tensor) *Tensor {
	return t.product(OpOutProd, t.dim(-1), u.dim(-1), u, addend...).
		require(t.dim(-2) == u.dim(-2), "they must have as many rows").
		derive(
			func(g *Tensor) *Tensor { return u.Cast(quant.F32).Transpose().OutProd(g.Transpose()) },
			func(g *Tensor) *Tensor { return t.Transpose().OutProd(g) },
			unchanged)
}

// product returns a node of matrices [rows, columns], over the batches of t and u.
func (t *Tensor) product(op Op, rows, columns Dim, u *Tensor, others ...*Tensor) *Tensor {
	shape, ok := make(Shape, max(len(t.Shape), len(u.Shape), 2)), true
	for axis := range len(shape) - 2 {
		a, b := t.dim(axis-len(shape)), u.dim(axis-len(shape))
		switch {
		case a == b || b == 1 || a > 0 && b > 0 && a%b == 0:
			shape[axis] = a
		case a == 1 || a > 0 && b > 0 && b%a == 0:
			shape[axis] = b
		default:
			shape[axis], ok = a, false
		}
	}
	shape[len(shape)-2], shape[len(shape)-1] = rows, columns
	return t.Graph.node(op, quant.F32, shape, append([]*Tensor{t, u.denseRows()}, others...)...).
		require(len(t.Shape) >= 2 && len(u.Shape) >= 2, "it takes matrices").
		require(t.Type == quant.F32 && !u.isInteger(), "it takes floats by float or quantized weights").
		require(ok, "the batch dimensions don't broadcast")
}
