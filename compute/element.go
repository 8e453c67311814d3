package compute

import (
	"encoding/binary"
	"fmt"
	"math"

	"github.com/godwit/godwit/quant"
)

// Upload returns an F32 or I32 variable in a new buffer of a backend, which starts with the values and is
// zero after them. The buffer is the variable's Buffer, and lasts until it or the backend is freed.
func Upload[T float32 | int32](g *Graph, backend Backend, name string, values []T, shape ...Dim) *Tensor {
	v := g.node(OpVariable, quant.F32, shape)
	if v.Name = name; T(1)/2 == 0 {
		v.Type = quant.I32
	}
	if g.err != nil {
		return v
	}
	buffer, err := backend.Allocate(v.Bytes())
	if err == nil {
		v.Buffer, err = buffer, buffer.Write(0, Bytes(values))
	}
	if err != nil {
		g.fail(fmt.Errorf("%s: %w", v.Describe(), err))
	}
	return v
}

// At reads one value of a variable, or of a view of one, from its buffer. The type is F32, F16, BF16, I8, I16 or I32.
func (t *Tensor) At(index ...int) (float64, error) {
	offset, data, err := t.element(index)
	if err == nil {
		err = t.Storage.Buffer.Read(offset, data)
	}
	switch {
	case err != nil:
		return 0, err
	case t.isInteger():
		unused := 32 - 8*len(data)
		return float64(int32(binary.LittleEndian.Uint32(data[:4])) << unused >> unused), nil
	}
	var value [1]float32
	err = quant.Decode(t.Type, value[:], data)
	return float64(value[0]), err
}

// Set writes one value, where At reads it. A float type rounds it, and an integer type must hold it exactly.
func (t *Tensor) Set(value float64, index ...int) error {
	offset, data, err := t.element(index)
	switch limit := math.Ldexp(1, 8*len(data)-1); {
	case err != nil:
	case !t.isInteger():
		err = quant.Encode(t.Type, data, []float32{float32(value)})
	case value != math.Trunc(value) || value < -limit || value >= limit:
		err = fmt.Errorf("%s can't hold %v", t, value)
	default:
		binary.LittleEndian.PutUint32(data[:4], uint32(int32(value)))
	}
	if err != nil {
		return err
	}
	return t.Storage.Buffer.Write(offset, data)
}

// element returns where a value lies in its buffer, and room for it with the capacity of a word.
func (t *Tensor) element(index []int) (offset int, data []byte, err error) {
	switch {
	case t.Graph.err != nil:
		return 0, nil, t.Graph.err
	case t.Storage.Op != OpVariable:
		return 0, nil, fmt.Errorf("%s is not a variable: read it from a program", t.Describe())
	case t.Type.IsQuantized():
		return 0, nil, fmt.Errorf("%s is in blocks: copy it to F32 first", t)
	case len(index) != len(t.Shape):
		return 0, nil, fmt.Errorf("%s has no index %v", t, index)
	}
	offset = t.Offset
	for axis, i := range index {
		if i < 0 || i >= t.Graph.Largest(t.Shape[axis]) {
			return 0, nil, fmt.Errorf("%s has no index %v", t, index)
		}
		offset += i * t.Strides[axis]
	}
	return t.Type.RowBytes(offset), make([]byte, t.Type.BlockBytes(), 4), nil
}
