//go:build cgo && (!darwin || vulkan)

package vulkan

import (
	"math"
	"slices"

	"github.com/godwit/godwit/compute"
)

// arrangeOps are the ops of arrange.comp, in its order.
var arrangeOps = []compute.Op{
	compute.OpConcat, compute.OpAcc, compute.OpDiagMask, compute.OpSetRows, compute.OpAddRows, compute.OpIm2Col2D, compute.OpCol2Im,
	compute.OpSum, compute.OpMax, compute.OpMaxBack, compute.OpTopK,
}

// arrange gives each index of a shape a thread, which reads this many values.
func (pl *planner) arrange(n *compute.Tensor, shape compute.Shape, reads int, p *stridedParameters) {
	k := kernel{"arrange", [10]int{maxThreads, 0, len(shape), slices.Index(arrangeOps, n.Op)}}
	pl.add(dispatch{k, p.over(shape), ceilDiv(pl.count(shape), maxThreads), maxThreads * valueWork * max(1, reads)})
}

func (pl *planner) place(n *compute.Tensor) {
	p := pl.operandsOf(n)
	for axis, d := range n.Inputs[1].Shape {
		p.numbers[axis], p.numbers[compute.MaxRank+axis] = int32(n.Offsets[axis]), encode(d)
	}
	pl.arrange(n, n.Shape, 1, p)
}

func (pl *planner) diagMask(n *compute.Tensor) {
	p := pl.operandsOf(n)
	p.step = uint32(n.Offsets[0])
	pl.arrange(n, n.Shape, 1, p)
}

func (pl *planner) scatter(n *compute.Tensor) {
	table, indices, rows := n.Inputs[0], n.Inputs[1], n.Inputs[2]
	pl.copyWords(pl.resultOf(n), at(pl.read(table), table.Strides...), n.Shape)
	p := &stridedParameters{
		result: pl.resultOf(n), a: at(pl.read(table), table.Strides...), b: at(pl.read(rows), rows.Strides...), c: at(pl.read(indices), 1),
		extent: encode(n.Shape[0]), paging: paging{faults: pl.faults()},
	}
	p.stride, p.step, p.result.strides[0], p.a.strides[0] = p.result.strides[0], p.a.strides[0], 0, 0
	pl.arrange(n, rows.Shape, pl.bound(indices.Shape[0]), p)
}

// slide is for both ways between images and their patches.
func (pl *planner) slide(n *compute.Tensor) {
	x, w, reads := n.Inputs[0], n.Window, 1
	p := &stridedParameters{result: pl.resultOf(n), a: at(pl.read(x), x.Strides...), low: n.Low}
	for i, pair := range [][2]int{w.Size, w.Stride, w.Padding, w.Dilation, {int(x.Shape[1]), int(x.Shape[2])}} {
		p.numbers[2*i], p.numbers[2*i+1] = int32(pair[0]), int32(pair[1])
	}
	if n.Op == compute.OpCol2Im {
		reads = w.Size[0] * w.Size[1]
	}
	pl.arrange(n, n.Shape, reads, p)
}

func (pl *planner) maxBack(n *compute.Tensor) {
	p := pl.operandsOf(n)
	p.step, p.stride = uint32(n.Axis), p.a.strides[n.Axis]
	pl.arrange(n, n.Shape, pl.bound(n.Shape[n.Axis]), p)
}

// topK picks a few values one by one. For more, each value counts those before it, which takes the square of a row's length.
func (pl *planner) topK(n *compute.Tensor) {
	x := n.Inputs[0]
	length, _ := axisOf(x, 1)
	k, _ := axisOf(n, 1)
	p := &stridedParameters{result: pl.resultOf(n), a: at(pl.read(x), x.Strides...), extent: encode(k)}
	if !n.Ascending && 8*k <= length {
		p.step, p.extent = uint32(k), encode(length)
		pl.fold(n.Op, 1, x.Shape[:len(x.Shape)-1], int(k*length), p)
		return
	}
	if !n.Ascending {
		p.step = math.MaxUint32
	}
	pl.arrange(n, x.Shape, pl.bound(length), p)
}
