package compute_test

import (
	"math/rand/v2"
	"slices"
	"strings"
	"testing"

	"github.com/godwit/godwit/compute"
	"github.com/godwit/godwit/compute/cpu"
	"github.com/godwit/godwit/quant"
)

type tensor = *compute.Tensor

type fixture struct {
	compute.Graph
	backend *cpu.Backend
}

func newFixture(t *testing.T) *fixture {
	f := &fixture{backend: must(cpu.New(1))}
	t.Cleanup(func() { _ = f.backend.Close() })
	return f
}

// counting returns the values 0, 1, 2, ... in a shape.
func (f *fixture) counting(shape ...compute.Dim) tensor {
	values := make([]float32, 4096)
	for i := range values {
		values[i] = float32(i)
	}
	return f.Variable("x", must(f.backend.Import(compute.Bytes(values))), quant.F32, shape...)
}

func (f *fixture) evaluate(t *testing.T, out tensor, count int) []float32 {
	program, values := must(f.backend.Compile(out)), make([]float32, count)
	if err := program.Run(t.Context()); err != nil {
		t.Fatal(err)
	}
	if err := program.Read(out, 0, compute.Bytes(values)); err != nil {
		t.Fatal(err)
	}
	return values
}

func TestTheFirstMistakeComesBackFromCompile(t *testing.T) {
	for want, build := range map[string]func(f *fixture) tensor{
		"add(x F32[2, 3], x F32[n, 3]): the shapes don't broadcast": func(f *fixture) tensor { return f.counting(2, 3).Add(f.counting(f.Symbol("n", 2), 3)) },
		"mul_mat(x F32[2, 3], x F32[3, 2]): the rows":               func(f *fixture) tensor { return f.counting(2, 3).MatMul(f.counting(3, 2)) },
		"batch dimensions":         func(f *fixture) tensor { return f.counting(2, 1, 3).MatMul(f.counting(3, 1, 3)) },
		"it takes matrices":        func(f *fixture) tensor { return f.counting().MatMul(f.counting()) },
		"doesn't fit [5]":          func(f *fixture) tensor { return f.counting(2, 3).Reshape(5) },
		"doesn't fit [6]":          func(f *fixture) tensor { return f.counting(f.Symbol("n", 2), 3).Reshape(6) },
		"below 1":                  func(f *fixture) tensor { return f.counting(2, 3).Reshape(-1, 0) },
		"more than 5":              func(f *fixture) tensor { return f.counting(1, 1, 1, 1, 1, 1) },
		"not an order":             func(f *fixture) tensor { return f.counting(2, 3).Permute(0, 0) },
		"no slice 2:4":             func(f *fixture) tensor { return f.counting(2, 3).Slice(1, 2, 4) },
		"must be one row":          func(f *fixture) tensor { return f.counting(2, 3).RMSNorm(f.counting(2), 0) },
		"indices must be":          func(f *fixture) tensor { return f.counting(2, 3).Rows(f.counting(2)) },
		"from different graphs":    func(f *fixture) tensor { return f.counting(2).Add(newFixture(t).counting(2)) },
		"it has no buffer":         func(f *fixture) tensor { return f.Variable("v", nil, quant.F32, 1) },
		"rows are not whole block": func(f *fixture) tensor { return f.Variable("v", f.counting(1).Buffer, quant.Q4_0, 2, 48) },
		"IQ2_XS is not supported":  func(f *fixture) tensor { return f.Variable("v", f.counting(1).Buffer, quant.IQ2_XS, 256) },
	} {
		f := newFixture(t)
		later := build(f).Copy().Permute(7).Slice(3, 0, 9).Reshape(11).SiLU().Softmax()
		if _, err := f.backend.Compile(later.MatMul(later)); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("got %v, want %q", err, want)
		}
	}
}

// The expected values are NumPy's for arange(24).reshape(2, 3, 4).transpose(2, 0, 1)[1:3, :, 1:].
func TestViews(t *testing.T) {
	f := newFixture(t)
	got := f.evaluate(t, f.counting(24).Reshape(2, 3, 4).Permute(2, 0, 1).Slice(0, 1, 3).Slice(2, 1, 3), 8)
	if want := []float32{5, 9, 17, 21, 6, 10, 18, 22}; !slices.Equal(got, want) {
		t.Errorf("got %v, want %v", got, want)
	}
}

func TestReshapeKeepsTheOrderOfAnyView(t *testing.T) {
	rng := rand.New(rand.NewPCG(1, 2))
	for range 300 {
		f := newFixture(t)
		view := f.counting(compute.Dim(1+rng.IntN(6)), compute.Dim(1+rng.IntN(6)), compute.Dim(1+rng.IntN(6))).Permute(rng.Perm(3)...)
		axis := rng.IntN(3)
		view = view.Slice(axis, rng.IntN(int(view.Shape[axis])), int(view.Shape[axis]))

		count, shape := int(view.Shape[0]*view.Shape[1]*view.Shape[2]), compute.Shape{1, 1, 1, 1}
		for left, factor := count, 2; left > 1; factor++ {
			for ; left%factor == 0; left /= factor {
				shape[rng.IntN(4)] *= compute.Dim(factor)
			}
		}
		if !slices.Equal(f.evaluate(t, view.Reshape(shape...), count), f.evaluate(t, view, count)) {
			t.Fatalf("%v with strides %v changed its order as %v", view.Shape, view.Strides, shape)
		}
	}
}

func TestAnUnsupportedOpGivesWayToItsComposedForm(t *testing.T) {
	x := newFixture(t).counting(4)
	out := x.SwiGLU(x).Softmax()
	nodes, _, err := compute.Schedule(func(n tensor) bool { return n.Op != compute.OpSwiGLU }, out)
	var ops []compute.Op
	for _, n := range nodes {
		ops = append(ops, n.Op)
	}
	if want := []compute.Op{compute.OpSiLU, compute.OpMul, compute.OpCopy, compute.OpSoftmax}; err != nil || !slices.Equal(ops, want) {
		t.Fatalf("got %v, %v; want %v", ops, err, want)
	}
	if nodes[2].Storage != out.Inputs[0] {
		t.Error("the composed result is not where the next op reads")
	}
	if _, _, err := compute.Schedule(func(n tensor) bool { return n.Op != compute.OpSoftmax }, out); err == nil || !strings.Contains(err.Error(), "soft_max") {
		t.Errorf("got %v for an op with no composed form", err)
	}
}

func TestAChainOfOpsTakesTwoSlots(t *testing.T) {
	var steps [][]tensor
	x := newFixture(t).counting(16)
	for range 100 {
		steps = append(steps, []tensor{x, x.SiLU()})
		x = steps[len(steps)-1][1]
	}
	if _, bytes := compute.PlanMemory(steps, []tensor{x}, 64); bytes != 2*64 {
		t.Errorf("the arena has %d bytes", bytes)
	}
}
