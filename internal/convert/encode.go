package convert

import (
	"context"
	"errors"
	"fmt"
	"slices"

	"github.com/godwit/godwit/quant"
)

const (
	// chunkValues is the size of a unit of work: a few milliseconds, and at most 4 MB of buffers.
	chunkValues = 1 << 19
	// pieceValues is how much of a chunk is floats at once, which stay in the cache.
	pieceValues = 1 << 16
)

// A chunk is a run of one tensor's rows that share their importance.
type chunk struct {
	*Step
	importance  []float32
	first, rows int
}

func chunksOf(steps []Step) (chunks []chunk) {
	for i := range steps {
		step := &steps[i]
		columns := step.Tensor.RowSize()
		if step.Bytes() == 0 {
			continue
		}
		matrices := max(len(step.Importance)/columns, 1) // each expert has its own
		height, most := step.Tensor.Rows()/matrices, max(chunkValues/columns, 1)
		for m := range matrices {
			c := chunk{Step: step}
			if step.Importance != nil {
				c.importance = step.Importance[m*columns:][:columns]
			}
			for row := 0; row < height; row += most {
				c.first, c.rows = m*height+row, min(most, height-row)
				chunks = append(chunks, c)
			}
		}
	}
	return chunks
}

// An encoder holds one thread's buffers.
type encoder struct {
	threads int // of the whole job
	input   []byte
	values  []float32
}

func resized[T byte | float32](s []T, n int) []T { return slices.Grow(s[:0], n)[:n] }

// encode fills dst with the chunk's new bytes.
func (e *encoder) encode(ctx context.Context, dst []byte, c chunk) error {
	t, columns := c.Tensor, c.Tensor.RowSize()
	src, err := t.ViewRows(&e.input, c.first, c.rows)
	if err == nil && c.importance == nil && c.guess != nil && c.IsSearched() {
		c.importance, err = c.guess.get(ctx, e.threads)
	}
	if err != nil {
		return err
	}
	in, out, most := t.Type.RowBytes(columns), c.Type.RowBytes(columns), max(pieceValues/columns, 1)
	for row := 0; row < c.rows && ctx.Err() == nil; row += most {
		rows := min(most, c.rows-row)
		e.values = resized(e.values, rows*columns)
		err := e.encodePiece(c, dst[row*out:][:rows*out], src[row*in:][:rows*in])
		if bad, ok := errors.AsType[*quant.RangeError](err); ok {
			where := fmt.Sprintf("row %d", c.first+row+bad.Index/columns)
			if t.Origin != t.Name {
				where += " of " + t.Name
			}
			return fmt.Errorf("tensor %s (%s): %w", t.Origin, where, bad)
		} else if err != nil {
			return fmt.Errorf("tensor %s: %w", t.Origin, err)
		}
	}
	return ctx.Err()
}

func (e *encoder) encodePiece(c chunk, dst, src []byte) error {
	from := c.Tensor.Type
	if from == c.Type {
		if copy(dst, src); from.CheckDecodable() != nil {
			return nil
		}
	}
	if err := quant.Decode(from, e.values, src); err != nil {
		return err
	}
	if from == c.Type {
		return quant.F32.CheckRange(e.values)
	}
	if !c.Type.IsQuantized() { // Encode would keep NaN and overflow to Inf
		if err := c.Type.CheckRange(e.values); err != nil {
			return err
		}
	}
	return quant.EncodeWith(c.Type, dst, e.values, quant.Weighting{Importance: c.importance})
}
