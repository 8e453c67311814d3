package kernel

import (
	"fmt"
	"math"
	"math/rand/v2"
	"slices"
	"testing"
	"unsafe"
)

func eachSetWithShorts(t *testing.T, test func(t *testing.T, s *Set, rng *rand.Rand)) {
	eachSet(t, func(t *testing.T, s *Set, rng *rand.Rand) {
		if !s.HasShorts() {
			t.Skip("the set has no int16 kernels")
		}
		test(t, s, rng)
	})
}

func TestRoundingToShorts(t *testing.T) {
	eachSetWithShorts(t, func(t *testing.T, s *Set, rng *rand.Rand) {
		for _, n := range lengths {
			x, got, twin := randomFloats(t, rng, n, 3), guarded[uint16](t, n), make([]uint16, n)
			s.ToShorts(got, x, 1000)
			for i, v := range got {
				checkClose(t, "ToShorts", float32(int16(v)), 1000*float64(x[i]), 0.501)
			}
			shift, total := 14.9-2*slices.Max(x), 0.0
			sum := s.ExpToShorts(got, x, 2, shift)
			for i, v := range got {
				want := math.Exp2(2*float64(x[i]) + float64(shift))
				checkClose(t, "ExpToShorts", float32(v), want, 0.5+1e-5*want)
				total += float64(v)
			}
			if Generic.ExpToShorts(twin, x, 2, shift); !slices.Equal(got, twin) || float64(sum) != total {
				t.Errorf("got %v with the sum %g, and the twin %v", got, sum, twin)
			}
		}
	})
}

func TestShortProductEqualsItsTwin(t *testing.T) {
	eachSetWithShorts(t, func(t *testing.T, s *Set, rng *rand.Rand) {
		for rows := 1; rows <= 13; rows++ {
			columns, depth := 16*(1+rng.IntN(6)), 1+rng.IntN(40)
			p := Product{
				C: Rows{randomFloats(t, rng, rows*columns, 1e6), columns}, A: Rows{guarded[float32](t, rows*depth), depth},
				B: guarded[uint16](t, 2*depth*columns), BStride: 2 * columns,
				Rows: rows, Columns: columns, Depth: depth, Accumulate: rows%2 == 0, Shorts: true,
			}
			for _, shorts := range [][]uint16{p.B, unsafe.Slice((*uint16)(unsafe.Pointer(&p.A.Data[0])), 2*len(p.A.Data))} {
				Generic.ToShorts(shorts, randomFloats(t, rng, len(shorts), 1), 3000)
			}
			twin := p
			twin.C.Data = slices.Clone(p.C.Data)
			s.Multiply(&p)
			Generic.Multiply(&twin)
			checkSameBits(t, fmt.Sprint(rows, columns, depth), p.C.Data, twin.C.Data)
		}
	})
}
