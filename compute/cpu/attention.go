package cpu

import (
	"math"
	"slices"

	"github.com/godwit/godwit/compute"
	"github.com/godwit/godwit/internal/kernel"
)

const (
	// segmentKeys is how many keys, by absolute position, get a softmax of their own. A query's
	// segments are merged in order, so its bits depend neither on its neighbours nor on which
	// worker took which segment.
	segmentKeys = 512
	// scoreStride keeps rows of scores in different cache sets.
	scoreStride = segmentKeys + alignment/4
	// queryRows is about how many queries meet a page at once. Their scores stay in the L1 cache.
	queryRows = 12
	// spanRows is the most rows of an item that has several cached heads.
	spanRows = 16
)

// attention is the step for fused attention. A work item is a tile, which is consecutive tokens of one
// sequence, for a span of cached heads, each with all the query heads that share it.
type attention struct {
	*program
	pagedCache
	queries, out *operand
	sharing      int // query heads for each cached head
	tileTokens   int

	tiles    []tile
	segments int       // of the longest tile
	span     int       // cached heads in an item
	itemRows int       // of the largest item
	partials []float32 // [item][segment], when segments are items of their own

	whole, oneSegment, mergeSegments func(w *worker, item int)
}

// A tile's rows are by cached head, token and query head. Only an item's has a head, its first.
type tile struct{ first, tokens, keys, head int }

// A partial is attention over some keys. Each row is the weighted sum of values, paddedDim long,
// then the largest score and the sum of the weights, which are relative to that score.
type partial = kernel.Rows

func buildAttention(p *program, node *compute.Tensor, out *operand, in []*operand) step {
	a := &attention{program: p, pagedCache: newPagedCache(node, in), queries: in[4], out: out}
	a.sharing = int(node.Shape[1]) / a.heads
	a.tileTokens = ceilDiv(queryRows, a.sharing)
	a.whole, a.oneSegment, a.mergeSegments = a.attendWhole, a.attendOneSegment, a.mergeItem
	return a.run
}

func (a *attention) run() error {
	if err := a.check(); err != nil || a.tokens() == 0 {
		return err
	}
	a.cutTiles()
	a.cutHeads()
	items := len(a.tiles) * a.heads / a.span
	cost := a.tiles[0].keys * a.rows(a.tiles[0]) * a.paddedDim
	if threads := a.backend.team.Threads(); a.segments == 1 || threads == 1 || items >= 4*threads {
		return a.each(items, cost, a.whole)
	}
	size := items * a.segments * a.partialFloats()
	a.partials = slices.Grow(a.partials[:0], size)[:size]
	if err := a.each(items*a.segments, chunkValues, a.oneSegment); err != nil {
		return err
	}
	return a.each(items, a.segments*a.partialFloats(), a.mergeSegments)
}

func (a *attention) cutTiles() {
	tables := a.tables.ints()
	a.tiles, a.segments = a.tiles[:0], 1
	for token, position := range a.positions.ints() {
		if token == 0 || tables[token] != tables[token-1] || a.tiles[len(a.tiles)-1].tokens == a.tileTokens {
			a.tiles = append(a.tiles, tile{first: token})
		}
		t := &a.tiles[len(a.tiles)-1]
		t.tokens, t.keys = t.tokens+1, max(t.keys, int(position)+1)
		a.segments = max(a.segments, ceilDiv(t.keys, segmentKeys))
	}
}

// cutHeads joins the heads of small tiles, which wait for memory: neighbours in a page are
// one run of addresses, and that is read a quarter faster than a block here and there.
func (a *attention) cutHeads() {
	const segmentsPerThread = 3
	headRows, segments := 0, 0
	for _, t := range a.tiles {
		headRows, segments = max(headRows, t.tokens*a.sharing), segments+a.heads*ceilDiv(t.keys, segmentKeys)
	}
	a.span = max(1, min(spanRows/headRows, segments/(segmentsPerThread*a.backend.team.Threads())))
	for a.heads%a.span != 0 {
		a.span--
	}
	a.itemRows = a.span * headRows
}

func (a *attention) item(item int) tile {
	index, spans := a.tileAndHead(item, len(a.tiles), a.heads/a.span)
	t := a.tiles[index]
	t.head = spans * a.span
	return t
}

func (a *attention) rows(t tile) int { return a.span * t.tokens * a.sharing }

func (a *attention) tokenOf(t tile, row int) int { return t.first + row/a.sharing%t.tokens }

// rowOf returns an item's row of the queries or the result.
func (a *attention) rowOf(o *operand, t tile, row int) []float32 {
	return headOf(o, a.tokenOf(t, row), (t.head+row/(t.tokens*a.sharing))*a.sharing+row%a.sharing)
}

// tileAndHead cuts the tiles into a run for each worker, whose tokens are then in its cache from the ops
// before. Within a run it goes through one head before the next, whose keys then stay there too.
func (p *program) tileAndHead(item, tiles, heads int) (tile, head int) {
	const leastTiles = 8
	run := min(tiles, max(leastTiles, ceilDiv(tiles, p.backend.team.Threads())))
	first := item / (run * heads) * run
	item, run = item-first*heads, min(run, tiles-first)
	return first + item%run, item / run
}

func (a *attention) partialStride() int { return a.paddedDim + alignment/4 }
func (a *attention) partialFloats() int { return a.itemRows * a.partialStride() }

func (a *attention) storedPartial(item, segment int) partial {
	return partial{Data: a.partials[(item*a.segments+segment)*a.partialFloats():], Stride: a.partialStride()}
}

// workspace returns a tile's scaled queries, and room for its scores and for two partials.
func (a *attention) workspace(w *worker, t tile) (queries, scores kernel.Rows, total, latest partial) {
	size := a.partialFloats()
	memory := kernel.Rows{Data: w.scratch(3*size + a.itemRows*scoreStride), Stride: a.partialStride()}
	queries, total, latest = memory, memory.From(0, size), memory.From(0, 2*size)
	for row := range a.rows(t) {
		q := a.rowOf(a.queries, t, row)
		a.kernels.Affine(queries.Row(row, len(q)), q, 0, a.node.Factor)
	}
	return queries, kernel.Rows{Data: memory.Data[3*size:], Stride: scoreStride}, total, latest
}

func (a *attention) attendWhole(w *worker, item int) {
	t := a.item(item)
	queries, scores, total, latest := a.workspace(w, t)
	a.attendSegment(total, queries, scores, t, 0)
	for start := segmentKeys; start < t.keys; start += segmentKeys {
		a.attendSegment(latest, queries, scores, t, start)
		a.merge(total, latest, t, start)
	}
	a.finish(total, t)
}

func (a *attention) attendOneSegment(w *worker, index int) {
	item, segment := index/a.segments, index%a.segments
	if t := a.item(item); segment*segmentKeys < t.keys {
		queries, scores, _, _ := a.workspace(w, t)
		a.attendSegment(a.storedPartial(item, segment), queries, scores, t, segment*segmentKeys)
	}
}

func (a *attention) mergeItem(_ *worker, item int) {
	t := a.item(item)
	total := a.storedPartial(item, 0)
	for start := segmentKeys; start < t.keys; start += segmentKeys {
		a.merge(total, a.storedPartial(item, start/segmentKeys), t, start)
	}
	a.finish(total, t)
}

// visible returns how many keys of the segment a row sees.
func (a *attention) visible(t tile, row, start int) int {
	return min(max(0, int(a.positions.ints()[a.tokenOf(t, row)])+1-start), segmentKeys)
}

// attendSegment computes the partial for the keys from start on.
func (a *attention) attendSegment(out partial, queries, scores kernel.Rows, t tile, start int) {
	headRows, length := t.tokens*a.sharing, min(t.keys-start, segmentKeys)
	// blockAfter goes through the keys, then the values, then on to what is likely next.
	blockAfter := func(kind, key, head int) []uint16 {
		switch {
		case head+1 < a.span:
			return a.block(t.first, start+key, kind, t.head+head+1)
		case key+pageTokens < length:
			return a.block(t.first, start+key+pageTokens, kind, t.head)
		case kind == keys:
			return a.block(t.first, start, values, t.head)
		case start+length < t.keys:
			return a.block(t.first, start+length, keys, t.head)
		}
		return a.block(t.first, 0, keys, min(t.head+a.span, a.heads-1))
	}
	product := kernel.Product{Next: a.block(t.first, start, keys, t.head), BStride: pageTokens, Rows: headRows, Depth: a.queries.columns()}
	for key := 0; key < length; key += pageTokens {
		product.Columns = roundUp(min(length-key, pageTokens), kernel.ProductColumns)
		for head := range a.span {
			product.C, product.A = scores.From(head*headRows, key), queries.From(head*headRows, 0)
			product.B, product.Next = product.Next, blockAfter(keys, key, head)
			a.kernels.Multiply(&product)
		}
	}
	for row := range a.rows(t) {
		visible := a.visible(t, row, start)
		weights := scores.Row(row, roundUp(visible, kernel.ProductColumns))
		fill(weights[visible:], negativeInfinity)
		largest := a.kernels.Max(weights)
		statistics := out.From(row, a.paddedDim).Data
		statistics[0], statistics[1] = largest, a.kernels.Exp(weights, weights, -largest)
		clear(scores.Row(row, length)[min(len(weights), length):])
	}
	product.Columns, product.BStride = a.paddedDim, a.paddedDim
	for key := 0; key < length; key += pageTokens {
		// The depth ends at the last key written: what lies beyond may be another sequence's NaN.
		product.Depth, product.Accumulate = min(length-key, pageTokens), key > 0
		for head := range a.span {
			product.C, product.A = out.From(head*headRows, 0), scores.From(head*headRows, key)
			product.B, product.Next = product.Next, blockAfter(values, key, head)
			a.kernels.Multiply(&product)
		}
	}
}

// merge adds the segment from start on to the total, for the rows that see any of it.
func (a *attention) merge(total, latest partial, t tile, start int) {
	for row := range a.rows(t) {
		if a.visible(t, row, start) == 0 {
			continue
		}
		dst, src, n := total.Row(row, a.paddedDim+2), latest.Row(row, a.paddedDim+2), a.paddedDim
		largest := max(dst[n], src[n])
		keep, take := float32(math.Exp(float64(dst[n]-largest))), float32(math.Exp(float64(src[n]-largest)))
		a.kernels.Blend(dst[:n], src[:n], keep, take)
		dst[n], dst[n+1] = largest, float32(dst[n+1]*keep)+float32(src[n+1]*take)
	}
}

func (a *attention) finish(total partial, t tile) {
	for row := range a.rows(t) {
		dst, src := a.rowOf(a.out, t, row), total.Row(row, a.paddedDim+2)
		a.kernels.Affine(dst, src[:len(dst)], 0, 1/src[a.paddedDim+1])
	}
}
