//go:build cgo && (!darwin || vulkan)

package vulkan

import (
	"math"
	"slices"

	"github.com/godwit/godwit/compute"
	"github.com/godwit/godwit/quant"
)

// maxVectors is the most tokens that the matrix-vector shader takes.
const maxVectors = 8

// productParameters is the twin of Parameters in product.glsl.
type productParameters struct {
	parts                                                                [maxParts]partParameters
	paging                                                               paging
	inputs, inputScales, normWeight, normBias, rotations                 uint64
	batch                                                                [compute.MaxRank - 2]batchAxis
	tokens                                                               int32
	depth, inputStride, rowTiles, tokenTiles, rotationStride, sineStride uint32
	epsilon                                                              float32
}

type partParameters struct {
	weights, up, bias, upBias, residual, result                 uint64
	start, upStart, stride                                      uint32
	rows                                                        int32
	firstTile, stages, residualStride, resultStride, headDim, _ uint32
}

type batchAxis struct {
	size, inputSize, weightSize             int32
	inputStride, weightStride, resultStride uint32
}

// The stages of product.glsl. An activation is in the two bits below them.
const (
	biasStage = 4 << iota
	upBiasStage
	gateStage
	residualStage
	rotateStage
	storeKeysStage
	storeValuesStage
	batchStage
)

// axisOf returns an axis counted from the end. A missing one has size 1.
func axisOf(t *compute.Tensor, fromEnd int) (size compute.Dim, stride int) {
	if axis := len(t.Shape) - fromEnd; axis >= 0 {
		return t.Shape[axis], t.Strides[axis]
	}
	return 1, 0
}

func rowsOf(t *compute.Tensor) (rows compute.Dim, stride int) { return axisOf(t, 2) }

func depthOf(matmul *compute.Tensor) int {
	depth, _ := axisOf(matmul.Inputs[0], 1)
	return int(depth)
}

// isAligned reports whether each row of t is whole groups that can be read in 16-byte loads.
func isAligned(t *compute.Tensor) bool {
	last, values := len(t.Shape)-1, 16/t.Type.BlockBytes()
	return t.Type.IsQuantized() || t.Shape[last]%groupValues == 0 && t.Offset%values == 0 &&
		!slices.ContainsFunc(t.Strides[:last], func(stride int) bool { return stride%values != 0 })
}

// suitsMatrices reports whether a matmul of many tokens may round its operands to F16.
// F32 and BF16 weights may be out of that range.
func (d *device) suitsMatrices(n *compute.Tensor) bool {
	w := n.Inputs[1]
	return d.hasMatrices() && len(n.Shape) == 2 && !n.Precise && isAligned(w) && (w.Type == quant.F16 || w.Type.IsQuantized())
}

// halvedBytes returns the size of inputs rounded to F16, with a scale for each token after them.
func halvedBytes(tokens, depth int) int { return tokens * (2*depth + 4) }

// A tiling is how a product is cut into workgroups.
type tiling struct {
	shader                string
	threads, rows, tokens int
}

func (pl *planner) tilingOf(pr *product, tokens int) tiling {
	first, rows := pr.parts[0].matmul, 0
	for _, part := range pr.parts {
		rows += pl.rowsOfPart(part)
	}
	if tokens <= maxVectors {
		t := tiling{"matvec", 128, 4, tokens}
		if rows >= 4096 { // enough workgroups to fill a GPU: each can spread its cost over more weights
			t.threads = 64
		}
		if rows >= 8192 && tokens <= 2 {
			t.rows = 8
		}
		t.threads = min(t.threads, roundUp(ceilDiv(depthOf(first), groupValues), max(32, pl.subgroup)))
		return t
	}
	side := 64
	if tokens > side && ceilDiv(rows, 128)*ceilDiv(tokens, 128) >= busyGroups/4 && pl.sharedBytes >= 32<<10 {
		side = 128
	}
	if !slices.ContainsFunc(pr.matmuls(), func(n *compute.Tensor) bool { return !pl.suitsMatrices(n) }) {
		return tiling{cooperativeMatmul, 4 * pl.subgroup, side, side}
	}
	return tiling{"matmul", maxThreads, side, side}
}

// rowsOfPart counts the rows of both matrices if the part is gated.
func (pl *planner) rowsOfPart(part *part) int {
	rows, _ := rowsOf(part.matmul.Inputs[1])
	if part.up != nil {
		return 2 * pl.bound(rows)
	}
	return pl.bound(rows)
}

func (pl *planner) product(pr *product) {
	first := pr.parts[0].matmul
	x, depth := first.Inputs[0], depthOf(first)
	tokens, _ := rowsOf(x)
	if pl.bound(tokens) == 0 {
		return
	}
	t := pl.tilingOf(pr, pl.bound(tokens))
	p := &productParameters{tokens: encode(tokens), depth: uint32(depth), tokenTiles: uint32(ceilDiv(pl.bound(tokens), t.tokens))}
	k := kernel{t.shader, [10]int{t.threads, pl.subgroups(t.threads), int(first.Inputs[1].Type), 0, 0, t.rows, t.tokens}}
	const alignedID, stagesID, normID = 3, 4, 7

	var floats []*compute.Tensor // that are read in groups
	switch {
	case t.shader == cooperativeMatmul:
		pl.useHalves(p, x)
		pl.setMatrixShape(&k)
	case pr.norm != nil && pl.inlines(pr.norm):
		floats, k.constants[normID] = pr.norm.Inputs, 1+rowOps[pr.norm.Op]
		p.normWeight, p.normBias, p.epsilon = pl.read(floats[1]), pl.read(floats[len(floats)-1]), pr.norm.Epsilon
	default:
		floats = []*compute.Tensor{x}
	}
	if floats != nil {
		_, stride := rowsOf(floats[0])
		p.inputs, p.inputStride = pl.read(floats[0]), uint32(stride)
	}
	for _, n := range pr.matmuls() {
		floats = append(slices.Clip(floats), n.Inputs[1])
	}
	if !slices.ContainsFunc(floats, func(t *compute.Tensor) bool { return !isAligned(t) }) {
		k.constants[alignedID] = 1
	}

	for i := range p.parts {
		if p.parts[i].firstTile = math.MaxUint32; i < len(pr.parts) {
			p.parts[i] = pl.describePart(p, pr.parts[i])
			p.rowTiles += uint32(ceilDiv(pl.rowsOfPart(pr.parts[i]), t.rows))
			k.constants[stagesID] |= int(p.parts[i].stages)
		}
	}
	batch := first.Shape[:len(first.Shape)-2]
	if len(batch) > 0 {
		k.constants[stagesID] |= batchStage
		describeBatch(p, first)
	}
	pl.add(dispatch{k, bytesOf(p), int(p.rowTiles) * int(p.tokenTiles) * pl.count(batch), 2 * t.rows * t.tokens * depth})
}

// inlines reports whether the matmuls that read a norm compute it themselves in this bucket.
func (pl *planner) inlines(norm *compute.Tensor) bool { return pl.bound(norm.Shape[0]) <= maxVectors }

// useHalves rounds x for the matrix units, in a dispatch of its own, and makes that the product's input.
func (pl *planner) useHalves(p *productParameters, x *compute.Tensor) {
	scales := uint64(2 * pl.bound(x.Shape[0]) * int(p.depth))
	halves := pl.writeRegion(pl.program.scratch)
	pl.groupEachRow(x, halveOp, 0, &stridedParameters{result: at(halves, int(p.depth/2)), b: at(halves+scales, 1)})
	p.inputs, p.inputStride, p.inputScales = pl.readRegion(pl.program.scratch), p.depth, halves+scales
}

// describePart also fills in what the parts share.
func (pl *planner) describePart(p *productParameters, part *part) partParameters {
	w := part.matmul.Inputs[1]
	rows, stride := rowsOf(w)
	d := partParameters{
		bias: pl.read(part.bias), upBias: pl.read(part.upBias), residual: pl.read(part.residual),
		stride: blocks(w, stride), rows: encode(rows), firstTile: p.rowTiles, stages: uint32(part.stages), headDim: uint32(part.headDim),
	}
	if d.weights, d.start = pl.readBlocks(w); part.up != nil {
		d.up, d.upStart = pl.readBlocks(part.up.Inputs[1])
	}
	if part.residual != nil {
		d.residualStride = uint32(part.residual.Strides[0])
	}
	if table := part.rotations; table != nil {
		p.rotations, p.rotationStride, p.sineStride = pl.read(table), uint32(table.Strides[0]), uint32(table.Strides[1])
	}
	if part.store != nil {
		p.paging = pl.pagingOf(part.store, pl.writeKind(part.stages&storeValuesStage/storeValuesStage))
	} else {
		_, stride := rowsOf(part.matmul) // every stage's result is packed alike
		d.result, d.resultStride = pl.write(part.result), uint32(stride)
	}
	return d
}

func describeBatch(p *productParameters, n *compute.Tensor) {
	for i := range p.batch {
		size, stride := axisOf(n, 3+i)
		inputSize, inputStride := axisOf(n.Inputs[0], 3+i)
		weightSize, weightStride := axisOf(n.Inputs[1], 3+i)
		p.batch[i] = batchAxis{encode(size), encode(inputSize), encode(weightSize), uint32(inputStride), blocks(n.Inputs[1], weightStride), uint32(stride)}
	}
}
