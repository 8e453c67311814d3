package cpu

import (
	"fmt"

	"github.com/godwit/godwit/compute"
	"github.com/godwit/godwit/internal/kernel"
)

// causalRows is how many queries are taken at once.
const causalRows = 64

func supportsCausalAttention(node *compute.Tensor) bool {
	return node.Inputs[0].Shape[2]%kernel.ProductColumns == 0
}

// A causalAttention gives one head of one sequence to a thread, so no sum is shared. It takes the queries
// a tile at a time, with their whole rows of scores. The gradient makes the same scores again.
type causalAttention struct {
	*program
	node                                  *compute.Tensor
	queries, keys, values, positions, out *operand
	gradient                              *operand // of the result; nil on the way forward
	heads, sharing, headDim               int
	sequences                             []kernel.Span // no token sees outside its own
}

func buildCausalAttention(p *program, node *compute.Tensor, out *operand, in []*operand) step {
	shape := node.Inputs[0].Shape
	a := &causalAttention{program: p, node: node, queries: in[0], keys: in[1], values: in[2], positions: in[3], out: out,
		heads: int(shape[1]), sharing: int(shape[1] / node.Inputs[1].Shape[1]), headDim: int(shape[2])}
	if len(in) > 4 {
		a.gradient = in[4]
	}
	attend := a.attend
	return both(a.findSequences, func() error {
		length := len(a.positions.ints()) / max(1, len(a.sequences))
		return p.each(len(a.sequences)*a.heads, length*(length+a.headDim), attend)
	})
}

func (a *causalAttention) isMutual() bool { return a.node.Op == compute.OpMutualAttention }

func (a *causalAttention) findSequences() error {
	positions := a.positions.ints()
	a.sequences = a.sequences[:0]
	for token, end, reach := len(positions)-1, len(positions), len(positions); token >= 0; token-- {
		if positions[token] < 0 || int(positions[token]) > token {
			return fmt.Errorf("%s: position %d of token %d is outside the tokens before it", a.node.Op, positions[token], token)
		}
		if reach = min(reach, token-int(positions[token])); reach == token {
			a.sequences, end = append(a.sequences, kernel.Span{Start: token, End: end}), token
		}
	}
	return nil
}

// A causalTile is some queries of one head of a sequence. Tokens count from the sequence's start.
type causalTile struct {
	*causalAttention
	positions   []int32
	first, rows int
	from, to    int // the keys that any of them sees, from the start of a panel
}

func (a *causalAttention) attend(w *worker, item int) {
	// They were found from the last to the first.
	sequence, head := a.sequences[len(a.sequences)-1-item/a.heads], item%a.heads
	length, n := sequence.End-sequence.Start, a.headDim
	rowsOf := func(o *operand, tokenAxis, head int) kernel.Rows {
		return kernel.Rows{Data: o.floats()[sequence.Start*o.strides[tokenAxis]+head*o.strides[rowAxis]:], Stride: o.strides[tokenAxis]}
	}
	q, k, v := rowsOf(a.queries, matrixAxis, head), rowsOf(a.keys, matrixAxis, head/a.sharing), rowsOf(a.values, matrixAxis, head/a.sharing)

	padded := roundUp(length, panelColumns)
	stride := padded + alignment/4
	scratch := w.scratch(2 * (padded*n + causalRows*stride))
	keyPanels, valuePanels := scratch[:padded*n], scratch[padded*n:][:padded*n]
	weights := kernel.Rows{Data: scratch[2*padded*n:], Stride: stride}
	changes := weights.From(causalRows, 0)
	a.transpose(keyPanels, k, length)
	a.kernels.Affine(keyPanels, keyPanels, 0, a.node.Factor)

	var g, dq, dk, dv kernel.Rows
	if a.gradient != nil {
		g, dq = rowsOf(a.gradient, matrixAxis, head), rowsOf(a.out, matrixAxis-1, head)
		dk, dv = dq.From(0, a.heads*n), dq.From(0, 2*a.heads*n)
		for token := range length {
			clear(dk.Row(token, n))
			clear(dv.Row(token, n))
		}
		a.transpose(valuePanels, v, length)
	}
	t := causalTile{causalAttention: a, positions: a.positions.ints()[sequence.Start:sequence.End]}
	for t.next() {
		t.score(weights, q, keyPanels)
		t.weigh(weights)
		if a.gradient == nil {
			t.mix(rowsOf(a.out, matrixAxis, head), weights, v)
			continue
		}
		t.score(changes, g, valuePanels)
		for r := range t.rows {
			end := roundUp(t.to, kernel.ProductColumns)
			change := changes.Row(r, end)[t.from:]
			a.softmaxBack(change, weights.Row(r, end)[t.from:], change, a.node.Factor)
		}
		t.mix(dq, changes, k)
		t.addToKeys(dk, changes, q)
		t.addToKeys(dv, weights, g)
	}
}

// transpose packs tokens as panels [headDim][panelColumns], with zeros after the last.
func (a *causalAttention) transpose(panels []float32, src kernel.Rows, tokens int) {
	clear(panels[tokens/panelColumns*panelColumns*a.headDim:])
	for first := 0; first < tokens; first += panelColumns {
		a.kernels.Transpose(kernel.Rows{Data: panels[first*a.headDim:], Stride: panelColumns}, src.From(first, 0), min(panelColumns, tokens-first), a.headDim)
	}
}

func (t *causalTile) next() bool {
	t.first += t.rows
	t.rows = min(causalRows, len(t.positions)-t.first)
	t.from, t.to = t.first, t.first+t.rows
	for token := t.first; token < t.to; token++ {
		t.from = min(t.from, (token-int(t.positions[token]))/panelColumns*panelColumns)
	}
	if t.isMutual() {
		t.to = len(t.positions)
	}
	return t.rows > 0
}

// score sets dst[row][key] to the products of the tile's rows of x with the keys in the panels.
func (t *causalTile) score(dst, x kernel.Rows, panels []float32) {
	p := kernel.Panel{A: x.From(t.first, 0), AStep: 1, Rows: t.rows, Depth: t.headDim}
	for key := t.from; key < t.to; key += panelColumns {
		p.C, p.B = dst.From(0, key), kernel.Rows{Data: panels[key*t.headDim:], Stride: panelColumns}
		p.Columns = roundUp(min(panelColumns, t.to-key), kernel.ProductColumns)
		t.kernels.MultiplyPanel(&p)
	}
}

// weigh turns scores into weights, with zeros for the keys that a query doesn't see.
func (t *causalTile) weigh(scores kernel.Rows) {
	const vector = kernel.ProductColumns
	for r := range t.rows {
		token, row := t.first+r, scores.Row(r, roundUp(t.to, vector))
		first, end := token-int(t.positions[token]), token+1
		if t.isMutual() {
			end = t.to
		}
		wholeFirst, wholeEnd := first/vector*vector, roundUp(end, vector)
		clear(row[t.from:wholeFirst])
		fill(row[wholeFirst:first], negativeInfinity)
		fill(row[end:wholeEnd], negativeInfinity)
		clear(row[wholeEnd:])
		t.softmax(row[wholeFirst:wholeEnd], row[wholeFirst:wholeEnd], 1)
	}
}

// mix sets the tile's rows of dst to weights·x.
func (t *causalTile) mix(dst, weights, x kernel.Rows) {
	t.kernels.MultiplyPanel(&kernel.Panel{Columns: t.headDim, C: dst.From(t.first, 0), A: weights.From(0, t.from), AStep: 1, B: x.From(t.from, 0), Rows: t.rows, Depth: t.to - t.from})
}

// addToKeys adds weightsᵀ times the tile's rows of x to dst.
func (t *causalTile) addToKeys(dst, weights, x kernel.Rows) {
	sums, transposed := dst.From(t.from, 0), kernel.Rows{Data: weights.Data[t.from:], Stride: 1}
	t.kernels.MultiplyPanel(&kernel.Panel{Columns: t.headDim, C: sums, Start: sums, A: transposed, AStep: weights.Stride, B: x.From(t.first, 0), Rows: t.to - t.from, Depth: t.rows})
}
