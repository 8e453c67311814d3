package computetest

import (
	"errors"
	"math"
	"slices"
	"strings"
	"testing"

	"github.com/godwit/godwit/compute"
	"github.com/godwit/godwit/compute/cpu"
	"github.com/godwit/godwit/quant"
)

// A faulty backend has a fault planted in the nodes that it compiles.
type faulty struct {
	compute.Backend
	plant    func(node *compute.Tensor)
	declines compute.Op
}

func (f *faulty) Supports(node *compute.Tensor) bool { return node.Op != f.declines }

func (f *faulty) Compile(outputs ...*compute.Tensor) (compute.Program, error) {
	for _, node := range compute.Ancestors(outputs...) {
		if f.plant != nil {
			f.plant(node)
		}
	}
	return f.Backend.Compile(outputs...)
}

func newCPU(t *testing.T) compute.Backend {
	b, err := cpu.New(1)
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() { _ = b.Close() })
	return b
}

func named(t *testing.T, cases []Case, name string) Case {
	i := slices.IndexFunc(cases, func(c Case) bool { return c.Name == name })
	if i < 0 {
		t.Fatalf("no case %q", name)
	}
	return cases[i]
}

func TestAnOffByOneWriteFails(t *testing.T) { plantOffByOne(t, newCPU(t)) }

// plantOffByOne runs a kernel one value past the end of each row. All but the last land on the next row with the
// right value, so only a sentinel can show it.
func plantOffByOne(t *testing.T, backend compute.Backend) {
	offByOne := &faulty{Backend: backend, plant: func(node *compute.Tensor) { node.Shape[1]++ }}
	err := named(t, Cases(), "scale/long rows").ForGPU().Check(t.Context(), offByOne)
	if err == nil || !strings.Contains(err.Error(), "stray write at byte 180020 of the ") || strings.Contains(err.Error(), "squared error") {
		t.Errorf("got %v", err)
	}
}

func TestAWriteToAnOperandOrBeforeATensorFails(t *testing.T) {
	for want, offset := range map[string]int{"byte -1 ": -1, "byte 0 ": 0} {
		spoiler := &faulty{Backend: newCPU(t), plant: func(node *compute.Tensor) {
			if node.Op == compute.OpVariable {
				_ = node.Buffer.Write(4*node.Offset+offset, []byte{1})
			}
		}}
		if err := Cases()[0].Check(t.Context(), spoiler); err == nil || !strings.Contains(err.Error(), "stray write at "+want) {
			t.Errorf("got %v, want %q", err, want)
		}
	}
}

func TestNaNAndMisplacedInfinitiesFail(t *testing.T) {
	inf := math.Inf(1)
	if err := checkValues([]float64{1, -inf}, []float64{1, -inf}, 0); err != nil {
		t.Error(err)
	}
	for _, pair := range [][2]float64{{inf, 1}, {1, inf}, {inf, -inf}, {math.NaN(), 1}, {math.NaN(), math.NaN()}} {
		if checkValues([]float64{1, pair[0]}, []float64{1, pair[1]}, 1) == nil {
			t.Errorf("%v passed for %v", pair[0], pair[1])
		}
	}
	if checkValues([]float64{2, -inf}, []float64{1, -inf}, 0.5) == nil {
		t.Error("an infinity hid an error beside it")
	}
}

func TestASkipIsNotAPass(t *testing.T) {
	c, backend := named(t, Cases(), "swiglu/one row"), &faulty{Backend: newCPU(t)}
	for declined, want := range map[compute.Op]Support{"": Native, compute.OpSwiGLU: Composed} {
		if backend.declines = declined; c.Support(backend) != want {
			t.Errorf("without %q: got %s", declined, c.Support(backend))
		}
	}
	c, backend.declines = Cases()[0], compute.OpAdd
	if err := c.Check(t.Context(), backend); !errors.Is(err, ErrUnsupported) || c.Support(backend) != Unsupported {
		t.Errorf("got %v and %s", err, c.Support(backend))
	}
}

func TestNoToleranceIsLooserThanGGMLs(t *testing.T) {
	for _, c := range Cases() {
		limit := 0.0
		for _, node := range compute.Ancestors(c.outline()) {
			limit = max(limit, ggmlTolerance(node.Op))
		}
		if c.Name == "copy/reshape" { // ggml copies within one type exactly
			limit = 0
		}
		if gpu := c.ForGPU().Tolerance; gpu > limit || gpu < c.Tolerance {
			t.Errorf("%s: %g on a GPU, %g on the CPU, %g in ggml", c.Name, gpu, c.Tolerance, limit)
		}
	}
}

func TestTimeCountsTheWork(t *testing.T) {
	speed, err := named(t, PerfCases(), "mul_mat/Q4_0 4096x2048, batch 512").Time(t.Context(), &faulty{declines: compute.OpMatMul}, 0)
	if !errors.Is(err, ErrUnsupported) {
		t.Errorf("an unsupported case gave %v, %v", speed, err)
	}
	speed, err = named(t, PerfCases(), "attention/batch 1, depth 2048").Time(t.Context(), newCPU(t), 0)
	if err != nil || speed.Time <= 0 || speed.Flops != 2*2*32*64*2048 || speed.Bytes>>20 != 4 {
		t.Errorf("got %+v, %v", speed, err)
	}
}

func TestCompareBlamesOnlyTheFaultyNode(t *testing.T) {
	tested := &faulty{Backend: newCPU(t), declines: compute.OpSwiGLU, plant: func(node *compute.Tensor) { node.Epsilon++ }}
	outcomes := map[compute.Op]string{}
	backend := Compare(newCPU(t), tested, func(d Difference) {
		outcomes[d.Node.Op] = map[bool]string{true: "pass", false: "fail"}[d.Err == nil]
		if errors.Is(d.Err, ErrUnsupported) {
			outcomes[d.Node.Op] = "skip"
		}
	})
	b := newBuilder(backend)
	x := attend(b, 2, compute.KVShape{Heads: 1, HeadDim: 16}, []int{70}, 3, 0)
	program, err := backend.Compile(x.Reshape(x.Shape[0], 32).RMSNorm(nil, 0).MatMul(b.typed(quant.Q4_0, 8, 32)).SwiGLU(b.floats(8)))
	if err != nil {
		t.Fatal(err)
	}
	if err := errors.Join(program.Run(t.Context(), 2), backend.Close()); err != nil {
		t.Fatal(err)
	}
	for op, want := range map[compute.Op]string{compute.OpAttention: "pass", compute.OpRMSNorm: "fail", compute.OpMatMul: "pass", compute.OpSwiGLU: "skip", compute.OpSiLU: "pass"} {
		if outcomes[op] != want {
			t.Errorf("%s: got %q, want %s", op, outcomes[op], want)
		}
	}
}
