package kernel

import "github.com/godwit/godwit/internal/kernel/asm"

// peakRounds keeps a call short, and its sums exact.
const peakRounds = 1 << 13

// PeakFloats multiplies and adds floats in registers for some microseconds, and returns how many pairs it took.
func (s *Set) PeakFloats() int {
	if s.table != nil {
		return int(s.table.PeakFloats(peakRounds))
	}
	return plainPeak[float32](1)
}

// PeakBytes is PeakFloats for int8, as a quantized matmul multiplies them.
func (s *Set) PeakBytes() int {
	if s.table != nil {
		return int(s.table.PeakBytes(peakRounds))
	}
	return plainPeak[int32](1)
}

//go:noinline
func plainPeak[T float32 | int32](one T) int {
	var a, b, c, d T
	for range peakRounds * asm.PeakChains / 4 {
		a, b, c, d = a*one+one, b*one+one, c*one+one, d*one+one
	}
	return int(a + b + c + d)
}

// Stream is Sum for floats that are not in the cache. It fetches a little past their end.
func (s *Set) Stream(x []float32) float32 {
	if whole := s.whole(len(x)); whole > 0 {
		return s.table.Stream(&x[0], whole) + s.Sum(x[whole:])
	}
	return s.Sum(x)
}
