package main

import "fmt"

// The kernels here choose the scales of weights that are being quantized. Each lane is one group
// of values, so there is no sum across lanes, and nothing is fused: every machine, and the twins
// in fit.go of package kernel, give the same bits. The twins explain the arithmetic.

func (s *kernelSet) addEncoders() {
	for _, size := range []int{16, 32} {
		name := fmt.Sprintf("Spread%d", size)
		s.entry(name, s.add("fit", name, func(p *program) { generateSpread(p, size) }))
	}
	s.table.WriteString("Grids: [...]Grid{\n")
	for _, g := range grids {
		search := s.add("fit", "Search"+g.name, func(p *program) { generateSearch(p, g) })
		snap := s.add("fit", "Snap"+g.name, func(p *program) { generateSnap(p, g) })
		codes := s.add("fit", "Codes"+g.name, func(p *program) { generateCodes(p, g) })
		fmt.Fprintf(&s.table, "{%s, %s, %s},\n", search, snap, codes)
	}
	s.table.WriteString("},\n")
	s.entry("WeightedSquares", s.add("fit", "WeightedSquares", generateWeightedSquares))
	s.addConversions()
}

// A grid is a kind of levels that codes stand for.
type grid struct {
	name              string
	hasOffset, uneven bool
}

var grids = []grid{{name: "Centred"}, {name: "Offset", hasOffset: true}, {name: "Uneven", uneven: true}}

const (
	magnitudeBits = 1<<31 - 1
	negligible    = 1e-15
	leastWeight   = 1e-6
	// Adding roundingShift leaves no bits for a fraction.
	roundingShift = 3 << 22
)

func (p *program) load(pointer *register) value { return p.held(memory(at(pointer, 0))) }

// addProduct adds a*b to sum, rounding twice.
func (p *program) addProduct(sum, a, b value) { p.update(opAdd, sum, sum, p.do(opMul, a, b)) }

// below is all ones in the lanes where a < b.
func (p *program) below(a, b value) value { return p.signMask(p.do(opSub, a, b)) }

func (p *program) signMask(v value) value {
	return p.define(instruction{op: opShiftRightSigned, values: []value{v}, immediate: 31})
}

// replace overwrites the lanes of old that mask selects.
func (p *program) replace(old, mask, with value) {
	p.update(opXor, old, old, p.do(opAnd, p.do(opXor, old, with), mask))
}

func (p *program) replaceAt(pointer *register, mask, with value) {
	old := p.load(pointer)
	p.replace(old, mask, with)
	p.store(opStore, at(pointer, 0), old)
}

// eachValue walks a tile: for each of the "size" values of a group, a vector of values and one of weights.
func (p *program) eachValue(body func(x, weight value)) {
	const unroll = 4
	cursor := p.reload("tile")
	p.countDown(p.reload("size"), unroll, func() {
		for i := range unroll {
			body(memory(at(cursor, 2*i*p.vectorBytes)), memory(at(cursor, (2*i+1)*p.vectorBytes)))
		}
		p.advance(2*unroll*p.vectorBytes, cursor)
	})
}

// generateSpread transposes one vector of groups, and their importance, into a tile.
func generateSpread(p *program, size int) {
	tile, lows, highs := p.param("tile", "*float32"), p.param("lows", "*float32"), p.param("highs", "*float32")
	src, importance := p.param("src", "*float32"), p.param("importance", "*float32")
	emphasis := p.floatParam("emphasis")
	slot := func(i, plane int) address { return at(tile, (2*i+plane)*p.vectorBytes) }
	transpose := func(from *register, plane int, visit func(value)) {
		t := &transposer{program: p, row: func(i int) address { return at(from, 4*size*i) }}
		for first := 0; first < size; first += 4 {
			for i, v := range t.transposeQuads(&window{start: 4 * first, bytes: 16}, 0) {
				p.store(opStore, slot(first+i, plane), v)
				visit(v)
			}
		}
	}
	low, high, most := p.copyOf(float(1e30)), p.copyOf(float(-1e30)), p.copyOf(float(1e-30))
	transpose(src, 0, func(x value) {
		p.update(opMin, low, low, x)
		p.update(opMax, high, high, x)
	})
	transpose(importance, 1, func(w value) { p.update(opMax, most, most, w) })
	low, high = p.do(opAdd, low, bits(0)), p.do(opAdd, high, bits(0)) // machines differ on which zero is the lesser
	p.store(opStore, at(lows, 0), low)
	p.store(opStore, at(highs, 0), high)

	one, floor := p.held(float(1)), p.held(float(leastWeight))
	peak := p.do(opMax, p.do(opMax, p.do(opAnd, low, bits(magnitudeBits)), high), float(negligible))
	perSquare, perImportance := p.do(opDiv, emphasis, p.do(opMul, peak, peak)), p.do(opDiv, one, most)
	for i := range size {
		x := p.held(memory(slot(i, 0)))
		stress := p.do(opAdd, p.do(opMul, p.do(opMul, x, x), perSquare), one)
		p.store(opStore, slot(i, 1), p.do(opMul, p.do(opAdd, p.do(opMul, perImportance, memory(slot(i, 1))), floor), stress))
	}
}

// A rounder finds the nearest level of a grid.
type rounder struct {
	*program
	grid
	bottom, top, magic value
}

// newRounder declares the parameters that bound an even grid.
func newRounder(p *program, g grid) *rounder {
	r := &rounder{program: p, grid: g, bottom: p.floatParam("bottom"), top: p.floatParam("top")}
	if !g.uneven {
		r.magic = p.held(float(roundingShift))
	}
	return r
}

func (r *rounder) level(y value) value {
	if r.uneven {
		return r.do(opSub, r.do(opToFloat, r.raisedLevel(r.unevenIndex(y), 0)), float(128))
	}
	return r.do(opSub, r.do(opAdd, r.clamp(y, r.bottom, r.top), r.magic), r.magic)
}

func (p *program) clamp(v, low, high value) value { return p.do(opMin, p.do(opMax, v, low), high) }

// unevenIndex returns the nearest level's index, in the form that raisedLevel takes.
// A straight line gives that index or the one before, and their midpoint settles which.
func (r *rounder) unevenIndex(y value) value {
	line := r.do(opAdd, r.do(opMul, y, float(1.0/14)), float(7.37))
	index := r.do(opOr, r.do(opRound, r.clamp(line, bits(0), float(14))), bits(0x80808000))
	sum := r.do(opToFloat, r.do(opAddInt, r.raisedLevel(index, 0), r.raisedLevel(index, 1)))
	midpoint := r.do(opSub, r.do(opMul, sum, float(0.5)), float(128))
	return r.do(opSubInt, index, r.below(midpoint, y))
}

// raisedLevel returns 128 plus the level at index + skip.
func (r *rounder) raisedLevel(index value, skip int) value {
	var raised [16]byte
	for i, level := range iq4Levels[skip:] {
		raised[i] = byte(level + 128)
	}
	return r.do(opShuffle, r.held(table(raised)), index)
}

// generateSearch fits each lane's scale and minimum, by trying each pair of floats at trials.
func generateSearch(p *program, g grid) {
	scales, mins := p.param("scales", "*float32"), p.param("mins", "*float32")
	origins, spans := p.param("origins", "*float32"), p.param("spans", "*float32")
	p.param("tile", "*float32")
	p.param("size", "int")
	trials, count := p.param("trials", "*float32"), p.param("count", "int")
	r := newRounder(p, g)
	zero := func() value { return p.copyOf(bits(0)) }
	shifted := func(x value) value {
		if g.hasOffset {
			return p.do(opSub, p.held(x), memory(at(origins, 0)))
		}
		return p.held(x)
	}

	var total, mean value
	if g.hasOffset {
		total, mean = zero(), zero()
		p.eachValue(func(x, weight value) {
			p.update(opAdd, total, total, weight)
			p.addProduct(mean, shifted(x), weight)
		})
		mean = p.do(opDiv, mean, total)
	}
	xx := zero()
	p.eachValue(func(x, weight value) {
		if x = shifted(x); g.hasOffset {
			x = p.do(opSub, x, mean)
		}
		p.addProduct(xx, p.do(opMul, x, weight), x)
	})

	least := p.copyOf(float(3e38))
	p.countDown(count, 1, func() {
		inverse := p.do(opDiv, p.held(word(at(trials, 0))), memory(at(spans, 0)))
		rr, rx := zero(), zero()
		var sum value
		if g.hasOffset {
			sum = zero()
		}
		p.eachValue(func(x, weight value) {
			x = shifted(x)
			y := p.do(opMul, x, inverse)
			if g.hasOffset {
				y = p.do(opAdd, y, word(at(trials, 4)))
			}
			rest := p.do(opSub, y, r.level(y))
			weighted := p.do(opMul, rest, weight)
			p.addProduct(rr, rest, weighted)
			p.addProduct(rx, x, weighted)
			if g.hasOffset {
				p.update(opAdd, sum, sum, weighted)
			}
		})
		var meanLevel value
		if g.hasOffset {
			meanRest := p.do(opDiv, sum, total)
			rr, rx = p.do(opSub, rr, p.do(opMul, sum, meanRest)), p.do(opSub, rx, p.do(opMul, sum, mean))
			meanLevel = p.do(opSub, p.do(opAdd, p.do(opMul, mean, inverse), word(at(trials, 4))), meanRest)
		}
		lx := p.do(opSub, p.do(opMul, inverse, xx), rx)
		ll := p.do(opMax, p.do(opAdd, p.do(opMul, inverse, p.do(opSub, lx, rx)), rr), float(leastWeight))
		loss := p.do(opDiv, p.do(opSub, p.do(opMul, xx, rr), p.do(opMul, rx, rx)), ll)
		scale, better := p.do(opDiv, lx, ll), p.below(loss, least)
		p.replace(least, better, loss)
		p.replaceAt(scales, better, scale)
		if g.hasOffset {
			p.replaceAt(mins, better, p.do(opSub, p.do(opMul, scale, meanLevel), p.do(opAdd, mean, memory(at(origins, 0)))))
		}
		p.advance(8, trials)
	})
}

// reciprocal returns 1/scale, or 0 for 0. A stored scale is never so small that this overflows.
func (p *program) reciprocal(scale value) value {
	return p.do(opAnd, p.do(opDiv, p.held(float(1)), scale), p.below(p.held(bits(0)), p.do(opAnd, scale, bits(magnitudeBits))))
}

// generateSnap turns each lane's scale and minimum into the best whole multiples of their units,
// among the nearest ones plus each pair of floats at moves.
func generateSnap(p *program, g grid) {
	scales, mins := p.param("scales", "*float32"), p.param("mins", "*float32")
	scaleUnits, minUnits := p.param("scaleUnits", "*float32"), p.param("minUnits", "*float32")
	p.param("tile", "*float32")
	p.param("size", "int")
	moves, count := p.param("moves", "*float32"), p.param("count", "int")
	bounds := p.param("bounds", "*float32")
	r := newRounder(p, g)
	nearest := func(values, units *register) value {
		multiple := p.do(opMul, p.reciprocal(p.load(units)), memory(at(values, 0)))
		return p.do(opSub, p.do(opAdd, multiple, float(roundingShift)), float(roundingShift))
	}
	moved := func(start value, offset int) value {
		return p.clamp(p.do(opAdd, start, word(at(moves, offset))), word(at(bounds, 0)), word(at(bounds, 4)))
	}

	var firstMin value
	firstScale := nearest(scales, scaleUnits)
	if g.hasOffset {
		firstMin = nearest(mins, minUnits)
	}
	least := p.copyOf(float(3e38))
	p.countDown(count, 1, func() {
		var minimum value
		scale := p.do(opMul, moved(firstScale, 0), memory(at(scaleUnits, 0)))
		if g.hasOffset {
			minimum = p.do(opMul, moved(firstMin, 4), memory(at(minUnits, 0)))
		}
		inverse, loss := p.reciprocal(scale), p.copyOf(bits(0))
		p.eachValue(func(x, weight value) {
			if x = p.held(x); g.hasOffset {
				x = p.do(opAdd, x, minimum)
			}
			miss := p.do(opSub, x, p.do(opMul, r.level(p.do(opMul, x, inverse)), scale))
			p.addProduct(loss, p.do(opMul, miss, weight), miss)
		})
		better := p.below(loss, least)
		p.replace(least, better, loss)
		p.replaceAt(scales, better, moved(firstScale, 0))
		if g.hasOffset {
			p.replaceAt(mins, better, moved(firstMin, 4))
		}
		p.advance(8, moves)
	})
}

// generateCodes writes the index of each value's nearest level. Here the lanes are a group's values.
func generateCodes(p *program, g grid) {
	dst, src := p.param("dst", "*byte"), p.param("src", "*float32")
	scales, mins := p.param("scales", "*float32"), p.param("mins", "*float32")
	p.param("size", "int")
	groups := p.param("groups", "int")
	r := newRounder(p, g)
	firstLevel := p.do(opRound, r.bottom)
	p.countDown(groups, 1, func() {
		inverse, minimum := p.reciprocal(p.held(word(at(scales, 0)))), p.held(word(at(mins, 0)))
		p.eachVector(p.reload("size"), []*register{src}, func() {
			var index value
			if y := p.do(opMul, p.do(opAdd, minimum, memory(at(src, 0))), inverse); g.uneven {
				index = p.do(opAnd, r.unevenIndex(y), bits(15))
			} else {
				index = p.do(opSubInt, p.do(opRound, p.clamp(y, r.bottom, r.top)), firstLevel)
			}
			p.store(opStoreBytes, at(dst, 0), index)
			p.advance(p.lanes(), dst)
		})
		p.advance(4, scales, mins)
	})
}

// generateWeightedSquares writes 16 sums of x²*weights, each of every 16th term, whatever the vector's width.
func generateWeightedSquares(p *program) {
	sums, x, weights := p.param("sums", "*float32"), p.param("x", "*float32"), p.param("weights", "*float32")
	count := p.param("count", "int")
	chains := each(16/p.lanes(), func(int) value { return p.copyOf(bits(0)) })
	p.countDown(count, 16, func() {
		for i, chain := range chains {
			v := p.held(memory(at(x, i*p.vectorBytes)))
			p.addProduct(chain, p.do(opMul, v, v), memory(at(weights, i*p.vectorBytes)))
		}
		p.advance(4*16, x, weights)
	})
	for i, chain := range chains {
		p.store(opStore, at(sums, i*p.vectorBytes), chain)
	}
}
