package cpu

import (
	"slices"

	"github.com/godwit/godwit/compute"
	"github.com/godwit/godwit/internal/kernel"
)

// A mixture sorts the uses of its experts, so that each expert's weights are read once for all its tokens.
// A result has the bits that a matmul would give it.
type mixture struct {
	*program
	node                 *compute.Tensor
	x, experts, ids, out *operand
	kernel               *kernel.Matmul
	depth                int // whole blocks

	uses   []int // token*used + slot, by expert
	ends   []int // of each expert's uses
	groups []expertGroup
}

// An expertGroup is up to blockTokens uses of one expert.
type expertGroup struct{ expert, first, count int }

func buildMatMulID(p *program, node *compute.Tensor, out *operand, in []*operand) step {
	weights := node.Inputs[1]
	format, most := kernel.Format(weights.Type), node.Graph.Largest(node.Shape[0])*int(node.Shape[1])
	m := &mixture{program: p, node: node, x: in[0], experts: in[1], ids: in[2], out: out, uses: make([]int, most), ends: make([]int, weights.Shape[0])}
	m.depth = roundUp(int(weights.Shape[2]), format.Layout().BlockValues)
	m.kernel = p.kernels.Matmul(format, m.depth)
	p.encodedBytes = max(p.encodedBytes, m.kernel.InputBytes(most, m.depth))
	encode, multiply := m.encodeGroup, m.multiplyTile
	return both(m.sortUses, func() error {
		if err := p.each(len(m.groups), m.depth*ceilDiv(out.rows(), len(m.ends)), encode); err != nil {
			return err
		}
		return p.each(len(m.groups)*m.tiles(), m.depth*m.kernel.TileRows, multiply)
	})
}

func (m *mixture) used() int  { return m.ids.columns() }
func (m *mixture) tiles() int { return ceilDiv(m.out.columns(), m.kernel.TileRows) }

func (m *mixture) expertOf(use int) int32 {
	return m.ids.ints()[use/m.used()*m.ids.strides[rowAxis]+use%m.used()*m.ids.strides[columnAxis]]
}

func (m *mixture) sortUses() error {
	clear(m.ends)
	for use := range m.out.rows() {
		if err := checkIndex(m.node, m.expertOf(use), len(m.ends)); err != nil {
			return err
		}
		m.ends[m.expertOf(use)]++
	}
	m.groups = m.groups[:0]
	total := 0
	for expert, count := range m.ends {
		for first := 0; first < count; first += blockTokens {
			m.groups = append(m.groups, expertGroup{expert, total + first, min(blockTokens, count-first)})
		}
		m.ends[expert], total = total, total+count
	}
	for use := range m.out.rows() {
		end := &m.ends[m.expertOf(use)]
		m.uses[*end] = use
		*end++
	}
	return nil
}

func (m *mixture) input(g expertGroup) kernel.Input {
	return kernel.Input{Data: m.encoded[m.kernel.InputBytes(g.first, m.depth):], Tokens: g.count, Depth: m.depth}
}

func (m *mixture) encodeGroup(w *worker, item int) {
	g, padded := m.groups[item], w.scratch(m.depth)
	for i, use := range m.uses[g.first:][:g.count] {
		clear(padded[copy(padded, headOf(m.x, use/m.used(), use%m.used())):])
		m.kernel.Encode(m.input(g), i, padded)
	}
}

func (m *mixture) multiplyTile(w *worker, item int) {
	g, t, tileRows := m.groups[item/m.tiles()], m.experts.tensor.Type, m.kernel.TileRows
	row, rowBytes := item%m.tiles()*tileRows, t.RowBytes(m.experts.strides[rowAxis])
	rows := min(tileRows, m.out.columns()-row)
	weights := m.experts.data[t.RowBytes(g.expert*m.experts.strides[matrixAxis])+row*rowBytes:]
	next := weights[min(len(weights), tileRows*rowBytes):]
	if padded := t.RowBytes(m.depth); rows < tileRows || m.depth != m.x.columns() {
		w.staged = slices.Grow(w.staged[:0], tileRows*padded)[:tileRows*padded]
		clear(w.staged)
		for r := range rows {
			copy(w.staged[r*padded:], weights[r*rowBytes:][:t.RowBytes(m.x.columns())])
		}
		weights, rowBytes = w.staged, padded
	}
	sums := w.scratch(g.count * tileRows)
	m.kernel.Tile(sums, weights, rowBytes, m.input(g), w.tile, next)
	for i, use := range m.uses[g.first:][:g.count] {
		copy(m.out.floats()[use*m.out.columns()+row:][:rows], sums[i*tileRows:])
	}
}
