package calibrate

import (
	"fmt"

	"github.com/godwit/godwit/internal/kernel"
	"github.com/godwit/godwit/internal/linalg"
	"github.com/godwit/godwit/internal/source"
	"github.com/godwit/godwit/quant"
)

const side = linalg.Side

// A rounder is one worker's memory for rounding 64 rows of a matrix, each in its own vector lane.
type rounder struct {
	*linalg.Space
	*feedback
	search

	stored     []byte
	row        []float32
	codes      []uint8         // [lanes][columns]
	weights    []linalg.Square // [columns in order][lanes]
	shortfalls []linalg.Square // the weights less their rounded values
	residual   linalg.Square
	err        error
}

// roundMatrix finalizes a matrix.
func (c *calibration) roundMatrix(name string, f *feedback) {
	if c.Err() != nil {
		return
	}
	step, blocks := c.draft.steps[name], c.draft.finalize(name)
	t, rowBytes := step.Tensor, step.Type.RowBytes(step.Tensor.RowSize())
	triangles := feedbackWithinGroups(f.R, step.Type.GroupSize())
	for i, r := range c.rounders {
		if r == nil {
			r = &rounder{Space: c.Space}
		}
		r.reset(f, t, step.Type)
		c.rounders[i] = r
	}
	c.Each(linalg.Squares(t.Rows()), func(worker, panel int) {
		r, rows := c.rounders[worker], min(side, t.Rows()-panel*side)
		if r.err == nil {
			r.err = r.load(t, panel*side, rows)
		}
		if r.err == nil {
			r.round(panel, triangles)
			r.pack(blocks[panel*side*rowBytes:][:rows*rowBytes], rows)
		}
	})
	for _, r := range c.rounders {
		if r.err != nil {
			c.Fail(fmt.Errorf("%s: %w", name, r.err))
		}
	}
}

func resized[T byte | float32 | linalg.Square](s []T, n int) []T {
	if cap(s) < n {
		return make([]T, n)
	}
	return s[:n]
}

func (r *rounder) reset(f *feedback, t *source.Tensor, as quant.Type) {
	n := t.RowSize()
	r.feedback, r.stored, r.row, r.codes = f, resized(r.stored, side*t.Type.RowBytes(n)), resized(r.row, n), resized(r.codes, side*n)
	r.weights, r.shortfalls = resized(r.weights, linalg.Squares(n)), resized(r.shortfalls, linalg.Squares(n))
	r.search.reset(as, n)
}

// feedbackWithinGroups returns each group's kernel.Rounding.Feedback.
func feedbackWithinGroups(r linalg.Matrix, size int) (triangles [][]float32) {
	for first := 0; first < r.Rows; first += size {
		triangle := make([]float32, 0, size*(size+1)/2)
		for i := first + size - 1; i >= first; i-- {
			pivot := *r.At(i, i)
			for earlier := first + size - 1; earlier > i; earlier-- {
				triangle = append(triangle, -*r.At(i, earlier)/pivot)
			}
			triangle = append(triangle, pivot*pivot)
		}
		triangles = append(triangles, triangle)
	}
	return triangles
}

// load reads rows of the source. Lanes past them keep what they had, and are never written out.
func (r *rounder) load(t *source.Tensor, first, rows int) error {
	rowBytes := len(r.stored) / side
	if err := t.ReadRows(r.stored[:rows*rowBytes], first); err != nil {
		return err
	}
	r.weights[len(r.weights)-1], r.shortfalls[len(r.weights)-1] = linalg.Square{}, linalg.Square{} // for the padding
	for lane := range rows {
		if err := quant.Decode(t.Type, r.row, r.stored[lane*rowBytes:][:rowBytes]); err != nil {
			return err
		}
		r.scales.fitUnits(lane, r.row)
		for i, column := range r.order {
			r.weights[uint(i)/side][uint(i)%side][lane] = r.row[column]
		}
	}
	return nil
}

// round goes through the groups from the last to the first. Each aims at the weights that would best
// make up for the errors of those before it.
func (r *rounder) round(panel int, triangles [][]float32) {
	size, n := r.scales.GroupSize(), len(r.order)
	for i := len(r.weights) - 1; i >= 0 && !r.Cancelled(); i-- {
		switch r.residual = (linalg.Square{}); {
		case r.ofSum:
			r.residual = r.correction.Panel(panel)[i]
		case r.correction.Rows > 0:
			r.AddRowProduct(&r.residual, r.correction, i, r.weights, 0)
		}
		r.AddRowProduct(&r.residual, r.R, i, r.shortfalls, i+1)
		r.targets = r.weights[i]
		for end := min(side, n-i*side); end > 0; end -= size {
			group, first := kernel.Span{Start: end - size, End: end}, i*side+end-size
			r.Kernels.AddProduct(&kernel.SquareProduct{C: &r.residual, A: &r.R.Panel(i)[i], B: &r.shortfalls[i], Rows: group, Depth: kernel.Span{Start: end, End: side}})
			r.Kernels.AddProduct(&kernel.SquareProduct{C: &r.targets, A: &r.Inverses.Panel(0)[i], B: &r.residual, Rows: group, Depth: group})
			r.roundGroup(r.Kernels, group, r.order[first]/size, triangles[first/size])
			for row := group.Start; row < end; row++ {
				r.record(i, row)
			}
		}
	}
}

// record notes the levels that one column was rounded to.
func (r *rounder) record(i, row int) {
	shortfall := r.shortfalls[i][row][:]
	copy(shortfall, r.weights[i][row][:])
	r.Kernels.Blend(shortfall, r.targets[row][:], 1, -1)
	r.Kernels.Blend(shortfall, r.errors[row][:], 1, -1)
	column, n := r.order[i*side+row], len(r.order)
	for lane, level := range &r.levels[row] {
		r.codes[lane*n+column] = r.codeOf[uint8(int32(level))]
	}
}

func (r *rounder) pack(blocks []byte, rows int) {
	r.scales.write(blocks, rows)
	kernel.PackCodes(kernel.Format(r.scales.Type), blocks, r.codes[:rows*len(r.order)])
}
