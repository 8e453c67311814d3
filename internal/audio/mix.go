package audio

import (
	"math"

	"github.com/godwit/godwit/internal/kernel"
)

// A mixer averages channels. It inverts one that opposes the sum of those before it,
// as a miswired microphone's does, which would otherwise cancel the speech.
type mixer struct {
	channels []polarity
	products [runLength]float32
	started  bool
}

// A polarity holds a channel's recent sums of products, with itself and with the mix.
type polarity struct {
	inverted         bool
	own, mix, shared float64
}

func newMixer(channels int) *mixer { return &mixer{channels: make([]polarity, channels)} }

// mix takes a run of each channel, and overwrites them.
func (m *mixer) mix(run [][]float32) []float32 {
	const fade = SampleRate / 200 // samples over which a change of sign is spread, so that it doesn't click
	kernels, sum := kernel.Default(), run[0]
	for c := 1; c < len(run); c++ {
		p, samples, products := &m.channels[c], run[c], m.products[:len(sum)]
		kernels.Map(kernel.Mul, kernel.Rows{Data: products}, kernel.Rows{Data: sum}, kernel.Rows{Data: samples}, 1, len(sum))
		before := p.inverted
		p.update(kernels.SumSquares(samples, 0), kernels.SumSquares(sum, 0), kernels.Sum(products))
		if p.inverted != before && m.started {
			for i := range min(fade, len(samples)) {
				samples[i] *= float32(2*i-fade) / fade
			}
		}
		sign := float32(1)
		if p.inverted {
			sign = -1
		}
		kernels.Blend(sum, samples, 1, sign)
	}
	m.started = true
	kernels.Affine(sum, sum, 0, 1/float32(len(run)))
	return sum
}

func (p *polarity) update(own, mix, shared float32) {
	memory := 0.9 // about a second
	if math.Abs(float64(shared)) > 0.98*math.Sqrt(float64(own)*float64(mix)) {
		memory = 0 // this run alone leaves no doubt
	}
	p.own = math.FMA(memory, p.own, float64(own))
	p.mix = math.FMA(memory, p.mix, float64(mix))
	p.shared = math.FMA(memory, p.shared, float64(shared))
	if correlation := p.shared / math.Sqrt(p.own*p.mix); math.Abs(correlation) > 0.5 { // false for silence's NaN
		p.inverted = correlation < 0
	}
}
