package main

import (
	"math"
	"strconv"
)

// firFilters must equal asm.FIRFilters.
const firFilters = 16

// generateFIR emits dst[r][f] = Σ src[r][t·step]·taps[t][f], for a tile of rows and firFilters filters.
// Each output is one chain of multiply-adds in the order of t. Strides and step are in bytes.
func generateFIR(p *program, rows int) {
	vectors := firFilters / p.lanes()
	dst, dstStride := p.param("dst", "*float32"), p.param("dstStride", "int")
	srcRows, srcStride := []*register{p.param("src", "*float32")}, p.param("srcStride", "int")
	for r := 1; r < rows; r++ {
		srcRows = append(srcRows, p.scalar(address{base: srcRows[r-1], index: srcStride, scale: 1}))
	}
	step, taps, count := p.param("step", "int"), p.param("taps", "*float32"), p.param("count", "int")
	sums := make([][]value, rows)
	for r := range sums {
		sums[r] = each(vectors, func(int) value { return p.copyOf(bits(0)) })
	}
	p.countDown(count, 1, func() {
		weights := each(vectors, func(v int) value { return p.copyOf(memory(at(taps, v*p.vectorBytes))) })
		for r, row := range srcRows {
			sample := p.held(word(at(row, 0)))
			for v, weight := range weights {
				p.update(opMulAdd, sums[r][v], weight, sample)
			}
			p.advanceBy(row, step)
		}
		p.advance(4*firFilters, taps)
	})
	for _, row := range sums {
		for v, sum := range row {
			p.store(opStore, at(dst, v*p.vectorBytes), sum)
		}
		p.advanceBy(dst, dstStride)
	}
}

// firRows gives a tile at least 8 chains, which hide the multiply-add's latency.
func (m *machine) firRows() int { return max(4, 8*m.lanes()/firFilters) }

// generateLog emits dst = ln max(src, floor).
func generateLog(p *program) {
	dst, src, count := p.param("dst", "*float32"), p.param("src", "*float32"), p.param("count", "int")
	floor, log := p.floatParam("floor"), logarithm(p)
	p.eachVector(count, []*register{dst, src}, func() {
		p.store(opStore, at(dst, 0), log(p.do(opMax, floor, memory(at(src, 0)))))
	})
}

// logarithm is for a positive, normal x. With x = 2^n·m and m within √½ to √2,
// ln m = 2 artanh z for z = (m-1)/(m+1), whose series is short.
func logarithm(p *program) func(x value) value {
	rootHalf, one, ln2 := p.kept(float(math.Sqrt2/2)), p.kept(float(1)), p.kept(float(math.Ln2))
	series := polynomial(p, 2.0/7, 2.0/5, 2.0/3, 2)
	return func(x value) value {
		n := p.define(instruction{op: opShiftRightSigned, values: []value{p.do(opSubInt, x, rootHalf)}, immediate: 23})
		m := p.do(opSubInt, x, p.shift(n, 23))
		z := p.do(opDiv, p.do(opSub, m, one), p.do(opAdd, m, one))
		log := p.do(opMul, series(p.do(opMul, z, z)), z)
		p.update(opMulAdd, log, p.do(opToFloat, n), ln2)
		return log
	}
}

func (s *kernelSet) addSignals() {
	s.entry("Log", s.add("signal", "Log", generateLog))
	s.entry("FIRRow", s.add("signal", "FIRRow", func(p *program) { generateFIR(p, 1) }))
	s.entry("FIRTile", s.add("signal", "FIRTile", func(p *program) { generateFIR(p, s.firRows()) }))
	s.entry("FIRRows", strconv.Itoa(s.firRows()))
}
