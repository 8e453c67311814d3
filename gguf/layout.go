package gguf

import (
	"math"

	"github.com/godwit/godwit/internal/shape"
	"github.com/godwit/godwit/quant"
)

// Rules that the reader and the writer share.
const (
	magic            = "GGUF"
	alignmentKey     = "general.alignment"
	defaultAlignment = 32

	maxEntries    = 1 << 20 // keys in a file, and tensors
	maxNameBytes  = 1<<16 - 1
	maxValueBytes = 1 << 30
	maxDimensions = 4
	maxNesting    = 16 // of arrays
	maxOffset     = math.MaxInt / 2
)

// A Tensor is a named array of values.
type Tensor struct {
	Name string
	Type quant.Type
	// Shape is in NumPy's order: the last dimension is a row. The file stores the reverse.
	Shape []int
	// Data points into the file, and must not be written to or used after [File.Close].
	// It has the file's alignment, usually 32. It is nil if Type is an unknown or removed id.
	Data []byte
}

// size checks the shape against the type and returns the bytes of data: 0 for an unknown type.
func (t *Tensor) size() (int, error) {
	if len(t.Shape) > maxDimensions {
		return 0, invalidf("tensor %q has %d dimensions; the limit is %d", t.Name, len(t.Shape), maxDimensions)
	}
	values, ok := shape.Values(t.Shape)
	if !ok {
		return 0, invalidf("tensor %q has the impossible shape %v", t.Name, t.Shape)
	}
	row := shape.RowSize(t.Shape)
	if block := t.Type.BlockSize(); block != 0 && row%block != 0 {
		return 0, invalidf("tensor %q has rows of %d values, which are not whole %s blocks of %d", t.Name, row, t.Type, block)
	}
	return t.Type.RowBytes(values), nil
}

func alignmentOf(meta *Metadata) (int, error) {
	v, ok := meta.Get(alignmentKey)
	if !ok {
		return defaultAlignment, nil
	}
	if v.scalar && v.elem == typeUint32 {
		if n := v.bits(0); n != 0 && (n%8 == 0 || 8%n == 0) && n <= maxValueBytes { // llama.cpp takes 1, 2 and 4 too
			return int(n), nil
		}
	}
	return 0, invalidf("%s is %s (%s); it must be a uint32 multiple of 8", alignmentKey, v, v.Type())
}

// padding returns the bytes from offset to the next multiple of alignment.
func padding(offset, alignment int) int { return (alignment - offset%alignment) % alignment }
