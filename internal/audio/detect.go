package audio

import (
	"math"
	"slices"
	"sync"

	"github.com/godwit/godwit/internal/spectrum"
)

// A Span is the samples from Start up to End.
type Span struct{ Start, End int }

// Speech is told from silence, noise and tones by how long its sounds last, and not by its level.
// In some band a syllable rises and falls within a quarter of a second. A click is over sooner,
// and noise, hum and ringing hold their level for longer. Lengths count frames of 10 ms.
const (
	detectorBands = 16
	smoothFrames  = 5
	clickFrames   = 8   // sounds that are shorter are ignored
	steadyFrames  = 26  // sounds that hold this long are no evidence of speech
	floorFrames   = 128 // and those that hold this long are the background
	reachFrames   = 50  // how far a span grows from a syllable, through sound above the background
	marginFrames  = 4
	gapFrames     = 30 // shorter pauses don't end a span

	syllableRise = 2.8  // power over the steady level
	soundRise    = 4    // power over the background
	maskedBelow  = 1e-5 // of the frame's strongest band: a codec's noise, or a window's leakage
	silentPower  = 2e-8 // in a bin: a little over the rounding noise of 16-bit samples
)

// detectorEdges are the bands' first bins, from 120 Hz to 7 kHz. A narrower band would be too unsteady in noise.
var detectorEdges = [detectorBands + 1]int{3, 9, 15, 21, 28, 35, 43, 52, 62, 73, 85, 98, 112, 127, 143, 159, 175}

var detectorBank = sync.OnceValue(func() *spectrum.Bank {
	// Each band fades out over its neighbours, so that a tone on an edge doesn't flicker between two.
	weights := make([]float32, detectorBands*spectrum.Bins)
	for band := range detectorBands {
		first, end := detectorEdges[band], detectorEdges[band+1]
		for bin := max(first-3, 3); bin < end+3; bin++ {
			weights[band*spectrum.Bins+bin] = float32(min(bin-first+4, end+3-bin, 4)) / float32(4*(end-first+3))
		}
	}
	return spectrum.NewBank(weights)
})

// A level is a frame's mean power in each band.
type level [detectorBands]float32

// FindSpeech returns the parts of samples at SampleRate that may be speech, in order. It errs towards
// speech: music, clatter and short beeps are kept. Silence, steady noise and ringing tones are not.
func FindSpeech(samples []float32) []Span {
	levels := measure(samples)
	heard, steady, floor := lasting(levels, clickFrames), lasting(levels, steadyFrames), lasting(levels, floorFrames)
	isSound := func(f int) bool { return rises(&levels[f], &floor[f], soundRise) }
	var spans []Span // in frames, until the end
	for f := range levels {
		if !rises(&heard[f], &steady[f], syllableRise) {
			continue
		}
		start, end := f, f+1
		for start > max(f-reachFrames, 0) && isSound(start-1) && (len(spans) == 0 || start > spans[len(spans)-1].End) {
			start--
		}
		if last := len(spans) - 1; last < 0 || start-spans[last].End >= gapFrames {
			spans = append(spans, Span{start, end})
		}
		last := &spans[len(spans)-1]
		for last.End = max(last.End, end); last.End < min(f+reachFrames, len(levels)) && isSound(last.End); {
			last.End++
		}
	}
	for i, span := range spans {
		spans[i] = Span{max(span.Start-marginFrames, 0) * spectrum.Hop, min((span.End+marginFrames)*spectrum.Hop, len(samples))}
	}
	return spans
}

// measure returns the level of each frame, averaged with its neighbours.
func measure(samples []float32) []level {
	levels := make([]level, (len(samples)+spectrum.Hop-1)/spectrum.Hop)
	power := make([]float32, len(levels)*detectorBands)
	detectorBank().Power(power, samples, 0)
	for f := range levels {
		from, to := max(f-smoothFrames/2, 0), min(f+smoothFrames/2+1, len(levels))
		for i, p := range power[from*detectorBands : to*detectorBands] {
			levels[f][i%detectorBands] += p
		}
		for band := range levels[f] {
			levels[f][band] /= float32(to - from)
		}
	}
	return levels
}

// lasting returns for each frame the highest level that holds through n frames around it (a
// morphological opening). A sound at either end is taken to go on, unless all is under a second.
func lasting(levels []level, n int) []level {
	var beyond level
	if len(levels) >= SampleRate/spectrum.Hop {
		for band := range beyond {
			beyond[band] = math.MaxFloat32
		}
	}
	pad := slices.Repeat([]level{beyond}, n-1)
	return slide(slide(slices.Concat(pad, levels, pad), n, false), n, true)
}

// slide replaces each run of n levels by its least, or its greatest, doubling the runs' length at each pass.
func slide(levels []level, n int, greatest bool) []level {
	for covered := 1; covered < n; {
		step := min(covered, n-covered)
		for f := range len(levels) - step {
			a, b := &levels[f], &levels[f+step]
			for band := range a {
				// Powers are never negative, so their bits have their order, and integers compare without a branch.
				x, y := math.Float32bits(a[band]), math.Float32bits(b[band])
				if greatest {
					a[band] = math.Float32frombits(max(x, y))
				} else {
					a[band] = math.Float32frombits(min(x, y))
				}
			}
		}
		levels, covered = levels[:len(levels)-step], covered+step
	}
	return levels
}

// rises reports whether some audible band of a is more than factor times that of base.
func rises(a, base *level, factor float32) bool {
	for band, power := range a {
		if power > factor*base[band] && power > silentPower && power > maskedBelow*slices.Max(a[:]) {
			return true
		}
	}
	return false
}
