package main

import "slices"

// A transposer turns a span of bytes in one vector of rows into words in scratch memory,
// where vector i holds word i of every row. It works window by window, just before use, so
// that loads, shuffles and arithmetic mix evenly.
type transposer struct {
	*program
	row     func(i int) address
	scratch *scratch
	windows []*window
	memo    map[memoKey]value
}

type window struct {
	start, bytes int
	wanted       bool
	inHalves     bool    // see transposeHalves
	words        []value // nil until transposed
}

type memoKey struct {
	name         string
	block, index int
}

// scratch hands out vectors of a kernel's aligned scratch memory.
type scratch struct {
	base *register
	used int
}

func (p *program) spill(s *scratch, v value) value {
	slot := at(s.base, s.used)
	s.used += p.vectorBytes
	p.store(opStore, slot, v)
	return memory(slot)
}

// newTransposer covers the span with windows. The last may overlap, so that none reads past the end.
func newTransposer(p *program, s *scratch, spanBytes int, row func(int) address) *transposer {
	t := &transposer{program: p, row: row, scratch: s, memo: map[memoKey]value{}}
	for start := 0; start < spanBytes; {
		bytes := min(32, p.vectorBytes)
		if spanBytes-start <= 16 || spanBytes < bytes {
			bytes = 16
		}
		t.windows = append(t.windows, &window{start: min(start, spanBytes-bytes), bytes: bytes})
		start += bytes
	}
	return t
}

// wordAt returns the word at offset, if a window has one that starts there.
func (t *transposer) wordAt(offset int) (value, bool) {
	i := slices.IndexFunc(t.windows, func(w *window) bool {
		return w.start <= offset && offset < w.start+w.bytes && (offset-w.start)%4 == 0
	})
	if i < 0 {
		return value{}, false
	}
	w := t.windows[i]
	w.wanted = true
	if w.words == nil {
		return memory(at(t.scratch.base, 0)), true // a rehearsal
	}
	return w.words[(offset-w.start)/4], true
}

// halvesAt returns the 8 F16 at a multiple of 16 bytes, as floats. It is for vectors of 8 lanes.
func (t *transposer) halvesAt(offset int) []value {
	w := t.windows[offset/32]
	w.wanted, w.inHalves = true, true
	return each(len(w.words), func(i int) value {
		return t.define(instruction{op: opLoadHalves, addresses: []address{w.words[i].address.plus(offset - w.start)}})
	})
}

func (t *transposer) remembered(key memoKey, compute func() value) value {
	if _, ok := t.memo[key]; !ok {
		t.memo[key] = t.spill(t.scratch, compute())
	}
	return t.memo[key]
}

// prepare transposes the windows that unpack will read, while the registers are still free.
// It learns which by a rehearsal whose instructions are dropped.
func (t *transposer) prepare(unpack func()) {
	code, memo, used := t.code, t.memo, t.scratch.used
	t.memo = map[memoKey]value{}
	unpack()
	t.code, t.memo, t.scratch.used = code, memo, used
	for _, w := range t.windows {
		if w.wanted && w.words == nil {
			t.transpose(w)
		}
	}
}

func (t *transposer) transpose(w *window) {
	if w.inHalves {
		t.transposeHalves(w)
		return
	}
	first := t.transposeQuads(w, 0)
	if w.bytes == 16 {
		w.words = each(4, func(i int) value { return t.spill(t.scratch, first[i]) })
		return
	}
	second := t.transposeQuads(w, t.lanes()/2)
	w.words = make([]value, 8)
	for i := range 4 {
		w.words[i] = t.spill(t.scratch, t.do(opEvenQuads, first[i], second[i]))
		w.words[i+4] = t.spill(t.scratch, t.do(opOddQuads, first[i], second[i]))
	}
}

// transposeQuads loads the window of as many rows as fill 4 vectors, from firstRow on, and
// transposes the 4 x 4 words in each 16 bytes.
func (t *transposer) transposeQuads(w *window, firstRow int) []value {
	rows := each(4, func(i int) value {
		var pieces []address
		for piece := range t.vectorBytes / w.bytes {
			pieces = append(pieces, t.row(firstRow+4*piece+i).plus(w.start))
		}
		return t.define(instruction{op: opLoadPieces, addresses: pieces})
	})
	low01, high01 := t.do(opZipLow32, rows[0], rows[1]), t.do(opZipHigh32, rows[0], rows[1])
	low23, high23 := t.do(opZipLow32, rows[2], rows[3]), t.do(opZipHigh32, rows[2], rows[3])
	return []value{
		t.do(opZipLow64, low01, low23), t.do(opZipHigh64, low01, low23),
		t.do(opZipLow64, high01, high23), t.do(opZipHigh64, high01, high23),
	}
}

// transposeHalves transposes the 8 x 8 halves in each 16 bytes, so that vector i has half i of every row, and then half 8+i.
func (t *transposer) transposeHalves(w *window) {
	vectors := each(8, func(i int) value {
		return t.define(instruction{op: opLoadPieces, addresses: slices.Repeat([]address{t.row(i).plus(w.start)}, t.vectorBytes/w.bytes)})
	})
	for range 3 {
		var zipped []value
		for i := range 4 {
			zipped = append(zipped, t.do(opZipLow16, vectors[i], vectors[i+4]), t.do(opZipHigh16, vectors[i], vectors[i+4]))
		}
		vectors = zipped
	}
	w.words = each(8, func(i int) value { return t.spill(t.scratch, vectors[i]) })
}
