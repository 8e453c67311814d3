package kernel

import (
	"fmt"
	"math"
	"math/rand/v2"
	"testing"
)

func TestFunctions(t *testing.T) {
	type function = func(a, b float64) float64
	of := func(f func(float64) float64) function { return func(a, _ float64) float64 { return f(a) } }
	logistic := func(a float64) float64 { return 1 / (1 + math.Exp(-a)) }
	back := func(f func(float64) float64) function {
		return func(a, g float64) float64 { return g * (f(a+1e-5) - f(a-1e-5)) / 2e-5 }
	}
	choose := func(condition bool, a, b float64) float64 { return map[bool]float64{true: a, false: b}[condition] }
	inf := math.Inf(1)
	ends := []float64{0, 1e-42, -1e-42, 1e-9, 0.5, 88.5, 89, -95, 1e30, -1e30, inf, -inf, math.NaN()}
	finite := []float64{0, 1e-9, 0.5, 89, -95, 1e4, -1e4, math.NaN()}
	angles := []float64{0, 1e-9, math.Pi, math.Pi / 2, -355, 12345.678, -LargestAngle, math.NaN()}
	cases := map[Op]struct {
		truth    function
		special  []float64
		absolute float64 // beside a relative error of 1e-6
	}{
		Abs:           {of(math.Abs), ends, 0},
		Sqrt:          {of(math.Sqrt), ends, 0},
		Log:           {of(math.Log), ends, 0},
		Exp:           {of(math.Exp), ends, 1e-44},
		Sin:           {of(math.Sin), angles, 0},
		Cos:           {of(math.Cos), angles, 0},
		Tanh:          {of(math.Tanh), ends, 0},
		Sigmoid:       {of(logistic), ends, 1e-38},
		ReLU:          {func(a, _ float64) float64 { return max(a, 0) }, ends, 0},
		GELUQuick:     {func(a, _ float64) float64 { return a * logistic(1.702*a) }, finite, 1e-9},
		NotFinite:     {func(a, _ float64) float64 { return choose(a-a == 0, 0, 1) }, ends, 0},
		Maximum:       {func(a, b float64) float64 { return max(a, b) }, ends, 0},
		Minimum:       {func(a, b float64) float64 { return min(a, b) }, ends, 0},
		LeakyReLU:     {func(a, b float64) float64 { return choose(a > 0, a, a*b) }, ends, 1e-44},
		WherePositive: {func(a, b float64) float64 { return choose(b > 0, a, 0) }, ends, 0},
		SiLUBack:      {back(func(a float64) float64 { return a * logistic(a) }), finite, 2e-6},
		GELUBack: {back(func(a float64) float64 {
			return a / 2 * (1 + math.Tanh(math.Sqrt(2/math.Pi)*(a+0.044715*a*a*a)))
		}), finite, 3e-6},
		GELUExactBack: {back(func(a float64) float64 { return a / 2 * math.Erfc(-a/math.Sqrt2) }), finite, 3e-6},
	}
	if tested := len(cases) + len([]Op{ToInt, FromInt}); tested != len(twins)-int(Abs) {
		t.Fatalf("%d functions have a test", tested)
	}
	eachSet(t, func(t *testing.T, s *Set, rng *rand.Rand) {
		const n = 1000
		for op, c := range cases {
			a, b, got, twin := randomFloats(t, rng, n, 3), guarded[float32](t, n), guarded[float32](t, n), make([]float32, n)
			for i := range b {
				b[i] = 2*rng.Float32() - 1
			}
			for i, x := range c.special {
				a[i] = float32(x)
			}
			s.Map(op, Rows{Data: got}, Rows{Data: a}, Rows{Data: b}, 1, n)
			Generic.Map(op, Rows{Data: twin}, Rows{Data: a}, Rows{Data: b}, 1, n)
			for i, v := range got {
				what, truth := fmt.Sprintf("op %d of %g and %g", op, a[i], b[i]), c.truth(float64(a[i]), float64(b[i]))
				if math.IsNaN(truth) && v != v && twin[i] != twin[i] {
					continue
				}
				if checkSameBits(t, what, got[i:i+1], twin[i:i+1]); v != float32(truth) {
					checkClose(t, what, v, truth, min(1e-6*math.Abs(truth), 1e38)+c.absolute)
				}
			}
		}
	})
}

func TestIntegerConversions(t *testing.T) {
	floats := []float32{0, 0.9, -0.9, 2.5, -3.5, 1<<31 - 128, 1 << 31, -1 << 31, 1e20, -1e20, float32(math.Inf(1)), float32(math.NaN()), -float32(math.NaN()), 7, -7, 1e9}
	ints := []int32{0, 0, 0, 2, -3, 1<<31 - 128, math.MaxInt32, math.MinInt32, math.MaxInt32, math.MinInt32, math.MaxInt32, 0, 0, 7, -7, 1e9}
	eachSet(t, func(t *testing.T, s *Set, _ *rand.Rand) {
		words, back := Rows{Data: guarded[float32](t, len(ints))}, Rows{Data: guarded[float32](t, len(ints))}
		s.Map(ToInt, words, Rows{Data: floats}, Rows{Data: floats}, 1, len(ints))
		s.Map(FromInt, back, words, words, 1, len(ints))
		for i, want := range ints {
			if got := int32(math.Float32bits(words.Data[i])); got != want || back.Data[i] != float32(want) {
				t.Errorf("%g became %d and then %g, want %d", floats[i], got, back.Data[i], want)
			}
		}
	})
}
