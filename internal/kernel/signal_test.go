package kernel

import (
	"math"
	"math/rand/v2"
	"testing"
)

func TestFIR(t *testing.T) {
	eachSet(t, func(t *testing.T, s *Set, rng *rand.Rand) {
		for rows := 1; rows <= 19; rows++ {
			count, step, stride := 1+rng.IntN(40), 1+rng.IntN(2), rng.IntN(50)
			src := Rows{randomFloats(t, rng, (rows-1)*stride+(count-1)*step+1, 1), stride}
			taps := randomFloats(t, rng, count*FIRFilters, 1)
			got := Rows{guarded[float32](t, (rows-1)*20+FIRFilters), 20}
			twin := Rows{make([]float32, len(got.Data)), 20}
			s.FIR(got, src, rows, step, taps)
			Generic.FIR(twin, src, rows, step, taps)
			checkSameBits(t, "FIR", got.Data, twin.Data)

			r, f, want := rng.IntN(rows), rng.IntN(FIRFilters), 0.0
			for i := range count {
				want += float64(src.Data[r*stride+i*step]) * float64(taps[i*FIRFilters+f])
			}
			checkClose(t, "FIR", got.Data[r*20+f], want, 1e-5)
		}
	})
}

func TestLog(t *testing.T) {
	eachSet(t, func(t *testing.T, s *Set, rng *rand.Rand) {
		const floor = 1e-10
		src := randomFloats(t, rng, 1003, 15)
		for i, x := range src {
			src[i] = float32(math.Exp(float64(x)))
		}
		copy(src, []float32{0, -1, 1, math.Sqrt2, math.MaxFloat32})
		got, twin := guarded[float32](t, len(src)), make([]float32, len(src))
		s.Log(got, src, floor)
		Generic.Log(twin, src, floor)
		checkSameBits(t, "Log", got, twin)
		for i, x := range src {
			want := math.Log(max(float64(x), floor))
			checkClose(t, "Log", got[i], want, 2e-7*(1+math.Abs(want)))
		}
	})
}
