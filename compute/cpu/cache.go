package cpu

import (
	"fmt"
	"math"
	"slices"

	"github.com/x448/float16"

	"github.com/godwit/godwit/compute"
)

const pageTokens = compute.PageTokens

// A pagedCache is a cache with its paging. In a page, a head's keys lie [paddedDim][pageTokens] and its
// values [pageTokens][paddedDim], so that both products of attention have their outputs across the lanes.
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
	shape := in[0].tensor.Shape
	return pagedCache{node, in[0], in[1], in[2], in[3], int(shape[2]), int(shape[3]) / pageTokens}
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

// block returns a head's keys or values in the page that holds a position of a token's sequence.
func (c *pagedCache) block(token, position, kind, head int) []uint16 {
	page, size := int(c.pages.ints()[int(c.tables.ints()[token])+position/pageTokens]), pageTokens*c.paddedDim
	return reinterpret[uint16](c.cache.data)[((page*2+kind)*c.heads+head)*size:][:size]
}

// headOf returns one head's row of a [tokens, heads, headDim] operand.
func headOf(o *operand, token, head int) []float32 {
	return o.floats()[token*o.strides[matrixAxis]+head*o.strides[rowAxis]:][:o.columns()]
}

func buildStoreKV(p *program, node *compute.Tensor, _ *operand, in []*operand) step {
	c, k, v := newPagedCache(node, in), in[4], in[5]
	// Neighbouring tokens' keys share cache lines, so one worker takes a page's worth.
	store := func(w *worker, item int) {
		head, first := item%c.heads, item/c.heads*pageTokens
		w.halves = slices.Grow(w.halves[:0], k.columns())[:k.columns()]
		for token := first; token < min(first+pageTokens, c.tokens()); token++ {
			position := int(c.positions.ints()[token])
			slot := position % pageTokens
			p.kernels.ToHalves(c.block(token, position, values, head)[slot*c.paddedDim:], headOf(v, token, head))
			p.kernels.ToHalves(w.halves, headOf(k, token, head))
			column := c.block(token, position, keys, head)[slot:]
			for i, h := range w.halves {
				column[i*pageTokens] = h
			}
		}
	}
	return func() error {
		if err := c.check(); err != nil {
			return err
		}
		const scatterCost = 16
		return p.each(ceilDiv(c.tokens(), pageTokens)*c.heads, scatterCost*min(c.tokens(), pageTokens)*k.columns(), store)
	}
}

// buildCached copies keys or values out for attention's composed form.
func buildCached(p *program, node *compute.Tensor, out *operand, in []*operand) step {
	c := newPagedCache(node, in)
	kind, slotStride, dimStride := keys, 1, pageTokens
	if node.Op == compute.OpCachedValues {
		kind, slotStride, dimStride = values, c.paddedDim, 1
	}
	gather := p.eachRow(out, func(_ *worker, row int) {
		dst, length := out.row(row), out.shape[rowAxis]
		token, head, position := row/length/c.heads, row/length%c.heads, row%length
		if clear(dst); position <= int(c.positions.ints()[token]) {
			src := c.block(token, position, kind, head)[position%pageTokens*slotStride:]
			for i := range dst {
				dst[i] = float16.Frombits(src[i*dimStride]).Float32()
			}
		}
	})
	return func() error {
		if err := c.check(); err != nil {
			return err
		}
		return gather()
	}
}

var negativeInfinity = float32(math.Inf(-1))

func buildCausalMask(p *program, _ *compute.Tensor, out *operand, in []*operand) step {
	return p.eachRow(out, func(_ *worker, token int) {
		dst := out.row(token)
		visible := min(max(0, int(in[0].ints()[token])+1), len(dst))
		clear(dst[:visible])
		fill(dst[visible:], negativeInfinity)
	})
}

func fill(dst []float32, value float32) {
	for i := range dst {
		dst[i] = value
	}
}
