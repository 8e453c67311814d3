package models

import (
	"math"
	"slices"

	"github.com/godwit/godwit/compute"
)

// Rotary is the rotary position embedding.
type Rotary struct {
	Frequencies *Weight // radians per position, for each pair
	// A sequence over the ShortContext has the Long frequencies, in a network that has them.
	Long         *Weight
	ShortContext int
	Magnitude    float32
	HeadDim      int
	Pairing      Pairing
}

// A Pairing says which values of a head turn together.
type Pairing func(positions, frequencies *compute.Tensor, headDim int, magnitude float32) *compute.Tensor

// The pairings: [compute.Rotations] and [compute.HalfRotations].
var Neighbours, Halves Pairing = compute.Rotations, compute.HalfRotations

// Forward turns x, [tokens, heads, headDim], by the tokens' positions. It may have only the wanted ones.
func (r *Rotary) Forward(p *Pass, x *compute.Tensor) *compute.Tensor {
	if x.Shape[0] != p.Paging.Positions.Shape[0] {
		return x.Rotate(r.table(p, p.Matching(x, p.Paging.Positions), r.Frequencies))
	}
	return x.Rotate(p.Once(r.Frequencies, func() *compute.Tensor {
		table := r.table(p, p.Paging.Positions, r.Frequencies)
		if r.Long == nil || p.Long == nil {
			return table
		}
		return table.OrRotations(r.table(p, p.Paging.Positions, r.Long), p.Long)
	}))
}

func (r *Rotary) table(p *Pass, positions *compute.Tensor, frequencies *Weight) *compute.Tensor {
	return r.Pairing(positions, p.Weight(frequencies), r.HeadDim, r.Magnitude)
}

// Rotary reads the rope.* keys, with linear, YaRN, Llama 3 or LongRoPE scaling. headDim must have been checked against a tensor.
func (l *Loader) Rotary(pairing Pairing, headDim, context int) *Rotary {
	frequencies, base := l.frequencies("", headDim)
	if l.err != nil {
		return nil
	}
	r := &Rotary{HeadDim: headDim, Pairing: pairing}
	r.Magnitude = float32(l.PositiveOr("rope.scaling.attn_factor", 1) * l.scaleFrequencies(frequencies, base, context))
	if !l.Has("rope_factors_long.weight") {
		r.Frequencies = l.divided(frequencies, "rope_freqs.weight")
		return r
	}
	r.Frequencies, r.Long = l.divided(frequencies, "rope_factors_short.weight"), l.divided(frequencies, "rope_factors_long.weight")
	r.ShortContext = l.Size("rope.scaling.original_context_length")
	return r
}

// LocalRotary is Rotary for layers with a sliding window, which have keys of their own and no scaling.
func (l *Loader) LocalRotary(pairing Pairing, headDim int) *Rotary {
	frequencies, _ := l.frequencies("_swa", headDim)
	if l.err != nil {
		return nil
	}
	return &Rotary{Frequencies: l.divided(frequencies, ""), Magnitude: 1, HeadDim: headDim, Pairing: pairing}
}

func (l *Loader) frequencies(suffix string, headDim int) (frequencies []float64, base float64) {
	dims, base := l.SizeOr("rope.dimension_count"+suffix, headDim), l.PositiveOr("rope.freq_base"+suffix, 10000)
	if dims%2 != 0 || dims > headDim || headDim%2 != 0 {
		l.Refuse("rope.dimension_count"+suffix, "is %d; it must be even and fit in an even head of %d", dims, headDim)
	}
	for i := 0; i < dims/2 && l.err == nil; i++ {
		frequencies = append(frequencies, math.Pow(base, -2*float64(i)/float64(dims)))
	}
	return frequencies, base
}

// divided binds the frequencies, divided by a tensor if the file has it.
func (l *Loader) divided(frequencies []float64, name string) *Weight {
	divisors := slices.Repeat([]float32{1}, len(frequencies))
	if l.Has(name) {
		copy(divisors, l.Floats(name, len(frequencies)))
	}
	for i, f := range frequencies {
		divisors[i] = float32(f / float64(divisors[i]))
	}
	return l.computed("rope_frequencies", divisors, len(divisors))
}

// scaleFrequencies slows the pairs down for a longer context, and returns the magnitude that goes with it.
func (l *Loader) scaleFrequencies(frequencies []float64, base float64, context int) (magnitude float64) {
	factor := l.floatOr("rope.scaling.factor", l.floatOr("rope.scale_linear", 0))
	if factor == 0 { // as unset
		factor = 1
	} else if !(factor > 0 && factor <= math.MaxFloat32) {
		l.Refuse("rope.scaling.factor", "is %v; it must be positive", factor)
	}
	switch scaling := l.TextOr("rope.scaling.type", "linear"); scaling {
	case "none":
	case "linear":
		for i := range frequencies {
			frequencies[i] /= factor
		}
	case "yarn":
		// Pairs that turned over 32 times in the original context stay, those under once are slowed in full.
		original, pairs := float64(l.SizeOr("rope.scaling.original_context_length", context)), float64(len(frequencies))
		pairTurning := func(times float64) float64 { return pairs * math.Log(original/(2*math.Pi*times)) / math.Log(base) }
		low, high := max(0, math.Floor(pairTurning(32))), min(2*pairs-1, math.Ceil(pairTurning(1)))
		for i := range frequencies {
			slowed := min(max((float64(i)-low)/max(high-low, 0.001), 0), 1)
			frequencies[i] *= 1 - slowed + slowed/factor
		}
		return 1 + 0.1*math.Log(max(factor, 1))
	default:
		l.Refuse("rope.scaling.type", "%q is not supported (supported: none, linear, yarn)", scaling)
	}
	return 1
}
