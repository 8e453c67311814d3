package models

import "github.com/godwit/godwit/compute"

// A Gating joins the two halves of a gated MLP, as in "GLU Variants Improve Transformer" (Shazeer, 2020).
type Gating func(gate, up *compute.Tensor) *compute.Tensor

// SwiGLU is SiLU(gate) * up.
func SwiGLU(gate, up *compute.Tensor) *compute.Tensor { return gate.SwiGLU(up) }

// GeGLU is GELU(gate) * up.
func GeGLU(gate, up *compute.Tensor) *compute.Tensor { return gate.GELUTanh().Mul(up) }

// ofHalves joins the halves of the last axis.
func (g Gating) ofHalves(x *compute.Tensor) *compute.Tensor {
	axis := len(x.Shape) - 1
	half := int(x.Shape[axis]) / 2
	return g(x.Slice(axis, 0, half), x.Slice(axis, half, 2*half))
}

// A GatedMLP is the feed-forward block. If it has no gate, that is the first half of Up.
type GatedMLP struct {
	Gate, Up, Down Linear
	Gating         Gating
}

// Forward maps [tokens, width] to the same.
func (m GatedMLP) Forward(p *Pass, x *compute.Tensor) *compute.Tensor {
	if m.Gate.Weight == nil {
		return m.Down.Forward(p, m.Gating.ofHalves(m.Up.Forward(p, x)))
	}
	return m.Down.Forward(p, m.Gating(m.Gate.Forward(p, x), m.Up.Forward(p, x)))
}

// GatedMLP binds a block's ffn_gate, ffn_up and ffn_down.
func (l *Loader) GatedMLP(block string, width, hidden int, gating Gating) GatedMLP {
	return GatedMLP{l.Linear(block+"ffn_gate", hidden, width), l.Linear(block+"ffn_up", hidden, width), l.Linear(block+"ffn_down", width, hidden), gating}
}

// Experts are gated MLPs, of which each token takes the few that a router scores highest, weighted by the softmax of their scores.
type Experts struct {
	Router         *Weight
	Gate, Up, Down *Weight // [experts, outputs, inputs]. If there is no gate, that is the first half of Up
	Scales         *Weight // of each expert's result; may be nil
	Used           int
	Gating         Gating
}

// Forward maps x, [tokens, width], to the same. The router looks at routed.
func (e Experts) Forward(p *Pass, routed, x *compute.Tensor) *compute.Tensor {
	tokens, scores := x.Shape[0], routed.PreciseMatMul(p.Weight(e.Router))
	ids := scores.TopK(e.Used)
	shares := scores.Take(ids).Softmax()
	if e.Scales != nil {
		shares = shares.Mul(p.Floats(e.Scales).Broadcast(scores.Shape...).Take(ids))
	}
	shared := x.Reshape(tokens, 1, x.Shape[1])
	hidden := shared.MatMulID(p.Weight(e.Up), ids)
	if e.Gate == nil {
		hidden = e.Gating.ofHalves(hidden)
	} else {
		hidden = e.Gating(shared.MatMulID(p.Weight(e.Gate), ids), hidden)
	}
	return hidden.MatMulID(p.Weight(e.Down), ids).Mul(shares.Reshape(tokens, compute.Dim(e.Used), 1)).SumAxis(1).Reshape(x.Shape...)
}

// Experts binds a block's router and experts.
func (l *Loader) Experts(block string, width int, gating Gating) *Experts {
	count, used, hidden := l.Size("expert_count"), l.Size("expert_used_count"), l.Size("expert_feed_forward_length")
	if used > count {
		l.Refuse("expert_used_count", "is %d, and there are %d experts", used, count)
	}
	e := &Experts{Router: l.Weight(block+"ffn_gate_inp.weight", count, width), Used: used, Gating: gating}
	if e.Down = l.Weight(block+"ffn_down_exps.weight", count, width, hidden); l.Has(block + "ffn_gate_up_exps.weight") {
		e.Up = l.Weight(block+"ffn_gate_up_exps.weight", count, 2*hidden, width)
	} else {
		e.Gate, e.Up = l.Weight(block+"ffn_gate_exps.weight", count, hidden, width), l.Weight(block+"ffn_up_exps.weight", count, hidden, width)
	}
	if l.Has(block + "ffn_down_exps.scale") {
		e.Scales = l.Weight(block+"ffn_down_exps.scale", count)
	}
	return e
}
