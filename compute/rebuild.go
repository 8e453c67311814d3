package compute

import "slices"

// Rebuilt returns a new node of t's graph with t's op, attributes and layout, over other operands of
// the same layouts. It lets a backend hand parts of a graph to others. The node has no composed form.
func (t *Tensor) Rebuilt(inputs ...*Tensor) *Tensor {
	n := t.Graph.node(t.Op, t.Type, t.Shape, inputs...)
	n.Attributes, n.Strides, n.Offset = t.Attributes, slices.Clone(t.Strides), t.Offset
	if t.Op == OpView || t.InPlace() {
		n.Storage = inputs[0].Storage
	}
	return n
}

// Extent returns the bytes from t's first value to its last, in a run with these sizes for the symbols.
func (t *Tensor) Extent(sizes []int) int {
	last := 0
	for axis, d := range t.Shape {
		if d.Size(sizes) == 0 {
			return 0
		}
		last += (d.Size(sizes) - 1) * t.Strides[axis]
	}
	return t.Type.RowBytes(last + 1)
}

// CacheOperand returns the variable of the cache or state that the node reads or writes, or nil if it has none.
func (t *Tensor) CacheOperand() *Tensor {
	switch t.Op {
	case OpStoreKV, OpAttention, OpCachedKeys, OpCachedValues, OpStateConv, OpDeltaRule:
		return t.Inputs[0].Storage
	}
	return nil
}
