package compute

import "github.com/godwit/godwit/quant"

// OpMatMulID has inputs, experts and ids as its operands.
const OpMatMulID Op = "mul_mat_id"

// MatMulID is the MatMul of a mixture of experts. The experts are [experts, n, k], and I32 ids
// [tokens, used] name those of each token. t is [tokens, used, k], or [tokens, 1, k] if they share
// their input. The result is [tokens, used, n]. An id out of range fails the run.
//
// Its gradients do the work of every expert for every token.
func (t *Tensor) MatMulID(experts, ids *Tensor) *Tensor {
	tokens, used, count, rows := ids.dim(0), ids.dim(1), experts.dim(0), experts.dim(1)
	x := t.widened().denseRows()
	n := t.Graph.node(OpMatMulID, quant.F32, Shape{tokens, used, rows}, x, experts.denseRows(), ids)
	return n.require(x.Type == quant.F32 && !experts.isInteger(), "it takes floats by float or quantized experts").
		require(ids.Type == quant.I32 && len(ids.Shape) == 2 && used > 0, "ids must be I32 [tokens, used]").
		require(len(experts.Shape) == 3 && count > 0 && rows > 0 && experts.dim(2) > 0, "experts must be matrices of fixed size").
		require(len(t.Shape) == 3 && t.dim(0) == tokens && (t.dim(1) == used || t.dim(1) == 1) && t.dim(2) == experts.dim(2),
			"the input must be [tokens, used or 1, the length of an expert's rows]").
		derive(sharedRules(2, func(g *Tensor) []*Tensor {
			spread := ids.oneHot(count).Reshape(tokens, used, count, 1).Mul(g.Reshape(tokens, used, 1, rows))
			spread = spread.Reshape(tokens, used, count*rows).sumTo(Shape{tokens, t.dim(1), count * rows}).Permute(1, 0, 2)
			stacked := experts.Reshape(count*rows, experts.dim(2))
			return []*Tensor{
				spread.Transpose().OutProd(stacked).Permute(1, 0, 2),
				spread.OutProd(x.Permute(1, 0, 2)).sumTo(stacked.Shape).Reshape(experts.Shape...),
			}
		})...)
}
