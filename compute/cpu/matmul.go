package cpu

import (
	"slices"

	"github.com/godwit/godwit/compute"
	"github.com/godwit/godwit/internal/kernel"
)

// blockTokens is the most input rows that meet a tile of weights at once. More spread the cost of
// unpacking further; their sums, 128 bytes each, must stay in the L1 cache.
var blockTokens = 128

// matmuls is the step for all products of one input. It takes the input a block of tokens at
// a time: one region encodes the block, and one multiplies it by every tile of weights.
type matmuls struct {
	*program
	x         *operand
	products  []*product
	encodings []*encoding
	tileRows  int
	precise   bool
	following *matmuls // the program's next such step

	batch              [compute.MaxRank]int // the index of the current matrices
	firstToken, tokens int
	encode, multiply   func(w *worker, item int)
}

// An encoding is the current block of the input, in the form that some of the products take.
type encoding struct {
	kernel *kernel.Matmul
	offset int // in program.encoded
	planes int // 2 if each token has a second row for its rounding error
	kernel.Input
}

// A product is one weight matrix, and what is done with its tiles.
type product struct {
	weights  *operand
	kernel   *kernel.Matmul
	input    *encoding
	epilogue []finish
	out      *operand // nil for a sibling
}

// A finish applies op to a tile, and to the same tile of other or of a sibling product.
type finish struct {
	op      kernel.Op
	other   *operand
	sibling *product
}

func (c *compiler) buildMatmuls(first *compute.Tensor, chains []*chain) step {
	m := &matmuls{program: c.program, x: c.operand(first.Inputs[0]), precise: first.Precise}
	for _, chain := range chains {
		p := c.buildProduct(m, chain)
		p.out = c.operand(chain.result())
		m.products = append(m.products, p)
	}
	m.encode, m.multiply = m.encodeToken, m.multiplyTile
	if c.lastMatmuls != nil {
		c.lastMatmuls.following = m
	}
	c.lastMatmuls = m
	return m.run
}

func (c *compiler) buildProduct(m *matmuls, chain *chain) *product {
	weights := chain.matmul.Inputs[1]
	format := kernel.Format(weights.Type)
	depth := roundUp(int(weights.Shape[len(weights.Shape)-1]), format.Layout().BlockValues)
	p := &product{weights: c.operand(weights), kernel: c.kernels.Matmul(format, depth)}
	m.tileRows = p.kernel.TileRows

	offset := 0
	for _, e := range m.encodings {
		if offset = e.offset + roundUp(e.kernel.InputBytes(blockTokens, depth), alignment); e.kernel.Encoding == p.kernel.Encoding {
			p.input = e
		}
	}
	if p.input == nil {
		p.input = &encoding{kernel: p.kernel, offset: offset, planes: 1, Input: kernel.Input{Depth: depth}}
		if m.precise && weights.Type.IsQuantized() {
			p.input.planes = 2
		}
		m.encodings = append(m.encodings, p.input)
		c.encodedBytes = max(c.encodedBytes, offset+p.kernel.InputBytes(blockTokens, depth))
	}

	for _, l := range chain.links {
		f := finish{op: mapOps[l.node.Op]}
		if l.sibling != nil {
			f.sibling = c.buildProduct(m, l.sibling)
		} else if len(l.node.Inputs) == 2 {
			f.other = c.operand(l.other)
		}
		p.epilogue = append(p.epilogue, f)
	}
	if len(p.epilogue) == 0 {
		p.epilogue = []finish{{op: kernel.Copy}}
	}
	return p
}

func (m *matmuls) run() error {
	out, tiles := m.products[0].out, m.tiles()
	tokens := m.x.shape[rowAxis]
	if tokens*tiles == 0 {
		return nil
	}
	largest := blockTokens
	if m.precise {
		largest /= 2
	}
	block := roundUp(ceilDiv(tokens, ceilDiv(tokens, largest)), 4) // even blocks, of the kernels' whole rounds
	for matrix := range out.rows() / tokens {
		for axis := matrixAxis; axis >= 0; axis-- {
			m.batch[axis], matrix = matrix%out.shape[axis], matrix/out.shape[axis]
		}
		for m.firstToken = 0; m.firstToken < tokens; m.firstToken += block {
			m.tokens = min(block, tokens-m.firstToken)
			for _, e := range m.encodings {
				e.Data, e.Tokens = m.encoded[e.offset:], e.planes*m.tokens
			}
			if err := m.each(m.tokens, m.x.columns(), m.encode); err != nil {
				return err
			}
			if err := m.each(tiles, m.tileRows*m.x.columns()*m.tokens, m.multiply); err != nil {
				return err
			}
		}
	}
	return nil
}

func (m *matmuls) tiles() (tiles int) {
	for _, p := range m.products {
		tiles += ceilDiv(p.weights.shape[rowAxis], m.tileRows)
	}
	return tiles
}

// locate returns the product and first row of a tile, or nil past the last.
func (m *matmuls) locate(tile int) (p *product, row int) {
	row = tile * m.tileRows
	for _, p := range m.products {
		if rows := p.weights.shape[rowAxis]; row >= rows {
			row -= roundUp(rows, m.tileRows)
		} else {
			return p, row
		}
	}
	return nil, 0
}

// start returns where o's current matrix starts. An axis that divides the result's serves runs of it.
func (m *matmuls) start(o *operand) (start int) {
	for axis, index := range m.batch[:rowAxis] {
		if index > 0 {
			start += index / (m.products[0].out.shape[axis] / o.shape[axis]) * o.strides[axis]
		}
	}
	return start
}

// tileOf returns the current tokens' rows of o, from a column on.
func (m *matmuls) tileOf(o *operand, column int) kernel.Rows {
	return o.matrix(m.start(o)).From(m.firstToken, column)
}

func (m *matmuls) encodeToken(w *worker, token int) {
	x := m.tileOf(m.x, 0).Row(token, m.x.columns())
	for _, e := range m.encodings {
		if len(x) < e.Depth { // float weights of a ragged length
			padded := w.scratch(e.Depth)
			clear(padded[copy(padded, x):])
			x = padded
		}
		e.kernel.Encode(e.Input, token, x)
		if e.planes == 2 {
			lacking := w.scratch(e.Depth)
			e.kernel.RoundingError(lacking, e.Input, token, x)
			e.kernel.Encode(e.Input, m.tokens+token, lacking)
		}
	}
}

func (m *matmuls) multiplyTile(w *worker, tile int) {
	p, row := m.locate(tile)
	m.finishTile(w, p, row, w.scratch(2*blockTokens*m.tileRows), m.weightsAfter(w, tile))
}

// weightsAfter returns the weights that the worker is likely to want after a tile. At the end of its
// run of tiles those are in the next step, so that memory is kept busy through the small ops between.
func (m *matmuls) weightsAfter(w *worker, tile int) []byte {
	if tile++; m.following != nil && m.following.x.data != nil && tile == m.firstTile(w.id+1) {
		m, tile = m.following, m.following.firstTile(w.id)
	}
	if p, row := m.locate(tile); p != nil {
		return m.weightsAt(p, row)
	}
	return nil
}

// firstTile is exact when each tile is a chunk, as all but tiny ones are.
func (m *matmuls) firstTile(worker int) int { return m.backend.team.FirstChunk(worker, m.tiles()) }

func (m *matmuls) weightsAt(p *product, row int) []byte {
	o := p.weights
	return o.data[min(len(o.data), o.tensor.Type.RowBytes(m.start(o)+row*o.strides[rowAxis])):]
}

// finishTile computes p's tile and its epilogue, into p.out or else into the start of scratch.
func (m *matmuls) finishTile(w *worker, p *product, row int, scratch []float32, after []byte) {
	next, columns := after, min(m.tileRows, p.weights.shape[rowAxis]-row)
	if sibling := p.epilogue[len(p.epilogue)-1].sibling; sibling != nil {
		next = m.weightsAt(sibling, row)
	}
	weights, rowBytes := m.wholeTile(w, p, row, columns)
	p.kernel.Tile(scratch, weights, rowBytes, p.input.Input, w.tile, next)
	sums := kernel.Rows{Data: scratch, Stride: m.tileRows}
	if p.input.planes == 2 {
		m.kernels.Map(kernel.Add, sums, sums, sums.From(m.tokens, 0), m.tokens, m.tileRows)
	}
	for i, f := range p.epilogue {
		dst, other := sums, sums
		if f.sibling != nil {
			other = sums.From(m.tokens, 0)
			m.finishTile(w, f.sibling, row, other.Data, after)
		} else if f.other != nil {
			other = m.tileOf(f.other, row)
		}
		if i == len(p.epilogue)-1 && p.out != nil {
			dst = m.tileOf(p.out, row)
		} else if f.op == kernel.Copy {
			continue
		}
		m.kernels.Map(f.op, dst, sums, other, m.tokens, columns)
	}
}

// wholeTile returns the weights from a row on: in place, or padded with zeros if they don't fill a tile.
func (m *matmuls) wholeTile(w *worker, p *product, row, rows int) (weights []byte, rowBytes int) {
	t := p.weights.tensor.Type
	weights, rowBytes = m.weightsAt(p, row), t.RowBytes(p.weights.strides[rowAxis])
	if rows == m.tileRows && p.input.Depth == m.x.columns() {
		return weights, rowBytes
	}
	paddedBytes := t.RowBytes(p.input.Depth)
	w.staged = slices.Grow(w.staged[:0], m.tileRows*paddedBytes)[:m.tileRows*paddedBytes]
	clear(w.staged)
	for r := range rows {
		copy(w.staged[r*paddedBytes:], weights[r*rowBytes:][:t.RowBytes(m.x.columns())])
	}
	return w.staged, paddedBytes
}
