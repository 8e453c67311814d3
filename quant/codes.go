package quant

import (
	"errors"
	"fmt"
	"slices"

	"github.com/godwit/godwit/internal/kernel"
)

// GroupSize returns the number of values that share a scale, or 0 if t is not a decodable block type.
func (t Type) GroupSize() int {
	if !t.IsQuantized() {
		return 0
	}
	return kernel.Format(t).Layout().GroupValues
}

// Levels returns what the codes of an encodable block type stand for, in ascending order, or else nil.
// With g = i / GroupSize, and the scales and minimums that [ReadScales] gives,
//
//	value[i] = scales[g]*levels[codes[i]] - mins[g]
func (t Type) Levels() []int8 {
	if !t.IsQuantized() || !t.isEncodable() {
		return nil
	}
	return kernel.Format(t).Levels()
}

// ReadScales gives the scale and the minimum of each group in blocks. A scale may be negative or zero.
func ReadScales(t Type, scales, mins []float32, blocks []byte) error {
	size := t.GroupSize()
	if size == 0 {
		return fmt.Errorf("can't read the scales of tensor type %s", t)
	}
	if err := errors.Join(t.checkSizes(len(scales)*size, len(blocks)), t.checkSizes(len(mins)*size, len(blocks))); err != nil {
		return err
	}
	var b kernel.Block
	for groups := t.BlockSize() / size; len(blocks) > 0; blocks = blocks[t.BlockBytes():] {
		b.Unpack(kernel.Format(t), blocks)
		scales, mins = scales[copy(scales, b.Scales[:groups]):], mins[copy(mins, b.Mins[:groups]):]
	}
	return nil
}

// WriteCodes replaces the codes in blocks, and keeps their scales. It is for a caller that rounds
// in its own way. Each code is an index into [Type.Levels].
func WriteCodes(t Type, blocks []byte, codes []uint8) error {
	levels := len(t.Levels())
	if levels == 0 {
		return fmt.Errorf("can't write the codes of tensor type %s", t)
	}
	if err := t.checkSizes(len(codes), len(blocks)); err != nil {
		return err
	}
	if len(codes) > 0 && int(slices.Max(codes)) >= levels {
		return fmt.Errorf("code %d is beyond the %d levels of %s", slices.Max(codes), levels, t)
	}
	kernel.PackCodes(kernel.Format(t), blocks, codes)
	return nil
}
