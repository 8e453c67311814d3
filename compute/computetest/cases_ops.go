package computetest

import (
	"fmt"
	"math"

	"github.com/godwit/godwit/compute"
	"github.com/godwit/godwit/quant"
)

var infinity, nan = float32(math.Inf(1)), float32(math.NaN())

// functions are the ops of one operand that inference doesn't use, each for values from -1 to 1.
var functions = []struct {
	name  string
	apply func(x tensor) tensor
}{
	{"neg", tensor.Neg}, {"abs", tensor.Abs}, {"sqr", tensor.Sqr}, {"relu", tensor.ReLU},
	{"sqrt", func(x tensor) tensor { return x.Shift(1.125).Sqrt() }},
	{"log", func(x tensor) tensor { return x.Shift(1.125).Log() }},
	{"exp", func(x tensor) tensor { return x.Scale(4).Exp() }},
	{"sin", func(x tensor) tensor { return x.Scale(8).Sin() }},
	{"cos", func(x tensor) tensor { return x.Scale(8).Cos() }},
	{"clamp", func(x tensor) tensor { return x.Clamp(-0.5, 0.25) }},
	{"tanh", func(x tensor) tensor { return x.Scale(4).Tanh() }},
	{"sigmoid", func(x tensor) tensor { return x.Scale(8).Sigmoid() }},
	{"leaky_relu", func(x tensor) tensor { return x.LeakyReLU(0.125) }},
	{"gelu_quick", func(x tensor) tensor { return x.Scale(4).GELUQuick() }},
}

// gradientOf returns the gradient of one operand of a result, whose own is random.
func (b *builder) gradientOf(x, result tensor) tensor {
	return compute.Gradients(result.Mul(b.floats(result.Shape...)).Sum(), x)[0]
}

func functionCases() (cases []Case) {
	for _, f := range functions {
		cases = append(cases,
			Case{f.name + "/rows", float, func(b *builder) tensor { return f.apply(b.floats(b.symbol(5), 70)) }},
			Case{f.name + "/permuted", float, func(b *builder) tensor { return f.apply(b.floats(2, 21, 3, 9).Slice(3, 1, 8).Permute(3, 0, 2, 1)) }})
	}
	for op, activate := range []func(tensor) tensor{tensor.SiLU, tensor.GELUTanh, tensor.GELU} {
		name := []compute.Op{compute.OpSiLUBack, compute.OpGELUBack, compute.OpGELUExactBack}[op]
		cases = append(cases, Case{string(name) + "/small to huge", float, func(b *builder) tensor {
			x := b.floats(70, 3).Mul(b.given([]float32{2, 16, 1 << 100}, 3)).Transpose()
			return b.gradientOf(x, activate(x))
		}})
	}
	edges := func(b *builder, values ...float32) tensor { // in a whole vector, and after it
		return b.given(values, compute.Dim(len(values))).Tile(7)
	}
	return append(cases,
		Case{"log/zero and infinity", float, func(b *builder) tensor { return edges(b, 0, infinity, 1, 1e-30, 3e38).Log() }},
		Case{"exp/overflow", float, func(b *builder) tensor { return edges(b, -infinity, infinity, -200, 0, 1).Exp() }},
		Case{"tanh/tiny", float, func(b *builder) tensor { return b.floats(40).Scale(1e-6).Tanh() }},
		Case{"tanh/huge", float, func(b *builder) tensor { return edges(b, -infinity, 1e30, 50, 0, -10).Tanh() }},
		Case{"sin/large angles", float, func(b *builder) tensor { return b.floats(70).Scale(1 << 22).Sin() }},
		Case{"cos/large angles", float, func(b *builder) tensor { return b.floats(70).Scale(1 << 16).Cos() }},
		Case{"clamp/one side", exact, func(b *builder) tensor { return b.floats(2, 300).Clamp(-infinity, 0.5) }},
		Case{"not_finite/each kind", exact, func(b *builder) tensor { return edges(b, nan, -infinity, 3e38, infinity, 0).NotFinite() }},
		Case{"where_positive/broadcast", exact, func(b *builder) tensor { return b.floats(b.symbol(4), 1, 33).WherePositive(b.floats(3, 1)) }},
		Case{"range/symbol", float, func(b *builder) tensor { return b.graph.Range(b.symbol(9000), -3, 0.25) }},
		Case{"cast/I32", exact, func(b *builder) tensor { return b.floats(b.symbol(3), 50).Scale(1024).Cast(quant.I32) }},
		Case{"cast/ends of I32", exact, func(b *builder) tensor { return edges(b, nan, -infinity, 3e9, -3e9, -0.9).Cast(quant.I32) }},
		Case{"cast/from I32", exact, func(b *builder) tensor { return b.ints(40, func(i int) int { return 7 - i*i }).Cast(quant.F32) }},
		Case{"cast/F16", exact, func(b *builder) tensor { return b.floats(b.symbol(3), 37).Cast(quant.F16) }},
		Case{"cast/F16 permuted to BF16", exact, func(b *builder) tensor { return b.typed(quant.F16, 19, 5).Transpose().Cast(quant.BF16) }},
		Case{"copy/I8", exact, func(b *builder) tensor { return b.typed(quant.I8, 5, 23).Slice(0, 1, 4).Transpose().Copy() }},
		Case{"copy/I16", exact, func(b *builder) tensor { return b.typed(quant.I16, 5, 23).Slice(1, 1, 22).Copy() }},
		Case{"copy/large transpose", exact, func(b *builder) tensor { return b.floats(2, 70, 131).Transpose().Copy() }})
}

func reductionCases() []Case {
	// Few different values, so that there are ties.
	tied := func(x tensor) tensor { return x.Scale(4).Cast(quant.I32).Cast(quant.F32) }
	cases := []Case{
		{"sum/all", float, func(b *builder) tensor { return b.floats(b.symbol(3), 4, 21).Shift(1).Sum() }},
		{"sum/long", float, func(b *builder) tensor { return b.floats(7, 5003).Shift(1).Sum() }},
		{"sum/a symbol's axis", float, func(b *builder) tensor { return b.floats(b.symbol(9), 600).SumAxis(0) }},
		{"sum/column", float, func(b *builder) tensor { return b.floats(3, 40, 1).SumAxis(1) }},
		{"sum_rows/permuted", float, func(b *builder) tensor { return b.floats(33, 2, 3, 4).Permute(3, 1, 2, 0).SumRows() }},
		{"sum_squares/sliced", float, func(b *builder) tensor { return b.floats(5, 40).Slice(1, 2, 39).SumSquares() }},
		{"mean/all", float, func(b *builder) tensor { return b.floats(3, 4, 21).Shift(1).Mean() }},
		{"mean/rows", float, func(b *builder) tensor { return b.floats(b.symbol(3), 4, 70).MeanAxis(-1) }},
		{"max/long rows", exact, func(b *builder) tensor { return b.floats(2, 17000).MaxAxis(1) }},
		{"argmax/ties", exact, func(b *builder) tensor { return tied(b.floats(b.symbol(4), 3, 100)).Argmax() }},
		{"argmax/permuted", exact, func(b *builder) tensor { return b.floats(1500, 3).Transpose().Argmax() }},
		{"argmax/one value", exact, func(b *builder) tensor { return b.floats(3, 1).Argmax() }},
		{"argsort/ties", exact, func(b *builder) tensor { return tied(b.floats(b.symbol(3), 2, 37)).Argsort() }},
		{"argsort/long", exact, func(b *builder) tensor { return b.floats(300, 2).Transpose().Argsort() }},
		{"argsort/NaN and zeros", exact, func(b *builder) tensor {
			return b.given([]float32{nan, 0, -infinity, float32(math.Copysign(0, -1)), infinity, -nan, 0, -1}, 8).Argsort()
		}},
		{"top_k/few", exact, func(b *builder) tensor { return b.floats(b.symbol(3), 1000).TopK(7) }},
		{"top_k/ties", exact, func(b *builder) tensor { return tied(b.floats(2, 200)).TopK(20) }},
		{"top_k/most", exact, func(b *builder) tensor { return tied(b.floats(2, 3, 90)).TopK(80) }},
		{"top_k/NaN", exact, func(b *builder) tensor { return b.given([]float32{1, -infinity, nan, 5}, 4).Tile(10).TopK(3) }},
	}
	for axis := range 4 {
		x := func(b *builder) tensor { return b.floats(3, 4, 5, 21).Slice(3, 1, 20).Permute(1, 0, 2, 3) }
		cases = append(cases,
			Case{fmt.Sprint("sum/axis ", axis), float, func(b *builder) tensor { return x(b).SumAxis(axis) }},
			Case{fmt.Sprint("max/axis ", axis), exact, func(b *builder) tensor { return x(b).MaxAxis(axis) }},
			Case{fmt.Sprint("max_back/ties on axis ", axis), exact, func(b *builder) tensor {
				values := tied(x(b))
				return b.gradientOf(values, values.MaxAxis(axis))
			}},
			Case{fmt.Sprint("concat/axis ", axis), exact, func(b *builder) tensor {
				return x(b).Concat(axis, x(b).Slice(axis, 1, 3), b.floats(19, 5, 3, 4).Permute(3, 2, 1, 0))
			}})
	}
	return cases
}

func placementCases() []Case {
	indices := func(b *builder) tensor { return b.ints(b.symbol(9), func(i int) int { return i * i % 5 }) }
	scatter := func(b *builder, op func(t, indices, rows tensor) tensor) tensor {
		chosen := indices(b)
		return op(b.floats(300, 2, 6).Permute(2, 1, 0), chosen, b.floats(chosen.Shape[0], 2, 310).Slice(2, 5, 305))
	}
	adam := func(b *builder, weights, gradients quant.Type, skip float32) tensor {
		w, m, v := b.typed(weights, 3, 37), b.floats(3, 37), b.given(b.positives(111), 3, 37)
		factors := b.given([]float32{skip, 0.5, 0.125, 0.25, 0.75, 0.0625, 1.5, 0.01, 0.125}, compute.AdamFactors)
		return w.AdamW(m, v, b.typed(gradients, 37, 3).Transpose(), factors).Copy().Concat(0, m.Copy(), v.Copy())
	}
	// assigned writes to a part of x, and returns all of x before and after.
	assigned := func(x, part, values tensor) tensor {
		before := x.Copy()
		return part.Assign(values).Copy().Reshape(compute.Dim(part.Shape[0]*part.Shape[1])).
			Concat(0, before.Reshape(x.Shape[0]*x.Shape[1]), x.Copy().Reshape(x.Shape[0]*x.Shape[1]))
	}
	return []Case{
		{"concat/symbol", exact, func(b *builder) tensor { n := b.symbol(4); return b.floats(n, 300).Concat(-1, b.floats(n, 1)) }},
		{"concat/I32", exact, func(b *builder) tensor {
			return b.ints(3, func(i int) int { return -i }).Concat(0, b.ints(20, func(i int) int { return i }))
		}},
		{"pad/two axes", exact, func(b *builder) tensor { return b.floats(b.symbol(3), 18, 4).Transpose().Pad(1, 0, 2).Pad(-1, 3, 1) }},
		{"acc/inside", float, func(b *builder) tensor {
			return b.floats(4, 5, 6, 40).Acc(b.floats(33, 3, 5, 2).Permute(3, 2, 1, 0), 1, 0, 2, 7)
		}},
		{"tile/each axis", exact, func(b *builder) tensor { return b.floats(2, 3, 5, 2).Transpose().Tile(2, 1, 3, 2) }},
		{"tile/symbol", exact, func(b *builder) tensor { return b.floats(b.symbol(3), 17).Tile(1, 3) }},
		{"upscale/2 by 3", exact, func(b *builder) tensor { return b.floats(b.symbol(2), 3, 4, 5).Upscale(2, 3) }},
		{"upscale/channels first", exact, func(b *builder) tensor { return b.floats(2, 16, 4, 5).Permute(0, 2, 3, 1).Upscale(2, 2) }},
		{"set_rows/equal indices", exact, func(b *builder) tensor { return scatter(b, tensor.SetRows) }},
		{"add_rows/equal indices", float, func(b *builder) tensor { return scatter(b, tensor.AddRows) }},
		{"add_rows/values", float, func(b *builder) tensor {
			chosen := indices(b)
			return b.floats(5).AddRows(chosen, b.floats(chosen.Shape...))
		}},
		{"assign/columns", exact, func(b *builder) tensor { x := b.floats(5, 40); return assigned(x, x.Slice(1, 3, 36), b.floats(33)) }},
		{"assign/its own transpose", exact, func(b *builder) tensor { x := b.floats(20, 20); return assigned(x, x, x.Transpose()) }},
		{"assign/odd F16", exact, func(b *builder) tensor {
			x := b.typed(quant.F16, 7, 5)
			return assigned(x, x.Slice(1, 1, 4).Transpose(), b.floats(3, 7))
		}},
		{"assign/between a matmul and its bias", float, func(b *builder) tensor {
			x, w, bias := b.floats(3, 16), b.floats(5, 16), b.floats(5)
			old := x.MatMul(w)
			written := w.Assign(b.floats(5, 16))
			return old.Add(bias).Concat(0, x.MatMul(written), x.MatMul(w))
		}},
		{"adamw/F32", float, func(b *builder) tensor { return adam(b, quant.F32, quant.F32, 0) }},
		{"adamw/F16 by BF16", float, func(b *builder) tensor { return adam(b, quant.F16, quant.BF16, 0) }},
		{"adamw/skipped", exact, func(b *builder) tensor { return adam(b, quant.F32, quant.F32, 1) }},
	}
}

func lossCases() []Case {
	targets := func(b *builder, classes int) tensor { // some are ignored
		return b.ints(b.symbol(6), func(i int) int { return (i*37+1)%(classes+1) - 1 - i/5*classes })
	}
	back := func(b *builder, x tensor, op func(tensor) tensor) tensor { return b.gradientOf(x, op(x)) }
	cases := []Case{
		{"group_norm/images", float, func(b *builder) tensor {
			return b.floats(b.symbol(2), 3, 5, 12).GroupNorm(4, b.floats(12), b.floats(12), 1e-5)
		}},
		{"group_norm/channels first", float, func(b *builder) tensor { return b.floats(2, 6, 19).Transpose().GroupNorm(2, nil, nil, 0.1) }},
		{"soft_max/scale", float, func(b *builder) tensor { return b.floats(b.symbol(3), 40).MaskedSoftmax(8, nil, 0) }},
		{"soft_max/scale and mask", float, func(b *builder) tensor { return b.floats(40, 2, 3).Permute(2, 1, 0).MaskedSoftmax(2, mask(b, 40), 0) }},
		{"soft_max/ALiBi", float, func(b *builder) tensor {
			return b.floats(b.symbol(2), 6, 3, 35).MaskedSoftmax(0.5, b.typed(quant.F16, 3, 35), 8)
		}},
		{"soft_max/logarithm", float, func(b *builder) tensor { return b.floats(b.symbol(3), 50).Scale(256).LogSoftmax() }},
		{"diag_mask_inf/past", exact, func(b *builder) tensor { return b.floats(b.symbol(2), 9, 40).DiagMaskInf(3) }},
		{"diag_mask_inf/tall", exact, func(b *builder) tensor { return b.floats(4, 7).Transpose().DiagMaskInf(0) }},
		{"cross_entropy/probabilities", float, func(b *builder) tensor {
			n := b.symbol(3)
			return b.floats(n, 40).CrossEntropy(b.floats(n, 40).Softmax())
		}},
	}
	for _, length := range []int{5, 1100} {
		of, d := fmt.Sprint("/rows of ", length), compute.Dim(length)
		cases = append(cases,
			Case{"cross_entropy" + of, float, func(b *builder) tensor {
				ids := targets(b, length)
				return b.floats(ids.Shape[0], d).Scale(32).CrossEntropy(ids)
			}},
			Case{"cross_entropy_back" + of, float, func(b *builder) tensor {
				ids := targets(b, length)
				return back(b, b.floats(ids.Shape[0], d).Scale(4), func(x tensor) tensor { return x.CrossEntropy(ids) })
			}},
			Case{"soft_max_back" + of, float, func(b *builder) tensor { return back(b, b.floats(2, d).Scale(2), tensor.Softmax) }},
			Case{"rms_norm_back" + of, float, func(b *builder) tensor {
				return back(b, b.floats(b.symbol(3), d), func(x tensor) tensor { return x.RMSNorm(b.floats(d), 1e-5) })
			}},
			Case{"norm_back" + of, float, func(b *builder) tensor {
				return back(b, b.floats(b.symbol(3), d).Shift(1), func(x tensor) tensor { return x.LayerNorm(nil, nil, 0.1) })
			}})
	}
	return cases
}

func imageCases() (cases []Case) {
	for _, w := range []compute.Window{
		{Size: [2]int{3, 3}, Padding: [2]int{1, 1}},
		{Size: [2]int{2, 3}, Stride: [2]int{3, 2}, Padding: [2]int{0, 4}, Dilation: [2]int{2, 3}},
		{Size: [2]int{1, 4}, Stride: [2]int{1, 2}},
	} {
		images := func(b *builder) tensor { return b.floats(b.symbol(2), 17, 6, 7).Permute(0, 2, 3, 1) }
		cases = append(cases,
			Case{fmt.Sprint("im2col/2D ", w), exact, func(b *builder) tensor { return images(b).Im2Col2D(w) }},
			Case{fmt.Sprint("col2im/", w), float, func(b *builder) tensor { x := images(b).Copy(); return b.gradientOf(x, x.Im2Col2D(w)) }},
			Case{fmt.Sprint("conv2d/", w), float, func(b *builder) tensor {
				return images(b).Conv2D(b.typed(quant.F16, 3, 17, compute.Dim(w.Size[0]), compute.Dim(w.Size[1])), w)
			}})
	}
	for _, w := range []compute.Window{{Size: [2]int{2, 2}}, {Size: [2]int{3, 2}, Stride: [2]int{2, 1}, Padding: [2]int{1, 1}}} {
		cases = append(cases,
			Case{fmt.Sprint("pool2d/max ", w), exact, func(b *builder) tensor { return b.floats(b.symbol(2), 5, 6, 20).MaxPool2D(w) }},
			Case{fmt.Sprint("pool2d/average ", w), float, func(b *builder) tensor { return b.floats(b.symbol(2), 5, 6, 3).AveragePool2D(w) }})
	}
	return append(cases, Case{"conv1d/stride 2", float, func(b *builder) tensor { return b.floats(11, 4).Conv1D(b.floats(3, 4, 5), 2) }})
}
