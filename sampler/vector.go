package sampler

import "math"

// firstAbove returns the index of the first value that is NaN or greater than threshold, else len(x).
func firstAbove(x []float32, threshold float32) int {
	for i, v := range x {
		if v > threshold || v != v {
			return i
		}
	}
	return len(x)
}

// sumExp returns the sum of exp(x[i]-shift). A value of -Inf adds 0.
func sumExp(x []float32, shift float32) float32 {
	sum := 0.0
	for _, v := range x {
		sum += math.Exp(float64(v - shift))
	}
	return float32(sum)
}
