package convert

import (
	"fmt"
	"math"
	"slices"

	"github.com/godwit/godwit/internal/source"
	"github.com/godwit/godwit/quant"
)

// A chunk is a run of one tensor's rows.
type chunk struct {
	tensor      *source.Tensor
	stored      quant.Type
	first, rows int
}

// An encoder holds the buffers for one chunk at a time.
type encoder struct {
	input, output []byte
	row           []float32
}

func resized[T byte | float32](s []T, n int) []T { return slices.Grow(s[:0], n)[:n] }

// encode leaves the chunk's new bytes in e.output.
func (e *encoder) encode(c chunk) error {
	t := c.tensor
	in, out := t.Type.RowBytes(t.RowSize()), c.stored.RowBytes(t.RowSize())
	e.input, e.output, e.row = resized(e.input, c.rows*in), resized(e.output, c.rows*out), resized(e.row, t.RowSize())
	if err := t.ReadRows(e.input, c.first); err != nil {
		return err
	}
	for i := range c.rows {
		if err := e.encodeRow(c, e.output[i*out:][:out], e.input[i*in:][:in]); err != nil {
			return fmt.Errorf("tensor %s (row %d of %s): %w", t.Origin, c.first+i, t.Name, err)
		}
	}
	return nil
}

func (e *encoder) encodeRow(c chunk, dst, src []byte) error {
	if err := quant.Decode(c.tensor.Type, e.row, src); err != nil {
		return err
	}
	if err := checkRange(e.row, c.stored); err != nil {
		return err
	}
	return quant.Encode(c.stored, dst, e.row)
}

// checkRange refuses a value that is not finite, or that would not be once stored.
func checkRange(row []float32, stored quant.Type) error {
	var limit float32 = math.MaxFloat32
	switch stored {
	case quant.F16:
		limit = 65504
	case quant.BF16:
		limit = 0x1.fep127
	}
	limitBits := math.Float32bits(limit) << 1 // without the sign, bits order as magnitudes, with NaN on top
	for _, x := range row {
		if math.Float32bits(x)<<1 <= limitBits {
			continue
		}
		if math.IsNaN(float64(x)) || math.IsInf(float64(x), 0) {
			return fmt.Errorf("it holds %v", x)
		}
		return fmt.Errorf("it holds %v, which is too large for %s", x, stored)
	}
	return nil
}
