package kernel

import (
	"fmt"
	"math"
	"math/rand/v2"
	"slices"
	"testing"
)

var lengths = []int{2, 16, 30, 64, 150}

func TestMap(t *testing.T) {
	silu := func(a float64) float64 { return a / (1 + math.Exp(-a)) }
	exact := map[Op]func(a, b float64) float64{
		Copy: func(a, _ float64) float64 { return a },
		SiLU: func(a, _ float64) float64 { return silu(a) },
		GELU: func(a, _ float64) float64 {
			return a / 2 * (1 + math.Tanh(math.Sqrt(2/math.Pi)*(a+0.044715*a*a*a)))
		},
		GELUExact: func(a, _ float64) float64 { return a / 2 * math.Erfc(-a/math.Sqrt2) },
		Add:       func(a, b float64) float64 { return a + b },
		Sub:       func(a, b float64) float64 { return a - b },
		Mul:       func(a, b float64) float64 { return a * b },
		Div:       func(a, b float64) float64 { return a / b },
		SwiGLU:    func(a, b float64) float64 { return silu(a) * b },
	}
	eachSet(t, func(t *testing.T, s *Set, rng *rand.Rand) {
		for op := range SwiGLU + 1 { // TestFunctions has the rest
			for _, n := range lengths {
				a, b := Rows{randomFloats(t, rng, 2*n+3, 4), n + 3}, Rows{randomFloats(t, rng, n, 4), 0}
				a.Data[0], a.Data[1] = 500, -500
				got, want := guarded[float32](t, 2*n), make([]float32, 2*n)
				s.Map(op, Rows{got, n}, a, b, 2, n)
				Generic.Map(op, Rows{want, n}, a, b, 2, n)
				what := fmt.Sprintf("op %d on %d", op, n)
				checkSameBits(t, what, got, want)
				for i, v := range got {
					truth := exact[op](float64(a.Row(i/n, n)[i%n]), float64(b.Data[i%n]))
					checkClose(t, what, v, truth, 1e-6*math.Abs(truth)+1e-7)
				}
				a.Data[0] = float32(math.NaN())
				if s.Map(op, Rows{got, n}, a, b, 1, n); got[0] == got[0] {
					t.Fatalf("%s: NaN became %g", what, got[0])
				}
			}
		}
	})
}

func TestVectorKernelsEqualTheirTwins(t *testing.T) {
	kernels := map[string]func(s *Set, dst, x, y, z []float32){
		"Affine": func(s *Set, dst, x, _, _ []float32) { s.Affine(dst, x, 0.3, -1.7) },
		"Blend":  func(s *Set, dst, x, _, _ []float32) { s.Blend(dst, x, 0.3, -1.7) },
		"Rotate": func(s *Set, dst, x, y, z []float32) { s.Rotate(dst, x, y, z, 1) },
		"Exp":    func(s *Set, dst, x, _, _ []float32) { s.Exp(dst, x, -3) },
		"ToHalves": func(s *Set, dst, x, _, _ []float32) {
			halves := guarded[uint16](t, len(x))
			s.ToHalves(halves, x)
			for i, h := range halves {
				dst[i] = float32(h)
			}
		},
	}
	eachSet(t, func(t *testing.T, s *Set, rng *rand.Rand) {
		for _, n := range lengths {
			x, y, z := randomFloats(t, rng, n, 20), randomFloats(t, rng, n, 1), randomFloats(t, rng, n, 1)
			for name, kernel := range kernels {
				got, want := guarded[float32](t, n), slices.Clone(y)
				copy(got, y)
				kernel(s, got, x, y, z)
				kernel(Generic, want, x, y, z)
				checkSameBits(t, name, got, want)
			}
		}
	})
}

func TestReductions(t *testing.T) {
	eachSet(t, func(t *testing.T, s *Set, rng *rand.Rand) {
		for _, n := range lengths {
			x := randomFloats(t, rng, n, 2)
			var sum, squares, exps float64
			for _, v := range x {
				shifted := float64(v) - 1
				sum, squares, exps = sum+float64(v), squares+shifted*shifted, exps+math.Exp(shifted)
			}
			checkClose(t, "Sum", s.Sum(x), sum, 1e-4)
			checkClose(t, "SumSquares", s.SumSquares(x, -1), squares, 1e-6*squares)
			checkClose(t, "Exp", s.Exp(nil, x, -1), exps, 1e-6*exps)
			checkClose(t, "Max", s.Max(x), float64(slices.Max(x)), 0)
			checkClose(t, "Exp of -Inf", s.Exp(nil, x, float32(math.Inf(-1))), 0, 0)
			if got := s.FirstAbove(x, slices.Max(x)); got != n {
				t.Errorf("FirstAbove found %d of %d above the largest", got, n)
			}
			for i := n - 1; i >= 0; i-- {
				x[i] = []float32{100, float32(math.NaN())}[i%2]
				if got := s.FirstAbove(x, 99); got != i {
					t.Fatalf("FirstAbove gave %d, want %d", got, i)
				}
			}
		}
	})
}
