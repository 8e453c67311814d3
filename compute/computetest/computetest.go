// Package computetest is the conformance suite that every backend runs: each op, in many layouts
// and types, against a plain float64 reference, with sentinels around every tensor. It also checks
// gradients by finite differences, times ops, and compares two backends node by node.
package computetest

import (
	"context"
	"errors"
	"fmt"
	"math"
	"slices"
	"strings"
	"testing"

	"github.com/godwit/godwit/compute"
	"github.com/godwit/godwit/quant"
)

// ErrUnsupported is the error of a case that a backend declines. It is neither a pass nor a failure.
var ErrUnsupported = errors.New("not supported")

// A Case is a small graph with seeded inputs.
type Case struct {
	// Name is an op, or "fusion", then a slash and the variant.
	Name string
	// Tolerance is the largest normalized squared error, Σ(got - want)² / Σwant².
	Tolerance float64
	build     func(*builder) *compute.Tensor
}

// Cases returns the whole suite, with the CPU's tolerances.
func Cases() []Case {
	var all []Case
	for _, group := range caseGroups {
		all = append(all, group()...)
	}
	return all
}

// Op returns the first part of the case's name.
func (c Case) Op() string {
	op, _, _ := strings.Cut(c.Name, "/")
	return op
}

// everyCase returns the cases and the gradient cases, with names apart.
func everyCase() []Case {
	all := Cases()
	for _, c := range GradientCases() {
		c.Name = "gradient/" + c.Name
		all = append(all, c)
	}
	return all
}

// Run checks every case and gradient case on a backend, as a subtest each. One that it doesn't support fails.
func Run(t *testing.T, backend compute.Backend) {
	for _, c := range everyCase() {
		t.Run(c.Name, func(t *testing.T) {
			if err := c.Check(t.Context(), backend); err != nil {
				t.Error(err)
			}
		})
	}
}

// RunGPU is Run with the tolerances of [Case.ForGPU]. A case that the backend doesn't support is skipped.
func RunGPU(t *testing.T, backend compute.Backend) {
	for _, c := range everyCase() {
		t.Run(c.Name, func(t *testing.T) {
			if err := c.ForGPU().Check(t.Context(), backend); errors.Is(err, ErrUnsupported) {
				t.Skip(err)
			} else if err != nil {
				t.Error(err)
			}
		})
	}
}

// Check runs the case, and then its composed form if it ends in a fused op. Each runs twice: with
// every tensor between sentinels, and laid out as the backend likes. A graph with a symbol runs at
// its largest size, at 1 and at 0, from one compilation.
func (c Case) Check(ctx context.Context, backend compute.Backend) (err error) {
	b := newBuilder(backend)
	defer func() { err = errors.Join(err, b.free()) }()
	out := c.build(b)
	if err := errors.Join(b.err, b.graph.Err()); err != nil {
		return err
	}
	if err := checkSupport(backend, out); err != nil {
		return err
	}
	trial := trial{builder: b, tolerance: c.Tolerance, described: out.Describe()}
	for _, sizes := range b.runs {
		if b.loss != nil {
			trial.want = append(trial.want, b.finiteDifferences(sizes))
		} else {
			trial.want = append(trial.want, newReference(b, sizes).packed(out))
		}
	}
	if err := trial.runBothWays(ctx, out); err != nil {
		return err
	}
	if composed := out.Composed(); composed != nil && checkSupport(backend, composed) == nil {
		if err := trial.runBothWays(ctx, composed); err != nil {
			return fmt.Errorf("composed form: %w", err)
		}
	}
	return nil
}

// A trial is a built case with what each of its runs must give.
type trial struct {
	*builder
	tolerance float64
	described string
	want      [][]float64
}

func (t *trial) runBothWays(ctx context.Context, out *compute.Tensor) error {
	guards, err := t.guard(out)
	if err == nil {
		err = t.run(ctx, out, guards)
	}
	if err := errors.Join(err, guards.remove()); err != nil {
		return fmt.Errorf("between sentinels: %w", err)
	}
	return t.run(ctx, out, nil)
}

func (t *trial) run(ctx context.Context, out *compute.Tensor, guards guards) (err error) {
	program, err := t.backend.Compile(out)
	if err != nil {
		return err
	}
	defer func() { err = errors.Join(err, program.Close()) }()
	for i, sizes := range t.runs {
		if err := program.Run(ctx, sizes...); err != nil {
			return err
		}
		data, err := readBytes(program, out, out.Type.RowBytes(len(t.want[i])))
		if err != nil {
			return err
		}
		err = errors.Join(checkValues(valuesOf(out.Type, data), t.want[i], t.tolerance), guards.check(out, data))
		if err != nil {
			return fmt.Errorf("%s at sizes %v: %w", t.described, sizes, err)
		}
	}
	return nil
}

func readBytes(program compute.Program, out *compute.Tensor, bytes int) ([]byte, error) {
	data := make([]byte, bytes)
	return data, program.Read(out, 0, data)
}

// valuesOf takes I32 or floats.
func valuesOf(t quant.Type, data []byte) []float64 {
	count := len(data) / t.BlockBytes()
	if t == quant.I32 {
		ints := make([]int32, count)
		copy(compute.Bytes(ints), data)
		return widen(ints)
	}
	floats := make([]float32, count)
	_ = quant.Decode(t, floats, data) // the sizes agree
	return widen(floats)
}

// checkValues fails on any NaN, and on an infinity that is not wanted in that place with that sign.
func checkValues(got, want []float64, tolerance float64) error {
	switch e := normalizedSquaredError(got, want); {
	case e <= tolerance:
		return nil
	case slices.ContainsFunc(got, math.IsNaN):
		return fmt.Errorf("value %d is NaN, and so is the normalized squared error", slices.IndexFunc(got, math.IsNaN))
	case math.IsInf(e, 0) || math.IsNaN(e):
		return errors.New("the normalized squared error is not finite: an infinity is out of place, or zeros are wrong")
	default:
		return fmt.Errorf("the normalized squared error is %.3g, over %.3g", e, tolerance)
	}
}

func normalizedSquaredError(got, want []float64) float64 {
	var wrong, total float64
	for i, w := range want {
		if !math.IsInf(w, 0) || got[i] != w {
			wrong, total = wrong+(got[i]-w)*(got[i]-w), total+w*w
		}
	}
	if wrong == 0 {
		return 0
	}
	return wrong / total
}
