package main

import (
	"fmt"
	"strings"
)

// squareRowBytes is one row of a kernel.Square.
const squareRowBytes = 64 * 4

// addSquares adds the kernels that calibration runs on squares of 64 by 64 floats.
func (s *kernelSet) addSquares() {
	var forms []string
	for _, form := range []string{"Product", "TransposedProduct"} {
		var names []string
		for _, rows := range []int{4, 6} {
			generate := func(p *program) { generateSquareProduct(p, rows, form == "TransposedProduct") }
			names = append(names, s.add("square", fmt.Sprintf("Square%s%d", form, rows), generate))
		}
		forms = append(forms, "{"+strings.Join(names, ", ")+"}")
	}
	s.entry("SquareProducts", "[2][2]SquareProduct{"+strings.Join(forms, ", ")+"}")
	s.entry("RoundEven", s.add("square", "RoundEven", func(p *program) { generateRounding(p, 0) }))
	s.entry("RoundUneven", s.add("square", "RoundUneven", func(p *program) { generateRounding(p, 15) }))
}

// generateSquareProduct emits a tile of c += a·b, or of c += aᵀ·b. It fetches a line of ahead for each step of depth.
func generateSquareProduct(p *program, rows int, transposed bool) {
	c, a, b := p.param("c", "*float32"), p.param("a", "*float32"), p.param("b", "*float32")
	depth, ahead := p.param("depth", "int"), p.param("ahead", "*float32")
	rowStep, depthStep := squareRowBytes, 4
	if transposed {
		rowStep, depthStep = depthStep, rowStep
	}
	sums := make([][]value, rows)
	for r := range sums {
		sums[r] = p.loadStrip(at(c, r*squareRowBytes))
	}
	p.countDown(depth, 1, func() {
		p.prefetch(at(ahead, 0))
		columns := p.loadStrip(at(b, 0))
		for r, row := range sums {
			factor := p.held(word(at(a, r*rowStep)))
			for v, column := range columns {
				p.update(opMulAdd, row[v], column, factor)
			}
		}
		p.advance(depthStep, a)
		p.advance(squareRowBytes, b)
		p.advance(64, ahead)
	})
	for r, row := range sums {
		p.storeStrip(at(c, r*squareRowBytes), row)
	}
}

// generateRounding emits kernel.Rounding for a strip of columns. The three pointers to squares are at the
// group's last row, and done is 0. Uneven levels come as the lowest, then each threshold with the step after it.
func generateRounding(p *program, thresholds int) {
	codes, errors, targets := p.param("codes", "*float32"), p.param("errors", "*float32"), p.param("targets", "*float32")
	feedback, levels, grid := p.param("feedback", "*float32"), p.param("levels", "*float32"), p.param("grid", "*float32")
	size, done := p.param("size", "int"), p.param("done", "int")
	const scales, inverses, mins, losses = 0, squareRowBytes, 2 * squareRowBytes, 3 * squareRowBytes
	loss := each(p.columnVectors, func(int) value { return p.copyOf(bits(0)) })
	p.countDown(size, 1, func() {
		aims := p.loadStrip(at(targets, 0))
		earlier, count := p.reload("errors"), p.scalar(at(done, 0))
		p.countDown(count, 1, func() {
			factor := p.held(word(at(feedback, 0)))
			for v, aim := range aims {
				p.update(opMulAdd, aim, factor, memory(at(earlier, v*p.vectorBytes)))
			}
			p.advance(4, feedback)
			p.advance(-squareRowBytes, earlier)
		})
		cost := p.held(word(at(feedback, 0)))
		for v, aim := range aims {
			of := func(base *register, offset int) address { return at(base, offset+v*p.vectorBytes) }
			code := p.nearestLevel(p.do(opMul, p.do(opAdd, aim, memory(of(grid, mins))), memory(of(grid, inverses))), levels, thresholds)
			rounded := p.do(opSub, p.do(opMul, code, memory(of(grid, scales))), memory(of(grid, mins)))
			p.store(opStore, of(codes, 0), code)
			p.store(opStore, of(errors, 0), p.do(opSub, rounded, memory(of(targets, 0))))
			miss := p.do(opSub, rounded, aim)
			p.update(opMulAdd, loss[v], p.do(opMul, miss, miss), cost)
		}
		p.advance(4, feedback)
		p.advance(1, done)
		p.advance(-squareRowBytes, codes, errors, targets)
	})
	p.storeStrip(at(grid, losses), loss)
}

func (p *program) nearestLevel(x value, levels *register, thresholds int) value {
	if thresholds == 0 { // the integers from one level to another
		return p.do(opToFloat, p.do(opRound, p.do(opMin, p.do(opMax, x, word(at(levels, 0))), word(at(levels, 4)))))
	}
	level := p.copyOf(word(at(levels, 0)))
	for i := range thresholds {
		// Any excess over the threshold, magnified, takes the whole step.
		excess := p.do(opMul, p.do(opSub, x, word(at(levels, 8*i+4))), float(1e12))
		p.update(opAdd, level, level, p.do(opMin, p.do(opMax, excess, bits(0)), word(at(levels, 8*i+8))))
	}
	return level
}

func (p *program) loadStrip(from address) []value {
	return each(p.columnVectors, func(v int) value { return p.copyOf(memory(from.plus(v * p.vectorBytes))) })
}

func (p *program) storeStrip(to address, strip []value) {
	for v, vector := range strip {
		p.store(opStore, to.plus(v*p.vectorBytes), vector)
	}
}
