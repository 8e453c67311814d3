//go:build cgo && (!darwin || vulkan)

package vulkan

import (
	"slices"

	"github.com/godwit/godwit/compute"
	"github.com/godwit/godwit/quant"
)

// functionOps are the ops of functions.comp, in its order.
var functionOps = []compute.Op{
	compute.OpAbs, compute.OpSqrt, compute.OpLog, compute.OpExp, compute.OpSin, compute.OpCos, compute.OpClamp, compute.OpWherePositive,
	compute.OpNotFinite, compute.OpTanh, compute.OpSigmoid, compute.OpReLU, compute.OpLeakyReLU, compute.OpGELUQuick,
	compute.OpSiLUBack, compute.OpGELUBack, compute.OpGELUExactBack, compute.OpRange,
}

// operandsOf returns a node's result and attributes, with its operands broadcast to it.
func (pl *planner) operandsOf(n *compute.Tensor) *stridedParameters {
	p := &stridedParameters{result: pl.resultOf(n), factor: n.Factor, low: n.Low, high: n.High}
	for i, in := range n.Inputs {
		*[]*operand{&p.a, &p.b, &p.c}[i] = pl.broadcastTo(in, len(n.Shape))
	}
	return p
}

func (pl *planner) function(n *compute.Tensor) {
	pl.threadEach("functions", slices.Index(functionOps, n.Op), 0, n.Shape, pl.operandsOf(n))
}

// The ops of convert.comp.
const (
	convertOp = iota
	adamOp
)

// inBlocks returns t as an operand that counts blocks from the start of its storage, at an address.
func inBlocks(address uint64, t *compute.Tensor) operand {
	o := operand{address: address, start: blocks(t, t.Offset)}
	for axis, stride := range t.Strides {
		o.strides[axis] = blocks(t, stride)
	}
	return o
}

func (pl *planner) convert(n *compute.Tensor) {
	pl.convertTo(n, convertOp, n.Inputs[len(n.Inputs)-1], &stridedParameters{})
}

func (pl *planner) adamW(n *compute.Tensor) {
	pl.convertTo(n, adamOp, n.Inputs[3], &stridedParameters{b: pl.resultOf(n.Inputs[1]), c: pl.resultOf(n.Inputs[2]), d: at(pl.read(n.Inputs[4]))})
}

func (pl *planner) convertTo(n *compute.Tensor, op int, from *compute.Tensor, p *stridedParameters) {
	p.result, p.a = inBlocks(pl.writeRegion(pl.storage(n)), n), inBlocks(pl.readRegion(pl.storage(from)), from)
	k := kernel{"convert", [10]int{maxThreads, 0, len(n.Shape), op, int(n.Type), int(from.Type)}}
	pl.add(dispatch{k, p.over(n.Shape), ceilDiv(pl.count(n.Shape), maxThreads), maxThreads * valueWork})
}

// copyWords copies an operand of 32-bit values to another.
func (pl *planner) copyWords(to, from operand, shape compute.Shape) {
	pl.threadEach("gather", copyOp, quant.F32, shape, &stridedParameters{result: to, a: from})
}
