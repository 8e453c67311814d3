package compute

import (
	"fmt"
	"slices"

	"github.com/godwit/godwit/quant"
)

// The ops that put their second operand at Offsets in their result.
const (
	OpConcat Op = "concat" // after the first
	OpAcc    Op = "acc"    // added to the first
)

// Concat joins t and the others along an axis of fixed size. All are F32, or all are I32.
func (t *Tensor) Concat(axis int, others ...*Tensor) *Tensor {
	if len(others) == 0 {
		return t
	}
	half := (len(others) - 1) / 2 // as a tree, each value is copied the fewest times
	return t.Concat(axis, others[:half]...).concat(axis, others[half].Concat(axis, others[half+1:]...))
}

func (t *Tensor) concat(given int, u *Tensor) *Tensor {
	axis, ok := t.axis(given)
	if !ok || t.dim(axis) < 1 || u.dim(axis) < 1 {
		return t.Graph.node(OpConcat, t.Type, t.Shape, t, u).refuse(fmt.Sprintf("it has no axis %d of fixed size", given))
	}
	first, both := int(t.dim(axis)), int(t.dim(axis)+u.dim(axis))
	n := t.Graph.node(OpConcat, t.Type, t.Shape.with(axis, Dim(both)), t, u)
	n.Offsets[axis] = first
	return n.require(len(t.Shape) == len(u.Shape) && slices.Equal(t.Shape.with(axis), u.Shape.with(axis)), "the other axes differ").
		require(t.Type == u.Type && (t.Type == quant.F32 || t.Type == quant.I32), "it takes all F32 or all I32").
		derive(func(g *Tensor) *Tensor { return g.Slice(axis, 0, first) }, func(g *Tensor) *Tensor { return g.Slice(axis, first, both) })
}

// Acc returns t with u added to the part that starts at the offsets, one for each axis.
func (t *Tensor) Acc(u *Tensor, offsets ...int) *Tensor {
	n := t.Graph.node(OpAcc, quant.F32, t.Shape, t, u).requireFloats()
	fits := len(u.Shape) == len(t.Shape) && len(offsets) == len(t.Shape)
	for axis, offset := range offsets {
		whole, part := t.dim(axis), u.dim(axis)
		fits = fits && (whole == part && offset == 0 || whole > 0 && part > 0 && offset >= 0 && offset <= int(whole-part))
	}
	copy(n.Offsets[:], offsets)
	return n.require(fits, fmt.Sprintf("the part doesn't fit at %v", offsets)).derive(unchanged, func(g *Tensor) *Tensor {
		for axis, part := range u.Shape {
			if part != t.Shape[axis] {
				g = g.Slice(axis, n.Offsets[axis], n.Offsets[axis]+int(part))
			}
		}
		return g
	})
}

// Pad puts zeros before and after t along an axis of fixed size.
func (t *Tensor) Pad(axis, before, after int) *Tensor {
	own, ok := t.axis(axis)
	if !ok || t.dim(own) < 1 || before < 0 || after < 0 {
		return t.unary("pad").refuse(fmt.Sprintf("it can't put %d and %d zeros around axis %d", before, after, axis))
	}
	offsets := make([]int, len(t.Shape))
	offsets[own] = before
	onto := func(sum *Tensor) *Tensor { return sum.Acc(t, offsets...) }
	n := onto(t.Graph.zeros(t.Shape.with(own, t.dim(own)+Dim(before+after))))
	n.onto = onto
	return n
}

// Tile repeats all of t along each axis, as many times as its count says. A symbol's count is 1.
func (t *Tensor) Tile(counts ...int) *Tensor {
	if len(counts) != len(t.Shape) {
		return t.unary("tile").refuse(fmt.Sprintf("%v is not a count for each axis", counts))
	}
	for axis, count := range slices.Backward(counts) {
		t = t.repeat("tile", axis, count, 0)
	}
	return t
}

// Upscale enlarges images [batch, height, width, channels] by whole factors, repeating each pixel.
func (t *Tensor) Upscale(down, across int) *Tensor {
	if len(t.Shape) != 4 {
		return t.unary("upscale").refuse("it takes [batch, height, width, channels]")
	}
	return t.repeat("upscale", 2, across, 1).repeat("upscale", 1, down, 1)
}

// repeat makes an axis count times as long, by a new one that it joins: before it (side 0) or after it (1).
func (t *Tensor) repeat(op Op, axis, count, side int) *Tensor {
	size := t.dim(axis)
	if count == 1 {
		return t
	}
	if count < 1 || size < 1 {
		return t.unary(op).refuse(fmt.Sprintf("it can't repeat axis %d %d times", axis, count))
	}
	split := func(copies Dim) Shape { return slices.Insert(slices.Clone(t.Shape), axis+side, copies) }
	return t.Reshape(split(1)...).Broadcast(split(Dim(count))...).Reshape(t.Shape.with(axis, size*Dim(count))...)
}
