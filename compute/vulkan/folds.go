//go:build cgo && (!darwin || vulkan)

package vulkan

import (
	"slices"

	"github.com/godwit/godwit/compute"
)

// foldOps are the ops of folds.comp, in its order.
var foldOps = []compute.Op{
	compute.OpSum, compute.OpSumSquares, compute.OpMax, compute.OpMaskedSoftmax, compute.OpSoftmaxBack, compute.OpRMSNormBack, compute.OpLayerNormBack,
	compute.OpCrossEntropy, compute.OpCrossEntropyBack, compute.OpTopK,
}

// fold gives each index of a shape a workgroup, which reads this many values.
func (pl *planner) fold(op compute.Op, operands int, shape compute.Shape, reads int, p *stridedParameters) {
	threads := 64
	if reads > 512 {
		threads = maxThreads
	}
	k := kernel{"folds", [10]int{threads, pl.subgroups(threads), len(shape), slices.Index(foldOps, op), operands}}
	pl.add(dispatch{k, p.over(shape), pl.count(shape), max(1, reads) * valueWork})
}

// foldRows is for an op over the last axis, with a result of its first operand's shape.
func (pl *planner) foldRows(n *compute.Tensor) {
	p := pl.operandsOf(n)
	length, _ := axisOf(n, 1)
	if p.extent = encode(length); n.Op == compute.OpRMSNormBack || n.Op == compute.OpLayerNormBack {
		p.factor = n.Epsilon
	}
	pl.fold(n.Op, len(n.Inputs), n.Shape[:max(0, len(n.Shape)-1)], pl.bound(length), p)
}

func (pl *planner) crossEntropy(n *compute.Tensor) {
	logits := n.Inputs[0]
	p := &stridedParameters{result: pl.resultOf(n), extent: encode(logits.Shape[1]), paging: paging{faults: pl.faults()}}
	for i, in := range n.Inputs {
		*[]*operand{&p.a, &p.b, &p.c}[i] = at(pl.read(in), in.Strides...)
	}
	pl.fold(n.Op, len(n.Inputs), logits.Shape[:1], int(logits.Shape[1]), p)
}

// partValues is the most of an axis that one workgroup reduces. A second dispatch combines the parts of a longer one.
const partValues = 16 << 10

func reductionParts(n *compute.Tensor) int {
	return ceilDiv(n.Graph.Largest(n.Inputs[0].Shape[n.Axis]), partValues)
}

func (pl *planner) reduce(n *compute.Tensor) {
	x, op := n.Inputs[0], n.Op
	length, parts := x.Shape[n.Axis], reductionParts(n)
	p := &stridedParameters{a: at(pl.read(x), x.Strides...), extent: encode(length), stride: uint32(x.Strides[n.Axis]), step: partValues}
	p.a.strides[n.Axis], p.numbers[0] = 0, int32(n.Axis)
	if parts > 1 {
		shape, room := slices.Clone(n.Shape), n.Bytes()/4
		shape[n.Axis], p.result = compute.Dim(parts), at(pl.writeRegion(pl.program.scratch), n.Strides...)
		p.result.strides[n.Axis] = uint32(room)
		pl.fold(op, 1, shape, partValues, p)

		p = &stridedParameters{a: at(pl.readRegion(pl.program.scratch), n.Strides...), extent: int32(parts), stride: uint32(room), step: uint32(parts)}
		if length, p.numbers[0] = compute.Dim(parts), int32(n.Axis); op == compute.OpSumSquares {
			op = compute.OpSum
		}
	}
	// Many short runs are better with a thread each.
	if p.result = pl.resultOf(n); n.Op != compute.OpSumSquares && (pl.bound(length) <= 16 || p.stride > 1 && pl.count(n.Shape) >= busyGroups*maxThreads) {
		pl.arrange(n, n.Shape, pl.bound(length), p)
	} else {
		pl.fold(op, 1, n.Shape, pl.bound(length), p)
	}
}
