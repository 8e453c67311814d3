package compute_test

import (
	"math"
	"math/rand/v2"
	"slices"
	"strings"
	"testing"

	"github.com/godwit/godwit/compute"
	"github.com/godwit/godwit/quant"
)

func (f *fixture) zeros(t quant.Type, shape ...compute.Dim) tensor {
	return f.Variable("z", must(f.backend.Allocate(1<<14)), t, shape...)
}

func TestMistakesInOpsAndGradientsAreNamed(t *testing.T) {
	gradient := func(loss, x tensor) tensor { return compute.Gradients(loss, x)[0] }
	for want, build := range map[string]func(f *fixture, x tensor) tensor{
		"it has no axis 2":           func(_ *fixture, x tensor) tensor { return x.SumAxis(2) },
		"the range is empty":         func(_ *fixture, x tensor) tensor { return x.Clamp(1, 0) },
		"k must be":                  func(_ *fixture, x tensor) tensor { return x.TopK(4) },
		"the other axes differ":      func(_ *fixture, x tensor) tensor { return x.Concat(0, x.Transpose()) },
		"doesn't fit at [0 1]":       func(_ *fixture, x tensor) tensor { return x.Acc(x, 0, 1) },
		"pad(x F32[2, 3]): it can't": func(_ *fixture, x tensor) tensor { return x.Pad(0, -1, 0) },
		"a count for each axis":      func(_ *fixture, x tensor) tensor { return x.Tile(2) },
		"not Q8_0":                   func(_ *fixture, x tensor) tensor { return x.Cast(quant.Q8_0) },
		"as many rows":               func(_ *fixture, x tensor) tensor { return x.OutProd(x.Transpose()) },
		"in 2 equal groups":          func(_ *fixture, x tensor) tensor { return x.GroupNorm(2, nil, nil, 0) },
		"ALiBi takes":                func(_ *fixture, x tensor) tensor { return x.MaskedSoftmax(1, nil, 8) },
		"targets must be":            func(f *fixture, x tensor) tensor { return x.CrossEntropy(f.zeros(quant.I32, 3)) },
		"doesn't fit": func(_ *fixture, x tensor) tensor {
			return x.Reshape(1, 2, 3, 1).MaxPool2D(compute.Window{Size: [2]int{3, 3}})
		},
		"writes only to a variable":    func(_ *fixture, x tensor) tensor { return x.Neg().Assign(x) },
		"can't write to a broadcast":   func(f *fixture, x tensor) tensor { return f.zeros(quant.F32, 3).Broadcast(2, 3).Assign(x) },
		"imported buffer is read-only": func(f *fixture, x tensor) tensor { return x.Assign(f.Constant(1)) },
		"the shapes differ": func(f *fixture, x tensor) tensor {
			return f.zeros(quant.F32, 3).AdamW(f.zeros(quant.F32, 3), f.zeros(quant.F32, 3), x, f.counting(compute.AdamFactors))
		},
		"must be one F32":               func(_ *fixture, x tensor) tensor { return gradient(x, x) },
		"a parameter is nil":            func(_ *fixture, x tensor) tensor { return gradient(x.Sum(), nil) },
		"doesn't depend on x F32[2, 3]": func(_ *fixture, x tensor) tensor { return gradient(x.Detach().Sum(), x) },
		"z Q4_0[1, 32] is not F32": func(f *fixture, _ tensor) tensor {
			w := f.zeros(quant.Q4_0, 1, 32)
			return gradient(f.counting(1, 32).MatMul(w).Sum(), w)
		},
		"no gradient for operand 2": func(f *fixture, _ tensor) tensor {
			table := f.counting(1, 2, 2)
			return gradient(f.counting(1, 1, 2).Rotate(table).Sum(), table)
		},
	} {
		f := newFixture(t)
		if _, err := f.backend.Compile(build(f, f.counting(2, 3))); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("got %v, want %q", err, want)
		}
	}
}

// Whatever is built from whatever either runs, or is refused by Compile. Only a bad index may fail a run.
func TestRandomGraphsNeverPanic(t *testing.T) {
	rng, ran := rand.New(rand.NewPCG(1, 2)), 0
	for range 6000 {
		f := newFixture(t)
		symbol, small := f.Symbol("n", 3), func() int { return []int{1, 1, 1, 2, 2, 0, 3, -1}[rng.IntN(8)] }
		shape := make(compute.Shape, rng.IntN(5))
		operand := func() tensor {
			if shape = slices.Clone(shape); rng.IntN(3) == 0 {
				shape = make(compute.Shape, rng.IntN(5))
			}
			for i := range shape {
				if shape[i] == 0 {
					shape[i] = []compute.Dim{1, 2, 2, 2, 4, symbol}[rng.IntN(6)]
				}
			}
			x := f.zeros([]quant.Type{quant.F32, quant.F32, quant.F32, quant.F32, quant.F32, quant.F16, quant.I32, quant.I8}[rng.IntN(8)], shape...)
			return x.Permute(rng.Perm(len(shape))...)
		}
		x, y := operand(), operand()
		ids := func(rank int) tensor { return f.zeros(quant.I32, y.Shape[:min(rank, len(y.Shape))]...) }
		window := compute.Window{Size: [2]int{small(), small()}, Stride: [2]int{small(), small()}, Padding: [2]int{small() - 1, small() - 1}}
		builds := []func() tensor{
			x.Sum, x.Mean, x.SumSquares, x.Argmax, x.Argsort, x.Transpose, x.LogSoftmax, x.Softmax,
			func() tensor { return x.MeanAxis(small()) }, func() tensor { return x.MaxAxis(small()) }, func() tensor { return x.TopK(small()) },
			func() tensor { return x.Concat(small(), y, x) }, func() tensor { return x.Acc(y, make([]int, len(y.Shape))...) },
			func() tensor { return x.Pad(small(), small(), small()) }, func() tensor { return x.Tile(small(), small()) },
			func() tensor { return x.Upscale(small(), small()) }, func() tensor { return x.Broadcast(y.Shape...) },
			func() tensor { return x.Rows(ids(1)) }, func() tensor { return x.SetRows(ids(1), y) }, func() tensor { return x.AddRows(ids(1), y) },
			func() tensor { return x.AddLowRank(x, y, y.Transpose(), 1) },
			func() tensor { return x.MatMul(y) }, func() tensor { return x.OutProd(y) }, func() tensor { return x.MatMulID(y, ids(2)) },
			func() tensor { return x.GroupNorm(small(), nil, nil, 1) }, func() tensor { return x.LayerNorm(nil, nil, 1) },
			func() tensor { return x.MaskedSoftmax(1, y, float32(small()-1)) }, func() tensor { return x.DiagMaskInf(small()) },
			func() tensor { return x.CrossEntropy(ids(1)) }, func() tensor { return x.CrossEntropy(y) }, func() tensor { return x.Rotate(y) },
			func() tensor { return x.CausalAttention(y, y, ids(1), 1) }, func() tensor { return x.Div(y) }, func() tensor { return x.Assign(y) },
			func() tensor { return x.Conv2D(y, compute.Window{Padding: window.Padding}) }, func() tensor { return x.MaxPool2D(window) },
			func() tensor { return x.MutualAttention(y, y, ids(1), 1) }, func() tensor { return x.Take(ids(2)) },
			func() tensor { return x.Im2Col(small(), small()) }, func() tensor { return x.Cast(y.Type) },
		}
		out := builds[rng.IntN(len(builds))]()
		if differentiates := f.Err() == nil && out.Type == quant.F32 && x.Type == quant.F32 && !out.InPlace(); differentiates {
			if gradient := compute.Gradients(out.Sum(), x)[0]; f.Err() != nil || !slices.Equal(gradient.Shape, x.Shape) {
				t.Fatalf("%s gave the gradient %s, %v", out.Describe(), gradient, f.Err())
			} else {
				out = gradient
			}
		}
		if program, err := f.backend.Compile(out); err == nil {
			ran++
			if err := program.Run(t.Context(), rng.IntN(4)); err != nil && !strings.Contains(err.Error(), "index 0 is outside") {
				t.Fatalf("%s: %v", out.Describe(), err)
			}
		}
		_ = f.backend.Close()
	}
	if ran < 1000 {
		t.Errorf("only %d graphs ran", ran)
	}
}

func TestElements(t *testing.T) {
	for _, c := range []struct {
		t          quant.Type
		value, got float64
		bytes      []byte
		tooLarge   float64
	}{
		{quant.F32, -1.5, -1.5, []byte{0, 0, 0xc0, 0xbf}, 0},
		{quant.F16, 0.1, 0.0999755859375, []byte{0x66, 0x2e}, 0},
		{quant.BF16, 0.1, 0.10009765625, []byte{0xcd, 0x3d}, 0},
		{quant.I8, -128, -128, []byte{0x80}, 128},
		{quant.I16, -2, -2, []byte{0xfe, 0xff}, -32769},
		{quant.I32, math.MaxInt32, math.MaxInt32, []byte{0xff, 0xff, 0xff, 0x7f}, 1 << 31},
	} {
		x := newFixture(t).zeros(c.t, 2, 3)
		if err := x.Transpose().Set(c.value, 1, 1); err != nil {
			t.Fatal(err)
		}
		all, size := make([]byte, x.Bytes()), len(c.bytes)
		if err := x.Buffer.Read(0, all); err != nil || !slices.Equal(all, slices.Concat(make([]byte, 4*size), c.bytes, make([]byte, size))) {
			t.Errorf("%s: the buffer is %x, %v", c.t, all, err)
		}
		if got, err := x.Slice(1, 1, 3).At(1, 0); got != c.got || err != nil {
			t.Errorf("%s: got %v, %v", c.t, got, err)
		}
		if x.Set(0, 2, 0) == nil || x.Set(0, 0) == nil || x.Copy().Set(0, 0, 0) == nil || c.tooLarge != 0 && (x.Set(c.tooLarge, 0, 0) == nil || x.Set(0.5, 0, 0) == nil) {
			t.Errorf("%s: a bad index or value was accepted", c.t)
		}
	}
}
