package quant

import (
	"encoding/binary"
	"fmt"
	"math"

	"github.com/x448/float16"
)

// Encode stores src in dst as F32, F16, BF16 or Q8_0, giving the same bytes as ggml's
// reference code. dst must be exactly t.RowBytes(len(src)) long.
//
// The float types keep NaN and Inf, and overflow to Inf. For Q8_0 a NaN, an Inf or a
// value too large for its scale (about 8 million) is an error.
func Encode(t Type, dst []byte, src []float32) error {
	if t != F32 && t != F16 && t != BF16 && t != Q8_0 {
		return fmt.Errorf("can't encode tensor type %s (supported: F32, F16, BF16, Q8_0)", t)
	}
	if err := t.checkSizes(len(src), len(dst)); err != nil {
		return err
	}
	switch t {
	case F32:
		encodeF32(dst, src)
	case F16:
		encodeF16(dst, src)
	case BF16:
		encodeBF16(dst, src)
	default:
		return encodeQ8(dst, src)
	}
	return nil
}

func encodeQ8(dst []byte, src []float32) error {
	// Adding the float just under one half and truncating rounds halves away from zero, as C's roundf.
	const underHalfBits = 0x3effffff
	for ; len(src) > 0; dst, src = dst[34:], src[32:] {
		values, codes := (*[32]float32)(src), (*[32]byte)(dst[2:])
		var largestBits uint32 // magnitudes order as their bits do, with NaN on top
		for _, x := range values {
			largestBits = max(largestBits, math.Float32bits(x)&^signBit)
		}
		largest := math.Float32frombits(largestBits)
		scale := largest / 127
		if math.Float32bits(scale) >= halfOverBits {
			return fmt.Errorf("a value of magnitude %v can't be stored as Q8_0", largest)
		}
		binary.LittleEndian.PutUint16(dst, float16.Fromfloat32(scale).Bits())
		inverse := 1 / scale
		if inverse > math.MaxFloat32 { // a block of zeros or denormals
			inverse = 0
		}
		for i, x := range values {
			half := math.Float32frombits(math.Float32bits(x)&signBit | underHalfBits)
			codes[i] = byte(int32(float32(x*inverse) + half))
		}
	}
	return nil
}
