package optim_test

import (
	"bytes"
	"encoding/json"
	"errors"
	"io"
	"math"
	"os"
	"slices"
	"strings"
	"testing"

	"github.com/godwit/godwit/compute"
	"github.com/godwit/godwit/compute/cpu"
	"github.com/godwit/godwit/compute/optim"
	"github.com/godwit/godwit/compute/split"
	"github.com/godwit/godwit/quant"
)

func noError(t *testing.T, errs ...error) {
	t.Helper()
	if err := errors.Join(errs...); err != nil {
		t.Fatal(err)
	}
}

func newCPU(t *testing.T) compute.Backend {
	b := must(cpu.New(2))
	t.Cleanup(func() { _ = b.Close() })
	return b
}

// A recipe is a run of testdata/record.py. Its weights are a matrix [2, 17] and a row [3].
type recipe struct {
	change             func(*optim.Config)
	weights, gradients quant.Type
	scaled             bool // by 1024, with an infinity in every seventh step
	parts              int  // of a step, if it accumulates
}

const weightCount = 37

var recipes = map[string]recipe{
	"pytorch":                  {},
	"transformers":             {change: func(c *optim.Config) { c.Form = optim.Transformers }},
	"transformers uncorrected": {change: func(c *optim.Config) { c.Form = optim.TransformersUncorrected }},
	"no momentum":              {change: func(c *optim.Config) { c.Beta1, c.Beta2 = 0, 0.5 }},
	"clipped, scheduled, matrices decay": {change: func(c *optim.Config) {
		c.MaxNorm, c.Schedule = 3, optim.Schedule{Warmup: 10, Steps: 100, Floor: 0.1}
		c.Decays = func(p *compute.Tensor) bool { return len(p.Shape) > 1 }
	}},
	"accumulated":    {parts: 3},
	"F16 gradients":  {gradients: quant.F16, scaled: true},
	"BF16 gradients": {gradients: quant.BF16, scaled: true},
	"F16 weights":    {change: func(c *optim.Config) { c.Form = optim.Transformers }, weights: quant.F16, gradients: quant.F16, scaled: true},
}

// A run is a recipe built on a backend.
type run struct {
	recipe
	t                  *testing.T
	weights, gradients []*compute.Tensor
	optimizer          *optim.AdamW
	add, step          compute.Program
}

func newRun(t *testing.T, backend compute.Backend, r recipe) *run {
	g, config := &compute.Graph{}, optim.Config{LearningRate: 0.01, Beta1: 0.9, Beta2: 0.999, Epsilon: 1e-4, WeightDecay: 0.1}
	if r.change != nil {
		r.change(&config)
	}
	n := &run{recipe: r, t: t}
	for _, shape := range []compute.Shape{{2, 17}, {3}} {
		n.weights = append(n.weights, g.Variable("w", must(backend.Allocate(256)), r.weights, shape...))
		n.gradients = append(n.gradients, g.Variable("g", must(backend.Allocate(256)), r.gradients, shape...))
	}
	n.set(n.weights, func(i float64) float64 { return math.Cos(i) })
	n.optimizer = must(optim.NewAdamW(backend, config, n.weights...))
	switch {
	case r.parts > 0:
		sums := must(optim.NewAccumulator(backend, n.weights...))
		n.add = must(backend.Compile(must(sums.Add(n.gradients))...))
		update := must(n.optimizer.Step(sums.Sums(), optim.Scaling{GradScale: g.Constant(float32(r.parts))}))
		n.step = must(backend.Compile(append(update.Writes, sums.Clear()...)...))
	case r.scaled:
		n.step = must(backend.Compile(must(n.optimizer.Step(n.gradients, optim.Scaling{GradScale: g.Constant(1024), FoundInf: optim.FoundInf(n.gradients)})).Writes...))
	default:
		n.step = must(backend.Compile(must(n.optimizer.Step(n.gradients, optim.Scaling{})).Writes...))
	}
	return n
}

func eachValue(tensors []*compute.Tensor, do func(i int, t *compute.Tensor, index ...int)) {
	for i := range weightCount {
		if i < 34 {
			do(i, tensors[0], i/17, i%17)
		} else {
			do(i, tensors[1], i-34)
		}
	}
}

func (r *run) set(tensors []*compute.Tensor, value func(i float64) float64) {
	eachValue(tensors, func(i int, t *compute.Tensor, index ...int) { noError(r.t, t.Set(value(float64(i)), index...)) })
}

func (r *run) values() (values []float64) {
	eachValue(r.weights, func(_ int, t *compute.Tensor, index ...int) { values = append(values, must(t.At(index...))) })
	return values
}

func (r *run) take(first, last int) {
	for step := first; step <= last; step++ {
		for part := range max(1, r.parts) {
			r.set(r.gradients, func(i float64) float64 {
				g := (math.Sin(0.37*float64(step)*(i+1)+float64(part)) + 0.3) * math.Pow(10, -math.Mod(i, 5))
				switch {
				case r.scaled && step%7 == 0 && i == 35:
					return math.Inf(1)
				case r.scaled:
					return g * 1024
				}
				return g
			})
			if r.add != nil {
				noError(r.t, r.add.Run(r.t.Context()))
			}
		}
		noError(r.t, r.step.Run(r.t.Context()))
	}
}

func TestHundredStepsMatchPyTorch(t *testing.T) {
	for _, set := range cpu.KernelSets() {
		t.Run(set, func(t *testing.T) {
			backend := must(cpu.NewWithKernels(2, set))
			defer backend.Close()
			matchPyTorch(t, backend)
		})
	}
	t.Run("split", func(t *testing.T) {
		matchPyTorch(t, split.New(newCPU(t), newCPU(t), func(*compute.Tensor) split.Side { return split.Either }))
	})
}

func matchPyTorch(t *testing.T, backend compute.Backend) {
	var recorded map[string]map[int][]float64
	noError(t, json.Unmarshal(must(os.ReadFile("testdata/pytorch.json")), &recorded))
	for name, recipe := range recipes {
		r, done := newRun(t, backend, recipe), 0
		for _, step := range []int{2, 100} {
			r.take(done+1, step)
			done = step
			// Two units in the last place of an F32 near 1 for every ten steps. Both sides round F16 weights alike.
			const tolerance = 2.4e-6
			for i, got := range r.values() {
				if want := recorded[name][step][i]; !(math.Abs(got-want) <= tolerance) {
					t.Errorf("%s: weight %d is %.8f after %d steps, and PyTorch's is %.8f", name, i, got, step, want)
				}
			}
		}
		if want := map[bool]int{false: 100, true: 86}[recipe.scaled]; must(r.optimizer.Steps()) != want {
			t.Errorf("%s: %d steps were counted, want %d", name, must(r.optimizer.Steps()), want)
		}
	}
}

func TestASkippedStepChangesNothing(t *testing.T) {
	clipped := recipe{change: func(c *optim.Config) { c.MaxNorm = 1 }}
	for _, recipe := range []recipe{recipes["F16 weights"], clipped} {
		r := newRun(t, newCPU(t), recipe)
		r.take(1, 3)
		var before, after bytes.Buffer
		weights := r.values()
		noError(t, r.optimizer.Save(&before), r.gradients[1].Set(math.NaN(), 2), r.step.Run(t.Context()), r.optimizer.Save(&after))
		if !slices.Equal(weights, r.values()) || !bytes.Equal(before.Bytes(), after.Bytes()) || before.Len() != 4*(1+2*weightCount) {
			t.Error("the weights or the state changed")
		}
	}
}

func TestALoadedStateGoesOnWithTheSameBits(t *testing.T) {
	recipe := recipes["clipped, scheduled, matrices decay"]
	first, second := newRun(t, newCPU(t), recipe), newRun(t, newCPU(t), recipe)
	first.take(1, 20)
	var saved bytes.Buffer
	noError(t, first.optimizer.Save(&saved))
	if err := second.optimizer.Load(bytes.NewReader(saved.Bytes()[:9])); !errors.Is(err, io.ErrUnexpectedEOF) {
		t.Errorf("a short state gave %v", err)
	}
	weights := first.values()
	second.set(second.weights, func(i float64) float64 { return weights[int(i)] })
	noError(t, second.optimizer.Load(&saved))
	first.take(21, 40)
	if second.take(21, 40); !slices.Equal(first.values(), second.values()) {
		t.Error("the runs differ")
	}
	if noError(t, second.optimizer.Close()); second.step.Run(t.Context()) == nil {
		t.Error("a step ran without its state")
	}
}

func TestMistakesAreRefused(t *testing.T) {
	backend, g := newCPU(t), &compute.Graph{}
	w, ids := compute.Upload[float32](g, backend, "w", nil, 2, 3), compute.Upload[int32](g, backend, "ids", nil, 2, 3)
	configured := func(change func(*optim.Config)) error {
		config := optim.Defaults()
		change(&config)
		_, err := optim.NewAdamW(backend, config, w)
		return err
	}
	over := func(parameters ...*compute.Tensor) error {
		_, err := optim.NewAdamW(backend, optim.Defaults(), parameters...)
		return err
	}
	stepped := func(scaling optim.Scaling, gradients ...*compute.Tensor) error {
		_, err := must(optim.NewAdamW(backend, optim.Defaults(), w)).Step(gradients, scaling)
		return err
	}
	for want, err := range map[string]error{
		"LearningRate is NaN":                  configured(func(c *optim.Config) { c.LearningRate = math.NaN() }),
		"LearningRate is +Inf":                 configured(func(c *optim.Config) { c.LearningRate = math.Inf(1) }),
		"Beta1 is 1":                           configured(func(c *optim.Config) { c.Beta1 = 1 }),
		"Beta2 is -0.1":                        configured(func(c *optim.Config) { c.Beta2 = -0.1 }),
		"Epsilon is 0":                         configured(func(c *optim.Config) { *c = optim.Config{} }),
		"WeightDecay is -1":                    configured(func(c *optim.Config) { c.WeightDecay = -1 }),
		"MaxNorm is -1":                        configured(func(c *optim.Config) { c.MaxNorm = -1 }),
		"Form is 3":                            configured(func(c *optim.Config) { c.Form = 3 }),
		"Schedule.Steps is 5":                  configured(func(c *optim.Config) { c.Schedule = optim.Schedule{Warmup: 6, Steps: 5} }),
		"no parameter":                         over(),
		"given twice":                          over(w, w),
		"ids I32[2, 3] is not":                 over(ids),
		"F32[3, 2] is not":                     over(w.Transpose()),
		"gradient of w F32[2, 3] is F32[3, 2]": stepped(optim.Scaling{}, w.Transpose()),
		"is F32[3], and must":                  stepped(optim.Scaling{}, g.Range(3, 0, 1)),
		"there are 2":                          stepped(optim.Scaling{}, w.Neg(), w.Neg()),
		"must be one F32":                      stepped(optim.Scaling{GradScale: w}, w.Neg()),
	} {
		if err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("got %v, want %q", err, want)
		}
	}
}
