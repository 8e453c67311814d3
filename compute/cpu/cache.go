package cpu

import (
	"fmt"
	"math"

	"github.com/godwit/godwit/compute"
	"github.com/godwit/godwit/internal/kernel"
)

const pageTokens = compute.PageTokens

// A pagedCache is a cache with its paging. It holds int16, which multiply at twice the speed of floats, with a unit for
// each key and value. A page has, for each head, both rows of units and the keys [paddedDim/2][pageTokens][2], and then
// for each head the values [pageTokens/2][paddedDim][2]. So both products of attention have their outputs across the lanes.
type pagedCache struct {
	node                            *compute.Tensor
	cache, positions, tables, pages *operand
	heads, paddedDim                int
}

const (
	keys = iota
	values
)

func newPagedCache(node *compute.Tensor, in []*operand) pagedCache {
	return pagedCache{node, in[0], in[1], in[2], in[3], int(in[0].tensor.Shape[2]), node.PaddedDim()}
}

func (c *pagedCache) tokens() int { return c.positions.columns() }

// check makes sure that every token's pages are in range.
func (c *pagedCache) check() error {
	positions, tables, pages := c.positions.ints(), c.tables.ints(), c.pages.ints()
	inCache := c.cache.shape[compute.MaxRank-4]
	for token, checked := 0, 0; token < len(positions); token++ {
		start, end := int(tables[token]), int(tables[token])+int(positions[token])/pageTokens+1
		if token == 0 || tables[token] != tables[token-1] {
			checked = start
		}
		if start < 0 || positions[token] < 0 || end > len(pages) {
			return fmt.Errorf("%s: position %d of token %d is outside its page table", c.node.Op, positions[token], token)
		}
		for ; checked < end; checked++ {
			if page := int(pages[checked]); page < 0 || page >= inCache {
				return fmt.Errorf("%s: page %d is outside the cache's %d", c.node.Op, page, inCache)
			}
		}
	}
	return nil
}

// unitFloats is the room before a head's keys.
const unitFloats = compute.CachedScale * pageTokens

// A page is one of a cache's, as pairs of int16.
type page struct {
	pairs             []float32
	heads, headFloats int
}

// pageOf returns the page that holds a position of a token's sequence.
func (c *pagedCache) pageOf(token, position int) page {
	index, headFloats := int(c.pages.ints()[int(c.tables.ints()[token])+position/pageTokens]), pageTokens*c.paddedDim/2
	size := c.heads * (2*headFloats + unitFloats)
	return page{c.cache.floats()[index*size:][:size], c.heads, headFloats}
}

func (p *page) units(kind, head int) []float32 {
	return p.pairs[head*(unitFloats+p.headFloats)+kind*pageTokens:][:pageTokens]
}

func (p *page) block(kind, head int) []float32 {
	if kind == keys {
		return p.pairs[head*(unitFloats+p.headFloats)+unitFloats:][:p.headFloats]
	}
	return p.pairs[p.heads*unitFloats+(p.heads+head)*p.headFloats:][:p.headFloats]
}

// start returns the first of what a product with a block reads, to fetch it ahead.
func (p *page) start(kind, head int) []float32 {
	if kind == keys {
		return p.units(keys, head)
	}
	return p.block(values, head)
}

// headOf returns one head's row of a [tokens, heads, headDim] operand.
func headOf(o *operand, token, head int) []float32 {
	return o.floats()[token*o.strides[matrixAxis]+head*o.strides[rowAxis]:][:o.columns()]
}

// buildStoreKV gives a worker one head of a run of tokens that are neighbours in a page.
func buildStoreKV(p *program, node *compute.Tensor, _ *operand, in []*operand) step {
	c, k, v := newPagedCache(node, in), in[4], in[5]
	var runs []kernel.Span
	store := func(w *worker, item int) {
		run, head, dim := runs[item/c.heads], item%c.heads, k.columns()
		position, tokens := int(c.positions.ints()[run.Start]), run.End-run.Start
		page, slot, pairs := c.pageOf(run.Start, position), position%pageTokens, kernel.Rows{Data: w.scratch(tokens * c.paddedDim / 2), Stride: c.paddedDim / 2}
		rowsOf := func(o *operand) kernel.Rows {
			return kernel.Rows{Data: o.floats()[head*o.strides[rowAxis]:], Stride: o.strides[matrixAxis]}.From(run.Start, 0)
		}
		p.kernels.PackRows(pairs, page.units(keys, head)[slot:][:tokens], rowsOf(k), dim)
		p.kernels.Transpose(kernel.Rows{Data: page.block(keys, head)[slot:], Stride: pageTokens}, pairs, tokens, (dim+1)/2)

		p.kernels.PackValues(pairs, page.units(values, head)[slot:][:tokens], rowsOf(v), dim)
		block, first, end := page.block(values, head), roundUp(slot, 2), (slot+tokens)&^1
		p.kernels.Interleave(block[first*pairs.Stride:], pairs.Data[(first-slot)*pairs.Stride:(end-slot)*pairs.Stride], c.paddedDim)
		for _, lone := range [...]kernel.Span{{Start: slot, End: first}, {Start: end, End: slot + tokens}} { // its partner is not ours to write
			if lone.Start < lone.End {
				row := reinterpret[uint16](block)[lone.Start/2*2*c.paddedDim+lone.Start%2:]
				for i, code := range reinterpret[uint16](pairs.From(lone.Start-slot, 0).Data)[:dim] {
					row[2*i] = code
				}
			}
		}
	}
	return both(c.check, func() error {
		positions, tables := c.positions.ints(), c.tables.ints()
		runs = runs[:0]
		for token, position := range positions {
			if token == 0 || tables[token] != tables[token-1] || position != positions[token-1]+1 || position%pageTokens == 0 {
				runs = append(runs, kernel.Span{Start: token})
			}
			runs[len(runs)-1].End = token + 1
		}
		const valueCost = 8
		return p.each(len(runs)*c.heads, valueCost*k.columns()*len(positions)/max(1, len(runs)), store)
	})
}

// buildCached copies keys or values out for attention's composed form.
func buildCached(p *program, node *compute.Tensor, out *operand, in []*operand) step {
	c := newPagedCache(node, in)
	kind, place := keys, func(slot, i int) int { return (i/2*pageTokens+slot)*2 + i%2 }
	if node.Op == compute.OpCachedValues {
		kind, place = values, func(slot, i int) int { return (slot/2*c.paddedDim+i)*2 + slot%2 }
	}
	gather := p.eachRow(out, func(_ *worker, row int) {
		dst, length := out.row(row), out.shape[rowAxis]
		token, head, position := row/length/c.heads, row/length%c.heads, row%length
		if clear(dst); position <= int(c.positions.ints()[token]) {
			page, slot := c.pageOf(token, position), position%pageTokens
			for i := range dst {
				dst[i] = float32(reinterpret[int16](page.block(kind, head))[place(slot, i)]) * page.units(kind, head)[slot]
			}
		}
	})
	return both(c.check, gather)
}

var negativeInfinity = float32(math.Inf(-1))

func buildCausalMask(p *program, node *compute.Tensor, out *operand, in []*operand) step {
	return p.eachRow(out, func(_ *worker, token int) {
		clear(out.row(token))
		hideUnseen(node, out.row(token), 0, int(in[0].ints()[token]))
	})
}

// hideUnseen sets to -Inf the scores, of the keys from start on, that a token at a position doesn't see.
func hideUnseen(node *compute.Tensor, scores []float32, start, position int) {
	within := func(key int) int { return min(max(0, key-start), len(scores)) }
	fill(scores[:within(node.FirstSeen(position))], negativeInfinity)
	fill(scores[within(position+1):], negativeInfinity)
}

func fill(dst []float32, value float32) {
	for i := range dst {
		dst[i] = value
	}
}
