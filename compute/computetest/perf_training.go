package computetest

import (
	"fmt"

	"github.com/godwit/godwit/compute"
	"github.com/godwit/godwit/quant"
)

// alone returns the last node with an op in the gradient of x, over new operands, to time it without the rest.
func (b *builder) alone(op compute.Op, x, result tensor) tensor {
	n := lastOf(op, b.gradientOf(x, result))
	inputs := make([]tensor, len(n.Inputs))
	for i, in := range n.Inputs {
		if inputs[i] = in; in.Op != compute.OpVariable {
			inputs[i] = b.floats(in.Shape...)
		}
	}
	return n.Rebuilt(inputs...)
}

// trainingPerfCases are the ops that inference doesn't use, for 512 tokens or 16 images.
func trainingPerfCases() (cases []Case) {
	const tokens, width, heads, headDim = 512, 2048, 32, 64
	add := func(name string, build func(b *builder) tensor) { cases = append(cases, Case{name, int8Inputs, build}) }
	overRows := func(op string, build func(b *builder, x tensor) tensor) {
		add(op+"/batch 512", func(b *builder) tensor { return build(b, b.floats(tokens, width)) })
	}
	overImages := func(name string, build func(b *builder, x tensor) tensor) {
		add(name+", 16x32x32x64", func(b *builder) tensor { return build(b, b.floats(16, 32, 32, 64)) })
	}
	ascending := func(b *builder) tensor { return b.ints(tokens, func(i int) int { return i }) }
	for _, f := range []struct {
		op    string
		apply func(tensor) tensor
	}{
		{"neg", tensor.Neg}, {"abs", tensor.Abs}, {"sqr", tensor.Sqr}, {"sqrt", tensor.Sqrt}, {"log", tensor.Log}, {"exp", tensor.Exp},
		{"sin", tensor.Sin}, {"cos", tensor.Cos}, {"tanh", tensor.Tanh}, {"sigmoid", tensor.Sigmoid}, {"relu", tensor.ReLU},
		{"silu", tensor.SiLU}, {"gelu_erf", tensor.GELU}, {"gelu_quick", tensor.GELUQuick}, {"copy", tensor.Copy},
		{"sum", tensor.Sum}, {"sum_rows", tensor.SumRows}, {"sum_squares", tensor.SumSquares}, {"mean", tensor.Mean},
		{"argmax", tensor.Argmax}, {"argsort", tensor.Argsort},
		{"scale", func(x tensor) tensor { return x.Scale(3) }},
		{"clamp", func(x tensor) tensor { return x.Clamp(0, 0.5) }},
		{"leaky_relu", func(x tensor) tensor { return x.LeakyReLU(0.1) }},
		{"top_k", func(x tensor) tensor { return x.TopK(8) }},
		{"max", func(x tensor) tensor { return x.MaxAxis(0) }},
		{"diag_mask_inf", func(x tensor) tensor { return x.DiagMaskInf(width - tokens) }},
		{"pad", func(x tensor) tensor { return x.Pad(1, 16, 16) }},
		{"tile", func(x tensor) tensor { return x.Tile(1, 2) }},
		{"cast", func(x tensor) tensor { return x.Cast(quant.BF16) }},
	} {
		overRows(f.op, func(_ *builder, x tensor) tensor { return f.apply(x) })
	}
	for i, op := range []func(x, y tensor) tensor{tensor.Sub, tensor.Mul, tensor.Div, func(x, y tensor) tensor { return x.Concat(1, y) }, tensor.Assign} {
		overRows([]string{"sub", "mul", "div", "concat", "assign"}[i], func(b *builder, x tensor) tensor { return op(x, b.floats(tokens, width)) })
	}
	for _, f := range []struct {
		op      compute.Op
		forward func(tensor) tensor
	}{
		{compute.OpSiLUBack, tensor.SiLU}, {compute.OpGELUBack, tensor.GELUTanh}, {compute.OpGELUExactBack, tensor.GELU}, {compute.OpSoftmaxBack, tensor.Softmax},
		{compute.OpRMSNormBack, func(x tensor) tensor { return x.RMSNorm(nil, 1e-5) }},
		{compute.OpLayerNormBack, func(x tensor) tensor { return x.LayerNorm(nil, nil, 1e-5) }},
	} {
		overRows(string(f.op), func(b *builder, x tensor) tensor { return b.alone(f.op, x, f.forward(x)) })
	}
	overRows("acc", func(b *builder, x tensor) tensor { return x.Acc(b.floats(tokens, width/2), 0, 64) })
	overRows("get_rows", func(b *builder, x tensor) tensor { return x.Rows(ascending(b)) })
	overRows("set_rows", func(b *builder, x tensor) tensor { return x.SetRows(ascending(b), b.floats(tokens, width)) })
	overRows("add_rows", func(b *builder, x tensor) tensor { return x.AddRows(ascending(b), b.floats(tokens, width)) })
	overRows("cross_entropy", func(b *builder, x tensor) tensor { return x.CrossEntropy(ascending(b)) })
	overRows("cross_entropy_back", func(b *builder, x tensor) tensor {
		return b.alone(compute.OpCrossEntropyBack, x, x.CrossEntropy(ascending(b)))
	})
	overRows("adamw", func(b *builder, x tensor) tensor {
		factors := b.given([]float32{0, 1, 0.1, 0.001, 1, 1e-4, 1, 1e-8, 0}, compute.AdamFactors)
		return x.AdamW(b.floats(tokens, width), b.floats(tokens, width), b.floats(tokens, width), factors)
	})
	add("copy/transposed, batch 512", func(b *builder) tensor { return b.floats(tokens, width).Transpose().Copy() })
	add("copy/Q4_K, batch 512", func(b *builder) tensor { return b.typed(quant.Q4_K, tokens, width).Copy() })
	add("soft_max/ALiBi, batch 512", func(b *builder) tensor {
		return b.floats(4, tokens, tokens).MaskedSoftmax(0.125, b.floats(tokens, tokens), 8)
	})
	add("im2col/1D, 3000x384", func(b *builder) tensor { return b.floats(3000, 384).Im2Col(3, 1) })

	three, two := compute.Window{Size: [2]int{3, 3}, Padding: [2]int{1, 1}}, compute.Window{Size: [2]int{2, 2}}
	overImages("im2col/3x3", func(_ *builder, x tensor) tensor { return x.Im2Col2D(three) })
	overImages("col2im/3x3", func(b *builder, x tensor) tensor { return b.alone(compute.OpCol2Im, x, x.Im2Col2D(three)) })
	overImages("conv2d/3x3", func(b *builder, x tensor) tensor { return x.Conv2D(b.floats(128, 64, 3, 3), three) })
	overImages("pool2d/max", func(_ *builder, x tensor) tensor { return x.MaxPool2D(two) })
	overImages("pool2d/average", func(_ *builder, x tensor) tensor { return x.AveragePool2D(two) })
	overImages("upscale/2x2", func(_ *builder, x tensor) tensor { return x.Upscale(2, 2) })
	overImages("group_norm/4 groups", func(b *builder, x tensor) tensor { return x.GroupNorm(4, b.floats(64), b.floats(64), 1e-5) })

	for _, t := range []quant.Type{quant.F32, quant.F16, quant.Q4_0, quant.Q8_0, quant.Q4_K, quant.Q6_K} {
		add(fmt.Sprintf("out_prod/%s %dx%d, batch 512", t, 2*width, width), func(b *builder) tensor {
			return b.floats(tokens, 2*width).Transpose().OutProd(b.typed(t, 2*width, width))
		})
	}
	add("out_prod/weights' gradient, batch 512", func(b *builder) tensor { return b.floats(tokens, 2*width).OutProd(b.floats(tokens, width)) })
	add("mul_mat_id/Q4_K, 2 of 8, batch 512", func(b *builder) tensor {
		return b.floats(tokens, 1, width).MatMulID(b.typed(quant.Q4_K, 8, width/2, width), b.floats(tokens, 8).TopK(2))
	})
	attend := func(b *builder) (q, out tensor) {
		q = b.floats(tokens, heads, headDim)
		return q, q.CausalAttention(b.floats(tokens, heads/4, headDim), b.floats(tokens, heads/4, headDim), ascending(b), 0.125)
	}
	add("causal_attention/batch 512", func(b *builder) tensor { _, out := attend(b); return out })
	add("causal_attention_back/batch 512", func(b *builder) tensor { q, out := attend(b); return b.alone(compute.OpCausalAttentionBack, q, out) })
	return cases
}
