package main

import (
	"fmt"
	"strings"
)

const (
	// panelRowBytes is one row of a packed panel: kernel.PanelColumns floats, or pairs of int16.
	panelRowBytes = 64 * 4
	// productRows must equal asm.ProductRows.
	productRows = 6
)

// addPanels adds the products of attention and of the backward pass.
func (s *kernelSet) addPanels() {
	s.addPanelTiles("Float", false)
	s.addPanelTiles("Short", true)
	s.entry("PackPairs", s.add("panel", "PackPairs", generatePackPairs))
}

func (s *kernelSet) addPanelTiles(kind string, shorts bool) {
	var widths []string
	for _, vectors := range []int{s.columnVectors, 1} {
		var names []string
		for rows := 1; rows <= productRows; rows++ {
			name := fmt.Sprintf("%sPanel%dx%d", kind, rows, vectors*s.lanes())
			names = append(names, s.add("panel", name, func(p *program) { generatePanelTile(p, rows, vectors, shorts) }))
		}
		widths = append(widths, "{"+strings.Join(names, ", ")+"},\n")
	}
	s.entry(kind+"Panels", "PanelTiles{\n"+strings.Join(widths, "")+"}")
}

// generatePanelTile emits a tile of c = start + a·b, for an a of any strides. They are in bytes, and k is 0.
// With shorts, each word of a and b is two int16 along the depth, and the exact sums are multiplied by the
// units of their row and column. It fetches as much from ahead of each row of b as it reads there.
func generatePanelTile(p *program, rows, vectors int, shorts bool) {
	for _, name := range []string{"c", "start"} {
		p.params = append(p.params, param{name, "*float32"}, param{name + "Stride", "int"})
	}
	p.params = append(p.params, param{"rowUnits", "*float32"}, param{"columnUnits", "*float32"})
	start, startStride := p.reload("start"), p.reload("startStride")
	sums := make([][]value, rows)
	for r := range sums {
		for line := 0; line < vectors*p.vectorBytes; line += 64 {
			p.prefetch(at(start, line))
		}
		p.advanceBy(start, startStride)
		sums[r] = each(vectors, func(int) value { return p.copyOf(bits(0)) })
	}
	aRows, aStride := []*register{p.param("a", "*float32")}, p.param("aStride", "int")
	for r := 1; r < rows; r++ {
		aRows = append(aRows, p.scalar(address{base: aRows[r-1], index: aStride, scale: 1}))
	}
	k, aStep := p.param("k", "int"), p.param("aStep", "int")
	b, bStride, depth, ahead := p.param("b", "*float32"), p.param("bStride", "int"), p.param("depth", "int"), p.param("ahead", "int")
	arrange := func(v value) value { return v }
	if shorts && p.dot == signedDot {
		order := p.held(table([16]byte{0, 1, 4, 5, 8, 9, 12, 13, 2, 3, 6, 7, 10, 11, 14, 15})) // see opDotShorts
		arrange = func(v value) value { return p.do(opShuffle, v, order) }
	}
	p.countDown(depth, 1, func() {
		columns := each(vectors, func(v int) value {
			if v*p.vectorBytes%64 == 0 {
				p.prefetch(address{base: b, index: ahead, scale: 1, offset: v * p.vectorBytes})
			}
			return arrange(p.copyOf(memory(at(b, v*p.vectorBytes))))
		})
		for r, row := range aRows {
			factor := arrange(word(address{base: row, index: k, scale: 1}))
			if vectors > 1 {
				factor = p.held(factor)
			}
			for v, column := range columns {
				if shorts {
					p.update(opDotShorts, sums[r][v], column, factor)
				} else {
					p.update(opMulAdd, sums[r][v], column, factor)
				}
			}
		}
		p.advanceBy(k, aStep)
		p.advanceBy(b, bStride)
	})
	storePanelTile(p, sums, shorts)
}

func storePanelTile(p *program, sums [][]value, shorts bool) {
	c, cStride, start, startStride := p.reload("c"), p.reload("cStride"), p.reload("start"), p.reload("startStride")
	var rowUnits, columnUnits *register
	if shorts {
		rowUnits, columnUnits = p.reload("rowUnits"), p.reload("columnUnits")
	}
	for r, row := range sums {
		for v, sum := range row {
			if first := memory(at(start, v*p.vectorBytes)); shorts {
				sum = p.do(opMul, p.do(opToFloat, sum), memory(at(columnUnits, v*p.vectorBytes)))
				p.update(opHorner, sum, p.held(word(at(rowUnits, 4*r))), first)
			} else {
				sum = p.do(opAdd, sum, first)
			}
			p.store(opStore, at(c, v*p.vectorBytes), sum)
		}
		p.advanceBy(c, cStride)
		p.advanceBy(start, startStride)
	}
}

// generatePackPairs rounds a strip of a panel's columns to int16, each in the unit that gives it the length.
func generatePackPairs(p *program) {
	dst, units, src := p.param("dst", "*float32"), p.param("units", "*float32"), p.param("src", "*float32")
	pairs, length := p.param("pairs", "int"), p.floatParam("length")
	squares := each(p.columnVectors, func(int) value { return p.copyOf(bits(0)) })
	p.countDown(pairs, 1, func() {
		for row := range 2 {
			for v, x := range p.loadStrip(at(src, row*panelRowBytes)) {
				p.update(opMulAdd, squares[v], x, x)
			}
		}
		p.advance(2*panelRowBytes, src)
	})
	inverses := each(len(squares), func(v int) value {
		unit := p.do(opDiv, p.do(opMax, float(1e-19), p.do(opSqrt, squares[v])), length)
		p.store(opStore, at(units, v*p.vectorBytes), unit)
		return p.do(opDiv, float(1), unit)
	})
	src, low := p.reload("src"), p.held(bits(0xffff))
	p.countDown(p.reload("pairs"), 1, func() {
		for v, inverse := range inverses {
			code := func(row int) value {
				return p.do(opRound, p.do(opMul, inverse, memory(at(src, row*panelRowBytes+v*p.vectorBytes))))
			}
			p.store(opStore, at(dst, v*p.vectorBytes), p.do(opOr, p.do(opAnd, code(0), low), p.shift(code(1), 16)))
		}
		p.advance(2*panelRowBytes, src)
		p.advance(panelRowBytes, dst)
	})
}
