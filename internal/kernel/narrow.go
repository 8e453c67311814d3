package kernel

import (
	"encoding/binary"
	"math"
	"unsafe"

	"github.com/x448/float16"
)

// Fields of a float32, and the values at which a half changes form.
const (
	signBit      = 1 << 31
	infBits      = 0x7f800000
	halfRebias   = (127 - 15) << 23
	halfMinBits  = 0x38800000 // the smallest normal half
	halfOverBits = 0x477ff000 // the smallest value that rounds to an infinite half

	// MaxHalf is the largest finite F16.
	MaxHalf = 65504
)

// Largest returns the largest magnitude in src, or NaN if it holds one.
func (s *Set) Largest(src []float32) float32 {
	var largest uint32 // magnitudes order as their bits do, with NaN on top
	whole := s.whole(len(src))
	if whole > 0 {
		largest = math.Float32bits(s.table.Largest(&src[0], whole))
	}
	for _, x := range src[whole:] {
		largest = max(largest, math.Float32bits(x)&^signBit)
	}
	return math.Float32frombits(largest)
}

func (f Format) floatBytes() int { return f.Layout().BlockBytes / floatGroup }

// bytesOfFloats is in the file's byte order on every CPU that has vector kernels.
func bytesOfFloats(x []float32) []byte {
	return unsafe.Slice((*byte)(unsafe.Pointer(unsafe.SliceData(x))), 4*len(x))
}

// encodeFloats gives the bytes of ggml's reference code.
func (s *Set) encodeFloats(f Format, dst []byte, src []float32) {
	dst = dst[:len(src)*f.floatBytes()]
	whole := s.whole(len(src))
	switch {
	case whole == 0:
	case f == F32:
		copy(dst, bytesOfFloats(src[:whole]))
	case math.Float32bits(s.Largest(src)) > infBits: // the instructions treat NaN otherwise
		whole = 0
	case f == F16:
		s.table.ToHalves((*uint16)(unsafe.Pointer(&dst[0])), &src[0], whole)
	default:
		s.table.ToBF16(&dst[0], &src[0], whole)
	}
	for i := whole; i < len(src); i++ {
		switch f {
		case F32:
			putFloat(dst[4*i:], src[i])
		case F16:
			putHalf(dst[2*i:], src[i])
		default:
			binary.LittleEndian.PutUint16(dst[2*i:], narrowToBF16(src[i]))
		}
	}
}

func putHalf(b []byte, x float32) { binary.LittleEndian.PutUint16(b, narrowToHalf(x)) }

func narrowToHalf(x float32) uint16 {
	bits := math.Float32bits(x)
	sign, magnitude := uint16(bits>>31<<15), bits&^signBit
	switch {
	case magnitude-halfMinBits < halfOverBits-halfMinBits: // normal: spare the call
		return sign | uint16(shiftToNearestEven(magnitude-halfRebias, 13))
	case magnitude > infBits: // ggml drops a NaN's payload
		return sign | 0x7e00
	}
	return float16.Fromfloat32(x).Bits()
}

func narrowToBF16(x float32) uint16 {
	bits := math.Float32bits(x)
	if bits&^signBit > infBits { // rounding could turn a NaN into Inf
		return uint16(bits>>16 | 0x40)
	}
	return uint16(shiftToNearestEven(bits, 16))
}

// shiftToNearestEven returns x / 2^n, rounded.
func shiftToNearestEven(x, n uint32) uint32 {
	return (x + 1<<(n-1) - 1 + x>>n&1) >> n
}

// encodeQ8 gives the bytes of ggml's reference code. At 8 bits a search gains nothing that shows.
func (s *Set) encodeQ8(dst []byte, src []float32) {
	blocks := len(src) / 32
	dst = dst[:34*blocks]
	if s.table != nil && blocks > 0 {
		s.table.ToQ8(&dst[0], &src[0], blocks)
		return
	}
	// Adding the float just under one half and truncating rounds halves away from zero, as C's roundf.
	const underHalfBits = 0x3effffff
	for ; len(dst) > 0; dst, src = dst[34:], src[32:] {
		scale := s.Largest(src[:32]) / 127
		putHalf(dst, scale)
		inverse := 1 / scale
		if inverse > math.MaxFloat32 { // a block of zeros or denormals
			inverse = 0
		}
		for i, x := range src[:32] {
			half := math.Float32frombits(math.Float32bits(x)&signBit | underHalfBits)
			dst[2+i] = byte(int32(float32(x*inverse) + half))
		}
	}
}
