package computetest

import (
	"slices"

	"github.com/godwit/godwit/compute"
)

// A reference evaluates a graph in float64, one value at a time, straight from each op's definition.
type reference struct {
	*builder
	sizes   []int
	storage map[*compute.Tensor][]float64
}

// A definition returns the value at an index of a node's result.
type definition func(r *reference, node *compute.Tensor, index []int) float64

func newReference(b *builder, sizes []int) *reference {
	return &reference{b, sizes, map[*compute.Tensor][]float64{}}
}

// packed returns t's values, row after row.
func (r *reference) packed(t *compute.Tensor) []float64 {
	for _, n := range compute.Ancestors(t) {
		r.evaluate(n)
	}
	return r.gather(t)
}

func (r *reference) gather(t *compute.Tensor) (values []float64) {
	r.eachIndex(t, func(index []int) { values = append(values, r.at(t, index...)) })
	return values
}

func (r *reference) evaluate(t *compute.Tensor) {
	switch t.Op {
	case compute.OpView:
	case compute.OpVariable:
		r.storage[t] = slices.Clone(r.values[t.Buffer])
	case compute.OpStoreKV:
		r.storeKV(t)
	case compute.OpStateConv, compute.OpDeltaRule:
		r.scan(t)
	case compute.OpAssign:
		r.eachIndex(t, func(index []int) { r.set(t, index, r.at(t.Inputs[1], index...)) })
	case compute.OpAdamW:
		r.adamW(t)
	default:
		r.storage[t] = make([]float64, r.count(t.Shape))
		r.eachIndex(t, func(index []int) { r.storage[t][r.offset(t, index)] = definitions[t.Op](r, t, index) })
	}
}

// size returns an axis's size, counting from the end if the axis is negative.
func (r *reference) size(t *compute.Tensor, axis int) int {
	return t.Shape[(axis+len(t.Shape))%len(t.Shape)].Size(r.sizes)
}

func (r *reference) eachIndex(t *compute.Tensor, do func(index []int)) {
	index := make([]int, len(t.Shape))
	var walk func(axis int)
	walk = func(axis int) {
		if axis == len(index) {
			do(index)
			return
		}
		for index[axis] = 0; index[axis] < r.size(t, axis); index[axis]++ {
			walk(axis + 1)
		}
	}
	walk(0)
}

// offset broadcasts t to the index.
func (r *reference) offset(t *compute.Tensor, index []int) int {
	offset := t.Offset
	for axis, i := range index[len(index)-len(t.Shape):] {
		if t.Shape[axis] != 1 {
			offset += i * t.Strides[axis]
		}
	}
	return offset
}

func (r *reference) at(t *compute.Tensor, index ...int) float64 {
	return r.storage[t.Storage][r.offset(t, index)]
}

// row returns the values of t along its last axis, through an index.
func (r *reference) row(t *compute.Tensor, index ...int) []float64 {
	index = slices.Clone(index)
	index[len(index)-1] = 0
	values, row := r.storage[t.Storage][r.offset(t, index):], make([]float64, r.size(t, -1))
	for i := range row {
		row[i] = values[i*t.Strides[len(t.Strides)-1]]
	}
	return row
}
