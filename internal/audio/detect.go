package audio

import (
	"math"
	"slices"
	"sync"

	"github.com/godwit/godwit/internal/spectrum"
)

// A Span is the samples from Start up to End.
type Span struct{ Start, End int }

// Speech is told from silence, noise and tones by how its sounds change, and not by its level. A syllable
// rises and falls in some band within a quarter of a second, or else is a long vowel, which covers more bands
// than a tone. A click is over sooner, and noise and hum hold their level for longer. Lengths count frames of 10 ms.
const (
	detectorBands = 16
	toneBands     = 3 // the most that a telephone's tones cover
	smoothFrames  = 5
	clickFrames   = 8   // sounds that are shorter are ignored
	steadyFrames  = 26  // sounds that hold this long are not syllables
	floorFrames   = 256 // and those that hold this long are the background
	echoFrames    = 12  // how far a codec smears a sound
	reachFrames   = 50  // how far a span grows from a syllable, through sound above the background
	marginFrames  = 4
	gapFrames     = 30 // shorter pauses don't end a span

	rise        = 2.8  // a ratio of powers that noise doesn't make within a syllable's time
	clearRise   = 4.5  // and one that it doesn't make over its floor
	toneRise    = 100  // a fainter sound can't be told for a tone: it may be the strongest part of a vowel
	maskedBelow = 3e-3 // of the strongest sound above the background: less may be a codec's noise
	leakage     = 1e-5 // of the strongest band, from the window
	silentPower = 2e-8 // in a bin: a little over the rounding noise of 16-bit samples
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
	d := newDetector(measure(samples))
	var spans []Span // in frames, until the end
	for f := range d.levels {
		if !d.isSpeech(f) {
			continue
		}
		start := f
		for start > max(f-reachFrames, 0) && (len(spans) == 0 || start > spans[len(spans)-1].End) && d.isSound(start-1) {
			start--
		}
		if len(spans) == 0 || start-spans[len(spans)-1].End >= gapFrames {
			spans = append(spans, Span{Start: start})
		}
		last := &spans[len(spans)-1]
		for last.End = max(last.End, f+1); last.End < min(f+reachFrames, len(d.levels)) && d.isSound(last.End); {
			last.End++
		}
	}
	for i, span := range spans {
		spans[i] = Span{max(span.Start-marginFrames, 0) * spectrum.Hop, min((span.End+marginFrames)*spectrum.Hop, len(samples))}
	}
	return spans
}

// A detector holds each frame's level, and the part of it that lasts for each length of time.
type detector struct {
	levels, heard, steady, floor []level
	foreground                   []float32 // the most that any band has above the floor
}

func newDetector(levels []level) *detector {
	// A tone that a window's edge cuts short is still steady. A clip of under a second is a whole word.
	beyond := float32(math.MaxFloat32)
	if len(levels) < SampleRate/spectrum.Hop {
		beyond = 0
	}
	d := &detector{
		levels:     levels,
		heard:      lasting(levels, clickFrames, 0),
		steady:     lasting(levels, steadyFrames, beyond),
		floor:      lasting(levels, min(floorFrames, max(len(levels), 1)), 0),
		foreground: make([]float32, len(levels)),
	}
	for f := range levels {
		for band, power := range &levels[f] {
			if excess := power - d.floor[f][band]; excess > d.foreground[f] {
				d.foreground[f] = excess
			}
		}
	}
	return d
}

func (d *detector) isSpeech(f int) bool {
	strongest := slices.Max(d.foreground[max(f-echoFrames, 0):min(f+echoFrames+1, len(d.levels))])
	mask, raised := max(audible(&d.heard[f]), maskedBelow*strongest), 0
	for band, power := range &d.heard[f] {
		floor := d.floor[f][band]
		if power <= mask || power <= rise*floor {
			continue
		}
		raised++
		syllable, vowel := power > rise*d.steady[f][band], raised > toneBands
		if faint := power > clearRise*floor && strongest < toneRise*floor; syllable || vowel || faint {
			return true
		}
	}
	return false
}

func (d *detector) isSound(f int) bool {
	mask := audible(&d.levels[f])
	for band, power := range &d.levels[f] {
		if power > mask && power > clearRise*d.floor[f][band] {
			return true
		}
	}
	return false
}

// audible returns the least power that counts in a frame.
func audible(l *level) float32 { return max(silentPower, leakage*slices.Max(l[:])) }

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

// lasting returns for each frame the highest level that holds through n frames around it
// (a morphological opening). Before and after the levels, every band has the power beyond.
func lasting(levels []level, n int, beyond float32) []level {
	pad := slices.Repeat([]level{level(slices.Repeat([]float32{beyond}, detectorBands))}, n-1)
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
