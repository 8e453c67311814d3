package kernel

import (
	"math"
	"math/rand/v2"
	"slices"
	"testing"
)

func TestPackedValuesInterleave(t *testing.T) {
	eachSet(t, func(t *testing.T, s *Set, rng *rand.Rand) {
		const rows, columns = 6, 48
		x, units := Rows{randomFloats(t, rng, rows*columns, 3), columns}, guarded[float32](t, rows)
		packed, pairs := guarded[float32](t, rows*columns/2), guarded[float32](t, rows*columns/2)
		s.PackValues(Rows{packed, columns / 2}, units, x, columns)
		s.Interleave(pairs, packed, columns)
		for r, unit := range units {
			checkClose(t, "the largest code", Generic.Largest(x.Row(r, columns))/unit, LargestValue, 0.01)
			for c, want := range x.Row(r, columns) {
				checkClose(t, "a code", float32(int16(shortsOf(pairs)[(r/2*columns+c)*2+r%2])), float64(want/unit), 0.501)
			}
		}
		x.Data[50] = float32(math.NaN())
		for _, pack := range []func(Rows, []float32, Rows, int){s.PackRows, s.PackValues} {
			if pack(Rows{packed, columns / 2}, units, x, columns); !math.IsNaN(float64(units[1])) {
				t.Errorf("a row with a NaN has the unit %g", units[1])
			}
		}
	})
}

func TestWeigh(t *testing.T) {
	eachSet(t, func(t *testing.T, s *Set, rng *rand.Rand) {
		const pages, keys = 3, 3 * WeighedKeys
		scores, valueUnits, units := randomFloats(t, rng, keys, 6), guarded[float32](t, keys), Rows{guarded[float32](t, 2*pages-1), 2}
		for i := range scores {
			if valueUnits[i] = rng.Float32(); i >= keys-WeighedKeys-5 {
				scores[i] = float32(math.Inf(-1))
			}
		}
		given, twin, shift, total := slices.Clone(scores), slices.Clone(scores), -slices.Max(scores), 0.0
		sum := s.Weigh(scores, valueUnits, units, shift)
		for i, code := range shortsOf(scores)[:keys] {
			weight, unit := math.Exp2(float64(given[i]+shift)), float64(units.Data[i/WeighedKeys*2])
			checkClose(t, "a weight", float32(code), weight*float64(valueUnits[i])/unit, 0.55)
			total += weight
		}
		checkClose(t, "the sum", sum, total, 1e-5*total)
		Generic.Weigh(twin, valueUnits, Rows{make([]float32, pages), 1}, shift)
		if codes := shortsOf(scores)[:keys]; !slices.Equal(codes, shortsOf(twin)[:keys]) || slices.Max(codes) != LargestWeight {
			t.Errorf("got %v, and the twin %v", codes, shortsOf(twin)[:keys])
		}
		given[70] = float32(math.NaN())
		if sum := s.Weigh(given, valueUnits, units, shift); !math.IsNaN(float64(sum)) {
			t.Errorf("with a NaN the sum is %g", sum)
		}
	})
}
