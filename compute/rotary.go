package compute

import (
	"slices"

	"github.com/godwit/godwit/quant"
)

// The rotary position embedding, in two parts so that every layer shares the trigonometry.
const (
	OpRotations Op = "rope_angles" // with Factor
	OpRotate    Op = "rope"
)

// Rotations returns the table [tokens, 2, headDim] that Rotate takes, for I32 positions [tokens] and
// F32 frequencies [pairs]. Pair i turns by position*frequencies[i] and grows by magnitude; pairs
// beyond the frequencies stay as they are. A token's first row has (cos, cos) for each pair, and
// its second (-sin, sin).
func Rotations(positions, frequencies *Tensor, headDim int, magnitude float32) *Tensor {
	n := positions.Graph.node(OpRotations, quant.F32, Shape{positions.dim(0), 2, Dim(headDim)}, positions.denseRows(), frequencies.denseRows())
	n.Factor = magnitude
	pairs := int(frequencies.dim(0))
	return n.require(positions.isIndices(), "positions must be one row of I32").
		require(frequencies.Type == quant.F32 && len(frequencies.Shape) == 1, "frequencies must be one row of F32").
		require(headDim%2 == 0 && pairs > 0 && pairs <= headDim/2, "the pairs don't fit the head")
}

// Rotate turns each pair of neighbours in t, [tokens, heads, headDim], by a table from [Rotations].
func (t *Tensor) Rotate(rotations *Tensor) *Tensor {
	return t.Graph.node(OpRotate, quant.F32, t.Shape, t.denseRows(), rotations.denseRows()).requireFloats().
		require(len(t.Shape) == 3 && t.dim(2)%2 == 0 && slices.Equal(rotations.Shape, Shape{t.dim(0), 2, t.dim(2)}),
																"it takes [tokens, heads, headDim] and [tokens, 2, headDim]").
		derive(func(g *Tensor) *Tensor { return g.Rotate(rotations.Mul(t.Graph.Range(2, 1, -2).Reshape(2, 1))) }) // the sines negated
}

// RotateHalves is Rotate with value i of a head paired with value i + headDim/2, as GPT-NeoX has it.
func (t *Tensor) RotateHalves(rotations *Tensor) *Tensor {
	if turned := t.Rotate(rotations); t.Graph.err != nil { // it checks the shapes
		return turned
	}
	tokens, half := t.dim(0), t.dim(2)/2
	table := rotations.Reshape(tokens, 2, half, 2).Slice(3, 1, 2).Reshape(tokens, 2, half).Copy()
	cos, sin := table.Slice(1, 0, 1), table.Slice(1, 1, 2)
	x, y := t.Slice(2, 0, int(half)), t.Slice(2, int(half), int(2*half))
	return x.Mul(cos).Sub(y.Mul(sin)).Concat(2, y.Mul(cos).Add(x.Mul(sin)))
}
