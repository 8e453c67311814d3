// Package shape measures tensor shapes that come from untrusted files.
package shape

import "math"

// maxValues leaves room to multiply by the size of a value and add an offset.
const maxValues = math.MaxInt / 32

// Values returns the product of the dimensions. ok is false if one is negative or the product is absurd.
func Values(shape []int) (values int, ok bool) {
	values = 1
	bound := 1 // like values, but a zero can't hide a huge dimension
	for _, n := range shape {
		if n < 0 || n > maxValues/bound {
			return 0, false
		}
		values, bound = values*n, bound*max(n, 1)
	}
	return values, true
}

// RowSize returns the last dimension, or 1 for a scalar.
func RowSize(shape []int) int {
	if len(shape) == 0 {
		return 1
	}
	return shape[len(shape)-1]
}
