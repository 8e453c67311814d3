package kernel

import (
	"math"

	"github.com/godwit/godwit/internal/kernel/asm"
)

// FIRFilters is how many filters FIR runs at once.
const FIRFilters = asm.FIRFilters

// FIR sets dst[r][f] to the sum over t of src[r][t*step] * taps[t][f], for taps of shape [count, FIRFilters].
// The rows of src may overlap. Every set gives the same bits, however the rows are cut up.
func (s *Set) FIR(dst, src Rows, rows, step int, taps []float32) {
	count := len(taps) / FIRFilters
	if rows == 0 {
		return
	}
	if count == 0 || step < 0 {
		panic("kernel: no taps, or a negative step")
	}
	dst.first(rows, FIRFilters)
	src.first(rows, (count-1)*step+1)
	if s.table == nil {
		fir(dst, src, rows, step, taps)
		return
	}
	run, height := s.table.FIRTile, s.table.FIRRows
	if rows < height {
		run, height = s.table.FIRRow, 1
	}
	for next := 0; next < rows; next += height {
		r := min(next, rows-height) // the last tile may repeat rows
		run(&dst.Data[r*dst.Stride], 4*dst.Stride, &src.Data[r*src.Stride], 4*src.Stride, 4*step, &taps[0], count)
	}
}

func fir(dst, src Rows, rows, step int, taps []float32) {
	for r := range rows {
		var sums [FIRFilters]float32
		for t := range len(taps) / FIRFilters {
			sample := src.Data[r*src.Stride+t*step]
			for f, weight := range taps[t*FIRFilters:][:FIRFilters] {
				sums[f] = fma(weight, sample, sums[f])
			}
		}
		copy(dst.Row(r, FIRFilters), sums[:])
	}
}

// Log sets dst to the natural logarithm of max(src, floor), for finite src and a positive, normal floor.
func (s *Set) Log(dst, src []float32, floor float32) {
	dst, whole := dst[:len(src)], s.whole(len(src))
	if whole > 0 {
		s.table.Log(&dst[0], &src[0], whole, floor)
	}
	for i := whole; i < len(src); i++ {
		dst[i] = log(max(src[i], floor))
	}
}

// log takes x as 2^n·m, with m within √½ to √2, and sums ln m = 2 artanh((m-1)/(m+1)).
func log(x float32) float32 {
	n := int32(math.Float32bits(x)-math.Float32bits(math.Sqrt2/2)) >> 23
	m := math.Float32frombits(math.Float32bits(x) - uint32(n)<<23)
	z := (m - 1) / (m + 1)
	sum := float32(2.0 / 7)
	for _, term := range [...]float32{2.0 / 5, 2.0 / 3, 2} {
		sum = fma(sum, z*z, term)
	}
	return fma(float32(n), math.Ln2, sum*z)
}
