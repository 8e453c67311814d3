package cpu

import (
	"slices"

	"github.com/godwit/godwit/internal/kernel"
)

// A strip is consecutive tiles of a product's rows, for one block. Only a strip of one tile can be ragged.
type strip struct {
	block
	row, tiles, rowsInTile int
}

func (m *matmuls) multiplyStrip(w *worker, item int) {
	b, item := m.block(item/m.strips), item%m.strips
	p, row := m.locate(item)
	rows, after := min(m.stripRows, p.weights.shape[rowAxis]-row), m.weightsAfter(w, item)
	scratch := w.scratch(2 * blockTokens * m.tileRows)
	if whole := rows / m.tileRows; whole > 0 {
		m.finishStrip(w, p, &strip{b, row, whole, m.tileRows}, scratch, after)
	}
	if ragged := rows % m.tileRows; ragged > 0 {
		m.finishStrip(w, p, &strip{b, row + rows - ragged, 1, ragged}, scratch, after)
	}
}

// weightsAfter returns the weights that the worker is likely to want after a strip. At the end of its
// run of strips those are in the next step, so that memory is kept busy through the small ops between.
func (m *matmuls) weightsAfter(w *worker, item int) []byte {
	team, next := m.backend.team, m.following
	switch item++; {
	case next == nil || next.strips == 0:
	case m.tokens > m.blockSize && item == m.strips:
		m, item = next, 0
	case m.tokens <= m.blockSize && item == team.FirstChunk(w.id+1, m.strips):
		m, item = next, team.FirstChunk(w.id, next.strips)
	}
	if p, row := m.locate(item); p != nil {
		return m.weightsAt(p, row)
	}
	return nil
}

func (m *matmuls) weightsAt(p *product, row int) []byte {
	start := row * p.rowBytes
	if matrix := m.start(p.weights); matrix > 0 {
		start += p.weights.tensor.Type.RowBytes(matrix)
	}
	return p.weights.data[min(len(p.weights.data), start):]
}

// A grid is a strip's values, by token, tile and row.
type grid struct {
	data                    []float32
	tokenStride, tileStride int
}

func (m *matmuls) gridOf(o *operand, s *strip) grid {
	rows := m.rowsOf(o, &s.block, s.row)
	return grid{rows.Data, rows.Stride, m.tileRows}
}

// finishStrip computes a strip and its epilogue, into p.out or else into the start of scratch.
func (m *matmuls) finishStrip(w *worker, p *product, s *strip, scratch []float32, after []byte) grid {
	input := s.input(p.input)
	sums, next := grid{scratch, m.tileRows, input.Tokens * m.tileRows}, after
	if sibling := p.epilogue[len(p.epilogue)-1].sibling; sibling != nil {
		next = m.weightsAt(sibling, s.row)
	}
	weights, rowBytes := m.wholeTiles(w, p, s)
	for tile := range s.tiles {
		following := next
		if tile+1 < s.tiles {
			following = weights[m.tileRows*rowBytes:]
		}
		p.kernel.Tile(scratch[tile*sums.tileStride:], weights, rowBytes, input, w.tile, following)
		weights = following
	}
	if p.input.planes == 2 {
		m.mapStrip(kernel.Add, s, sums, sums, grid{scratch[s.tokens*m.tileRows:], sums.tokenStride, sums.tileStride})
	}
	for i, f := range p.epilogue {
		dst, other := sums, sums
		if f.sibling != nil {
			other = m.finishStrip(w, f.sibling, s, scratch[s.tiles*sums.tileStride:], after)
		} else if f.other != nil {
			other = m.gridOf(f.other, s)
		}
		if i == len(p.epilogue)-1 && p.out != nil {
			dst = m.gridOf(p.out, s)
		} else if f.op == kernel.Copy {
			continue
		}
		m.mapStrip(f.op, s, dst, sums, other)
	}
	return sums
}

// mapStrip applies op in the fewest kernel calls: one for each tile, or one for each token.
func (m *matmuls) mapStrip(op kernel.Op, s *strip, dst, a, b grid) {
	calls, rows := min(s.tiles, s.tokens), max(s.tiles, s.tokens)
	for call := range calls {
		at := func(g grid) kernel.Rows {
			if calls == s.tiles {
				return kernel.Rows{Data: g.data[call*g.tileStride:], Stride: g.tokenStride}
			}
			return kernel.Rows{Data: g.data[call*g.tokenStride:], Stride: g.tileStride}
		}
		m.kernels.Map(op, at(dst), at(a), at(b), rows, s.rowsInTile)
	}
}

// wholeTiles returns a strip's weights: in place, or padded with zeros if they are ragged.
func (m *matmuls) wholeTiles(w *worker, p *product, s *strip) (weights []byte, rowBytes int) {
	weights = m.weightsAt(p, s.row)
	if s.rowsInTile == m.tileRows && p.input.depth == m.x.columns() {
		return weights, p.rowBytes
	}
	t := p.weights.tensor.Type
	rowBytes = t.RowBytes(p.input.depth)
	size := s.tiles * m.tileRows * rowBytes
	w.staged = slices.Grow(w.staged[:0], size)[:size]
	clear(w.staged)
	for r := range s.tiles * s.rowsInTile {
		copy(w.staged[r*rowBytes:], weights[r*p.rowBytes:][:t.RowBytes(m.x.columns())])
	}
	return w.staged, rowBytes
}
