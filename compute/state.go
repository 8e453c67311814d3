package compute

import (
	"slices"

	"github.com/godwit/godwit/quant"
)

// The ops of a recurrent layer. Their operands are a State's slots, reads and writes, and then their own.
// They write the slots, from Offsets[0] of each on, and have a result too. They have no composed form and no gradient.
const (
	OpStateConv Op = "state_conv" // inputs, taps
	OpDeltaRule Op = "delta_rule" // queries, keys, values, steps, strengths, rates; with Epsilon
)

// A State is what recurrent layers remember of sequences, in slots of F32. The order within a slot is the backend's own.
//
// Token t takes the state in slot Reads[t], or zeros if that is -1, and leaves the next in slot Writes[t].
// Tokens of one sequence are neighbours, each of which reads what the one before wrote. Sequences may
// read the same slot, but none may touch a slot that another writes. A slot out of range fails the run.
type State struct {
	Slots         *Tensor // a variable [slots, size]
	Reads, Writes *Tensor // I32 [tokens]
	offset        int
}

// After returns the part of the state that follows this many values of each slot.
func (s State) After(values int) State {
	s.offset += values
	return s
}

// scan adds an op whose state has this many values.
func (s State) scan(op Op, values Dim, shape Shape, own ...*Tensor) *Tensor {
	inputs := []*Tensor{s.Slots, s.Reads.denseRows(), s.Writes.denseRows()}
	for _, in := range own {
		inputs = append(inputs, in.denseRows())
	}
	n := s.Slots.Graph.node(op, quant.F32, shape, inputs...)
	n.Offsets[0] = s.offset
	return n.require(s.Slots.Op == OpVariable && s.Slots.Type == quant.F32 && len(s.Slots.Shape) == 2, "the slots must be a variable of F32 rows").
		require(s.offset >= 0 && values > 0 && Dim(s.offset)+values <= s.Slots.dim(1), "a slot is too small for the state").
		require(s.Reads.isIndices() && s.Writes.isIndices() && s.Reads.dim(0) == n.dim(0) && s.Writes.dim(0) == n.dim(0), "reads and writes must be I32 [tokens]").
		require(!slices.ContainsFunc(own, func(in *Tensor) bool { return in.Type != quant.F32 }), "it takes F32")
}

// Conv is a causal convolution of each channel of x, [tokens, channels], with its own taps, [width, channels].
// The last tap meets the token itself. The state is the width-1 rows before it.
func (s State) Conv(x, taps *Tensor) *Tensor {
	return s.scan(OpStateConv, (taps.dim(0)-1)*x.dim(1), x.Shape, x, taps).
		require(len(x.Shape) == 2 && len(taps.Shape) == 2 && taps.dim(0) > 1 && taps.dim(1) == x.dim(1), "it takes [tokens, channels] and [width, channels]")
}

// DeltaRule is the gated delta rule of "Gated Delta Networks" (Yang et al., 2024). Each head of the values,
// [tokens, heads, valueDim], has a state S of [keyDim, valueDim]:
//
//	S *= exp(rate * softplus(step))
//	S += k ⊗ sigmoid(strength) * (v - k·S)
//	result = q·S / √keyDim
//
// Queries and keys are [tokens, keyHeads, keyDim], and head h takes those of h mod keyHeads, divided by
// √(their squared length + epsilon). Steps and strengths are [tokens, heads], and rates [heads].
func (s State) DeltaRule(queries, keys, values, steps, strengths, rates *Tensor, epsilon float32) *Tensor {
	tokens, heads, keyHeads, keyDim := values.dim(0), values.dim(1), keys.dim(1), keys.dim(2)
	n := s.scan(OpDeltaRule, heads*keyDim*values.dim(2), values.Shape, queries, keys, values, steps, strengths, rates)
	n.Epsilon = epsilon
	return n.require(len(values.Shape) == 3 && min(heads, keyHeads, keyDim) > 0 && heads%keyHeads == 0 &&
		slices.Equal(keys.Shape, Shape{tokens, keyHeads, keyDim}) && slices.Equal(queries.Shape, keys.Shape),
		"it takes [tokens, heads, dim], with a multiple of the queries' and keys' heads in the values").
		require(slices.Equal(steps.Shape, Shape{tokens, heads}) && slices.Equal(strengths.Shape, steps.Shape) && slices.Equal(rates.Shape, Shape{heads}),
			"steps and strengths must be [tokens, heads], and rates [heads]")
}

func (t *Tensor) isScan() bool { return t.Op == OpStateConv || t.Op == OpDeltaRule }
