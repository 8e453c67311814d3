package computetest

import (
	"encoding/json"
	"errors"
	"os"
	"slices"
	"strings"
	"testing"

	"github.com/godwit/godwit/compute"
)

func TestOpsAndGradientsMatchPyTorch(t *testing.T) {
	matchPyTorch(t, newCPU(t), func(c Case) Case { return c })
}

func matchPyTorch(t *testing.T, backend compute.Backend, adapt func(Case) Case) {
	var recorded map[string]struct{ Result, Gradients []float64 }
	data, err := os.ReadFile("testdata/pytorch.json")
	if err := errors.Join(err, json.Unmarshal(data, &recorded)); err != nil {
		t.Fatal(err)
	}
	for _, c := range GradientCases() {
		if strings.Contains(c.Name, "frozen") { // PyTorch has no blocks
			continue
		}
		t.Run(c.Name, func(t *testing.T) {
			b, tolerance := newBuilder(backend), adapt(c).Tolerance
			gradients := c.build(b)
			program, err := backend.Compile(b.result, gradients)
			if err != nil {
				t.Fatal(err)
			}
			if err := program.Run(t.Context(), b.runs[0]...); err != nil {
				t.Fatal(err)
			}
			check := func(what string, out tensor, want []float64, tolerance float64) {
				data, err := readBytes(program, out, 4*b.count(out.Shape))
				got := valuesOf(out.Type, data)
				if len(got) != len(want) {
					t.Fatalf("%s: %d values, and PyTorch has %d", what, len(got), len(want))
				}
				if err := errors.Join(err, checkValues(got, want, tolerance)); err != nil {
					t.Errorf("%s: %v", what, err)
				}
			}
			check("gradients", gradients, recorded[c.Name].Gradients, tolerance)
			check("result", b.result, recorded[c.Name].Result, tolerance)
			if err := errors.Join(program.Close(), b.free()); err != nil {
				t.Error(err)
			}
		})
	}
}

// Each rule in turn is made 1% too large, or given its gradient backwards.
func TestAPlantedWrongGradientFails(t *testing.T) {
	backend := newCPU(t)
	for i, c := range forwardCases() {
		planted := Case{c.Name, c.Tolerance, func(b *builder) tensor {
			return b.differentiate(c.build(b).WithGradient(func(g tensor) tensor {
				if i%2 == 0 || slices.ContainsFunc(g.Shape, compute.Dim.IsSymbol) || b.count(g.Shape) == 1 {
					return g.Scale(1.01)
				}
				count := compute.Dim(b.count(g.Shape))
				return g.Reshape(count).Rows(b.ints(count, func(i int) int { return int(count) - 1 - i })).Reshape(g.Shape...)
			}))
		}}
		if err := planted.ForGPU().Check(t.Context(), backend); err == nil || !strings.Contains(err.Error(), "squared error") {
			t.Errorf("%s: got %v", c.Name, err)
		}
	}
}

func TestAWrongGradientKernelFails(t *testing.T) {
	for name, swap := range map[string][2]compute.Op{
		"gelu_erf/rows":        {compute.OpGELUExactBack, compute.OpGELUBack},
		"norm/weight and bias": {compute.OpLayerNormBack, compute.OpRMSNormBack},
		"get_rows/repeats":     {compute.OpAddRows, compute.OpSetRows},
	} {
		wrong := &faulty{Backend: newCPU(t), plant: func(node *compute.Tensor) {
			if node.Op == swap[0] {
				node.Op = swap[1]
			}
		}}
		if err := named(t, GradientCases(), name).Check(t.Context(), wrong); err == nil || !strings.Contains(err.Error(), "squared error") {
			t.Errorf("%s with %s: got %v", name, swap[1], err)
		}
	}
}

func TestEveryOpHasACase(t *testing.T) {
	used := map[compute.Op]bool{}
	for _, c := range Cases() {
		for _, n := range compute.Ancestors(c.outline()) {
			used[n.Op] = true
		}
	}
	for op := range definitions {
		if !used[op] {
			t.Errorf("%s has no case", op)
		}
	}
}
