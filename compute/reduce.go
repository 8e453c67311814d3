package compute

import (
	"fmt"
	"slices"

	"github.com/godwit/godwit/quant"
)

// The ops that reduce an Axis to size 1.
const (
	OpSum        Op = "sum"
	OpSumSquares Op = "sum_squares" // of the last axis
	OpMax        Op = "max"
	// OpMaxBack has what OpMax took, what it gave, and the gradient of that. The first largest value gets the gradient.
	OpMaxBack Op = "max_back"
)

// SumAxis sums along an axis, which stays with size 1. A negative axis counts from the end.
func (t *Tensor) SumAxis(axis int) *Tensor {
	return t.reduce(OpSum, axis).derive(func(g *Tensor) *Tensor { return g.Broadcast(t.Shape...) })
}

// SumRows sums along the last axis, which stays with size 1.
func (t *Tensor) SumRows() *Tensor { return t.SumAxis(-1) }

// Sum returns the sum of all values, with no axes.
func (t *Tensor) Sum() *Tensor {
	for t = t.flattened(); len(t.Shape) > 0; {
		t = t.SumRows().Reshape(t.Shape[:len(t.Shape)-1]...)
	}
	return t
}

// SumSquares returns the sum of the squares of all values, with no axes.
func (t *Tensor) SumSquares() *Tensor {
	flat := t.flattened()
	return flat.reduce(OpSumSquares, -1).derive(func(g *Tensor) *Tensor { return flat.Mul(g.Scale(2)) }).Sum()
}

// MeanAxis averages along an axis, which stays with size 1.
func (t *Tensor) MeanAxis(axis int) *Tensor { return t.SumAxis(axis).Div(t.Graph.size(t.dim(axis))) }

// Mean returns the mean of all values, with no axes.
func (t *Tensor) Mean() *Tensor {
	mean := t.Sum()
	for _, d := range t.Shape.joined() {
		mean = mean.Div(t.Graph.size(d))
	}
	return mean
}

// MaxAxis returns the largest values along an axis, which stays with size 1. Of equal ones, the first gets the gradient.
func (t *Tensor) MaxAxis(axis int) *Tensor {
	n := t.reduce(OpMax, axis)
	return n.derive(func(g *Tensor) *Tensor {
		back := t.Graph.node(OpMaxBack, quant.F32, t.Shape, n.Inputs[0], n, g)
		back.Axis = n.Axis
		return back
	})
}

func (t *Tensor) reduce(op Op, axis int) *Tensor {
	own, ok := t.axis(axis)
	if !ok {
		return t.unary(op).refuse(fmt.Sprintf("it has no axis %d", axis))
	}
	n := t.Graph.node(op, quant.F32, t.Shape.with(own, 1), t.denseRows()).requireFloats()
	n.Axis = own
	return n
}

// size returns what a dimension is in each run, as one F32.
func (g *Graph) size(d Dim) *Tensor {
	if d.IsSymbol() {
		return g.Constant(1).Broadcast(d).Sum()
	}
	return g.Constant(float32(d))
}

// flattened returns t with as few axes as its symbols allow, and at least one.
func (t *Tensor) flattened() *Tensor { return t.Reshape(t.Shape.joined()...) }

// joined multiplies neighbouring dimensions of fixed size.
func (s Shape) joined() Shape {
	joined := Shape{1}
	for _, d := range s {
		switch last := &joined[len(joined)-1]; {
		case d == 1:
		case *last == 1:
			*last = d
		case d.IsSymbol() || last.IsSymbol():
			joined = append(joined, d)
		default:
			*last *= d
		}
	}
	return joined
}

// with returns s with some dimensions in place of an axis, or after the last if there is no such axis.
func (s Shape) with(axis int, dims ...Dim) Shape {
	return slices.Concat(s[:min(axis, len(s))], dims, s[min(axis+1, len(s)):])
}
