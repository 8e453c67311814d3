package compute

import (
	"slices"

	"github.com/godwit/godwit/quant"
)

// The rotary position embedding, in two parts so that every layer shares the trigonometry.
// Both use Stride, the distance between the two values of a pair.
const (
	OpRotations Op = "rope_angles" // with Factor
	OpRotate    Op = "rope"
)

// Rotations returns the table [tokens, 2, headDim] that Rotate takes, for I32 positions [tokens] and
// F32 frequencies [pairs]. Pair i is values 2i and 2i+1. It turns by position*frequencies[i] and grows
// by magnitude; values beyond the pairs stay as they are. A token's first row has the cosine for
// both values of a pair, and its second -sin and sin.
func Rotations(positions, frequencies *Tensor, headDim int, magnitude float32) *Tensor {
	n := positions.Graph.node(OpRotations, quant.F32, Shape{positions.dim(0), 2, Dim(headDim)}, positions.denseRows(), frequencies.denseRows())
	n.Factor, n.Stride = magnitude, 1
	pairs := int(frequencies.dim(0))
	return n.require(positions.isIndices(), "positions must be one row of I32").
		require(frequencies.Type == quant.F32 && len(frequencies.Shape) == 1, "frequencies must be one row of F32").
		require(headDim%2 == 0 && pairs > 0 && pairs <= headDim/2, "the pairs don't fit the head")
}

// HalfRotations is [Rotations] as GPT-NeoX has them: pair i is values i and i + pairs.
func HalfRotations(positions, frequencies *Tensor, headDim int, magnitude float32) *Tensor {
	n := Rotations(positions, frequencies, headDim, magnitude)
	n.Stride = max(1, int(frequencies.dim(0)))
	return n
}

// OrRotations returns the table t, but with another's rows for the tokens whose I32 choice is 1, and not 0.
func (t *Tensor) OrRotations(other, choices *Tensor) *Tensor {
	chosen := choices.Cast(quant.F32).Reshape(t.dim(0), 1, 1)
	n := t.WherePositive(chosen.Neg().Shift(1)).Add(other.WherePositive(chosen))
	n.Stride = t.Stride
	return n.require(t.Stride == other.Stride, "the tables pair different values")
}

// Rotate turns the pairs of t, [tokens, heads, headDim], by a table from [Rotations] or [HalfRotations].
func (t *Tensor) Rotate(rotations *Tensor) *Tensor {
	return t.rotate(rotations, max(1, rotations.Stride))
}

func (t *Tensor) rotate(table *Tensor, distance int) *Tensor {
	n := t.Graph.node(OpRotate, quant.F32, t.Shape, t.denseRows(), table.denseRows()).requireFloats()
	n.Stride = distance
	fits := len(t.Shape) == 3 && t.dim(2)%2 == 0 && 2*distance <= int(t.dim(2)) && slices.Equal(table.Shape, Shape{t.dim(0), 2, t.dim(2)})
	return n.require(fits, "it takes [tokens, heads, headDim] and [tokens, 2, headDim]").
		derive(func(g *Tensor) *Tensor { return g.rotate(table.Mul(t.Graph.Range(2, 1, -2).Reshape(2, 1)), distance) }) // the sines negated
}
