package audio

import (
	"math"
	"math/rand/v2"
	"slices"
	"testing"
)

var rates = []int{1000, 6000, 8000, 8001, 11025, 12000, 15999, 22050, 22254, 24000, 32000, 44056, 44100, 48000, 96000, 192000, 767_999}

// middle leaves out the ends, where a tone starts and stops.
func middle(x []float32) []float32 { return x[len(x)/4 : len(x)*3/4] }

func TestResampledToneIsTheTone(t *testing.T) {
	for _, rate := range rates {
		want := 80.0
		if rate%25 != 0 {
			want = 55 // its phases are rounded
		}
		for _, share := range []float64{0.01, 0.2, 0.445} {
			wave := sine(share * float64(min(rate, SampleRate)))
			got := convertSamples(t, synthesize(1, rate, wave), rate, 1)
			if len(got) != SampleRate {
				t.Fatalf("a second at %d Hz gave %d samples", rate, len(got))
			}
			if db := agreement(middle(got), middle(synthesize(1, SampleRate, wave))); !(db > want) {
				t.Errorf("%d Hz, a tone at %g of the lower rate: agrees to %.1f dB", rate, share, db)
			}
		}
	}
}

func TestHighTonesDoNotAlias(t *testing.T) {
	for _, rate := range []int{22050, 44056, 44100, 48000, 192000} {
		for _, hertz := range []float64{8200, 9000, 0.49 * float64(rate)} {
			if db := 10 * math.Log10(2*power(middle(convertSamples(t, synthesize(1, rate, sine(hertz)), rate, 1)))); !(db < -80) {
				t.Errorf("%d Hz: a tone of %g Hz comes through at %.1f dB", rate, hertz, db)
			}
		}
	}
}

func TestResamplingIgnoresHowInputIsCut(t *testing.T) {
	rng := rand.New(rand.NewPCG(1, 2))
	source := noise(rng, 4, 0)
	for _, rate := range rates[:len(rates)-1] {
		samples := source[:2*(1+rng.IntN(min(rate, len(source)/2)))]
		resample := func(most int) [][]float32 {
			r := newResampler(rate, 2)
			for rest := samples; len(rest) > 0; {
				n := min(len(rest), 2*rng.IntN(most))
				r.write(rest[:n])
				rest = rest[n:]
			}
			r.finish()
			return r.take(math.MaxInt)
		}
		whole, cut := resample(1<<30), resample(50)
		if want := int(math.Ceil(float64(len(samples)/2) * SampleRate / float64(rate))); len(whole[0]) != want {
			t.Errorf("%d Hz: got %d samples, want %d", rate, len(whole[0]), want)
		}
		if !slices.Equal(whole[0], cut[0]) || !slices.Equal(whole[1], cut[1]) {
			t.Errorf("%d Hz: the outputs differ", rate)
		}
	}
}
