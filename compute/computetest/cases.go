package computetest

import (
	"fmt"

	"github.com/godwit/godwit/compute"
	"github.com/godwit/godwit/quant"
)

type tensor = *compute.Tensor

var caseGroups = []func() []Case{
	elementwiseCases, rowCases, matmulCases, fusionCases, attentionCases, tileCases, layoutCases, rangeCases,
	functionCases, reductionCases, placementCases, lossCases, imageCases, productCases, causalCases, stateCases,
}

// Tolerances on the CPU. ggml allows 1e-7 for most ops, and 5e-4 for matmul and attention.
const (
	exact           = 0
	float           = 1e-11
	int8Inputs      = 1e-4
	int16Inputs     = 1e-8
	sixteenBitCache = 1e-6 // from exact keys and values
)

var weightTypes = []quant.Type{
	quant.F32, quant.F16, quant.BF16, quant.Q4_0, quant.Q4_1, quant.Q5_0, quant.Q5_1, quant.Q8_0,
	quant.Q2_K, quant.Q3_K, quant.Q4_K, quant.Q5_K, quant.Q6_K, quant.IQ4_NL, quant.IQ4_XS,
}

func elementwiseCases() (cases []Case) {
	layouts := []struct {
		name string
		make func(b *builder) (x, y tensor)
	}{
		{"same shape", func(b *builder) (x, y tensor) { n := b.symbol(5); return b.floats(n, 70), b.floats(n, 70) }},
		{"one row", func(b *builder) (x, y tensor) { return b.floats(b.symbol(3), 2, 33), b.floats(33) }},
		{"both broadcast", func(b *builder) (x, y tensor) { return b.floats(3, 1, 4, 1), b.floats(2, 1, 19) }},
		{"scalar", func(b *builder) (x, y tensor) { return b.floats(), b.floats(2, 17) }},
		{"permuted", func(b *builder) (x, y tensor) {
			return b.floats(2, 18, 3, 4).Permute(3, 0, 2, 1), b.floats(4, 2, 3, 40).Slice(3, 5, 23)
		}},
		{"long rows", func(b *builder) (x, y tensor) { return b.floats(5, 9001), b.floats(9001) }},
	}
	ops := []struct {
		op    compute.Op
		apply func(x, y tensor) tensor
	}{
		{compute.OpAdd, tensor.Add}, {compute.OpSub, tensor.Sub}, {compute.OpMul, tensor.Mul}, {compute.OpDiv, tensor.Div},
		{compute.OpSwiGLU, tensor.SwiGLU},
		{compute.OpSiLU, func(x, _ tensor) tensor { return x.Scale(10).SiLU() }},
		{compute.OpGELU, func(x, _ tensor) tensor { return x.Scale(3).GELUTanh() }},
		{compute.OpGELUExact, func(x, _ tensor) tensor { return x.Scale(7).GELU() }},
		{compute.OpScale, func(x, _ tensor) tensor { return x.Scale(-0.3) }},
		{compute.OpCopy, func(x, _ tensor) tensor { return x.Copy() }},
	}
	for _, op := range ops {
		for _, layout := range layouts {
			cases = append(cases, Case{fmt.Sprintf("%s/%s", op.op, layout.name), float, func(b *builder) tensor { return op.apply(layout.make(b)) }})
		}
	}
	return cases
}

func rowCases() []Case {
	indices := func(b *builder) tensor { return b.ints(b.symbol(6), func(i int) int { return i * i % 5 }) }
	cases := []Case{
		{"rms_norm/plain", float, func(b *builder) tensor { return b.floats(b.symbol(4), 3, 50).RMSNorm(nil, 0.1) }},
		{"rms_norm/weight", float, func(b *builder) tensor { return b.floats(b.symbol(90), 200).RMSNorm(b.floats(200), 1e-5) }},
		{"norm/permuted", float, func(b *builder) tensor { return b.floats(21, 4).Permute(1, 0).LayerNorm(nil, nil, 0) }},
		{"norm/weight and bias", float, func(b *builder) tensor {
			return b.floats(b.symbol(4), 96).Add(b.floats(1)).LayerNorm(b.floats(96), b.floats(96), 1e-5)
		}},
		{"soft_max/large scores", float, func(b *builder) tensor { return b.floats(b.symbol(3), 2, 77).Scale(128).Softmax() }},
		{"soft_max/permuted", float, func(b *builder) tensor { return b.floats(9, 2, 3).Permute(2, 1, 0).Softmax() }},
		{"get_rows/I32", exact, func(b *builder) tensor { return b.ints(5, func(i int) int { return -i }).Rows(indices(b)) }},
		{"get_rows/view", exact, func(b *builder) tensor { return b.floats(5, 30).Slice(1, 6, 24).Reshape(5, 3, 6).Rows(indices(b)) }},
		{"copy/F16 permuted", exact, func(b *builder) tensor { return b.typed(quant.F16, 5, 7).Permute(1, 0).Copy() }},
		{"im2col/width 3", exact, func(b *builder) tensor { return b.floats(9, 30).Slice(1, 2, 21).Im2Col(3, 1) }},
		{"im2col/stride 2", exact, func(b *builder) tensor { return b.floats(4, 7).Permute(1, 0).Im2Col(5, 2) }},
		{"im2col/convolution", float, func(b *builder) tensor { return b.floats(10, 6).Conv1D(b.typed(quant.F16, 5, 6, 3), 2) }},
		{"copy/reshape", exact, func(b *builder) tensor { return b.floats(4, 6).Permute(1, 0).Reshape(2, 12) }},
		{"rope/whole head", 1e-9, func(b *builder) tensor { return rope(b, compute.Rotations, 32, 16) }},
		{"rope/part of a head", 1e-9, func(b *builder) tensor { return rope(b, compute.Rotations, 22, 4) }},
		{"rope/halves", 1e-9, func(b *builder) tensor { return rope(b, compute.HalfRotations, 64, 32) }},
		{"rope/halves of a part", 1e-9, func(b *builder) tensor { return rope(b, compute.HalfRotations, 50, 19) }},
	}
	for _, t := range weightTypes {
		cases = append(cases,
			Case{"get_rows/" + t.String(), exact, func(b *builder) tensor { return b.typed(t, 5, 512).Rows(indices(b)) }},
			Case{"copy/" + t.String(), exact, func(b *builder) tensor { return b.typed(t, 2, 4864).Slice(1, 256, 4864).Copy() }})
	}
	return cases
}

type rotations func(positions, frequencies tensor, headDim int, magnitude float32) tensor

func rope(b *builder, pairing rotations, headDim, pairs int) tensor {
	tokens, frequencies := b.symbol(5), make([]float32, pairs)
	for i := range frequencies {
		frequencies[i] = 1 / float32(1+i*i)
	}
	table := pairing(b.ints(tokens, func(i int) int { return 3 + 40*i }), b.given(frequencies, compute.Dim(pairs)), headDim, 1.25)
	return b.floats(tokens, 4, compute.Dim(headDim)).Slice(1, 1, 4).Rotate(table)
}

func matmulCases() []Case {
	cases := []Case{
		{"mul_mat/ragged depth", float, func(b *builder) tensor { return b.floats(b.symbol(3), 13).MatMul(b.typed(quant.F16, 700, 13)) }},
		{"mul_mat/one value", float, func(b *builder) tensor { return b.floats(1, 1).MatMul(b.floats(1, 1)) }},
		{"mul_mat/many tokens", int8Inputs, func(b *builder) tensor { return b.floats(b.symbol(301), 64).MatMul(b.typed(quant.Q4_0, 40, 64)) }},
		{"mul_mat/many rows", int16Inputs, func(b *builder) tensor {
			return b.floats(b.symbol(3), 64).PreciseMatMul(b.typed(quant.Q8_0, 2003, 64))
		}},
		{"mul_mat/precise, many tokens", int16Inputs, func(b *builder) tensor {
			return b.floats(b.symbol(150), 32).PreciseMatMul(b.typed(quant.Q5_1, 33, 32))
		}},
		{"mul_mat/batch broadcast", float, func(b *builder) tensor { return b.floats(b.symbol(2), 1, 3, 16).MatMul(b.floats(4, 5, 16)) }},
		{"mul_mat/batch multiple", int8Inputs, func(b *builder) tensor { return b.floats(2, 6, 3, 32).MatMul(b.typed(quant.Q8_0, 4, 2, 35, 32)) }},
		{"mul_mat/permuted 0213", float, func(b *builder) tensor {
			return b.floats(2, 3, 4, 24).Permute(0, 2, 1, 3).MatMul(b.typed(quant.F16, 2, 37, 4, 24).Permute(0, 2, 1, 3))
		}},
		{"mul_mat/transposed", float, func(b *builder) tensor { return b.floats(10, 3).Permute(1, 0).MatMul(b.floats(10, 5).Permute(1, 0)) }},
		{"mul_mat/sliced blocks", int8Inputs, func(b *builder) tensor {
			return b.floats(2, 64).MatMul(b.typed(quant.Q4_0, 50, 128).Slice(0, 3, 45).Slice(1, 32, 96))
		}},
	}
	for _, t := range weightTypes {
		plain, precise, depth := int8Inputs, int16Inputs, compute.Dim(max(352, 2*t.BlockSize()))
		if !t.IsQuantized() {
			plain, precise = float, float
		}
		cases = append(cases,
			Case{"mul_mat/" + t.String(), plain, func(b *builder) tensor { return b.floats(b.symbol(6), depth).MatMul(b.typed(t, 35, depth)) }},
			Case{"mul_mat/precise " + t.String(), precise, func(b *builder) tensor { return b.floats(2, depth).PreciseMatMul(b.typed(t, 9, depth)) }})
	}
	return cases
}

// fusionCases are the patterns that a backend may run as one, and near misses that it must not.
func fusionCases() (cases []Case) {
	for _, pattern := range []struct {
		name  string
		build func(b *builder, x, p, q tensor) tensor
	}{
		{"bias, GELU", func(b *builder, _, p, _ tensor) tensor { return p.Add(b.floats(p.Shape[1])).GELUTanh() }},
		{"residual", func(b *builder, _, p, _ tensor) tensor { return b.floats(p.Shape...).Add(p) }},
		{"gated", func(_ *builder, _, p, q tensor) tensor { return p.SwiGLU(q) }},
		{"gated with biases", func(b *builder, _, p, q tensor) tensor {
			return p.Add(b.floats(p.Shape[1])).SwiGLU(q.Add(b.floats(p.Shape[1])))
		}},
		{"second operand", func(b *builder, _, p, q tensor) tensor { return b.floats(p.Shape...).Sub(q.Sub(p)) }},
		{"used twice", func(_ *builder, _, p, q tensor) tensor { return p.Mul(p).Add(q.SiLU().Mul(q)) }},
		{"operand made later", func(b *builder, _, p, _ tensor) tensor { return p.Add(b.floats(p.Shape...).Scale(2)) }},
		{"column broadcast", func(b *builder, _, p, _ tensor) tensor { return p.Mul(b.floats(p.Shape[0], 1)) }},
		{"through a view", func(_ *builder, _, p, q tensor) tensor { return p.Slice(1, 0, 40).Add(q.Slice(1, 9, 49)) }},
		{"three siblings", func(b *builder, x, p, q tensor) tensor {
			return p.Add(q).Add(x.MatMul(b.floats(p.Shape[1], x.Shape[1])))
		}},
	} {
		cases = append(cases, Case{"fusion/" + pattern.name, 4 * int8Inputs, func(b *builder) tensor {
			x := b.floats(b.symbol(3), 256).Scale(0.1)
			return pattern.build(b, x, x.MatMul(b.typed(quant.Q4_K, 530, 256)), x.MatMul(b.typed(quant.Q6_K, 530, 256)))
		}})
	}
	return cases
}

func attentionCases() (cases []Case) {
	for _, c := range []struct {
		heads   int
		kv      compute.KVShape
		lengths []int // of the sequences
		queries int   // the last tokens of each
		window  int
	}{
		{2, compute.KVShape{Heads: 2, HeadDim: 64}, []int{70}, 70, 0},
		{6, compute.KVShape{Heads: 2, HeadDim: 24}, []int{5, 64, 130}, 5, 0},
		{16, compute.KVShape{Heads: 1, HeadDim: 80}, []int{9}, 9, 0},
		{3, compute.KVShape{Heads: 1, HeadDim: 16}, []int{1100, 30}, 1, 0},
		{1, compute.KVShape{Heads: 1, HeadDim: 16}, []int{530}, 40, 0},
		{2, compute.KVShape{Heads: 1, HeadDim: 256}, []int{90, 3}, 35, 8},
		{2, compute.KVShape{Heads: 2, HeadDim: 32}, []int{1130}, 24, 100},
		{4, compute.KVShape{Heads: 1, HeadDim: 7}, []int{1300}, 1, 700},
	} {
		name := fmt.Sprintf("attention/%d heads on %d of %d, lengths %v, window %d", c.heads, c.kv.Heads, c.kv.HeadDim, c.lengths, c.window)
		cases = append(cases, Case{name, sixteenBitCache, func(b *builder) tensor { return attend(b, c.heads, c.kv, c.lengths, c.queries, c.window) }})
	}
	return cases
}

// attend stores whole sequences in shuffled pages, and attends from the last tokens of each.
func attend(b *builder, heads int, kv compute.KVShape, lengths []int, queries, window int) tensor {
	var positions, tables, asking []int
	entries, longest := 0, 0
	for _, length := range lengths {
		for position := range length {
			if position >= length-queries {
				asking = append(asking, len(positions))
			}
			positions, tables = append(positions, position), append(tables, entries)
		}
		entries, longest = entries+(length+compute.PageTokens-1)/compute.PageTokens, max(longest, length)
	}
	row := func(values []int) tensor {
		return b.ints(compute.Dim(len(values)), func(i int) int { return values[i] })
	}
	all := compute.Paging{Positions: row(positions), Tables: row(tables), Pages: row(b.rng.Perm(entries))}
	shape := compute.Shape{compute.Dim(len(positions)), compute.Dim(kv.Heads), compute.Dim(kv.HeadDim)}
	cache := b.cache(entries, kv).Store(all, b.floats(shape...), b.floats(shape...))

	wanted := b.ints(b.symbol(len(asking)), func(i int) int { return asking[i] })
	some := compute.Paging{Positions: all.Positions.Rows(wanted), Tables: all.Tables.Rows(wanted), Pages: all.Pages}
	return cache.Sliding(window).Attend(some, b.floats(wanted.Shape[0], compute.Dim(heads), shape[2]), 1.5, longest)
}
