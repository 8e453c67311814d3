//go:build cgo && (!darwin || vulkan)

package vulkan

import (
	"slices"

	"github.com/godwit/godwit/compute"
	"github.com/godwit/godwit/quant"
)

// stridedParameters is the twin of Parameters in strided.glsl.
type stridedParameters struct {
	result, a, b, c, d operand
	paging             paging
	shape              [compute.MaxRank]int32
	extent             int32
	stride, step       uint32
	factor, low, high  float32
	numbers            [10]int32
}

type operand struct {
	address uint64
	start   uint32
	strides [compute.MaxRank]uint32
}

// The ops of elementwise.comp. The first three are those of activation.glsl.
var elementwiseOps = map[compute.Op]int{
	compute.OpSiLU: 1, compute.OpGELU: 2, compute.OpGELUExact: 3,
	compute.OpAdd: 4, compute.OpSub: 5, compute.OpMul: 6, compute.OpDiv: 7, compute.OpScale: 8, compute.OpSwiGLU: 9,
	compute.OpRotate: 10, compute.OpRotations: 11, compute.OpCausalMask: 12, compute.OpIm2Col: 13,
	compute.OpCachedKeys: 14, compute.OpCachedValues: 15, compute.OpStoreKV: 16,
}

const lastActivation = 3

// The ops of rows.comp.
var rowOps = map[compute.Op]int{compute.OpRMSNorm: 0, compute.OpLayerNorm: 1, compute.OpSoftmax: 2}

const halveOp = 3

// emitters has every op but those of functions.comp, and matmul, which is always a fused step.
var emitters = map[compute.Op]func(*planner, *compute.Tensor){
	compute.OpAdd: (*planner).broadcast, compute.OpSub: (*planner).broadcast, compute.OpMul: (*planner).broadcast,
	compute.OpDiv: (*planner).broadcast, compute.OpScale: (*planner).broadcast, compute.OpSwiGLU: (*planner).broadcast,
	compute.OpSiLU: (*planner).broadcast, compute.OpGELU: (*planner).broadcast, compute.OpGELUExact: (*planner).broadcast,
	compute.OpRMSNorm: (*planner).overRows, compute.OpLayerNorm: (*planner).overRows, compute.OpSoftmax: (*planner).overRows,
	compute.OpCopy: (*planner).gather, compute.OpRows: (*planner).gather,
	compute.OpRotate: (*planner).rotate, compute.OpRotations: (*planner).rotations, compute.OpIm2Col: (*planner).im2col,
	compute.OpStoreKV: (*planner).storeKV, compute.OpAttention: (*planner).attention,
	compute.OpCachedKeys: (*planner).cached, compute.OpCachedValues: (*planner).cached, compute.OpCausalMask: (*planner).causalMask,

	compute.OpCast: (*planner).convert, compute.OpAssign: (*planner).convert, compute.OpAdamW: (*planner).adamW,
	compute.OpConcat: (*planner).place, compute.OpAcc: (*planner).place, compute.OpDiagMask: (*planner).diagMask,
	compute.OpSetRows: (*planner).scatter, compute.OpAddRows: (*planner).scatter, compute.OpIm2Col2D: (*planner).slide, compute.OpCol2Im: (*planner).slide,
	compute.OpSum: (*planner).reduce, compute.OpSumSquares: (*planner).reduce, compute.OpMax: (*planner).reduce,
	compute.OpMaxBack: (*planner).maxBack, compute.OpTopK: (*planner).topK,
	compute.OpMaskedSoftmax: (*planner).foldRows, compute.OpSoftmaxBack: (*planner).foldRows,
	compute.OpRMSNormBack: (*planner).foldRows, compute.OpLayerNormBack: (*planner).foldRows,
	compute.OpCrossEntropy: (*planner).crossEntropy, compute.OpCrossEntropyBack: (*planner).crossEntropy,
	compute.OpOutProd: (*planner).outProd, compute.OpMatMulID: (*planner).experts,
	compute.OpStateConv: (*planner).scan, compute.OpDeltaRule: (*planner).scan, compute.OpMutualAttention: (*planner).causalAttention,
	compute.OpCausalAttention: (*planner).causalAttention, compute.OpCausalAttentionBack: (*planner).causalAttention,
}

func emitterOf(op compute.Op) func(*planner, *compute.Tensor) {
	if slices.Contains(functionOps, op) {
		return (*planner).function
	}
	return emitters[op]
}

// valueWork is the arithmetic that a GPU could do while it moves one value of an op that memory bounds.
const valueWork = 64

// at returns an operand whose strides are given from the first axis on.
func at(address uint64, strides ...int) (o operand) {
	o.address = address
	for axis, stride := range strides {
		o.strides[axis] = uint32(stride)
	}
	return o
}

func (pl *planner) resultOf(n *compute.Tensor) operand { return at(pl.write(n), n.Strides...) }

// broadcastTo returns t as an operand of a shape with rank axes.
func (pl *planner) broadcastTo(t *compute.Tensor, rank int) operand {
	o := at(pl.read(t))
	for axis, d := range t.Shape {
		if d != 1 {
			o.strides[rank-len(t.Shape)+axis] = uint32(t.Strides[axis])
		}
	}
	return o
}

func (p *stridedParameters) over(shape compute.Shape) []byte {
	for axis, d := range shape {
		p.shape[axis] = encode(d)
	}
	return bytesOf(p)
}

// threadEach gives each index of a shape a thread.
func (pl *planner) threadEach(shader string, op int, format quant.Type, shape compute.Shape, p *stridedParameters) {
	k := kernel{shader, [10]int{maxThreads, 0, len(shape), op, int(format)}}
	pl.add(dispatch{k, p.over(shape), ceilDiv(pl.count(shape), maxThreads), maxThreads * valueWork})
}

func (pl *planner) elementwise(n *compute.Tensor, p *stridedParameters) {
	p.result, p.factor = pl.resultOf(n), n.Factor
	pl.threadEach("elementwise", elementwiseOps[n.Op], 0, n.Shape, p)
}

func (pl *planner) broadcast(n *compute.Tensor) {
	pl.elementwise(n, &stridedParameters{a: pl.broadcastTo(n.Inputs[0], len(n.Shape)), b: pl.broadcastTo(n.Inputs[len(n.Inputs)-1], len(n.Shape))})
}

func (pl *planner) rotate(n *compute.Tensor) {
	x, table := n.Inputs[0], n.Inputs[1]
	pl.elementwise(n, &stridedParameters{a: at(pl.read(x), x.Strides...), b: at(pl.read(table), table.Strides[0], 0, 1), stride: uint32(table.Strides[1]), step: uint32(n.Stride)})
}

func (pl *planner) rotations(n *compute.Tensor) {
	positions, frequencies := n.Inputs[0], n.Inputs[1]
	pl.elementwise(n, &stridedParameters{a: at(pl.read(positions), 1), b: at(pl.read(frequencies)), extent: encode(frequencies.Shape[0]), step: uint32(n.Stride)})
}

func (pl *planner) causalMask(n *compute.Tensor) {
	pl.elementwise(n, &stridedParameters{a: at(pl.read(n.Inputs[0]), 1), step: uint32(n.Reach)})
}

func (pl *planner) im2col(n *compute.Tensor) {
	x := n.Inputs[0]
	pl.elementwise(n, &stridedParameters{a: at(pl.read(x), 0, 1), extent: encode(x.Shape[0]), stride: uint32(x.Strides[0]), step: uint32(n.Stride)})
}

// The ops of gather.comp.
const (
	copyOp = iota
	rowsOp
)

// groupValues is the size of a group in formats.glsl.
const groupValues = 16

func (pl *planner) gather(n *compute.Tensor) {
	src, shape, op := n.Inputs[0], slices.Clone(n.Shape), copyOp
	p := &stridedParameters{result: pl.resultOf(n), a: inBlocks(pl.readRegion(pl.storage(src)), src)}
	if last := len(shape) - 1; src.Type.IsQuantized() { // the last index counts groups, and the shader places them
		shape[last], p.a.strides[last], p.result.strides[last] = shape[last]/groupValues, 0, 0
	}
	if n.Op == compute.OpRows {
		op, p.b, p.extent, p.paging.faults = rowsOp, at(pl.read(n.Inputs[1]), 1), encode(src.Shape[0]), pl.faults()
		p.stride, p.a.strides[0] = p.a.strides[0], 0
	}
	format := src.Type
	if format == quant.I32 {
		format = quant.F32 // its bits are copied
	}
	pl.threadEach("gather", op, format, shape, p)
}

// download copies an output to the host. A shader moves only the run's values, where a recorded
// transfer would move the bucket's.
func (pl *planner) download(out *output) {
	t := out.packed
	shape, strides := t.Shape, t.Strides
	if t.Type.BlockBytes() < 4 { // a shader moves whole words
		shape, strides = compute.Shape{compute.Dim(ceilDiv(t.Bytes(), 4))}, []int{1}
	}
	pl.copyWords(at(pl.writeRegion(out.region), strides...), at(pl.read(t), strides...), shape)
}

func (pl *planner) overRows(n *compute.Tensor) {
	p := &stridedParameters{result: pl.resultOf(n), factor: n.Epsilon}
	factors := n.Inputs[1:]
	for i, factor := range factors {
		*[]*operand{&p.b, &p.c}[i] = at(pl.read(factor))
	}
	pl.groupEachRow(n.Inputs[0], rowOps[n.Op], len(factors), p)
}

// groupEachRow gives each row of x a workgroup.
func (pl *planner) groupEachRow(x *compute.Tensor, op, factors int, p *stridedParameters) {
	rows, length := compute.Shape{}, compute.Dim(1)
	if last := len(x.Shape) - 1; last >= 0 {
		rows, length = x.Shape[:last], x.Shape[last]
	}
	p.a, p.extent = at(pl.read(x), x.Strides...), encode(length)
	threads := 64
	if pl.bound(length) > 512 {
		threads = maxThreads
	}
	k := kernel{"rows", [10]int{threads, pl.subgroups(threads), len(rows), op, factors}}
	pl.add(dispatch{k, p.over(rows), pl.count(rows), max(1, pl.bound(length)) * valueWork})
}
