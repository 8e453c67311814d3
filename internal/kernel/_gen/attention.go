package main

// weighedKeys must equal kernel.WeighedKeys.
const weighedKeys = 64

// generateRoundRows rounds rows to int16, each in a unit of its own: its length or its largest magnitude, over the top.
// All the units come first, so that the rows' loads and roots overlap. Strides are in bytes.
func generateRoundRows(p *program, byLength bool) {
	p.params = append(p.params, param{"dst", "*float32"}, param{"dstStride", "int"})
	units, src, srcStride := p.param("units", "*float32"), p.param("src", "*float32"), p.param("srcStride", "int")
	rows := p.param("rows", "int")
	p.params = append(p.params, param{"count", "int"})
	top := p.floatParam("top")
	p.countDown(rows, 1, func() {
		size, cursor := p.copyOf(bits(0)), p.scalar(at(src, 0))
		p.eachVector(p.reload("count"), []*register{cursor}, func() {
			if x := p.load(cursor); byLength {
				p.update(opMulAdd, size, x, x)
			} else {
				p.update(opMaxInt, size, size, p.abs(x)) // as an integer, NaN is the largest
			}
		})
		if byLength {
			size = p.do(opSqrt, p.reduce(opAdd, size))
		} else {
			size = p.reduce(opMaxInt, size)
		}
		p.store(opStoreFirst, at(units, 0), p.do(opDiv, p.do(opMax, float(1e-19), size), top))
		p.advance(4, units)
		p.advanceBy(src, srcStride)
	})
	dst, dstStride, one := p.reload("dst"), p.reload("dstStride"), p.held(float(1))
	units, src = p.reload("units"), p.reload("src")
	p.countDown(p.reload("rows"), 1, func() {
		inverse, from, to := p.do(opDiv, one, word(at(units, 0))), p.scalar(at(src, 0)), p.scalar(at(dst, 0))
		p.eachVector(p.reload("count"), []*register{from}, func() {
			p.store(opStoreShorts, at(to, 0), p.do(opAnd, p.do(opRound, p.do(opMul, inverse, memory(at(from, 0)))), bits(0xffff)))
			p.advance(p.vectorBytes/2, to)
		})
		p.advance(4, units)
		p.advanceBy(src, srcStride)
		p.advanceBy(dst, dstStride)
	})
}

// generateInterleave makes each two rows of count int16 into one row of pairs.
func generateInterleave(p *program) {
	dst, src, rowBytes, pairs := p.param("dst", "*float32"), p.param("src", "*float32"), p.param("rowBytes", "int"), p.param("pairs", "int")
	p.params = append(p.params, param{"count", "int"})
	p.countDown(pairs, 1, func() {
		p.eachVector(p.reload("count"), []*register{dst}, func() {
			even := p.define(instruction{op: opLoadShorts, addresses: []address{at(src, 0)}})
			odd := p.define(instruction{op: opLoadShorts, addresses: []address{{src, rowBytes, 1, 0}}})
			p.store(opStore, at(dst, 0), p.do(opOr, even, p.shift(odd, 16)))
			p.advance(p.vectorBytes/2, src)
		})
		p.advanceBy(src, rowBytes)
	})
}

// generateWeigh is the softmax between attention's two products: see kernel.Set.Weigh.
func generateWeigh(p *program) {
	scores, valueUnits := p.param("scores", "*float32"), p.param("valueUnits", "*float32")
	units, unitStride, pages := p.param("units", "*float32"), p.param("unitStride", "int"), p.param("pages", "int")
	shift, step := p.floatParam("shift"), p.floatParam("step")
	power, sum := shortPower(p), p.copyOf(bits(0))
	p.countDown(pages, 1, func() {
		largest := float(1e-30)
		for offset := 0; offset < 4*weighedKeys; offset += p.vectorBytes {
			weight := power(p.do(opAdd, shift, memory(at(scores, offset))))
			p.update(opAdd, sum, sum, weight)
			weight = p.do(opMul, weight, memory(at(valueUnits, offset)))
			p.store(opStore, at(scores, offset), weight)
			largest = p.do(opMaxInt, weight, largest)
		}
		p.store(opStoreFirst, at(units, 0), p.do(opMul, p.reduce(opMaxInt, largest), step))
		p.advance(4*weighedKeys, scores, valueUnits)
		p.advanceBy(units, unitStride)
	})
	// In one loop, the wait for a page's unit would fill the CPU's queues.
	scores, units = p.reload("scores"), p.reload("units")
	codes, one := p.reload("scores"), p.held(float(1))
	p.countDown(p.reload("pages"), 1, func() {
		inverse := p.do(opDiv, one, word(at(units, 0)))
		for offset := 0; offset < 4*weighedKeys; offset += p.vectorBytes {
			p.store(opStoreShorts, at(codes, offset/2), p.do(opRound, p.do(opMul, inverse, memory(at(scores, offset)))))
		}
		p.advance(4*weighedKeys, scores)
		p.advance(2*weighedKeys, codes)
		p.advanceBy(units, unitStride)
	})
	p.returnFloat(p.reduce(opAdd, sum))
}

// shortPower computes 2^x to about 18 bits, for an x up to 0. It gives 0 from -127 down, and keeps NaN.
func shortPower(p *program) func(x value) value {
	low, round := p.held(float(-127)), p.kept(float(3<<22+127))
	var terms []value
	for _, term := range []float32{0.0095701, 0.0559179, 0.2402474, 0.6931218, 0.9999993} {
		terms = append(terms, p.kept(float(term)))
	}
	return func(x value) value {
		x = p.do(opMax, low, x)
		rounded := p.do(opAdd, x, round) // the nearest integer, with the exponent's bias, is in its low bits
		rest, sum := p.do(opSub, x, p.do(opSub, rounded, round)), p.copyOf(terms[0])
		for _, term := range terms[1:] {
			p.update(opHorner, sum, rest, term)
		}
		return p.do(opMul, sum, p.shift(rounded, 23))
	}
}
