// Package spectrum measures the power of 16 kHz audio in frequency bands, 100 times a second.
// Whisper's front end and the speech detector share it. Its results have the same bits on every CPU.
package spectrum

import (
	"math"
	"sync"

	"github.com/godwit/godwit/internal/kernel"
)

// The frames of the short-time Fourier transform, in samples.
const (
	Size = 400 // under a periodic Hann window
	Hop  = 160
	Bins = Size/2 + 1 // 40 Hz apart
)

const (
	half    = Size / 2
	group   = kernel.FIRFilters
	lowBins = 112 // bins 0 to 100, in whole groups
	columns = 2 * lowBins
	batch   = 32 // frames whose intermediate rows stay in the cache
)

// The transform is a matrix product at a quarter of the plain cost. Around a frame's centre the window is
// even, so the cosines need only x[n] + x[-n], and the sines x[n] - x[-n]. And bins k and 200-k differ only
// in the sign of the odd n. A row of powers holds bins 0, 1, ... and then, from lowBins on, bins 200, 199, ...

func columnOf(bin int) int {
	if bin <= half/2 {
		return bin
	}
	return lowBins + half - bin
}

// waves holds the windowed waves, as [cosine or sine][parity of n][group of bins][n/2, bin in the group].
var waves = sync.OnceValue(func() *[2][2][lowBins / group][half / 2 * group]float32 {
	var table [2][2][lowBins / group][half / 2 * group]float32
	var cosines [Size]float32
	for n := range cosines {
		cosines[n] = float32(math.Cos(2 * math.Pi * float64(n) / Size))
	}
	for n := range half {
		window := (1 + cosines[n]) / 2
		if n == 0 {
			window /= 2 // the centre is added to itself
		}
		for k := range lowBins {
			for wave, phase := range [2]int{0, Size / 4} {
				table[wave][n%2][k/group][n/2*group+k%group] = window * cosines[(n*k+phase)%Size]
			}
		}
	}
	return &table
})

// A Bank is a set of bands, each a weighted sum of the bins' powers. It is safe for concurrent use.
type Bank struct {
	bands  int
	groups []bandGroup
}

// A bandGroup has the weights of 16 bands, for the run of columns where any is not zero.
type bandGroup struct {
	first int
	taps  []float32 // [columns, group]
}

// NewBank takes weights of shape [bands, Bins]. The bands must be a multiple of 16.
func NewBank(weights []float32) *Bank {
	b := &Bank{bands: len(weights) / Bins}
	for band := 0; band < b.bands; band += group {
		taps := make([]float32, columns*group)
		first, last := columns, 0
		for i, weight := range weights[band*Bins:][:group*Bins] {
			if column := columnOf(i % Bins); weight != 0 {
				taps[column*group+i/Bins] = weight
				first, last = min(first, column), max(last, column)
			}
		}
		first = min(first, last)
		b.groups = append(b.groups, bandGroup{first, taps[first*group : (last+1)*group]})
	}
	return b
}

type workspace struct {
	samples, reversed [(batch-1)*Hop + 2*foldedRow]float32
	folded            [batch * foldedRow]float32
	even, odd         [batch * lowBins]float32
	parts             [2][batch * columns]float32 // real and imaginary
}

const foldedRow = half + 8 // a frame's half, in whole vectors

var workspaces = sync.Pool{New: func() any { return new(workspace) }}

// Power fills dst, of shape [frames, bands]. Frame i is centred on samples[start+i*Hop].
// Samples before the first are its reflection, and those after the last are zeros.
func (b *Bank) Power(dst, samples []float32, start int) {
	w := workspaces.Get().(*workspace)
	defer workspaces.Put(w)
	for ; len(dst) > 0 && start-half < len(samples); start += batch * Hop {
		frames := min(batch, len(dst)/b.bands)
		w.load(samples, start-foldedRow)
		power := w.transform(frames)
		for g, bands := range b.groups {
			kernel.Default().FIR(kernel.Rows{Data: dst[g*group:], Stride: b.bands}, power.From(0, bands.first), frames, 1, bands.taps)
		}
		dst = dst[frames*b.bands:]
	}
	clear(dst)
}

func (w *workspace) load(samples []float32, from int) {
	clear(w.samples[:])
	for i := 1; i <= -from && i < len(samples); i++ {
		w.samples[-from-i] = samples[i]
	}
	copy(w.samples[max(-from, 0):], samples[max(from, 0):])
	for i, x := range &w.samples {
		w.reversed[len(w.reversed)-1-i] = x
	}
}

// transform returns the powers of the loaded frames, as [frames, columns].
func (w *workspace) transform(frames int) kernel.Rows {
	kernels := kernel.Default()
	folded := kernel.Rows{Data: w.folded[:], Stride: foldedRow}
	even, odd := kernel.Rows{Data: w.even[:], Stride: lowBins}, kernel.Rows{Data: w.odd[:], Stride: lowBins}
	for wave, fold := range [2]kernel.Op{kernel.Add, kernel.Sub} {
		for f := range frames {
			centre := f*Hop + foldedRow
			after, before := kernel.Rows{Data: w.samples[centre:]}, kernel.Rows{Data: w.reversed[len(w.reversed)-1-centre:]}
			kernels.Map(fold, folded.From(f, 0), after, before, 1, foldedRow)
		}
		for parity, sums := range [2]kernel.Rows{even, odd} {
			for g := range lowBins / group {
				kernels.FIR(sums.From(0, g*group), folded.From(0, parity), frames, 2, waves()[wave][parity][g][:])
			}
		}
		part := kernel.Rows{Data: w.parts[wave][:], Stride: columns}
		kernels.Map(kernel.Add, part, even, odd, frames, lowBins)
		kernels.Map(kernel.Sub, part.From(0, lowBins), even, odd, frames, lowBins)
		kernels.Map(kernel.Mul, part, part, part, frames, columns)
	}
	power := kernel.Rows{Data: w.parts[0][:], Stride: columns}
	kernels.Map(kernel.Add, power, power, kernel.Rows{Data: w.parts[1][:], Stride: columns}, frames, columns)
	return power
}
