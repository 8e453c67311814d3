// Package computetest is the conformance suite that every backend runs: each op, in many layouts
// and types, against a plain float64 reference.
package computetest

import (
	"context"
	"errors"
	"fmt"
	"math"
	"testing"

	"github.com/godwit/godwit/compute"
	"github.com/godwit/godwit/quant"
)

// A Case is a small graph with seeded inputs.
type Case struct {
	Name string
	// Tolerance is the largest normalized squared error, Σ(got - want)² / Σwant².
	Tolerance float64
	build     func(*builder) *compute.Tensor
}

// Cases returns the whole suite.
func Cases() []Case {
	var all []Case
	for _, group := range caseGroups {
		all = append(all, group()...)
	}
	return all
}

// Run checks every case on a backend, as a subtest each.
func Run(t *testing.T, backend compute.Backend) {
	for _, c := range Cases() {
		t.Run(c.Name, func(t *testing.T) {
			if err := c.Check(t.Context(), backend); err != nil {
				t.Error(err)
			}
		})
	}
}

// Check runs the case, and then its composed form if it ends in a fused op. A graph with
// a symbol runs at its largest size, at 1 and at 0, from one compilation.
func (c Case) Check(ctx context.Context, backend compute.Backend) (err error) {
	b := newBuilder(backend)
	defer func() { err = errors.Join(err, b.free()) }()
	out := c.build(b)
	if b.err != nil {
		return b.err
	}
	if err := c.compare(ctx, b, out, out); err != nil {
		return err
	}
	if composed := out.Composed(); composed != nil {
		if err := c.compare(ctx, b, composed, out); err != nil {
			return fmt.Errorf("composed form: %w", err)
		}
	}
	return nil
}

func (c Case) compare(ctx context.Context, b *builder, tested, oracle *compute.Tensor) (err error) {
	program, err := b.backend.Compile(tested)
	if err != nil {
		return err
	}
	defer func() { err = errors.Join(err, program.Close()) }()
	for _, sizes := range b.runs {
		if err := program.Run(ctx, sizes...); err != nil {
			return err
		}
		want := newReference(b, sizes).packed(oracle)
		got, err := read(program, tested, len(want))
		if err != nil {
			return err
		}
		if e := normalizedSquaredError(got, want); !(e <= c.Tolerance) { // NaN fails
			return fmt.Errorf("%s at sizes %v: the normalized squared error is %.3g, over %.3g", oracle.Describe(), sizes, e, c.Tolerance)
		}
	}
	return nil
}

func read(program compute.Program, t *compute.Tensor, count int) ([]float64, error) {
	words := make([]int32, count)
	err := program.Read(t, 0, compute.Bytes(words))
	values := make([]float64, count)
	for i, word := range words {
		if values[i] = float64(word); t.Type != quant.I32 {
			values[i] = float64(math.Float32frombits(uint32(word)))
		}
	}
	return values, err
}

func normalizedSquaredError(got, want []float64) float64 {
	var wrong, total float64
	for i, w := range want {
		wrong, total = wrong+(got[i]-w)*(got[i]-w), total+w*w
	}
	if wrong == 0 {
		return 0
	}
	return wrong / total
}
