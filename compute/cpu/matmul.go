package cpu

import (
	"github.com/godwit/godwit/compute"
	"github.com/godwit/godwit/internal/kernel"
)

const (
	// blockTokens is the most input rows that meet a tile of weights at once. More spread the cost
	// of unpacking further; their sums, 128 bytes each, must stay in the L1 cache.
	blockTokens = 128
	// roundBlocks is the most blocks that are encoded at once.
	roundBlocks = 16
)

// matmuls is the step for all products of one input. One region encodes the input in blocks of
// tokens, and one multiplies each block by each strip of weights. Both go block by block, as the
// ops around them go token by token: so with a block for each worker, a token stays in one core's cache.
type matmuls struct {
	*program
	x         *operand
	products  []*product
	encodings []*encoding
	tileRows  int
	precise   bool
	following *matmuls // the program's next such step

	blockSize         int // in tokens
	stripRows, strips int // a strip is some tiles of one product

	batch              [compute.MaxRank]int // the index of the current matrices
	firstToken, tokens int                  // of the current round
	encode, multiply   func(w *worker, item int)
}

// An encoding is a form in which some of the products take the input.
type encoding struct {
	kernel *kernel.Matmul
	depth  int
	planes int // 2 if each token has a second row for its rounding error
	offset int // in a block's memory
}

func (e *encoding) end() int {
	return e.offset + roundUp(e.kernel.InputBytes(blockTokens, e.depth), alignment)
}

// A block is some tokens of the current round.
type block struct {
	firstToken, tokens int
	memory             []byte
}

func (m *matmuls) blockBytes() int { return m.encodings[len(m.encodings)-1].end() }

func (m *matmuls) block(i int) block {
	return block{m.firstToken + i*m.blockSize, min(m.blockSize, m.tokens-i*m.blockSize), m.encoded[i*m.blockBytes():]}
}

func (b *block) input(e *encoding) kernel.Input {
	return kernel.Input{Data: b.memory[e.offset:], Tokens: e.planes * b.tokens, Depth: e.depth}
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
	most := c.graph.Largest(first.Shape[len(first.Shape)-2])
	c.encodedBytes = max(c.encodedBytes, min(roundBlocks, ceilDiv(most, m.largestBlock()/2))*m.blockBytes())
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

	p.input = m.encodingFor(p.kernel, depth, weights.Type.IsQuantized())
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

func (m *matmuls) encodingFor(k *kernel.Matmul, depth int, rounds bool) *encoding {
	added := &encoding{kernel: k, depth: depth, planes: 1}
	for _, e := range m.encodings {
		if e.kernel.Encoding == k.Encoding {
			return e
		}
		added.offset = e.end()
	}
	if m.precise && rounds {
		added.planes = 2
	}
	m.encodings = append(m.encodings, added)
	return added
}

func (m *matmuls) largestBlock() int {
	if m.precise {
		return blockTokens / 2
	}
	return blockTokens
}

// cutWork sizes the blocks and strips for a run.
func (m *matmuls) cutWork() {
	rows, tokens, threads := 0, m.x.shape[rowAxis], m.backend.team.Threads()
	for _, p := range m.products {
		rows += p.weights.shape[rowAxis]
	}
	if m.strips = 0; m.x.data == nil || rows == 0 {
		return
	}
	blocks := ceilDiv(tokens, m.largestBlock())
	if even := roundUp(blocks, threads); tokens/even >= m.largestBlock()/2 {
		blocks = even
	}
	m.blockSize = roundUp(ceilDiv(tokens, blocks), 4) // the kernels' whole rounds

	// Claiming a strip stalls the stream of weights, so with few tokens it has several tiles.
	// But every thread gets several strips, to even out the end.
	const stripValues, stripsPerThread = 256 << 10, 3
	tiles := min(stripValues/(m.x.columns()*m.tileRows), rows/m.tileRows/(stripsPerThread*threads), blockTokens/(2*tokens))
	m.stripRows = max(1, tiles) * m.tileRows
	for _, p := range m.products {
		p.strips = ceilDiv(p.weights.shape[rowAxis], m.stripRows)
		m.strips += p.strips
	}
}

func (m *matmuls) run() error {
	if m.strips == 0 {
		return nil
	}
	out, tokens := m.products[0].out, m.x.shape[rowAxis]
	for matrix := range out.rows() / tokens {
		for axis := matrixAxis; axis >= 0; axis-- {
			m.batch[axis], matrix = matrix%out.shape[axis], matrix/out.shape[axis]
		}
		for m.firstToken = 0; m.firstToken < tokens; m.firstToken += m.tokens {
			m.tokens = min(roundBlocks*m.blockSize, tokens-m.firstToken)
			if err := m.each(m.tokens, m.x.columns(), m.encode); err != nil {
				return err
			}
			if err := m.each(ceilDiv(m.tokens, m.blockSize)*m.strips, m.stripRows*m.x.columns()*m.blockSize, m.multiply); err != nil {
				return err
			}
		}
	}
	return nil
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

// rowsOf returns a block's rows of o, from a column on.
func (m *matmuls) rowsOf(o *operand, b *block, column int) kernel.Rows {
	return o.matrix(m.start(o)).From(b.firstToken, column)
}

func (m *matmuls) encodeToken(w *worker, item int) {
	b, token := m.block(item/m.blockSize), item%m.blockSize
	x := m.rowsOf(m.x, &b, 0).Row(token, m.x.columns())
	for _, e := range m.encodings {
		if len(x) < e.depth { // float weights of a ragged length
			padded := w.scratch(e.depth)
			clear(padded[copy(padded, x):])
			x = padded
		}
		e.kernel.Encode(b.input(e), token, x)
		if e.planes == 2 {
			lacking := w.scratch(e.depth)
			e.kernel.RoundingError(lacking, b.input(e), token, x)
			e.kernel.Encode(b.input(e), b.tokens+token, lacking)
		}
	}
}
