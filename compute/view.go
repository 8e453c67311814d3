package compute

import (
	"fmt"
	"slices"
)

// OpView sees its operand's memory through another shape, strides or offset. It computes nothing.
const OpView Op = "view"

// alias returns a new tensor over the same memory as t, with its layout.
func (t *Tensor) alias(op Op, others ...*Tensor) *Tensor {
	v := t.Graph.node(op, t.Type, t.Shape, append([]*Tensor{t}, others...)...)
	v.Strides, v.Offset, v.Storage = slices.Clone(t.Strides), t.Offset, t.Storage
	return v
}

// Permute returns a view whose axis i is t's axis axes[i].
func (t *Tensor) Permute(axes ...int) *Tensor {
	v, sorted := t.alias(OpView), slices.Sorted(slices.Values(axes))
	valid := len(axes) == len(t.Shape)
	for i, axis := range sorted {
		valid = valid && axis == i
	}
	if !valid {
		return v.refuse(fmt.Sprintf("%v is not an order of its axes", axes))
	}
	inverse := make([]int, len(axes))
	for i, axis := range axes {
		v.Shape[i], v.Strides[i], inverse[axis] = t.Shape[axis], t.Strides[axis], i
	}
	return v.require(!t.Type.IsQuantized() || v.hasDenseRows(), "a quantized row must stay last").
		derive(func(g *Tensor) *Tensor { return g.Permute(inverse...) })
}

// Transpose returns a view with the last two axes swapped.
func (t *Tensor) Transpose() *Tensor {
	var axes []int
	for axis := range len(t.Shape) - 2 {
		axes = append(axes, axis)
	}
	return t.Permute(append(axes, len(axes)+1, len(axes))...)
}

// Broadcast returns a view that repeats t to a shape, by NumPy's rule.
func (t *Tensor) Broadcast(shape ...Dim) *Tensor {
	v := t.Graph.node(OpView, t.Type, shape, t)
	v.Offset, v.Storage = t.Offset, t.Storage
	fits := len(shape) >= len(t.Shape)
	for axis, d := range shape {
		own := axis - len(shape) + len(t.Shape)
		if v.Strides[axis] = 0; own >= 0 && t.Shape[own] == d {
			v.Strides[axis] = t.Strides[own]
		} else {
			fits = fits && (own < 0 || t.Shape[own] == 1)
		}
	}
	return v.require(fits, "it doesn't broadcast to "+t.Graph.format(shape)).derive(unchanged)
}

// Slice returns a view of start to end along an axis of fixed size.
func (t *Tensor) Slice(axis, start, end int) *Tensor {
	v := t.alias(OpView)
	if axis < 0 || axis >= len(t.Shape) || start < 0 || end <= start || end > int(t.Shape[axis]) {
		return v.refuse(fmt.Sprintf("it has no slice %d:%d of axis %d", start, end, axis))
	}
	v.Shape[axis], v.Offset = Dim(end-start), t.Offset+start*t.Strides[axis]
	return v.requireWholeBlocks().derive(func(g *Tensor) *Tensor { return g.Pad(axis, start, int(t.Shape[axis])-end) })
}

func (t *Tensor) requireWholeBlocks() *Tensor {
	block := max(1, t.Type.BlockSize())
	return t.require(t.Offset%block == 0 && int(t.dim(-1))%block == 0, "it would cut a block")
}

// Reshape returns t's values in another shape: a view where the strides allow, or else a copy.
// Symbols can be neither split nor joined.
func (t *Tensor) Reshape(shape ...Dim) *Tensor {
	v := t.Graph.node(OpView, t.Type, shape, t)
	v.Offset, v.Storage = t.Offset, t.Storage
	if t.Graph.err != nil {
		return v
	}
	fits, isView := v.restride(t)
	if fits && !isView {
		return t.Copy().Reshape(shape...)
	}
	return v.require(fits, "it doesn't fit "+t.Graph.format(shape)).requireWholeBlocks().
		derive(func(g *Tensor) *Tensor { return g.Reshape(t.Shape...) })
}

// restride gives t the strides that walk from's values in order, by matching runs of axes of equal size.
func (t *Tensor) restride(from *Tensor) (fits, isView bool) {
	isView = true
	old, left, stride := len(from.Shape), 1, 1 // left values, stride apart, of from's axes from old on
	nextAxis := func() bool {
		for old--; old >= 0 && from.Shape[old] == 1; old-- {
		}
		return old >= 0
	}
	for axis := len(t.Shape) - 1; axis >= 0; axis-- {
		size := t.Shape[axis]
		if size.IsSymbol() {
			if left != 1 || !nextAxis() || from.Shape[old] != size {
				return false, false
			}
			t.Strides[axis] = from.Strides[old]
			continue
		}
		for left%int(size) != 0 {
			if !nextAxis() || from.Shape[old].IsSymbol() {
				return false, false
			}
			if left == 1 {
				stride = from.Strides[old]
			}
			isView = isView && from.Strides[old] == left*stride
			left *= int(from.Shape[old])
		}
		t.Strides[axis], stride, left = stride, stride*int(size), left/int(size)
	}
	return left == 1 && !nextAxis(), isView
}
