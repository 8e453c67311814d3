package cpu

import (
	"github.com/godwit/godwit/compute"
	"github.com/godwit/godwit/internal/kernel"
)

// blockTokens is the most input rows that meet a tile of weights at once. More spread the cost of
// unpacking further; their sums, 128 bytes each, must stay in the L1 cache.
const blockTokens = 128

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
	stripRows, strips  int // a work item is a strip: some tiles of one product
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
	weights          *operand
	kernel           *kernel.Matmul
	input            *encoding
	epilogue         []finish
	out              *operand // nil for a sibling
	rowBytes, strips int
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
	m.encode, m.multiply = m.encodeToken, m.multiplyStrip
	if len(c.matmuls) > 0 {
		c.matmuls[len(c.matmuls)-1].following = m
	}
	c.matmuls = append(c.matmuls, m)
	return m.run
}

func (c *compiler) buildProduct(m *matmuls, chain *chain) *product {
	weights := chain.matmul.Inputs[1]
	format := kernel.Format(weights.Type)
	depth := roundUp(int(weights.Shape[len(weights.Shape)-1]), format.Layout().BlockValues)
	p := &product{weights: c.operand(weights), kernel: c.kernels.Matmul(format, depth)}
	m.tileRows, p.rowBytes = p.kernel.TileRows, weights.Type.RowBytes(weights.Strides[len(weights.Strides)-2])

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
	out, tokens := m.products[0].out, m.x.shape[rowAxis]
	if m.strips == 0 {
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
			if err := m.each(m.strips, m.stripRows*m.x.columns()*m.tokens, m.multiply); err != nil {
				return err
			}
		}
	}
	return nil
}

// cutStrips sizes the work items for a run. Claiming one stalls the stream of weights, so with few
// tokens they take several tiles; but every thread gets several items, to even out the end.
func (m *matmuls) cutStrips() {
	const stripValues, stripsPerThread = 256 << 10, 3
	rows, tokens := 0, m.x.shape[rowAxis]
	for _, p := range m.products {
		rows += p.weights.shape[rowAxis]
	}
	if m.strips = 0; m.x.data == nil || rows == 0 {
		return
	}
	tiles := min(stripValues/(m.x.columns()*m.tileRows), rows/m.tileRows/(stripsPerThread*m.backend.team.Threads()), blockTokens/(2*tokens))
	m.stripRows = max(1, tiles) * m.tileRows
	for _, p := range m.products {
		p.strips = ceilDiv(p.weights.shape[rowAxis], m.stripRows)
		m.strips += p.strips
	}
}

// locate returns the product and first row of a strip, or nil past the last.
func (m *matmuls) locate(strip int) (p *product, row int) {
	for _, p := range m.products {
		if strip < p.strips {
			return p, strip * m.stripRows
		}
		strip -= p.strips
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
