package source

import (
	"cmp"
	"encoding/binary"
	"fmt"
	"math"
	"slices"

	"github.com/godwit/godwit/gguf"
	"github.com/godwit/godwit/internal/shape"
	"github.com/godwit/godwit/quant"
)

// A Tensor is an array that is read on demand, by any number of goroutines.
type Tensor struct {
	Name  string
	Type  quant.Type
	Shape []int // in NumPy's order
	// Origin is the name in the file, which Name may have replaced.
	Origin string
	// KeepF32 marks a matrix that stays in F32 in a file of any type.
	KeepF32 bool
	// Unreadable, if not nil, says why the tensor can't be read. Type then means nothing.
	Unreadable error

	// read fills dst with whole rows, from a byte offset in the tensor.
	read func(dst []byte, offset int64) error
	// mapped is the same bytes, where they lie in a mapped file.
	mapped *gguf.Tensor
}

// Vector returns an F32 tensor that holds the given values.
func Vector(name string, values []float32) *Tensor {
	var data []byte
	for _, x := range values {
		data = binary.LittleEndian.AppendUint32(data, math.Float32bits(x))
	}
	read := func(dst []byte, offset int64) error {
		copy(dst, data[offset:])
		return nil
	}
	return &Tensor{Name: name, Origin: name, Type: quant.F32, Shape: []int{len(values)}, read: read}
}

// RowSize returns the number of values in a row: the last dimension.
func (t *Tensor) RowSize() int { return shape.RowSize(t.Shape) }

// Rows returns the product of the other dimensions.
func (t *Tensor) Rows() int {
	rows, _ := shape.Values(t.Shape[:max(len(t.Shape)-1, 0)]) // checked when the file was opened
	return rows
}

// ReadRows fills dst with whole rows, still in t.Type, starting at row first.
func (t *Tensor) ReadRows(dst []byte, first int) error {
	if t.Unreadable != nil || len(dst) == 0 {
		return t.Unreadable
	}
	rowBytes := t.Type.RowBytes(t.RowSize())
	if rowBytes == 0 || len(dst)%rowBytes != 0 || first < 0 || len(dst)/rowBytes > t.Rows()-first {
		return fmt.Errorf("%d bytes from row %d are not whole rows of tensor %s %v", len(dst), first, t.Name, t.Shape)
	}
	return t.read(dst, int64(first)*int64(rowBytes))
}

// ViewRows is ReadRows into *buffer, which it grows, but for a mapped file it copies nothing.
// The result is read-only, and touching it needs a fault.Guard.
func (t *Tensor) ViewRows(buffer *[]byte, first, rows int) ([]byte, error) {
	rowBytes := t.Type.RowBytes(t.RowSize())
	if t.mapped != nil {
		return t.mapped.Data[first*rowBytes:][:rows*rowBytes], nil
	}
	*buffer = slices.Grow((*buffer)[:0], rows*rowBytes)[:rows*rowBytes]
	return *buffer, t.ReadRows(*buffer, first)
}

// Transposed returns a view of a float matrix, straight from a file, with its dimensions swapped.
func (t *Tensor) Transposed() *Tensor {
	rows, columns, size := t.Shape[0], t.Shape[1], t.Type.BlockBytes()
	view := *t
	view.Shape, view.mapped = []int{columns, rows}, nil
	view.read = func(dst []byte, offset int64) error {
		stride := rows * size
		first := offset / int64(stride)
		strip := make([]byte, len(dst)/rows) // the wanted columns of one saved row
		for row := range rows {
			if err := t.read(strip, (int64(row)*int64(columns)+first)*int64(size)); err != nil {
				return err
			}
			scatter(dst[row*size:], strip, size, stride)
		}
		return nil
	}
	return &view
}

// scatter copies values of 2 or 4 bytes to every stride-th byte of dst.
func scatter(dst, src []byte, size, stride int) {
	for from, to := 0, 0; from < len(src); from, to = from+size, to+stride {
		if size == 2 {
			*(*[2]byte)(dst[to:]) = [2]byte(src[from:])
		} else {
			*(*[4]byte)(dst[to:]) = [4]byte(src[from:])
		}
	}
}

// Gathered returns a view of a float tensor in another shape, with rows of the same size. A row of a vector is one value.
// Row i is t's rows(i), and column i t's columns(i). Either function may be nil.
func (t *Tensor) Gathered(to []int, rows, columns func(index int) int) *Tensor {
	view, size := *t, t.Type.BlockBytes()
	view.Shape, view.mapped = to, nil
	step := size
	if len(to) > 1 {
		step *= t.RowSize()
	}
	view.read = func(dst []byte, offset int64) error {
		saved := make([]byte, step)
		for row := int(offset / int64(step)); len(dst) > 0; row, dst = row+1, dst[step:] {
			from := row
			if rows != nil {
				from = rows(row)
			}
			if err := t.read(saved, int64(from)*int64(step)); err != nil {
				return err
			}
			copy(dst, saved)
			for i := 0; columns != nil && i < step/size; i++ {
				copy(dst[i*size:][:size], saved[columns(i)*size:])
			}
		}
		return nil
	}
	return &view
}

// Converted returns a view of a float tensor in F32, with each value changed by a function.
func (t *Tensor) Converted(convert func(float32) float32) *Tensor {
	view, size := *t, t.Type.BlockBytes()
	view.Type, view.mapped = quant.F32, nil
	view.read = func(dst []byte, offset int64) error {
		saved, values := make([]byte, len(dst)/4*size), make([]float32, len(dst)/4)
		if err := cmp.Or(t.read(saved, offset/4*int64(size)), quant.Decode(t.Type, values, saved)); err != nil {
			return err
		}
		for i, x := range values {
			binary.LittleEndian.PutUint32(dst[4*i:], math.Float32bits(convert(x)))
		}
		return nil
	}
	return &view
}

// Stacked returns a view of tensors of one type and shape, along a new first dimension.
func Stacked(parts []*Tensor) *Tensor {
	view := *parts[0]
	size := int64(view.Rows()) * int64(view.Type.RowBytes(view.RowSize()))
	view.Shape, view.mapped = slices.Insert(slices.Clone(view.Shape), 0, len(parts)), nil
	view.read = func(dst []byte, offset int64) error {
		for len(dst) > 0 {
			n := min(int64(len(dst)), size-offset%size)
			if err := parts[offset/size].read(dst[:n], offset%size); err != nil {
				return err
			}
			dst, offset = dst[n:], offset+n
		}
		return nil
	}
	return &view
}
