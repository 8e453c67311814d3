package main

// productRows must equal asm.ProductRows.
const productRows = 6

// generateProduct emits a tile of c = start + a·b. Attention uses it twice: queries by transposed
// keys, and weights by values. Strides are in bytes; a start of zeros is a row with stride 0.
//
// Either a is floats and b is F16, and each output is one chain of multiply-adds in the order of
// depth, so that its bits don't depend on the tile's size. Or both are int16, in pairs along the
// depth, which doubles the speed; their sum is exact, and must fit an int32.
func generateProduct(p *program, rows, vectors int, shorts bool) {
	c, cStride := p.param("c", "*float32"), p.param("cStride", "int")
	start, startStride := p.param("start", "*float32"), p.param("startStride", "int")
	sums := make([][]value, rows)
	for r := range sums {
		if shorts {
			sums[r] = each(vectors, func(int) value { return p.copyOf(bits(0)) })
			continue
		}
		sums[r] = each(vectors, func(v int) value { return p.copyOf(memory(at(start, v*p.vectorBytes))) })
		p.advanceBy(start, startStride)
	}
	aRows, aStride := []*register{p.param("a", "*float32")}, p.param("aStride", "int")
	for r := 1; r < rows; r++ {
		aRows = append(aRows, p.scalar(address{base: aRows[r-1], index: aStride, scale: 1}))
	}
	b, bStride, depth := p.param("b", "*uint16"), p.param("bStride", "int"), p.param("depth", "int")
	ahead := p.param("ahead", "int") // from b to what the caller reads next
	p.countDown(depth, 1, func() {
		columnBytes, multiplyAdd := p.vectorBytes/2, func(sum, a, b value) { p.update(opMulAdd, sum, a, b) }
		if shorts {
			columnBytes, multiplyAdd = p.vectorBytes, p.dotShorts
		}
		for line := 0; line < vectors*columnBytes; line += 64 {
			p.prefetch(address{base: b, index: ahead, scale: 1, offset: line})
		}
		columns := each(vectors, func(v int) value {
			if shorts {
				return p.copyOf(memory(at(b, v*columnBytes)))
			}
			return p.define(instruction{op: opLoadHalves, addresses: []address{at(b, v*columnBytes)}})
		})
		for r, row := range aRows {
			factor := word(at(row, 0))
			if !shorts || p.dot == unsignedDot { // otherwise the products need its register
				factor = p.held(factor)
			}
			for v, column := range columns {
				multiplyAdd(sums[r][v], column, factor)
			}
		}
		p.advance(4, aRows...)
		p.advanceBy(b, bStride)
	})
	if shorts {
		start, startStride = p.reload("start"), p.reload("startStride")
	}
	for _, row := range sums {
		for v, sum := range row {
			if shorts {
				sum = p.do(opAdd, p.do(opToFloat, sum), memory(at(start, v*p.vectorBytes)))
			}
			p.store(opStore, at(c, v*p.vectorBytes), sum)
		}
		if p.advanceBy(c, cStride); shorts {
			p.advanceBy(start, startStride)
		}
	}
}

func (p *program) dotShorts(sum, a, b value) {
	if p.dot == unsignedDot {
		p.update(opDotShorts, sum, a, b)
	} else {
		p.update(opAddInt, sum, sum, p.do(opWidenPairs, a, b))
	}
}

// generateToShorts rounds src*scale to int16.
func generateToShorts(p *program) {
	dst, src, count, scale := p.param("dst", "*uint16"), p.param("src", "*float32"), p.param("count", "int"), p.floatParam("scale")
	p.eachVector(count, []*register{src}, func() {
		rounded := p.do(opRound, p.do(opMul, scale, memory(at(src, 0))))
		p.store(opStoreShorts, at(dst, 0), p.do(opAnd, rounded, bits(0xffff)))
		p.advance(p.vectorBytes/2, dst)
	})
}

// generateExpToShorts rounds 2^(src*scale + shift) to int16, and returns the sum of the results.
// That needs only 16 bits, so the polynomial is a short one.
func generateExpToShorts(p *program) {
	dst, src, count := p.param("dst", "*uint16"), p.param("src", "*float32"), p.param("count", "int")
	scale, shift := p.floatParam("scale"), p.floatParam("shift")
	low, round, sum := p.held(float(-2)), p.kept(float(3<<22)), p.copyOf(bits(0))
	var terms []value
	for _, term := range []float32{0.0095701, 0.0559179, 0.2402474, 0.6931218, 0.9999993} {
		terms = append(terms, p.kept(float(term)))
	}
	p.eachVector(count, []*register{src}, func() {
		x := p.held(memory(at(src, 0)))
		p.update(opHorner, x, scale, shift)
		x = p.do(opMax, low, x)
		rounded := p.do(opAdd, x, round) // the nearest integer is in its low bits
		rest, power := p.do(opSub, x, p.do(opSub, rounded, round)), p.copyOf(terms[0])
		for _, term := range terms[1:] {
			p.update(opHorner, power, rest, term)
		}
		weight := p.do(opRound, p.do(opAddInt, power, p.shift(rounded, 23)))
		p.store(opStoreShorts, at(dst, 0), weight)
		p.update(opAddInt, sum, sum, weight)
		p.advance(p.vectorBytes/2, dst)
	})
	p.returnFloat(p.reduce(opAdd, p.do(opToFloat, sum)))
}
