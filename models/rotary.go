package models

import (
	"math"

	"github.com/godwit/godwit/compute"
)

// Rotary is the rotary position embedding, on pairs of neighbours.
type Rotary struct {
	Frequencies *Weight // radians per position, for each pair
	Magnitude   float32
	HeadDim     int
}

// Forward turns x, [tokens, heads, headDim], by the tokens' positions.
func (r *Rotary) Forward(p *Pass, x *compute.Tensor) *compute.Tensor {
	if p.rotations == nil {
		p.rotations = map[*Rotary]*compute.Tensor{}
	}
	if p.rotations[r] == nil {
		p.rotations[r] = compute.Rotations(p.Paging.Positions, p.Weight(r.Frequencies), r.HeadDim, r.Magnitude)
	}
	return x.Rotate(p.rotations[r])
}

// Rotary reads the rope.* keys, with linear, YaRN or Llama 3 scaling. headDim must have been checked against a tensor.
func (l *Loader) Rotary(headDim, context int) *Rotary {
	dims, base := l.SizeOr("rope.dimension_count", headDim), l.PositiveOr("rope.freq_base", 10000)
	if dims%2 != 0 || dims > headDim || headDim%2 != 0 {
		l.Refuse("rope.dimension_count", "is %d; it must be even and fit in an even head of %d", dims, headDim)
	}
	if l.err != nil {
		return nil
	}
	frequencies := make([]float64, dims/2)
	for i := range frequencies {
		frequencies[i] = math.Pow(base, -2*float64(i)/float64(dims))
	}
	if l.Has("rope_freqs.weight") { // Llama 3
		for i, divisor := range l.Floats("rope_freqs.weight", dims/2) {
			frequencies[i] /= float64(divisor)
		}
	}
	magnitude := l.PositiveOr("rope.scaling.attn_factor", 1) * l.scaleFrequencies(frequencies, base, context)

	rounded := make([]float32, len(frequencies))
	for i, f := range frequencies {
		rounded[i] = float32(f)
	}
	return &Rotary{l.computed("rope_frequencies", rounded), float32(magnitude), headDim}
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
