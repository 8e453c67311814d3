package computetest

import (
	"fmt"

	"github.com/godwit/godwit/compute"
	"github.com/godwit/godwit/quant"
)

// int16Operands is for a product that rounds both sides to about 12 bits. BF16 would give 5e-6.
const int16Operands = 2e-7

func outProdTolerance(t quant.Type) float64 {
	if t.IsQuantized() {
		return int16Operands
	}
	return float
}

func productCases() []Case {
	cases := []Case{
		{"mul_mat/F16 activations", float, func(b *builder) tensor {
			return b.typed(quant.F16, 24, 5).Transpose().MatMul(b.typed(quant.F16, 7, 24))
		}},
		{"out_prod/one value", float, func(b *builder) tensor { return b.floats(1, 1).OutProd(b.floats(1, 1)) }},
		{"out_prod/a symbol's rows", float, func(b *builder) tensor { n := b.symbol(140); return b.floats(n, 101).OutProd(b.floats(n, 70)) }},
		{"out_prod/few long rows", float, func(b *builder) tensor { return b.floats(131, 8).OutProd(b.floats(131, 150).Slice(1, 3, 147)) }},
		{"out_prod/few columns", float, func(b *builder) tensor { return b.floats(b.symbol(50), 300).Transpose().OutProd(b.floats(300, 8)) }},
		{"out_prod/many rounds", float, func(b *builder) tensor { return b.floats(4200, 2).OutProd(b.typed(quant.F16, 4200, 130)) }},
		{"out_prod/wide", float, func(b *builder) tensor { return b.floats(3, 7).OutProd(b.floats(3, 6300)) }},
		{"out_prod/batch multiple", float, func(b *builder) tensor { return b.floats(b.symbol(3), 6, 5, 7).OutProd(b.floats(2, 5, 20)) }},
		{"out_prod/many matrices", float, func(b *builder) tensor { return b.floats(2, 1, 3, 2).OutProd(b.floats(55, 3, 5)) }},
		{"out_prod/permuted", float, func(b *builder) tensor {
			return b.floats(9, 4, 3, 2).Permute(3, 2, 1, 0).OutProd(b.floats(3, 17, 2, 4).Permute(2, 0, 3, 1))
		}},
		{"out_prod/onto a sum", float, func(b *builder) tensor {
			x, w := b.floats(b.symbol(9), 70), b.floats(40, 70)
			return b.gradientOf(w, x.MatMul(w).Add(x.Neg().ReLU().MatMul(w)))
		}},
		{"out_prod/blocks by columns", int16Operands, func(b *builder) tensor { return b.floats(21, 5).OutProd(b.typed(quant.Q4_K, 21, 256)) }},
		{"out_prod/blocks, many rounds", int16Operands, func(b *builder) tensor {
			return b.floats(2, 8300).Transpose().OutProd(b.typed(quant.Q8_0, 8300, 192).Slice(1, 32, 192))
		}},
		{"out_prod/blocks, tiny gradients", int16Operands, func(b *builder) tensor {
			return b.floats(b.symbol(110), 40).Scale(1e-12).Transpose().OutProd(b.typed(quant.Q4_0, 40, 64))
		}},
	}
	for _, t := range weightTypes {
		columns := compute.Dim(max(96, t.BlockSize()))
		cases = append(cases,
			Case{"out_prod/" + t.String(), outProdTolerance(t), func(b *builder) tensor {
				return b.floats(b.symbol(7), 275).Transpose().OutProd(b.typed(t, 275, columns))
			}},
			Case{"mul_mat_id/" + t.String(), matmulTolerance(t), func(b *builder) tensor {
				tokens := b.symbol(5)
				return b.floats(tokens, 1, columns).MatMulID(b.typed(t, 4, 35, columns), b.floats(tokens, 4).TopK(2))
			}})
	}
	return append(cases, Case{"mul_mat_id/an input for each, many tokens", float, func(b *builder) tensor {
		return b.floats(3, 140, 13).Permute(1, 0, 2).MatMulID(b.floats(3, 5, 13), b.floats(140, 3).Argsort())
	}})
}

func causalCases() (cases []Case) {
	for _, c := range []struct {
		heads, kvHeads, headDim compute.Dim
		lengths                 []int
		window                  int
	}{
		{2, 2, 64, []int{70}, 0},
		{6, 2, 16, []int{5, 1, 65, 20}, 0},
		{1, 1, 80, []int{19}, 0},
		{2, 1, 16, []int{150}, 40},
		{2, 1, 6, []int{3, 4}, 0},
	} {
		attend := func(b *builder) (qkv, out tensor) {
			var positions []int
			for _, length := range c.lengths {
				for position := range length {
					if c.window > 0 {
						position = min(position, c.window)
					}
					positions = append(positions, position)
				}
			}
			tokens := b.symbol(len(positions))
			qkv = b.floats(tokens, c.heads+2*c.kvHeads, c.headDim)
			q, k, v := int(c.heads), int(c.heads+c.kvHeads), int(c.heads+2*c.kvHeads)
			return qkv, qkv.Slice(1, 0, q).CausalAttention(qkv.Slice(1, q, k), qkv.Slice(1, k, v), b.ints(tokens, func(i int) int { return positions[i] }), 0.75)
		}
		variant := fmt.Sprintf("/%d heads on %d of %d, lengths %v", c.heads, c.kvHeads, c.headDim, c.lengths)
		cases = append(cases,
			Case{string(compute.OpCausalAttention) + variant, float, func(b *builder) tensor { _, out := attend(b); return out }},
			Case{string(compute.OpCausalAttentionBack) + variant, float, func(b *builder) tensor {
				return lastOf(compute.OpCausalAttentionBack, b.gradientOf(attend(b)))
			}})
		if c.window == 0 {
			cases = append(cases, Case{string(compute.OpMutualAttention) + variant, float, func(b *builder) tensor {
				_, causal := attend(b)
				return causal.Inputs[0].MutualAttention(causal.Inputs[1], causal.Inputs[2], causal.Inputs[3], 0.75)
			}})
		}
	}
	return cases
}

// lastOf returns the last node with an op among those that t is made from, or else t.
func lastOf(op compute.Op, t tensor) tensor {
	for _, n := range compute.Ancestors(t) {
		if n.Op == op {
			t = n
		}
	}
	return t
}
