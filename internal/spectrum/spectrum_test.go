package spectrum

import (
	"math"
	"math/cmplx"
	"math/rand/v2"
	"testing"
)

// plainPower is the definition.
func plainPower(samples []float32, centre, bin int) float64 {
	var sum complex128
	for n := range Size {
		at := centre - Size/2 + n
		if at = max(at, -at); at < len(samples) {
			window := (1 - math.Cos(2*math.Pi*float64(n)/Size)) / 2
			sum += cmplx.Rect(window*float64(samples[at]), -2*math.Pi*float64(n*bin)/Size)
		}
	}
	return real(sum)*real(sum) + imag(sum)*imag(sum)
}

func TestPowerIsTheFourierTransform(t *testing.T) {
	const bands, frames = 224, batch + 9 // a band for each bin, and a group with no weights
	weights := make([]float32, bands*Bins)
	for bin := range Bins {
		weights[bin*Bins+bin] = 1
	}
	bank, rng := NewBank(weights), rand.New(rand.NewPCG(1, 2))
	for _, c := range []struct{ length, start int }{{0, 0}, {1, 0}, {150, 0}, {5000, 77}, {9000, 1000}, {500, 600}, {500, 9000}} {
		samples, got := make([]float32, c.length), make([]float32, frames*bands)
		for i := range samples {
			samples[i] = float32(rng.NormFloat64())
		}
		for i := range got {
			got[i] = float32(math.NaN())
		}
		bank.Power(got, samples, c.start)
		for i := 0; i < len(got); i += 5 {
			want := 0.0
			if i%bands < Bins {
				want = plainPower(samples, c.start+i/bands*Hop, i%bands)
			}
			if !(math.Abs(float64(got[i])-want) <= 1e-4+1e-5*want) {
				t.Fatalf("%+v: frame %d, bin %d has power %g, want %g", c, i/bands, i%bands, got[i], want)
			}
		}
	}
}
