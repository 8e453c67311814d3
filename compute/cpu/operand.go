package cpu

import (
	"fmt"
	"unsafe"

	"github.com/godwit/godwit/compute"
	"github.com/godwit/godwit/internal/kernel"
	"github.com/godwit/godwit/quant"
)

// An operand is a tensor as a run sees it. Its axes are padded in front to compute.MaxRank.
type operand struct {
	tensor *compute.Tensor
	buffer *buffer
	start  int    // in bytes
	data   []byte // from its first value to its last

	shape, strides [compute.MaxRank]int // an axis of size 1 has stride 0, and so broadcasts
}

// The last three axes.
const (
	matrixAxis = compute.MaxRank - 3 + iota
	rowAxis
	columnAxis
)

// resolve sets the shape and data for a run.
func (o *operand) resolve(sizes []int) error {
	t, last := o.tensor, 0
	for axis := range o.shape {
		o.shape[axis] = 1
		if own := axis - len(o.shape) + len(t.Shape); own >= 0 && t.Shape[own] != 1 {
			o.shape[axis], o.strides[axis] = t.Shape[own].Size(sizes), t.Strides[own]
		}
		last += (o.shape[axis] - 1) * o.strides[axis]
	}
	if o.data = nil; o.rows()*o.columns() == 0 {
		return nil
	}
	bytes := t.Type.RowBytes(last + 1)
	if err := o.buffer.checkRange(o.start, bytes); err != nil {
		return fmt.Errorf("%s: %w", t, err)
	}
	o.data = o.buffer.data[o.start:][:bytes:bytes]
	return nil
}

func (o *operand) columns() int { return o.shape[columnAxis] }

// rows counts the runs along the last axis.
func (o *operand) rows() int {
	rows := 1
	for _, size := range o.shape[:columnAxis] {
		rows *= size
	}
	return rows
}

// rowStart returns where a row starts, in values, when o is broadcast to the given shape.
func (o *operand) rowStart(row int, shape *[compute.MaxRank]int) (start int) {
	for axis := rowAxis; row > 0; axis-- {
		if row < shape[axis] {
			return start + row*o.strides[axis]
		}
		start += row % shape[axis] * o.strides[axis]
		row /= shape[axis]
	}
	return start
}

// row returns a row whose values are neighbours.
func (o *operand) row(row int) []float32 { return o.floats()[o.rowStart(row, &o.shape):][:o.columns()] }

// matrix returns the last two axes, from a value on.
func (o *operand) matrix(start int) kernel.Rows {
	return kernel.Rows{Data: o.floats()[start:], Stride: o.strides[rowAxis]}
}

// isWords reports whether the values are F32 or I32, which are moved as they are.
func (o *operand) isWords() bool { return o.tensor.Type == quant.F32 || o.tensor.Type == quant.I32 }

func (o *operand) floats() []float32 { return reinterpret[float32](o.data) }
func (o *operand) ints() []int32     { return reinterpret[int32](o.data) }

type number interface {
	byte | int8 | int16 | uint16 | int32 | float32
}

func reinterpret[To, From number](data []From) []To {
	return unsafe.Slice((*To)(unsafe.Pointer(unsafe.SliceData(data))), len(data)*int(unsafe.Sizeof(From(0)))/int(unsafe.Sizeof(To(0))))
}
