package quant

import (
	"encoding/binary"
	"math"

	"github.com/x448/float16"
)

// Fields of a float32, and the values at which a half changes form.
const (
	signBit      = 1 << 31
	infBits      = 0x7f800000
	halfRebias   = (127 - 15) << 23
	halfMinBits  = 0x38800000 // the smallest normal half
	halfOverBits = 0x477ff000 // the smallest value that rounds to an infinite half
)

func encodeF32(dst []byte, src []float32) {
	for i, x := range src {
		binary.LittleEndian.PutUint32(dst[4*i:], math.Float32bits(x))
	}
}

func encodeF16(dst []byte, src []float32) {
	for i, x := range src {
		bits := math.Float32bits(x)
		sign, magnitude := uint16(bits>>31<<15), bits&^signBit
		var h uint16
		switch {
		case magnitude-halfMinBits < halfOverBits-halfMinBits: // normal: spare the call
			h = sign | uint16(shiftToNearestEven(magnitude-halfRebias, 13))
		case magnitude > infBits: // ggml drops a NaN's payload
			h = sign | 0x7e00
		default:
			h = float16.Fromfloat32(x).Bits()
		}
		binary.LittleEndian.PutUint16(dst[2*i:], h)
	}
}

func encodeBF16(dst []byte, src []float32) {
	for i, x := range src {
		bits := math.Float32bits(x)
		h := shiftToNearestEven(bits, 16)
		if bits&^signBit > infBits { // rounding could turn a NaN into Inf
			h = bits>>16 | 0x40
		}
		binary.LittleEndian.PutUint16(dst[2*i:], uint16(h))
	}
}

// shiftToNearestEven returns x / 2^n, rounded.
func shiftToNearestEven(x, n uint32) uint32 {
	return (x + 1<<(n-1) - 1 + x>>n&1) >> n
}
