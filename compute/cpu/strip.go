package cpu

import (
	"slices"

	"github.com/godwit/godwit/internal/kernel"
)

// A strip is consecutive tiles of a product's rows. Only a strip of one tile can be ragged.
type strip struct{ row, tiles, rowsInTile int }

func (m *matmuls) multiplyStrip(w *worker, item int) {
	p, row := m.locate(item)
	rows, after := min(m.stripRows, p.weights.shape[rowAxis]-row), m.weightsAfter(w, item)
	scratch := w.scratch(2 * blockTokens * m.tileRows)
	if whole := rows / m.tileRows; whole > 0 {
		m.finishStrip(w, p, strip{row, whole, m.tileRows}, scratch, after)
	}
	if ragged := rows % m.tileRows; ragged > 0 {
		m.finishStrip(w, p, strip{row + rows - ragged, 1, ragged}, scratch, after)
	}
}

// weightsAfter returns the weights that the worker is likely to want after a strip. At the end of its
// run of strips those are in the next step, so that memory is kept busy through the small ops between.
func (m *matmuls) weightsAfter(w *worker, item int) []byte {
	team := m.backend.team
	if item++; m.following != nil && m.following.strips > 0 && item == team.FirstChunk(w.id+1, m.strips) {
		m, item = m.following, team.FirstChunk(w.id, m.following.strips)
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

func (m *matmuls) gridOf(o *operand, s strip) grid {
	rows := m.tileOf(o, s.row)
	return grid{rows.Data, rows.Stride, m.tileRows}
}

// finishStrip computes a strip and its epilogue, into p.out or else into the start of scratch.
func (m *matmuls) finishStrip(w *worker, p *product, s strip, scratch []float32, after []byte) grid {
	sums, next := grid{scratch, m.tileRows, p.input.Tokens * m.tileRows}, after
	if sibling := p.epilogue[len(p.epilogue)-1].sibling; sibling != nil {
		next = m.weightsAt(sibling, s.row)
	}
	weights, rowBytes := m.wholeTiles(w, p, s)
	for tile := range s.tiles {
		following := next
		if tile+1 < s.tiles {
			following = weights[m.tileRows*rowBytes:]
		}
		p.kernel.Tile(scratch[tile*sums.tileStride:], weights, rowBytes, p.input.Input, w.tile, following)
		weights = following
	}
	if p.input.planes == 2 {
		m.mapStrip(kernel.Add, s, sums, sums, grid{scratch[m.tokens*m.tileRows:], sums.tokenStride, sums.tileStride})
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
func (m *matmuls) mapStrip(op kernel.Op, s strip, dst, a, b grid) {
	calls, rows := min(s.tiles, m.tokens), max(s.tiles, m.tokens)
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
func (m *matmuls) wholeTiles(w *worker, p *product, s strip) (weights []byte, rowBytes int) {
	weights = m.weightsAt(p, s.row)
	if s.rowsInTile == m.tileRows && p.input.Depth == m.x.columns() {
		return weights, p.rowBytes
	}
	t := p.weights.tensor.Type
	rowBytes = t.RowBytes(p.input.Depth)
	size := s.tiles * m.tileRows * rowBytes
	w.staged = slices.Grow(w.staged[:0], size)[:size]
	clear(w.staged)
	for r := range s.tiles * s.rowsInTile {
		copy(w.staged[r*rowBytes:], weights[r*p.rowBytes:][:t.RowBytes(m.x.columns())])
	}
	return w.staged, rowBytes
}
