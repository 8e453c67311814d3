package kernel

import (
	"math/rand/v2"
	"slices"
	"testing"
)

func TestDeltaStepEqualsItsTwin(t *testing.T) {
	eachSet(t, func(t *testing.T, s *Set, rng *rand.Rand) {
		for _, depth := range []int{1, 37, 128} {
			d := &Delta{randomFloats(t, rng, depth, 1), randomFloats(t, rng, depth, 1), 0.9, 0.3, -0.7}
			state, value, out := randomFloats(t, rng, depth*DeltaColumns, 1), randomFloats(t, rng, DeltaColumns, 1), guarded[float32](t, DeltaColumns)
			twinState, twinOut := slices.Clone(state), make([]float32, DeltaColumns)
			s.DeltaStep(out, state, state, value, d)
			Generic.DeltaStep(twinOut, twinState, twinState, value, d)
			checkSameBits(t, "the state", state, twinState)
			checkSameBits(t, "the result", out, twinOut)
		}
	})
}
