package kernel

import "math"

// The sums here have one order for a given set and length, and another for another set.

// Sum returns the sum of x.
func (s *Set) Sum(x []float32) float32 {
	sum, whole := 0.0, s.whole(len(x))
	if whole > 0 {
		sum = float64(s.table.Sum(&x[0], whole))
	}
	for _, v := range x[whole:] {
		sum += float64(v)
	}
	return float32(sum)
}

// SumSquares returns the sum of (x + shift)².
func (s *Set) SumSquares(x []float32, shift float32) float32 {
	sum, whole := 0.0, s.whole(len(x))
	if whole > 0 {
		sum = float64(s.table.SumSquares(&x[0], whole, shift))
	}
	for _, v := range x[whole:] {
		sum += float64(v+shift) * float64(v+shift)
	}
	return float32(sum)
}

// Max returns the largest of x, or -Inf if it is empty. With a NaN in x the result means nothing.
func (s *Set) Max(x []float32) float32 {
	largest, whole := float32(math.Inf(-1)), s.whole(len(x))
	if whole > 0 {
		largest = s.table.Max(&x[0], whole)
	}
	for _, v := range x[whole:] {
		largest = max(largest, v)
	}
	return largest
}

// Exp sets dst to e^(src + shift) and returns its sum. A nil dst asks for the sum alone.
// Exponents are clamped at 88; from -88 down the result is 0.
func (s *Set) Exp(dst, src []float32, shift float32) float32 {
	sum, whole := 0.0, s.whole(len(src))
	switch {
	case whole > 0 && dst == nil:
		sum = float64(s.table.SumExp(&src[0], whole, shift))
	case whole > 0:
		sum = float64(s.table.Exp(&dst[:whole][0], &src[0], whole, shift))
	}
	for i := whole; i < len(src); i++ {
		term := exp(src[i] + shift)
		if dst != nil {
			dst[i] = term
		}
		sum += float64(term)
	}
	return float32(sum)
}

// FirstAbove returns the index of the first value that is NaN or greater than limit, or len(x).
func (s *Set) FirstAbove(x []float32, limit float32) int {
	i := 0
	if s.whole(len(x)) > 0 {
		i = len(x) - s.table.SkipBelow(&x[0], len(x), limit)
	}
	for i < len(x) && x[i] <= limit {
		i++
	}
	return i
}
