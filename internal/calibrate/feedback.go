package calibrate

import (
	"cmp"
	"fmt"
	"math"
	"slices"

	"github.com/godwit/godwit/internal/linalg"
)

// These were chosen for the error on text of another kind than the calibration's. On the same
// kind, less damping and more trust do better.
const (
	layerDamping, chanceDamping = 0.08, 0.15 // see factorize
	trust                       = 0.6        // the share of a correction that is made
)

// A feedback is a stage's statistics, ready to round with. For a row w of a matrix, rounding seeks the
// q that minimizes |R·(q - w) - z|², where RᵀR is the damped Gram matrix and z is the row's correction.
type feedback struct {
	order []int // of the columns; they are rounded from the last to the first
	linalg.Factor
	// correction has z in the row's column if ofSum, and else z = correction·w. It may be empty.
	correction linalg.Matrix
	ofSum      bool
}

// newFeedback uses up the statistics, for these matrices.
func (c *calibration) newFeedback(s statistics, matrices []string) *feedback {
	defer c.Free(append(s.drifts, s.gram)...)
	if len(matrices) == 0 {
		return &feedback{}
	}
	f := c.factorize(s, matrices, layerDamping)
	columns := f.order
	if f.ofSum = s.ofSum; f.ofSum {
		columns = nil
	}
	f.correction = c.Gather(s.drifts[0], f.order, columns)
	other := c.Gather(s.drifts[1], f.order, columns)
	c.Solve(f.Factor, f.correction)
	c.Solve(f.Factor, other)
	c.shrink(f.correction, other)
	c.Free(other)
	return f
}

func (f *feedback) free(s *linalg.Space) { s.Free(f.R, f.Inverses, f.correction) }

// factorize orders the columns and damps the Gram matrix: by a share of its typical diagonal, and by
// a share of each column's own that grows as the tokens get few, since few show correlations by chance.
func (c *calibration) factorize(s statistics, matrices []string, damping float64) *feedback {
	if c.Err() != nil {
		return &feedback{}
	}
	energies := make([]float64, s.gram.Rows)
	for i := range energies {
		if energies[i] = float64(*s.gram.At(i, i)); !(energies[i] <= math.MaxFloat32) {
			c.Fail(fmt.Errorf("the input of %s has NaN or Inf on the calibration text", matrices[0]))
		}
	}
	group := blockValues
	for _, name := range matrices {
		group = min(group, c.draft.steps[name].Type.GroupSize())
	}
	f := &feedback{order: columnOrder(energies, group)}
	typical := max(slices.Sorted(slices.Values(energies))[len(energies)/2], 1e-6*slices.Max(energies), 1e-20)
	own := chanceDamping * float64(len(energies)) / float64(s.tokens)
	h := c.Gather(s.gram, f.order, f.order)
	if c.Err() == nil {
		for i, column := range f.order {
			*h.At(i, i) += float32(damping*typical) + float32(own*energies[column])
		}
	}
	f.Factor = c.Cholesky(h)
	return f
}

// blockValues is the most columns that share a scale.
const blockValues = 32

// columnOrder puts the columns with the most energy last, so that the others can take up their errors.
// Those of a group stay together, since its scale is chosen as they are rounded, and so do those of a block.
func columnOrder(energies []float64, group int) []int {
	type run struct {
		columns []int
		energy  float64
	}
	var runs []run
	for column, energy := range energies {
		runs = append(runs, run{[]int{column}, energy})
	}
	for _, perParent := range []int{group, blockValues / group, len(energies) / blockValues} {
		var parents []run
		for siblings := range slices.Chunk(runs, perParent) {
			slices.SortStableFunc(siblings, func(a, b run) int { return cmp.Compare(a.energy, b.energy) })
			var parent run
			for _, r := range siblings {
				parent.columns, parent.energy = append(parent.columns, r.columns...), parent.energy+r.energy
			}
			parents = append(parents, parent)
		}
		runs = parents
	}
	return runs[0].columns
}

// shrink sets a to a + b, which are the corrections that each half of the text asks for. A row keeps only
// the share on which the halves agree: the rest fits noise, and would add errors on any other text.
func (c *calibration) shrink(a, b linalg.Matrix) {
	c.Each(linalg.Squares(a.Rows), func(_, i int) {
		for row := range linalg.Side {
			var sum, difference float64
			for j := range linalg.Squares(a.Columns) {
				x, y := a.Panel(j)[i][row][:], b.Panel(j)[i][row][:]
				c.Kernels.Blend(x, y, 1, 1)
				c.Kernels.Blend(y, x, -2, 1)
				sum, difference = sum+float64(c.Kernels.SumSquares(x, 0)), difference+float64(c.Kernels.SumSquares(y, 0))
			}
			share := 0.0
			if sum > difference {
				share = trust * (1 - difference/sum)
			}
			for j := range linalg.Squares(a.Columns) {
				x := a.Panel(j)[i][row][:]
				c.Kernels.Affine(x, x, 0, float32(share))
			}
		}
	})
}
