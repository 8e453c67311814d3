package compute

import "github.com/godwit/godwit/quant"

// OpRange has no operands. Value i of its one row is Low + i*Factor.
const OpRange Op = "range"

// Constant returns one F32 with no axes, which broadcasts to any shape.
func (g *Graph) Constant(value float32) *Tensor {
	n := g.node(OpRange, quant.F32, nil)
	n.Low = value
	return n
}

// Range returns the row start, start + step, start + 2*step, ...
func (g *Graph) Range(length Dim, start, step float32) *Tensor {
	n := g.node(OpRange, quant.F32, Shape{length})
	n.Low, n.Factor = start, step
	return n
}

func (g *Graph) zeros(shape Shape) *Tensor { return g.Constant(0).Broadcast(shape...) }

// oneHot maps I32 [...] to [..., classes], with 1 at each index and 0 elsewhere.
func (t *Tensor) oneHot(classes Dim) *Tensor {
	column := t.Cast(quant.F32).Reshape(t.Shape.with(len(t.Shape), 1)...)
	return column.Sub(t.Graph.Range(classes, 0, 1)).Abs().Neg().Shift(1).ReLU()
}
