package compute

import "github.com/godwit/godwit/quant"

// OpTopK gives the first indices of each row in sorted order, as many as its own rows hold. It uses Ascending.
const OpTopK Op = "top_k"

// TopK returns the I32 indices of the k largest values of each row, largest first.
// Equal values keep their order, and NaN is above all else.
func (t *Tensor) TopK(k int) *Tensor {
	return t.firstIndices(Dim(max(1, k)), false).require(k >= 1 && k <= int(t.dim(-1)), "k must be from 1 to the fixed length of a row")
}

// Argmax returns the I32 index of each row's first largest value, without the last axis.
func (t *Tensor) Argmax() *Tensor { return t.TopK(1).Reshape(t.Shape[:max(0, len(t.Shape)-1)]...) }

// Argsort returns the I32 indices that sort each row, smallest first. For largest first, take TopK of the whole row.
func (t *Tensor) Argsort() *Tensor { return t.firstIndices(t.dim(-1), true) }

func (t *Tensor) firstIndices(count Dim, ascending bool) *Tensor {
	n := t.Graph.node(OpTopK, quant.I32, t.Shape.with(max(0, len(t.Shape)-1), count), t.denseRows()).requireFloats()
	n.Ascending = ascending
	return n.require(len(t.Shape) > 0, "it has no rows")
}

// Take returns the values of each row at the I32 indices [..., k] for it, such as those of [Tensor.TopK].
// It does the work of k whole rows, and so suits short ones.
func (t *Tensor) Take(indices *Tensor) *Tensor {
	rows := t.Reshape(t.Shape.with(max(0, len(t.Shape)-1), 1, t.dim(-1))...)
	return indices.oneHot(t.dim(-1)).Mul(rows).SumRows().Reshape(indices.Shape...)
}
