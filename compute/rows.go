package compute

import (
	"slices"

	"github.com/godwit/godwit/quant"
)

// The ops whose second operand has indices into the first axis of their first. One out of range fails the run.
const (
	OpRows    Op = "get_rows"
	OpSetRows Op = "set_rows" // to those of its third operand
	OpAddRows Op = "add_rows"
)

// Rows returns t[indices] for I32 indices [n]: the result is [n, ...]. I32 stays I32, and every other
// type becomes F32. An index out of range fails the run.
func (t *Tensor) Rows(indices *Tensor) *Tensor {
	result := quant.F32
	if t.Type == quant.I32 {
		result = quant.I32
	}
	return t.Graph.node(OpRows, result, t.Shape.with(0, indices.dim(0)), t, indices.denseRows()).
		require(len(t.Shape) > 1 || len(t.Shape) == 1 && !t.Type.IsQuantized(), "it has no rows").
		require(indices.isIndices(), "indices must be one row of I32").
		derive(func(g *Tensor) *Tensor {
			onto := func(sum *Tensor) *Tensor { return sum.AddRows(indices, g) }
			n := onto(t.Graph.zeros(t.Shape))
			n.onto = onto
			return n
		})
}

// SetRows returns t with t[indices] replaced by rows. Of equal indices the last wins, but each gets the gradient.
func (t *Tensor) SetRows(indices, rows *Tensor) *Tensor {
	n := t.scatter(OpSetRows, indices, rows)
	n.rules[0] = func(g *Tensor) *Tensor { return g.SetRows(indices, t.Graph.zeros(rows.Shape)) }
	return n
}

// AddRows returns t with rows added to t[indices], in order.
func (t *Tensor) AddRows(indices, rows *Tensor) *Tensor { return t.scatter(OpAddRows, indices, rows) }

func (t *Tensor) scatter(op Op, indices, rows *Tensor) *Tensor {
	return t.Graph.node(op, quant.F32, t.Shape, t, indices.denseRows(), rows).
		require(t.Type == quant.F32 && rows.Type == quant.F32, "it takes F32").
		require(indices.isIndices(), "indices must be one row of I32").
		require(len(t.Shape) > 0 && slices.Equal(rows.Shape, t.Shape.with(0, indices.dim(0))), "it takes a row for each index").
		derive(unchanged, nil, func(g *Tensor) *Tensor { return g.Rows(indices) })
}

func (t *Tensor) isIndices() bool { return t.Type == quant.I32 && len(t.Shape) == 1 }
