package kernel

import (
	"bytes"
	"math"
	"math/rand/v2"
	"testing"
)

func encodableFormats() (formats []Format) {
	for f := range Format(len(layouts)) {
		if f.CanEncode() {
			formats = append(formats, f)
		}
	}
	return formats
}

// awkwardWeights has runs of every kind that a search might trip on, among ordinary ones of many sizes.
func awkwardWeights(t testing.TB, rng *rand.Rand, n int) []float32 {
	kinds := []func(size float64) float64{
		func(size float64) float64 { return size * rng.NormFloat64() },
		func(size float64) float64 { return size * rng.NormFloat64() / (rng.Float64() + 0.01) },
		func(size float64) float64 { return size * (100 + rng.NormFloat64()) },
		func(size float64) float64 { return -size * rng.Float64() },
		func(size float64) float64 { return size * float64(rng.IntN(255)-127) / 2 }, // ties
		func(size float64) float64 { return size * float64(rng.IntN(20)/19) },
		func(size float64) float64 { return size },
		func(size float64) float64 { return -size },
		func(float64) float64 { return math.Copysign(0, rng.NormFloat64()) },
	}
	sizes := []float64{1e-44, 1e-38, 1e-20, 1e-15, 1e-9, 1e-6, 1e-4, 0.02, 0.02, 1, 1, 3000, 1e5}
	x := guarded[float32](t, n)
	for i := 0; i < n; {
		kind, size := kinds[rng.IntN(len(kinds))], sizes[rng.IntN(len(sizes))]
		for end := min(i+16<<rng.IntN(6), n); i < end; i++ {
			x[i] = float32(min(max(kind(size), -MaxHalf), MaxHalf))
		}
	}
	return x
}

func TestEncodeIsTheSameOnEverySet(t *testing.T) {
	for _, f := range encodableFormats() {
		t.Run(f.Layout().Name, func(t *testing.T) {
			l, rng := f.Layout(), rand.New(rand.NewPCG(3, 4))
			for _, c := range []struct{ values, columns int }{{256, 0}, {3 * 8192, 0}, {23 * 768, 768}, {5 * 2304, 2304}, {l.BlockValues, l.BlockValues}} {
				src, importance := awkwardWeights(t, rng, c.values), awkwardWeights(t, rng, c.columns)
				for i, x := range importance {
					importance[i] = x * x
				}
				size := c.values / l.BlockValues * l.BlockBytes
				want, decoded := make([]byte, size), make([]float32, c.values)
				Generic.Encode(f, want, src, importance, c.columns == 768)
				Generic.decode(f, decoded, want)
				if largest := Generic.Largest(decoded); !(largest < 4*MaxHalf) {
					t.Fatalf("%+v: a value decodes to a magnitude of %g", c, largest)
				}
				for _, s := range nativeSets() {
					got, floats := guarded[byte](t, size), guarded[float32](t, c.values)
					s.Encode(f, got, src, importance, c.columns == 768)
					for i := 0; i < size; i += l.BlockBytes {
						if got, want := got[i:][:l.BlockBytes], want[i:][:l.BlockBytes]; !bytes.Equal(got, want) {
							t.Fatalf("%s, %+v: block %d is\n% x, and the twin's is\n% x", s.Name, c, i/l.BlockBytes, got, want)
						}
					}
					s.decode(f, floats, got)
					checkSameBits(t, s.Name+" decode", floats, decoded)
				}
			}
		})
	}
}

func TestLargestFindsNaNAndInfAnywhere(t *testing.T) {
	eachSet(t, func(t *testing.T, s *Set, rng *rand.Rand) {
		for _, bad := range []float64{math.NaN(), math.Inf(-1), -77} {
			for i := range 91 {
				x := randomFloats(t, rng, 91, 1)
				x[i] = float32(bad)
				if got := float64(s.Largest(x)); got != -bad && !(math.IsNaN(got) && math.IsNaN(bad)) {
					t.Fatalf("got %g with %g at %d", got, bad, i)
				}
			}
		}
	})
}

func TestWeightedSquares(t *testing.T) {
	eachSet(t, func(t *testing.T, s *Set, rng *rand.Rand) {
		for _, n := range []int{0, 14, 16, 100, 2048} {
			x, weights, want := randomFloats(t, rng, n, 1), randomFloats(t, rng, n, 1), 0.0
			for i := range x {
				want += float64(x[i]) * float64(x[i]) * float64(weights[i])
			}
			got := s.WeightedSquares(x, weights)
			checkClose(t, "sum", got, want, 1e-3)
			checkSameBits(t, "sum", []float32{got}, []float32{Generic.WeightedSquares(x, weights)})
		}
	})
}

func BenchmarkEncode(b *testing.B) {
	src := randomFloats(b, rand.New(rand.NewPCG(1, 2)), 1<<14, 0.02)
	dst := make([]byte, 4*len(src))
	for _, f := range encodableFormats() {
		b.Run(f.Layout().Name, func(b *testing.B) {
			for b.Loop() {
				Default().Encode(f, dst, src, nil, false)
			}
			b.ReportMetric(float64(b.Elapsed().Nanoseconds())/float64(b.N*len(src)), "ns/value")
		})
	}
}
