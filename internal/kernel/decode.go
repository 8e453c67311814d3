package kernel

import (
	"encoding/binary"
	"math"

	"github.com/x448/float16"
)

// Decode expands len(dst) values from src, to the same bits as ggml does.
func Decode(f Format, dst []float32, src []byte) { Default().decode(f, dst, src) }

func (s *Set) decode(f Format, dst []float32, src []byte) {
	if whole := s.whole(len(dst)); whole > 0 && f.Layout().IsFloat() {
		size := whole * f.floatBytes()
		s.widen(f, dst[:whole], src[:size])
		dst, src = dst[whole:], src[size:]
	}
	switch f {
	case F32:
		for i := range dst {
			dst[i] = floatAt(src[4*i:])
		}
	case F16:
		for i := range dst {
			dst[i] = halfAt(src[2*i:])
		}
	case BF16:
		for i := range dst {
			dst[i] = math.Float32frombits(uint32(binary.LittleEndian.Uint16(src[2*i:])) << 16)
		}
	default:
		decodeBlocks(f, dst, src)
	}
}

// widen decodes whole vectors of floats.
func (s *Set) widen(f Format, dst []float32, src []byte) {
	switch f {
	case F32:
		copy(bytesOfFloats(dst), src)
	case F16:
		s.table.FromF16(&dst[0], &src[0], len(dst))
	case BF16:
		s.table.FromBF16(&dst[0], &src[0], len(dst))
	}
}

func decodeBlocks(f Format, dst []float32, src []byte) {
	l := f.Layout()
	var b Block
	for ; len(dst) > 0; src = src[l.BlockBytes:] {
		b.Unpack(f, src)
		for g := range l.BlockValues / l.GroupValues {
			scale, minimum := b.Scales[g], b.Mins[g]
			out := dst[:l.GroupValues]
			for i, code := range b.Codes[g*l.GroupValues:][:l.GroupValues] {
				out[i] = float32(scale*float32(code)) - minimum
			}
			dst = dst[l.GroupValues:]
		}
	}
}

func floatAt(b []byte) float32 { return math.Float32frombits(binary.LittleEndian.Uint32(b)) }

func putFloat(b []byte, x float32) { binary.LittleEndian.PutUint32(b, math.Float32bits(x)) }

func halfAt(b []byte) float32 { return widenHalf(binary.LittleEndian.Uint16(b)) }

func widenHalf(h uint16) float32 {
	if magnitude := uint32(h & 0x7fff); magnitude-0x0400 < 0x7c00-0x0400 { // normal: spare the call
		return math.Float32frombits(uint32(h>>15)<<31 | (magnitude<<13 + (127-15)<<23))
	}
	return float16.Frombits(h).Float32()
}
