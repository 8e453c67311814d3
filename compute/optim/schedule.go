package optim

import (
	"math"

	"github.com/godwit/godwit/compute"
)

// A Schedule multiplies the learning rate: by a line from 0 to 1 over the warm-up, and then by half a cosine
// down to the floor. It is Transformers' cosine schedule, so a warm-up's first step has a rate of 0.
// The zero value keeps the rate constant.
type Schedule struct {
	Warmup int
	Steps  int     // in all; 0 means that the rate doesn't fall
	Floor  float64 // as a share of the learning rate
}

// factor takes the number of steps so far.
func (s Schedule) factor(steps *compute.Tensor) *compute.Tensor {
	factor := steps.Graph.Constant(1)
	if s.Warmup > 0 {
		factor = steps.Scale(1/float32(s.Warmup)).Clamp(0, 1)
	}
	if s.Steps == 0 {
		return factor
	}
	angle := steps.Shift(-float32(s.Warmup)).Scale(math.Pi/float32(max(1, s.Steps-s.Warmup))).Clamp(0, math.Pi)
	return factor.Mul(angle.Cos().Shift(1).Scale(float32(1-s.Floor) / 2).Shift(float32(s.Floor)))
}
