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
	ones         []float32 // the units of the result's columns

	tiles    []tile
	segments int       // of the longest tile
	span     int       // cached heads in an item
	itemRows int       // of the largest item
	partials []float32 // [item][segment], when segments are items of their own

	whole, oneSegment, mergeSegments func(w *worker, item int)
}

// A tile's rows are by cached head, token and query head. Only an item's has a head, its first.
// Its tokens see no key before from, which starts a page, or from to on.
type tile struct{ first, tokens, from, to, head int }

func (t tile) firstSegment() int { return t.from / segmentKeys }
func (t tile) segments() int     { return ceilDiv(t.to, segmentKeys) - t.firstSegment() }

// A partial is attention over some keys. Each row is the weighted sum of values, paddedDim long,
// then the largest score, in bits, and the sum of the weights, which are relative to that score.
type partial = kernel.Rows

func buildAttention(p *program, node *compute.Tensor, out *operand, in []*operand) step {
	a := &attention{program: p, pagedCache: newPagedCache(node, in), queries: in[4], out: out}
	a.sharing = int(node.Shape[1]) / a.heads
	a.tileTokens, a.ones = ceilDiv(queryRows, a.sharing), slices.Repeat([]float32{1}, a.paddedDim)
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
	cost := (a.tiles[0].to - a.tiles[0].from) * a.rows(a.tiles[0]) * a.paddedDim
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
			a.tiles = append(a.tiles, tile{first: token, from: math.MaxInt})
		}
		t := &a.tiles[len(a.tiles)-1]
		t.tokens, t.from, t.to = t.tokens+1, min(t.from, a.node.FirstSeen(int(position))/pageTokens*pageTokens), max(t.to, int(position)+1)
		a.segments = max(a.segments, t.segments())
	}
}

// cutHeads joins the heads of small tiles, which wait for memory: neighbours in a page are
// one run of addresses, and that is read a quarter faster than a block here and there.
func (a *attention) cutHeads() {
	const segmentsPerThread = 3
	headRows, segments := 0, 0
	for _, t := range a.tiles {
		headRows, segments = max(headRows, t.tokens*a.sharing), segments+a.heads*t.segments()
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

// headOf returns the query head of an item's row.
func (a *attention) headOf(t tile, row int) int {
	return (t.head+row/(t.tokens*a.sharing))*a.sharing + row%a.sharing
}

// tileAndHead cuts the tiles into a run for each worker, whose tokens are then in its cache from the ops
// before. Within a run it goes through one head before the next, whose keys then stay there too.
func (a *attention) tileAndHead(item, tiles, heads int) (tile, head int) {
	const leastTiles = 8
	run := min(tiles, max(leastTiles, ceilDiv(tiles, a.backend.team.Threads())))
	first := item / (run * heads) * run
	item, run = item-first*heads, min(run, tiles-first)
	return first + item%run, item / run
}

func (a *attention) partialStride() int { return a.paddedDim + alignment/4 }
func (a *attention) partialFloats() int { return a.itemRows * a.partialStride() }

func (a *attention) storedPartial(item, segment int) partial {
	return partial{Data: a.partials[(item*a.segments+segment)*a.partialFloats():], Stride: a.partialStride()}
}

// A workspace is one worker's memory for an item.
type workspace struct {
	tile
	queries, scores kernel.Rows // scores become weights
	total, latest   partial
	queryUnits      []float32
	weightUnits     kernel.Rows // [page][row]
	valueUnits      kernel.Rows // [head of the span][key]
}

// newWorkspace rounds an item's queries. Their units make the scores powers of two.
func (a *attention) newWorkspace(w *worker, t tile) (s workspace) {
	size, units := a.partialFloats(), roundUp(a.itemRows, alignment/4)
	memory := w.scratch(3*size + a.itemRows*scoreStride + (1+segmentKeys/pageTokens)*units + a.span*segmentKeys)
	take := func(rows, stride int) kernel.Rows {
		taken := kernel.Rows{Data: memory[:rows*stride], Stride: stride}
		memory = memory[rows*stride:]
		return taken
	}
	s.tile, s.scores, s.valueUnits = t, take(a.itemRows, scoreStride), take(a.span, segmentKeys)
	s.queries, s.total, s.latest = take(a.itemRows, a.partialStride()), take(a.itemRows, a.partialStride()), take(a.itemRows, a.partialStride())
	s.queryUnits, s.weightUnits = take(1, units).Data, take(segmentKeys/pageTokens, units)
	for row := 0; row < a.rows(t); row += a.sharing {
		heads := a.queries.matrix(a.tokenOf(t, row)*a.queries.strides[matrixAxis]).From(a.headOf(t, row), 0)
		a.kernels.PackRows(s.queries.From(row, 0), s.queryUnits[row:][:a.sharing], heads, a.queries.columns())
	}
	a.kernels.Affine(s.queryUnits, s.queryUnits, 0, a.node.Factor*math.Log2E)
	return s
}

func (a *attention) attendWhole(w *worker, item int) {
	s := a.newWorkspace(w, a.item(item))
	a.attendSegment(s.total, &s, 0)
	for segment := 1; segment < s.segments(); segment++ {
		a.attendSegment(s.latest, &s, segment)
		a.merge(s.total, s.latest, s.tile)
	}
	a.finish(s.total, s.tile)
}

func (a *attention) attendOneSegment(w *worker, index int) {
	item, segment := index/a.segments, index%a.segments
	if t := a.item(item); segment < t.segments() {
		s := a.newWorkspace(w, t)
		a.attendSegment(a.storedPartial(item, segment), &s, segment)
	}
}

func (a *attention) mergeItem(_ *worker, item int) {
	t, total := a.item(item), a.storedPartial(item, 0)
	for segment := 1; segment < t.segments(); segment++ {
		a.merge(total, a.storedPartial(item, segment), t)
	}
	a.finish(total, t)
}

// attendSegment computes the partial for one of a tile's segments. Keys that a row doesn't see add exactly nothing to it.
func (a *attention) attendSegment(out partial, s *workspace, segment int) {
	start := max(s.from, (s.firstSegment()+segment)*segmentKeys)
	headRows, length := s.tokens*a.sharing, min(s.to, roundUp(start+1, segmentKeys))-start
	var pages [segmentKeys/pageTokens + 1]page // and the one after
	count := ceilDiv(length, pageTokens)
	for i := range count {
		pages[i] = a.pageOf(s.first, start+i*pageTokens)
	}
	// after goes through the keys, then the values, then on to what is likely next.
	after := func(kind, page, head int) []float32 {
		switch {
		case head+1 < s.head+a.span:
			return pages[page].start(kind, head+1)
		case page+1 < count:
			return pages[page+1].start(kind, s.head)
		case kind == keys:
			return pages[0].start(values, s.head)
		case start+length < s.to:
			pages[count] = a.pageOf(s.first, start+length)
			return pages[count].start(keys, s.head)
		}
		pages[count] = a.pageOf(s.first, s.from)
		return pages[count].start(keys, min(head+1, a.heads-1))
	}
	p := kernel.Panel{AStep: 1, B: kernel.Rows{Stride: pageTokens}, Rows: headRows, Columns: pageTokens, Depth: (a.queries.columns() + 1) / 2}
	for i := range count {
		for head, row := s.head, 0; head < s.head+a.span; head, row = head+1, row+headRows {
			p.C, p.A, p.RowUnits = s.scores.From(row, i*pageTokens), s.queries.From(row, 0), s.queryUnits[row:]
			p.B.Data, p.ColumnUnits, p.Next = pages[i].block(keys, head), pages[i].units(keys, head), after(keys, i, head)
			a.kernels.MultiplyPanel(&p)
			// What lies beyond the last key written may be another sequence's NaN.
			units := s.valueUnits.From(head-s.head, i*pageTokens).Data[:pageTokens]
			clear(units[copy(units[:min(pageTokens, length-i*pageTokens)], pages[i].units(values, head)):])
		}
	}
	a.weigh(out, s, start, count*pageTokens)
	p.Columns, p.B.Stride, p.ColumnUnits = a.paddedDim, a.paddedDim, a.ones
	for i := range count {
		p.Depth = (min(length-i*pageTokens, pageTokens) + 1) / 2
		for head, row := s.head, 0; head < s.head+a.span; head, row = head+1, row+headRows {
			p.C, p.A, p.RowUnits = out.From(row, 0), s.scores.From(row, i*pageTokens/2), s.weightUnits.From(i, row).Data
			if p.B.Data, p.Next = pages[i].block(values, head), after(values, i, head); i > 0 {
				p.Start = p.C
			}
			a.kernels.MultiplyPanel(&p)
		}
	}
}

// weigh turns the scores of the keys from start on into weights, and gives the partial its statistics.
func (a *attention) weigh(out partial, s *workspace, start, length int) {
	row := 0
	for head := range a.span {
		for _, position := range a.positions.ints()[s.first:][:s.tokens] {
			for range a.sharing {
				scores, statistics := s.scores.Row(row, length), out.From(row, a.paddedDim).Data
				hideUnseen(a.node, scores, start, int(position))
				statistics[0] = max(a.kernels.Max(scores), -math.MaxFloat32)
				statistics[1] = a.kernels.Weigh(scores, s.valueUnits.Row(head, length), s.weightUnits.From(0, row), -statistics[0])
				row++
			}
		}
	}
}

// merge adds a later segment to the total.
func (a *attention) merge(total, latest partial, t tile) {
	for row := range a.rows(t) {
		dst, src, n := total.Row(row, a.paddedDim+2), latest.Row(row, a.paddedDim+2), a.paddedDim
		keep, take := float32(1), float32(1)
		if src[n] > dst[n] {
			keep, dst[n] = float32(math.Exp(float64(dst[n]-src[n])*math.Ln2)), src[n]
		} else {
			take = float32(math.Exp(float64(src[n]-dst[n]) * math.Ln2))
		}
		a.kernels.Blend(dst[:n], src[:n], keep, take)
		dst[n+1] = float32(dst[n+1]*keep) + float32(src[n+1]*take)
	}
}

func (a *attention) finish(total partial, t tile) {
	for row := range a.rows(t) {
		dst, src := headOf(a.out, a.tokenOf(t, row), a.headOf(t, row)), total.Row(row, a.paddedDim+2)
		a.kernels.Affine(dst, src[:len(dst)], 0, 1/src[a.paddedDim+1])
	}
}
