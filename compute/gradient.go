package compute

import (
	"errors"
	"fmt"
	"slices"

	"github.com/godwit/godwit/quant"
)

// A rule maps the gradient of an op's result to that of one operand. It may leave the operand
// broadcast, and it returns nil for zero.
type rule func(g *Tensor) *Tensor

// derive gives t a rule for each operand in turn. One that has none can't be differentiated.
func (t *Tensor) derive(rules ...rule) *Tensor {
	t.rules = rules
	return t
}

func unchanged(g *Tensor) *Tensor { return g }

// Gradients returns the gradient of a loss, which is one F32, for each parameter. They are F32 and have
// the parameters' shapes. They are ordinary ops of the same graph, and so run on any backend.
//
// A parameter is any float tensor that the loss depends on. Gradients pass through quantized
// weights, and straight through any rounding. Like every mistake, one made here comes back from Compile.
func Gradients(loss *Tensor, parameters ...*Tensor) []*Tensor {
	g := loss.Graph
	if loss.Type != quant.F32 || slices.ContainsFunc(loss.Shape, func(d Dim) bool { return d != 1 }) {
		g.fail(fmt.Errorf("gradients: the loss is %s, and must be one F32", loss))
	}
	if slices.Contains(parameters, nil) {
		g.fail(errors.New("gradients: a parameter is nil"))
	}
	gradients := backpropagate(loss, g.Constant(1).Reshape(loss.Shape...), parameters)
	for i, p := range parameters {
		switch {
		case g.err != nil:
		case !p.isFloat():
			g.fail(fmt.Errorf("gradients: the parameter %s is not F32, F16 or BF16", p))
		case gradients[i] == nil:
			g.fail(fmt.Errorf("gradients: the loss doesn't depend on %s", p))
		}
		if gradients[i] == nil {
			gradients[i] = loss // it will never run
		}
	}
	return gradients
}

// backpropagate returns the parameters' gradients, given that of a result. It builds them from the
// last op to the first, which is the order that frees each activation soonest.
func backpropagate(result, seed *Tensor, parameters []*Tensor) []*Tensor {
	nodes, varies := Ancestors(result), map[*Tensor]bool{}
	for _, p := range parameters {
		varies[p] = true
	}
	for _, n := range nodes {
		varies[n] = varies[n] || !n.isInteger() && slices.ContainsFunc(n.Inputs, func(in *Tensor) bool { return varies[in] })
	}
	sums := map[*Tensor]*Tensor{result: seed}
	for _, n := range slices.Backward(nodes) {
		operands := n.Inputs
		if n.sources != nil {
			operands = n.sources
		}
		for i, in := range operands {
			switch {
			case sums[n] == nil || !varies[in] || n.Graph.err != nil:
			case i >= len(n.rules) || n.rules[i] == nil:
				n.refuse(fmt.Sprintf("it has no gradient for operand %d", i+1))
			default:
				sums[in] = n.rules[i].addTo(sums[in], sums[n], in.Shape)
			}
		}
	}
	gradients := make([]*Tensor, len(parameters))
	for i, p := range parameters {
		gradients[i] = sums[p]
	}
	return gradients
}

// addTo returns the sum so far, which may be nil, plus what the rule makes of g.
func (r rule) addTo(sum, g *Tensor, shape Shape) *Tensor {
	before := g.Graph.tensors
	part := r(g)
	if part == nil {
		return sum
	}
	switch part = part.sumTo(shape); {
	case sum == nil:
		return part
	case part.onto != nil && part.order > before: // nothing else has it, so it need never exist alone
		return part.onto(sum)
	}
	return sum.Add(part)
}

// sumTo undoes a broadcast from a shape, a matmul's by whole multiples included.
func (t *Tensor) sumTo(shape Shape) *Tensor {
	extra := len(t.Shape) - len(shape)
	for axis := range len(t.Shape) {
		want := Dim(1)
		if axis >= extra {
			want = shape[axis-extra]
		}
		switch have := t.Shape[axis]; {
		case have == want:
		case want == 1:
			t = t.SumAxis(axis)
		default:
			t = t.Reshape(t.Shape.with(axis, want, have/want)...).SumAxis(axis + 1).Reshape(t.Shape.with(axis, want)...)
		}
	}
	if extra == 0 {
		return t
	}
	return t.Reshape(shape...)
}

// gradientsThrough differentiates a form that it builds again from the operands.
func gradientsThrough(form func(operands ...*Tensor) *Tensor, g *Tensor, operands ...*Tensor) []*Tensor {
	own := make([]*Tensor, len(operands)) // two operands may be one tensor
	for i, operand := range operands {
		own[i] = operand.alias(OpView)
	}
	gradients := backpropagate(form(own...), g, own)
	if g.Graph.err != nil {
		return own
	}
	return gradients
}

// sharedRules returns the rules of an op whose operands' gradients are made together.
func sharedRules(operands int, all func(g *Tensor) []*Tensor) (rules []rule) {
	made := map[*Tensor][]*Tensor{}
	for i := range operands {
		rules = append(rules, func(g *Tensor) *Tensor {
			if made[g] == nil {
				made[g] = all(g)
			}
			return made[g][i]
		})
	}
	return rules
}

// Detach returns a view of t that no gradient passes through.
func (t *Tensor) Detach() *Tensor {
	return t.alias(OpView).derive(func(*Tensor) *Tensor { return nil })
}

// WithGradient returns a view of t whose gradient goes through change on its way back to t.
func (t *Tensor) WithGradient(change func(g *Tensor) *Tensor) *Tensor {
	v := t.alias(OpView)
	return v.derive(func(g *Tensor) *Tensor {
		changed := change(g)
		if changed == nil || changed.Type != quant.F32 || !slices.Equal(changed.Shape, t.Shape) {
			v.refuse("its changed gradient must be F32 of the same shape")
			return nil
		}
		return changed
	})
}
