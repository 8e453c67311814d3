package cpu

import (
	"math"
	"slices"

	"github.com/godwit/godwit/compute"
	"github.com/godwit/godwit/internal/kernel"
)

// Whole attention multiplies in int16, at twice the speed of floats. Its scales come from lengths, not
// from largest values: |a·b| ≤ ‖a‖‖b‖ keeps every sum within an int32, and leaves about 12 bits in a typical value.
const (
	keyLength    = 32000 // of the longest key of a head, and of each query
	weightBits   = 14.99 // the largest weight is 2 to this power, so a page of them has a length under 2^18
	columnLength = 8000  // of the longest column of a head's values in one page

	mostWholeTokens = 1 << 16 // keeps the sum of the weights within an int32
	wholeRows       = 12
)

func (b *Backend) supportsWholeAttention(node *compute.Tensor) bool {
	return b.kernels.HasShorts() && slices.Equal(node.Shape, node.Inputs[1].Shape) &&
		node.Shape[2]%kernel.ProductColumns == 0 && node.Graph.Largest(node.Shape[0]) <= mostWholeTokens
}

type wholeAttention struct {
	*program
	queries, keys, values, out *operand
	scale                      float32
	headDim                    int
	heads                      []packedHead
}

// A packedHead is a head's keys and values as pairs of int16, and what one unit of them is worth.
type packedHead struct {
	keys, values []uint16 // by page: [headDim/2][pageTokens][2] and [pageTokens/2][headDim][2]
	keyUnit      float32
	valueUnits   []float32 // by column
}

func buildWholeAttention(p *program, node *compute.Tensor, out *operand, in []*operand) step {
	a := &wholeAttention{p, in[0], in[1], in[2], out, node.Factor, int(node.Shape[2]), make([]packedHead, node.Shape[1])}
	size := roundUp(node.Graph.Largest(node.Shape[0]), pageTokens) * a.headDim
	p.encodedBytes = max(p.encodedBytes, 4*size*len(a.heads))
	for i := range a.heads {
		a.heads[i].valueUnits = make([]float32, a.headDim)
	}
	pack := func(w *worker, item int) {
		memory, head := reinterpret[uint16](p.encoded)[item*size:][:size], item/2
		if item%2 == 0 {
			a.packKeys(w, head, memory)
		} else {
			a.packValues(w, head, memory)
		}
	}
	attend := a.attend
	return func() error {
		if out.data == nil {
			return nil
		}
		if err := p.each(2*len(a.heads), a.tokens()*a.headDim, pack); err != nil {
			return err
		}
		return p.each(ceilDiv(a.tokens(), wholeRows)*len(a.heads), wholeRows*a.tokens(), attend)
	}
}

func (a *wholeAttention) tokens() int { return a.out.shape[matrixAxis] }

// unitFor returns the unit in which a vector with this sum of squares has the given length. It keeps NaN.
func unitFor(squares float32, length float64) float32 {
	return float32(max(math.Sqrt(float64(squares)), 1e-19) / length)
}

func (a *wholeAttention) packKeys(w *worker, head int, memory []uint16) {
	var squares float32
	for token := range a.tokens() {
		squares = max(squares, a.kernels.SumSquares(headOf(a.keys, token, head), 0))
	}
	h := &a.heads[head]
	h.keys, h.keyUnit = memory, unitFor(squares, keyLength)
	pairs, columns := w.scratch(a.headDim/2), reinterpret[int32](memory)
	for token := range a.tokens() {
		a.kernels.ToShorts(reinterpret[uint16](pairs), headOf(a.keys, token, head), 1/h.keyUnit)
		column := columns[token/pageTokens*pageTokens*len(pairs)+token%pageTokens:]
		for i, pair := range reinterpret[int32](pairs) {
			column[i*pageTokens] = pair
		}
	}
}

func (a *wholeAttention) packValues(w *worker, head int, memory []uint16) {
	h, n := &a.heads[head], a.headDim
	page := kernel.Rows{Data: w.scratch((pageTokens + 2) * n), Stride: n}
	row, shorts := kernel.Rows{Data: page.Row(pageTokens, n)}, reinterpret[uint16](page.Row(pageTokens+1, n))
	values := kernel.Rows{Data: a.values.floats()[head*a.values.strides[rowAxis]:], Stride: a.values.strides[matrixAxis]}
	clear(h.valueUnits)
	for first := 0; first < a.tokens(); first += pageTokens {
		rows := min(pageTokens, a.tokens()-first)
		clear(row.Data)
		a.kernels.Map(kernel.Mul, page, values.From(first, 0), values.From(first, 0), rows, n)
		a.kernels.Map(kernel.Add, row, row, page, rows, n)
		for i, squares := range row.Data {
			h.valueUnits[i] = max(h.valueUnits[i], squares)
		}
	}
	for i, squares := range h.valueUnits {
		h.valueUnits[i] = unitFor(squares, columnLength)
		row.Data[i] = 1 / h.valueUnits[i]
	}
	h.values = memory
	for token := 0; token < a.tokens(); token += 2 { // an odd last token pairs with anything: its weight is 0
		rows := min(2, a.tokens()-token)
		a.kernels.Map(kernel.Mul, page, values.From(token, 0), row, rows, n)
		a.kernels.ToShorts(shorts, page.Data[:rows*n], 1)
		pairs := memory[token*n:][:2*n]
		for i, first := range shorts[:n] {
			pairs[2*i], pairs[2*i+1] = first, shorts[n+i]
		}
	}
}

func (a *wholeAttention) attend(w *worker, item int) {
	tokens, n := a.tokens(), a.headDim
	tile, head := a.tileAndHead(item, ceilDiv(tokens, wholeRows), len(a.heads))
	h, first := &a.heads[head], tile*wholeRows
	rows, stride := min(wholeRows, tokens-first), roundUp(tokens, pageTokens)+alignment/4
	scores := kernel.Rows{Data: w.scratch(wholeRows * (stride + n)), Stride: stride}
	mixed := kernel.Rows{Data: scores.Data[wholeRows*stride:], Stride: n} // holds the queries first

	var factors [wholeRows]float32
	for row := range rows {
		q := headOf(a.queries, first+row, head)
		unit := unitFor(a.kernels.SumSquares(q, 0), keyLength)
		a.kernels.ToShorts(reinterpret[uint16](mixed.Row(row, n)), q, float32(math.Copysign(float64(1/unit), float64(a.scale))))
		factors[row] = unit * h.keyUnit * float32(math.Abs(float64(a.scale))) * math.Log2E
	}
	product := kernel.Product{A: mixed, BStride: 2 * pageTokens, Rows: rows, Columns: pageTokens, Depth: n / 2, Shorts: true}
	for key := 0; key < tokens; key += pageTokens {
		product.C, product.B, product.Next = scores.From(0, key), h.keys[key*n:], h.keys[(key+pageTokens)*n:]
		a.kernels.Multiply(&product)
	}
	for row, factor := range factors[:rows] {
		own := scores.Row(row, roundUp(tokens, kernel.ProductColumns))
		fill(own[tokens:], own[0]) // whole vectors, whose extra weights are taken out again
		shift := a.kernels.Max(own) * factor
		if shift > 1<<12 || shift < -1<<12 { // its rounding could push the largest weight past an int16
			a.kernels.Affine(own, own, -a.kernels.Max(own), 1)
			shift = 0
		}
		weights := reinterpret[uint16](own)
		sum := a.kernels.ExpToShorts(weights, own, factor, weightBits-shift) - float32((len(own)-tokens)*int(weights[0]))
		weights[tokens] = 0
		factors[row] = 1/sum + 0*factor // a NaN or Inf that the rounding swallowed comes back
	}
	product.C, product.Columns, product.BStride = mixed, n, 2*n
	for key := 0; key < tokens; key += pageTokens {
		product.A, product.Depth, product.Accumulate = scores.From(0, key/2), ceilDiv(min(pageTokens, tokens-key), 2), key > 0
		product.B, product.Next = h.values[key*n:], h.values[(key+pageTokens)*n:]
		a.kernels.Multiply(&product)
	}
	a.kernels.Map(kernel.Mul, mixed, mixed, kernel.Rows{Data: h.valueUnits}, rows, n)
	for row, factor := range factors[:rows] {
		a.kernels.Affine(headOf(a.out, first+row, head), mixed.Row(row, n), 0, factor)
	}
}
