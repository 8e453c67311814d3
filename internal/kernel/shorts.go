package kernel

import (
	"math"
	"unsafe"
)

// PackRows rounds a row of src for each unit to pairs of int16, and sets the units so that any two rows' product fits an int32.
func (s *Set) PackRows(dst Rows, units []float32, src Rows, depth int) {
	s.roundRows(dst, units, src, depth, true, shortLength)
}

// PackValues is PackRows with the units in which each row's largest magnitude is [LargestValue].
func (s *Set) PackValues(dst Rows, units []float32, src Rows, depth int) {
	s.roundRows(dst, units, src, depth, false, LargestValue)
}

func (s *Set) roundRows(dst Rows, units []float32, src Rows, depth int, byLength bool, top float32) {
	to, from := dst.first(len(units), (depth+1)/2), src.first(len(units), depth)
	if s.whole(depth) == depth {
		round := s.table.RoundByLargest
		if byLength {
			round = s.table.RoundByLength
		}
		round(to, 4*dst.Stride, &units[0], from, 4*src.Stride, len(units), depth, top)
		return
	}
	for r := range units {
		x, pairs := src.Row(r, depth), dst.Row(r, (depth+1)/2)
		size := s.Largest(x)
		if byLength {
			size = sqrt(s.SumSquares(x, 0))
		}
		units[r], pairs[len(pairs)-1] = max(size, 1e-19)/top, 0
		toShorts(shortsOf(pairs), x, 1/units[r])
	}
}

func toShorts(dst []uint16, src []float32, scale float32) {
	for i, x := range src {
		dst[i] = uint16(int16(roundToEven(mul(x, scale))))
	}
}

// Interleave makes each two rows of src, which have this many int16, into one row of pairs. The columns are a multiple of ProductColumns.
func (s *Set) Interleave(dst, src []float32, columns int) {
	if dst = dst[:len(src)]; len(src) > 0 && s.whole(columns) == columns {
		s.table.Interleave(&dst[0], &src[0], 2*columns, len(src)/columns, columns)
		return
	}
	for i := range 2 * len(src) {
		row, column := i/columns, i%columns
		shortsOf(dst)[(row/2*columns+column)*2+row%2] = shortsOf(src)[i]
	}
}

const (
	// WeighedKeys is how many of attention's weights share a unit.
	WeighedKeys = 64
	// LargestWeight and LargestValue bound the int16 of attention's second product, so that WeighedKeys of their products fit an int32.
	LargestWeight, LargestValue = 8191, 4095
)

// Weigh turns a row of scores into the weights 2^(score + shift), none of which may be over 1, and returns their sum.
// Over the start of the scores it leaves each weight times its value's unit, as an int16. Each WeighedKeys of
// these have a unit of their own, which goes to the next row of units. A NaN reaches the sum or a unit.
func (s *Set) Weigh(scores, valueUnits []float32, units Rows, shift float32) float32 {
	const step = 1.0 / LargestWeight
	pages, valueUnits := len(scores)/WeighedKeys, valueUnits[:len(scores)]
	if first := units.first(pages, 1); s.table != nil {
		return s.table.Weigh(&scores[0], &valueUnits[0], first, 4*units.Stride, pages, shift, step)
	}
	codes, sum := shortsOf(scores), 0.0
	for page := range pages {
		var weights [WeighedKeys]float32
		for i := range weights {
			weight := shortPower(scores[page*WeighedKeys+i] + shift)
			weights[i], sum = weight*valueUnits[page*WeighedKeys+i], sum+float64(weight)
		}
		unit := max(s.Largest(weights[:]), 1e-30) * step
		units.Data[page*units.Stride] = unit
		toShorts(codes[page*WeighedKeys:], weights[:], 1/unit)
	}
	return float32(sum)
}

func shortPower(x float32) float32 {
	const rounder = 3<<22 + 127 // adding it leaves the nearest integer, with the exponent's bias, in the low bits
	x = max(x, -127)
	rounded := x + rounder
	rest, sum := x-(rounded-rounder), float32(0.0095701)
	for _, term := range [...]float32{0.0559179, 0.2402474, 0.6931218, 0.9999993} {
		sum = fma(sum, rest, term)
	}
	return float32(sum * math.Float32frombits(math.Float32bits(rounded)<<23))
}

func shortsOf(pairs []float32) []uint16 {
	return unsafe.Slice((*uint16)(unsafe.Pointer(&pairs[0])), 2*len(pairs))
}
