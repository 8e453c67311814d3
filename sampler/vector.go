package sampler

import "github.com/godwit/godwit/internal/kernel"

// firstAbove returns the index of the first value that is NaN or greater than threshold, else len(x).
func firstAbove(x []float32, threshold float32) int { return kernel.Default().FirstAbove(x, threshold) }

// sumExp returns the sum of exp(x[i]-shift). A value of -Inf adds 0.
func sumExp(x []float32, shift float32) float32 { return kernel.Default().Exp(nil, x, -shift) }
