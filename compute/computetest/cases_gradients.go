package computetest

import (
	"fmt"

	"github.com/godwit/godwit/compute"
	"github.com/godwit/godwit/quant"
)

// some returns a symbol's worth of rows of t, with repeats.
func (b *builder) some(t tensor, largest int) tensor {
	return t.Rows(b.ints(b.symbol(largest), func(i int) int { return i * 2 % int(t.Shape[0]) }))
}

// forwardCases are the graphs to differentiate, by their parameters. testdata/record.py has each in PyTorch.
func forwardCases() (cases []Case) {
	add := func(name string, build func(b *builder) tensor) { cases = append(cases, Case{name, float, build}) }
	for _, f := range functions {
		add(f.name+"/permuted", func(b *builder) tensor { return f.apply(b.parameter(3, 6).Transpose()) })
	}
	for i, op := range []func(x, y tensor) tensor{tensor.Add, tensor.Sub, tensor.Mul, tensor.Div, tensor.SwiGLU} {
		add([]string{"add", "sub", "mul", "div", "swiglu"}[i]+"/both broadcast", func(b *builder) tensor {
			return op(b.parameter(2, 1, 3, 1), b.parameter(2, 1, 4).Shift(2))
		})
	}
	add("silu/rows", func(b *builder) tensor { return b.parameter(2, 17).Scale(4).SiLU() })
	add("gelu_tanh/rows", func(b *builder) tensor { return b.parameter(2, 17).Scale(4).GELUTanh() })
	add("gelu_erf/rows", func(b *builder) tensor { return b.parameter(2, 17).Scale(4).GELU() })
	add("scale/used three times", func(b *builder) tensor { x := b.parameter(5); return x.Scale(3).Mul(x).Sub(x) })
	add("where_positive/broadcast", func(b *builder) tensor { return b.parameter(3, 1).WherePositive(b.floats(6)) })
	add("cast/F16 parameter", func(b *builder) tensor { return b.typedParameter(quant.F16, 2, 3).Cast(quant.BF16).Cast(quant.F32) })
	add("copy/views", func(b *builder) tensor {
		return b.parameter(24).Reshape(2, 3, 4).Permute(2, 0, 1).Slice(0, 1, 3).Reshape(4, 3)
	})
	add("copy/overlapping slices", func(b *builder) tensor { x := b.parameter(2, 6); return x.Slice(1, 0, 4).Mul(x.Slice(1, 2, 6)) })

	add("sum/all", func(b *builder) tensor { return b.some(b.parameter(3, 2, 3), 4).Sum() })
	add("sum/middle axis", func(b *builder) tensor { return b.parameter(2, 3, 4).SumAxis(1) })
	add("sum_rows/permuted", func(b *builder) tensor { return b.parameter(4, 3).Transpose().SumRows() })
	add("sum_squares/all", func(b *builder) tensor { return b.parameter(2, 9).SumSquares() })
	add("mean/all", func(b *builder) tensor { return b.parameter(2, 3, 4).Mean() })
	add("mean/a symbol's axis", func(b *builder) tensor {
		mean := b.some(b.parameter(3, 4), 5).MeanAxis(0)
		b.runs = b.runs[:2] // the mean of nothing is NaN
		return mean
	})
	add("max/each axis", func(b *builder) tensor { x := b.parameter(4, 5); return x.MaxAxis(0).Add(x.MaxAxis(1)) })
	add("argsort/as indices", func(b *builder) tensor { x := b.parameter(9); return x.Rows(x.Argsort()) })
	add("top_k/as indices", func(b *builder) tensor { x := b.parameter(20); return x.Rows(x.TopK(2)) })
	add("argmax/as indices", func(b *builder) tensor { return b.parameter(5, 2).Rows(b.floats(4, 5).Argmax()) })

	add("rms_norm/plain", func(b *builder) tensor { return b.parameter(5, 3).Transpose().RMSNorm(nil, 0.1) })
	add("rms_norm/weight", func(b *builder) tensor { return b.parameter(2, 18).RMSNorm(b.parameter(18), 1e-5) })
	add("norm/weight and bias", func(b *builder) tensor { return b.parameter(2, 2, 6).LayerNorm(b.parameter(6), b.parameter(6), 1e-5) })
	add("group_norm/images", func(b *builder) tensor {
		return b.parameter(2, 2, 2, 4).GroupNorm(2, b.parameter(4), b.parameter(4), 1e-3)
	})
	add("soft_max/plain", func(b *builder) tensor { return b.parameter(2, 18).Scale(2).Softmax() })
	add("soft_max/ALiBi", func(b *builder) tensor { return b.parameter(3, 2, 4).MaskedSoftmax(2, b.parameter(2, 4), 8) })
	add("soft_max/logarithm", func(b *builder) tensor { return b.parameter(2, 7).Scale(4).LogSoftmax() })
	add("diag_mask_inf/softmax", func(b *builder) tensor { return b.parameter(2, 3, 5).DiagMaskInf(1).Softmax() })
	add("cross_entropy/classes", func(b *builder) tensor {
		logits := b.some(b.parameter(3, 7), 4).Scale(4)
		return logits.CrossEntropy(b.ints(logits.Shape[0], func(i int) int { return 5 - 2*i }))
	})
	add("cross_entropy/probabilities", func(b *builder) tensor { return b.parameter(2, 5).CrossEntropy(b.parameter(2, 5).Softmax()) })

	table := func(b *builder, pairing rotations) tensor {
		return pairing(b.ints(3, func(i int) int { return 1 + 3*i }), b.given([]float32{1, 0.25}, 2), 6, 1.25)
	}
	add("rope/pairs", func(b *builder) tensor { return b.parameter(3, 2, 6).Rotate(table(b, compute.Rotations)) })
	add("rope/halves", func(b *builder) tensor { return b.parameter(3, 2, 6).Rotate(table(b, compute.HalfRotations)) })
	for _, headDim := range []compute.Dim{16, 3} {
		add(fmt.Sprint("causal_attention/heads of ", headDim), func(b *builder) tensor {
			positions := b.ints(4, func(i int) int { return i % 3 })
			return b.parameter(4, 2, headDim).CausalAttention(b.parameter(4, 1, headDim), b.parameter(4, 1, headDim), positions, 0.75)
		})
	}

	add("mutual_attention/shared keys and values", func(b *builder) tensor {
		q, kv := b.parameter(3, 1, 4), b.parameter(3, 1, 4)
		return q.MutualAttention(kv, kv, b.ints(3, func(i int) int { return i }), 0.75)
	})
	add("mul_mat/a symbol's rows", func(b *builder) tensor { return b.some(b.parameter(3, 17), 4).MatMul(b.parameter(2, 17)) })
	add("mul_mat/batches", func(b *builder) tensor { return b.parameter(2, 4, 3, 2).Transpose().MatMul(b.parameter(2, 2, 3)) })
	add("mul_mat/adapter", func(b *builder) tensor {
		x := b.parameter(2, 6)
		return x.MatMul(b.typed(quant.F16, 5, 6)).AddLowRank(x, b.parameter(2, 6), b.parameter(5, 2), 2)
	})
	add("out_prod/batches", func(b *builder) tensor { return b.parameter(2, 3, 2).OutProd(b.parameter(3, 4)) })
	for _, inputs := range []compute.Dim{1, 2} {
		add(fmt.Sprintf("mul_mat_id/%d inputs", inputs), func(b *builder) tensor {
			return b.parameter(3, inputs, 4).MatMulID(b.parameter(3, 2, 4), b.floats(3, 3).TopK(2))
		})
	}
	for _, t := range weightTypes[1:] {
		depth := compute.Dim(max(32, t.BlockSize()))
		cases = append(cases, Case{"mul_mat/frozen " + t.String(), outProdTolerance(t), func(b *builder) tensor {
			return b.parameter(1, 8).Tile(1, int(depth)/8).Mul(b.floats(2, depth)).MatMul(b.typed(t, 19, depth))
		}})
	}

	add("get_rows/repeats", func(b *builder) tensor { x := b.parameter(4, 3); return b.some(x, 5).Add(x.Sum()) })
	add("set_rows/two", func(b *builder) tensor {
		return b.parameter(4, 3).SetRows(b.ints(2, func(i int) int { return 3 - 2*i }), b.parameter(2, 3))
	})
	add("add_rows/repeats", func(b *builder) tensor {
		return b.parameter(3, 2).AddRows(b.ints(4, func(i int) int { return i % 2 }), b.parameter(4, 2))
	})
	add("concat/three", func(b *builder) tensor { x := b.parameter(2, 2, 3); return x.Concat(1, b.parameter(2, 1, 3), x) })
	add("pad/two axes", func(b *builder) tensor { return b.parameter(2, 3).Pad(0, 1, 0).Pad(1, 2, 1) })
	add("acc/inside", func(b *builder) tensor { return b.parameter(3, 5).Acc(b.parameter(2, 2), 1, 2) })
	add("tile/two axes", func(b *builder) tensor { return b.parameter(2, 3, 2).Tile(2, 1, 3) })
	add("upscale/2 by 3", func(b *builder) tensor { return b.parameter(1, 2, 3, 2).Upscale(2, 3) })

	strided := compute.Window{Size: [2]int{2, 3}, Stride: [2]int{1, 2}, Padding: [2]int{1, 2}, Dilation: [2]int{2, 1}}
	overlapping := compute.Window{Size: [2]int{3, 2}, Stride: [2]int{2, 1}, Padding: [2]int{1, 0}}
	add("im2col/1D", func(b *builder) tensor { return b.parameter(5, 2).Im2Col(3, 2) })
	add("im2col/2D", func(b *builder) tensor { return b.parameter(1, 3, 4, 2).Im2Col2D(strided) })
	add("conv1d/stride 2", func(b *builder) tensor { return b.parameter(6, 2).Conv1D(b.parameter(3, 2, 3), 2) })
	add("conv2d/a symbol's images", func(b *builder) tensor {
		return b.some(b.parameter(1, 3, 4, 2), 2).Conv2D(b.parameter(2, 2, 2, 3), strided)
	})
	add("pool2d/max", func(b *builder) tensor { return b.parameter(1, 4, 4, 2).MaxPool2D(overlapping) })
	add("pool2d/average", func(b *builder) tensor { return b.parameter(1, 4, 4, 2).AveragePool2D(overlapping) })
	return cases
}
