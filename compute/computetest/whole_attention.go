package computetest

import (
	"fmt"
	"math"

	"github.com/godwit/godwit/compute"
)

const sixteenBits = 1e-5

func wholeAttentionCases() (cases []Case) {
	for _, c := range []struct {
		tokens, heads, headDim int
		scale                  float32
	}{{151, 3, 64, 0.5}, {64, 1, 16, 0}, {13, 2, 80, -2}, {330, 1, 32, 3}, {30, 2, 24, 1}} {
		name := fmt.Sprintf("%s/%d tokens, %d heads of %d, scale %g", compute.OpWholeAttention, c.tokens, c.heads, c.headDim, c.scale)
		cases = append(cases, Case{name, sixteenBits, func(b *builder) tensor {
			tokens, pages := compute.Dim(c.tokens), (c.tokens+compute.PageTokens-1)/compute.PageTokens
			store := compute.Paging{
				Positions: b.ints(tokens, func(i int) int { return i }),
				Tables:    b.ints(tokens, func(int) int { return 0 }),
				Pages:     b.ints(compute.Dim(pages), func(i int) int { return i }),
			}
			last := compute.Paging{Positions: b.ints(tokens, func(int) int { return c.tokens - 1 }), Tables: store.Tables, Pages: store.Pages}
			qkv := b.floats(tokens, compute.Dim(3*c.heads), compute.Dim(c.headDim))
			part := func(i int) tensor { return qkv.Slice(1, i*c.heads, (i+1)*c.heads) }
			// Values of one sign in a column are the worst case for an integer sum.
			values := part(2).Add(b.floats(compute.Dim(c.headDim)).Scale(5))
			return b.cache(pages, compute.KVShape{Heads: c.heads, HeadDim: c.headDim}).AttendWhole(store, last, part(0), part(1), values, c.scale)
		}})
	}
	return cases
}

func wholeAttention(r *reference, n *compute.Tensor, index []int) float64 {
	if index[2] > 0 { // the row was filled with its first value
		return r.at(n, index...)
	}
	query, scores := r.row(n.Inputs[0], index...), make([]float64, r.size(n, 0))
	for token := range scores {
		for i, q := range query {
			scores[token] = math.FMA(q*float64(n.Factor), r.at(n.Inputs[1], token, index[1], i), scores[token])
		}
	}
	row := r.storage[n][r.offset(n, index):][:len(query)]
	for token, weight := range softmax(scores) {
		for i := range row {
			row[i] += weight * r.at(n.Inputs[2], token, index[1], i)
		}
	}
	return row[0]
}
