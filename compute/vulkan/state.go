//go:build cgo && (!darwin || vulkan)

package vulkan

import "github.com/godwit/godwit/compute"

// scanParameters is the twin of Parameters in scan.comp.
type scanParameters struct {
	state, reads, writes, faults, result uint64
	operands                             [6]uint64
	tokenStrides, headStrides            [6]uint32
	tokens, slots                        int32
	slotSize, parts, columns, keyHeads   uint32
	epsilon                              float32
	_                                    uint32
}

// The ops of scan.comp.
const (
	convOp = iota
	deltaOp
)

// scan gives a workgroup to each token and part of the state. Only those of a sequence's first token do anything.
func (pl *planner) scan(n *compute.Tensor) {
	slots := n.Inputs[0]
	p := scanParameters{
		state: pl.write(slots) + uint64(4*n.Offsets[0]), reads: pl.read(n.Inputs[1]), writes: pl.read(n.Inputs[2]), faults: pl.faults(), result: pl.write(n),
		tokens: encode(n.Shape[0]), slots: encode(slots.Shape[0]), slotSize: uint32(slots.Shape[1]), columns: uint32(n.Shape[len(n.Shape)-1]), epsilon: n.Epsilon,
	}
	for i, in := range n.Inputs[3:] {
		p.operands[i], p.tokenStrides[i], p.headStrides[i] = pl.read(in), uint32(in.Strides[0]), uint32(in.Strides[min(1, len(in.Strides)-1)])
	}
	op, threads, depth, parts := convOp, 64, int(n.Inputs[4].Shape[0])-1, ceilDiv(int(p.columns), 64)
	if keys := n.Inputs[4]; n.Op == compute.OpDeltaRule {
		op, threads, depth, parts = deltaOp, roundUp(int(p.columns), 32), int(keys.Shape[2]), int(n.Shape[1])
		p.keyHeads = uint32(keys.Shape[1])
	}
	p.parts = uint32(parts)
	pl.add(dispatch{kernel{"scan", [10]int{threads, pl.subgroups(threads), op, depth}}, bytesOf(&p), pl.bound(n.Shape[0]) * parts, threads * depth * valueWork})
}
