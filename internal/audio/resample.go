package audio

import (
	"math"
	"slices"

	"github.com/godwit/godwit/internal/kernel"
)

// The low-pass filter is a windowed sinc. Lengths and frequencies are in terms of the lower of the two rates.
const (
	filterReach  = 48   // samples to each side
	filterCutoff = 0.48 // flat to 0.45, and 80 dB down from 0.51
	filterShape  = 9    // as a Kaiser window's beta
	finestPhase  = 1024 // parts of a sample, for rates with no short common period
	groupLength  = kernel.FIRFilters
)

// A resampler converts channels to SampleRate, with no delay and no drift. It is a polyphase
// filter that computes a group of 16 consecutive outputs at once, one in each vector lane.
// Its output doesn't depend on how the input is cut up.
type resampler struct {
	rate         int64
	period       int64       // groups after which their phases repeat
	reach, span  int         // inputs before a group's first output, and all that it reads
	taps         [][]float32 // by phase: [span, groupLength], computed on first use
	in, out      [][]float32 // by channel
	inStart      int64       // the position of in[c][0]
	groups, read int64       // groups computed, and inputs written
	taken        int         // from out
}

func newResampler(rate, channels int) *resampler {
	r := &resampler{rate: int64(rate), in: make([][]float32, channels), out: make([][]float32, channels), period: 1}
	for r.period*groupLength*r.rate%SampleRate != 0 {
		r.period++
	}
	lower := min(rate, SampleRate)
	r.reach = filterReach*rate/lower + 1
	r.span = 2*r.reach + groupLength*rate/SampleRate + 2
	r.taps = make([][]float32, 1+min(int(r.period), finestPhase*lower/rate))
	r.inStart = -int64(r.reach)
	for c := range r.in {
		r.in[c] = make([]float32, r.reach)
	}
	return r
}

// write takes interleaved samples.
func (r *resampler) write(samples []float32) {
	for c, out := range r.out {
		r.out[c] = out[:copy(out, out[r.taken:])]
	}
	r.taken = 0
	if r.rate == SampleRate {
		deinterleave(r.out, samples)
		return
	}
	deinterleave(r.in, samples)
	r.read += int64(len(samples) / len(r.in))
	if len(r.in[0]) >= r.span+int(r.rate/4) { // enough periods to fill the kernel's tiles
		r.filter()
	}
}

func deinterleave(channels [][]float32, samples []float32) {
	if len(channels) == 1 {
		channels[0] = append(channels[0], samples...)
		return
	}
	for c := range channels {
		fresh := extend(&channels[c], len(samples)/len(channels))
		for i := range fresh {
			fresh[i] = samples[i*len(channels)+c]
		}
	}
}

// extend lengthens a slice by n stale values, and returns them.
func extend(s *[]float32, n int) []float32 {
	*s = slices.Grow(*s, n)[:len(*s)+n]
	return (*s)[len(*s)-n:]
}

// finish computes the last outputs, as if silence followed.
func (r *resampler) finish() {
	if r.rate == SampleRate {
		return
	}
	for c := range r.in {
		clear(extend(&r.in[c], r.span))
	}
	r.filter()
	excess := int(r.groups*groupLength - (r.read*SampleRate+r.rate-1)/r.rate)
	for c, out := range r.out {
		r.out[c] = out[:len(out)-excess]
	}
}

// locate returns the index in r.in of the first input that a group reads, and its phase.
func (r *resampler) locate(group int64) (first, phase int) {
	position := group * groupLength * r.rate // in 1/SampleRate of an input
	return int(position/SampleRate-r.inStart) - r.reach, int((position%SampleRate*int64(len(r.taps)-1) + SampleRate/2) / SampleRate)
}

// filter computes every group whose inputs are there. Those of one phase are the rows of one product.
func (r *resampler) filter() {
	count := 0
	for first, _ := r.locate(r.groups); first+r.span <= len(r.in[0]); first, _ = r.locate(r.groups + int64(count)) {
		count++
	}
	period := int(r.period)
	used, _ := r.locate(r.groups + int64(count))
	for c, in := range r.in {
		out := extend(&r.out[c], count*groupLength)
		for g := range min(count, period) {
			first, phase := r.locate(r.groups + int64(g))
			dst := kernel.Rows{Data: out[g*groupLength:], Stride: period * groupLength}
			src := kernel.Rows{Data: in[first:], Stride: int(r.period * groupLength * r.rate / SampleRate)}
			kernel.Default().FIR(dst, src, (count-g+period-1)/period, 1, r.tapsOf(phase))
		}
		r.in[c] = in[:copy(in, in[used:])]
	}
	r.groups += int64(count)
	r.inStart += int64(used)
}

func (r *resampler) tapsOf(phase int) []float32 {
	if r.taps[phase] == nil {
		taps := make([]float32, r.span*groupLength)
		step := float64(r.rate) / SampleRate
		scale := min(1, 1/step)
		for i := range taps {
			output := float64(r.reach) + float64(phase)/float64(len(r.taps)-1) + float64(float64(i%groupLength)*step)
			taps[i] = float32(scale * lowPass((float64(i/groupLength)-output)*scale))
		}
		r.taps[phase] = taps
	}
	return r.taps[phase]
}

// lowPass is the filter at t samples from its centre. Its window, the exponential of
// a semicircle, is as good as Kaiser's and needs no Bessel function.
func lowPass(t float64) float64 {
	x := t / filterReach
	switch {
	case math.Abs(x) >= 1:
		return 0
	case t == 0:
		return 2 * filterCutoff
	}
	return math.Sin(2*math.Pi*filterCutoff*t) / (math.Pi * t) * math.Exp(filterShape*(math.Sqrt(1-float64(x*x))-1))
}

func (r *resampler) buffered() int { return len(r.out[0]) - r.taken }

// take returns a copy of at most n outputs of each channel.
func (r *resampler) take(n int) [][]float32 {
	n = min(n, r.buffered())
	run := make([][]float32, len(r.out))
	for c, out := range r.out {
		run[c] = slices.Clone(out[r.taken:][:n])
	}
	r.taken += n
	return run
}
