package computetest

import (
	"fmt"
	"math"

	"github.com/godwit/godwit/compute"
	"github.com/godwit/godwit/quant"
)

// The cases here aim at where GPU backends go wrong: the edges of tiles and workgroups, fast paths
// taken for layouts that they don't handle, and values outside F16's range.

func matmulTolerance(t quant.Type) float64 {
	if t.IsQuantized() {
		return int8Inputs
	}
	return float
}

func tileCases() (cases []Case) {
	for _, t := range []quant.Type{quant.F16, quant.Q4_0, quant.Q8_0, quant.Q4_K, quant.Q6_K} {
		cases = append(cases, Case{"mul_mat/1 to 9 tokens " + t.String(), matmulTolerance(t), func(b *builder) tensor {
			return b.atEverySize(b.floats(b.symbol(9), 768).MatMul(b.typed(t, 19, 768)))
		}})
	}
	for _, t := range weightTypes {
		depth := compute.Dim(max(96, t.BlockSize()))
		cases = append(cases, Case{"mul_mat/ragged tiles " + t.String(), matmulTolerance(t), func(b *builder) tensor {
			return b.floats(b.symbol(67), depth).MatMul(b.typed(t, 131, depth))
		}})
	}
	for _, size := range [][3]compute.Dim{{16, 16, 16}, {17, 15, 33}, {64, 64, 64}, {129, 33, 7}, {31, 1, 130}, {1, 3, 9001}, {12, 5, 4100}} {
		cases = append(cases, Case{fmt.Sprintf("mul_mat/%d tokens, %d rows of %d", size[0], size[1], size[2]), float, func(b *builder) tensor {
			return b.floats(size[0], size[2]).MatMul(b.typed(quant.F16, size[1], size[2]))
		}})
	}
	for _, length := range []compute.Dim{1, 31, 65, 1025} {
		cases = append(cases,
			Case{fmt.Sprintf("rms_norm/rows of %d", length), float, func(b *builder) tensor { return b.floats(3, length).RMSNorm(b.floats(length), 1e-5) }},
			Case{fmt.Sprintf("soft_max/rows of %d", length), float, func(b *builder) tensor { return b.floats(3, length).Softmax() }})
	}
	// A dispatch need not take more than 65,535 workgroups along an axis.
	return append(cases,
		Case{"rms_norm/70,000 rows", float, func(b *builder) tensor { return b.floats(70_000, 2).RMSNorm(nil, 0.1) }},
		Case{"attention/1 to 9 tokens", sixteenBitCache, func(b *builder) tensor {
			return b.atEverySize(attend(b, 9, compute.KVShape{Heads: 3, HeadDim: 64}, []int{68}, 9, 0))
		}},
		Case{"attention/heads of 128", sixteenBitCache, func(b *builder) tensor {
			return attend(b, 2, compute.KVShape{Heads: 1, HeadDim: 128}, []int{65, 17}, 17, 0)
		}})
}

func layoutCases() (cases []Case) {
	for _, t := range []quant.Type{quant.F32, quant.F16, quant.Q4_0} {
		for _, tokens := range []compute.Dim{1, 8, 17} {
			cases = append(cases, Case{fmt.Sprintf("mul_mat/0213 %s, %d tokens", t, tokens), matmulTolerance(t), func(b *builder) tensor {
				return b.floats(2, tokens, 6, 64).Permute(0, 2, 1, 3).MatMul(b.typed(t, 2, 18, 3, 64).Permute(0, 2, 1, 3))
			}})
		}
	}
	for _, tokens := range []compute.Dim{1, 20} {
		cases = append(cases,
			Case{fmt.Sprintf("mul_mat/odd offsets and strides, %d tokens", tokens), float, func(b *builder) tensor {
				return b.floats(tokens, 71).Slice(1, 3, 67).MatMul(b.typed(quant.F16, 34, 69).Slice(0, 1, 34).Slice(1, 2, 66))
			}},
			Case{fmt.Sprintf("mul_mat/computed weights, %d tokens", tokens), float, func(b *builder) tensor {
				return b.floats(tokens, 48).MatMul(b.floats(21, 48).Scale(3))
			}})
	}
	return cases
}

func rangeCases() (cases []Case) {
	for _, t := range []quant.Type{quant.F16, quant.BF16, quant.Q4_0, quant.Q4_K} {
		cases = append(cases, Case{"mul_mat/huge activations " + t.String(), matmulTolerance(t), func(b *builder) tensor {
			return b.floats(b.symbol(33), 256).Scale(1e6).MatMul(b.typed(t, 33, 256))
		}})
	}
	huge := func(b *builder) tensor { return b.floats(b.symbol(3), 70).Scale(1e6) }
	return append(cases,
		Case{"mul_mat/sums past F16", float, func(b *builder) tensor {
			x := b.floats(17, 512)
			return x.Scale(100).MatMul(x.Scale(100))
		}},
		Case{"mul_mat/zero activations", exact, func(b *builder) tensor { return b.floats(b.symbol(20), 64).Scale(0).MatMul(b.typed(quant.Q8_0, 5, 64)) }},
		Case{"silu/huge", float, func(b *builder) tensor { return huge(b).SiLU() }},
		Case{"gelu_tanh/huge", float, func(b *builder) tensor { return huge(b).GELUTanh() }},
		Case{"swiglu/huge", float, func(b *builder) tensor { return huge(b).SwiGLU(b.floats(70)) }},
		Case{"rms_norm/huge", float, func(b *builder) tensor { return huge(b).RMSNorm(nil, 1e-5) }},
		Case{"norm/far from zero", 1e-8, func(b *builder) tensor {
			return b.floats(3, 70).Add(b.given([]float32{100}, 1)).LayerNorm(nil, nil, 1e-5)
		}},
		Case{"soft_max/masked", float, func(b *builder) tensor { return b.floats(3, 40).Add(mask(b, 40)).Softmax() }},
		Case{"add/infinities", float, func(b *builder) tensor { return b.floats(3, 40).Add(mask(b, 40)) }})
}

// mask returns a row that is -Inf but for a few zeros at its end.
func mask(b *builder, length int) tensor {
	values := make([]float32, length)
	for i := range length - 5 {
		values[i] = float32(math.Inf(-1))
	}
	return b.given(values, compute.Dim(length))
}
