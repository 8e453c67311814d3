//go:build cgo && (!darwin || vulkan)

package vulkan

import "github.com/godwit/godwit/compute"

// outProdSide is the size of a tile in outprod.comp.
const outProdSide = 64

func (pl *planner) outProd(n *compute.Tensor) {
	batch := n.Shape[:len(n.Shape)-2]
	rows, columns := n.Shape[len(batch)], n.Shape[len(batch)+1]
	depth, _ := rowsOf(n.Inputs[0])
	p := &stridedParameters{extent: encode(depth), stride: uint32(ceilDiv(pl.bound(rows), outProdSide)), step: uint32(ceilDiv(pl.bound(columns), outProdSide))}
	p.numbers[6], p.numbers[7] = encode(rows), encode(columns)
	// matrices lays out t for the shader, and says how many of the result's each of its matrices serves.
	matrices := func(address uint64, t *compute.Tensor, serves []int32) operand {
		o := operand{address: address, start: blocks(t, t.Offset)}
		for axis, d := range batch {
			size, stride := axisOf(t, len(n.Shape)-axis)
			if serves[axis] = 1; size != 1 {
				serves[axis], o.strides[axis] = int32(d/size), blocks(t, stride)
			}
		}
		o.strides[3], o.strides[4] = blocks(t, t.Strides[len(t.Shape)-2]), uint32(t.Strides[len(t.Shape)-1])
		return o
	}
	var own [3]int32
	p.result = matrices(pl.writeRegion(pl.storage(n)), n, own[:])
	for i, in := range n.Inputs {
		*[]*operand{&p.a, &p.b, &p.c}[i] = matrices(pl.readRegion(pl.storage(in)), in, [][]int32{p.numbers[:3], p.numbers[3:6], own[:]}[i])
	}
	k := kernel{"outprod", [10]int{maxThreads, 0, len(batch), len(n.Inputs) - 2, int(n.Inputs[1].Type)}}
	pl.add(dispatch{k, p.over(batch), int(p.stride*p.step) * pl.count(batch), 2 * outProdSide * outProdSide * max(1, pl.bound(depth))})
}

func (pl *planner) experts(n *compute.Tensor) {
	x, weights, ids := n.Inputs[0], n.Inputs[1], n.Inputs[2]
	depth := int(weights.Shape[2])
	p := &stridedParameters{
		result: pl.resultOf(n), a: pl.broadcastTo(x, 3), b: inBlocks(pl.readRegion(pl.storage(weights)), weights), c: at(pl.read(ids), ids.Strides...),
		extent: encode(weights.Shape[0]), step: uint32(depth), paging: paging{faults: pl.faults()},
	}
	p.a.strides[2], p.stride, p.b.strides = 0, p.b.strides[0], [compute.MaxRank]uint32{2: p.b.strides[1]}
	const threads = 64
	k := kernel{"experts", [10]int{threads, pl.subgroups(threads), len(n.Shape), 0, int(weights.Type)}}
	pl.add(dispatch{k, p.over(n.Shape), pl.count(n.Shape), depth * valueWork})
}

// The ops of causal.comp.
const (
	causalForward = iota
	causalQueriesBack
	causalKeysBack
)

// summariesBytes is the room for three floats for each query.
func summariesBytes(n *compute.Tensor) int { return 12 * n.Graph.Largest(n.Shape[0]) * int(n.Shape[2]) }

func (pl *planner) causalAttention(n *compute.Tensor) {
	if n.Op != compute.OpCausalAttentionBack {
		pl.causalPass(n, causalForward, 0)
		return
	}
	pl.causalPass(n, causalQueriesBack, pl.writeRegion(pl.program.scratch))
	pl.causalPass(n, causalKeysBack, pl.readRegion(pl.program.scratch))
}

func (pl *planner) causalPass(n *compute.Tensor, op int, summaries uint64) {
	q, k, v := n.Inputs[0], n.Inputs[1], n.Inputs[2]
	of := func(t *compute.Tensor) operand { return at(pl.read(t), t.Strides...) }
	_, headStride := rowsOf(n)
	p := &stridedParameters{
		result: at(pl.write(n), n.Strides[0], headStride), a: of(q), b: of(k), c: of(v), factor: n.Factor,
		step: uint32(q.Shape[1] / k.Shape[1]), stride: uint32(n.Strides[1]),
		paging: paging{cache: summaries, positions: pl.read(n.Inputs[3]), faults: pl.faults()},
	}
	if op != causalForward {
		p.d = of(n.Inputs[4])
	}
	if n.Op == compute.OpMutualAttention {
		p.extent = 1
	}
	headDim := int(q.Shape[2])
	threads := roundUp(headDim, 64)
	pl.add(dispatch{kernel{"causal", [10]int{threads, pl.subgroups(threads), 2, op, headDim}}, p.over(q.Shape[:2]), pl.count(q.Shape[:2]),
		max(1, pl.bound(q.Shape[0])) * headDim * valueWork})
}
