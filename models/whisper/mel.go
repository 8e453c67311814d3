package whisper

import (
	"fmt"
	"math"

	"github.com/godwit/godwit/internal/kernel"
	"github.com/godwit/godwit/internal/spectrum"
)

const (
	// MelHop is the number of 16 kHz samples from one frame to the next.
	MelHop = spectrum.Hop
	// MelFrames is the number of frames in a 30 s window.
	MelFrames = 3000
	// MelMargin is how many samples a frame reaches to each side of its centre.
	MelMargin = spectrum.Size / 2
)

// A Mel turns 16 kHz samples into the log-mel frames that the encoder takes. It is safe for concurrent use.
type Mel struct {
	bands int
	bank  *spectrum.Bank
}

// NewMel returns the front end for 80 or 128 bands. The filters have the shape [bands, 201];
// nil gives those that Whisper was trained with.
func NewMel(bands int, filters []float32) (*Mel, error) {
	if bands != 80 && bands != 128 {
		return nil, fmt.Errorf("the model has %d mel bands; 80 and 128 are supported", bands)
	}
	if filters == nil {
		filters = slaneyFilters(bands)
	}
	if len(filters) != bands*spectrum.Bins {
		return nil, fmt.Errorf("the mel filters have %d values, and %d bands need %d", len(filters), bands, bands*spectrum.Bins)
	}
	for i, weight := range filters {
		if !(math.Abs(float64(weight)) <= 1) {
			return nil, fmt.Errorf("mel filter %d has a weight of %g", i/spectrum.Bins, weight)
		}
	}
	return &Mel{bands, spectrum.NewBank(filters)}, nil
}

// Window fills dst, of shape [MelFrames, bands]. Frame i is centred on samples[start+i*MelHop].
// Samples before the first are its reflection, and those after the last are zeros.
// Values are clamped at 80 dB below this window's loudest.
func (m *Mel) Window(dst, samples []float32, start int) {
	kernels := kernel.Default()
	dst = dst[:MelFrames*m.bands]
	m.bank.Power(dst, samples, start)
	kernels.Log(dst, dst, max(1e-10, 1e-8*kernels.Max(dst)))
	kernels.Affine(dst, dst, 4*math.Ln10, 1/(4*math.Ln10)) // (log10 x + 4) / 4
}

// slaneyFilters returns triangles of equal area from 0 to 8 kHz, evenly spaced on Slaney's
// mel scale, which is linear up to 1 kHz (15 mels) and logarithmic above.
func slaneyFilters(bands int) []float32 {
	const nyquist = 8000
	melsPerLog := 27 / math.Log(6.4)
	top := 15 + float64(melsPerLog*math.Log(nyquist/1000))
	corner := func(i int) float64 {
		mel := top * float64(i) / float64(bands+1)
		if mel < 15 {
			return mel * 1000 / 15
		}
		return 1000 * math.Exp((mel-15)/melsPerLog)
	}
	filters := make([]float32, bands*spectrum.Bins)
	for band := range bands {
		low, peak, high := corner(band), corner(band+1), min(corner(band+2), nyquist)
		for bin := range spectrum.Bins {
			hertz := float64(bin * nyquist / (spectrum.Bins - 1))
			if height := min((hertz-low)/(peak-low), (high-hertz)/(high-peak)); height > 1e-9 {
				filters[band*spectrum.Bins+bin] = float32(height * 2 / (high - low))
			}
		}
	}
	return filters
}
