package main

// addConversions adds the kernels that change a type with no search.
func (s *kernelSet) addConversions() {
	for _, k := range []struct {
		name     string
		generate func(*program)
	}{
		{"FromF16", func(p *program) { generateWiden(p, opLoadHalves, 0) }},
		{"FromBF16", func(p *program) { generateWiden(p, opLoadShorts, 16) }},
		{"ToBF16", generateToBF16},
		{"ToQ8", generateToQ8},
		{"Largest", generateLargest},
	} {
		s.entry(k.name, s.add("convert", k.name, k.generate))
	}
}

func generateWiden(p *program, load opcode, shift int) {
	dst, src, count := p.param("dst", "*float32"), p.param("src", "*byte"), p.param("count", "int")
	p.eachVector(count, []*register{dst}, func() {
		p.prefetch(at(src, 2048)) // the CPU's own prefetching stops at each page of a mapped file
		p.store(opStore, at(dst, 0), p.shift(p.define(instruction{op: load, addresses: []address{at(src, 0)}}), shift))
		p.advance(p.vectorBytes/2, src)
	})
}

// generateToBF16 rounds to the nearest, with ties to even. It is not for NaN.
func generateToBF16(p *program) {
	dst, src, count := p.param("dst", "*byte"), p.param("src", "*float32"), p.param("count", "int")
	one, underHalf := p.held(bits(1)), p.held(bits(0x7fff))
	p.eachVector(count, []*register{src}, func() {
		x := p.load(src)
		odd := p.do(opAnd, p.shift(x, -16), one)
		p.store(opStoreShorts, at(dst, 0), p.shift(p.do(opAddInt, p.do(opAddInt, x, underHalf), odd), -16))
		p.advance(p.vectorBytes/2, dst)
	})
}

// generateToQ8 writes Q8_0 blocks with the bytes of ggml's reference code.
func generateToQ8(p *program) {
	dst, src, blocks := p.param("dst", "*byte"), p.param("src", "*float32"), p.param("blocks", "int")
	magnitude, lastBit, one := p.held(bits(magnitudeBits)), p.held(bits(1)), p.held(float(1))
	p.countDown(blocks, 1, func() {
		x := each(32/p.lanes(), func(i int) value { return p.held(memory(at(src, i*p.vectorBytes))) })
		largest := p.do(opAnd, x[0], magnitude)
		for _, v := range x[1:] {
			largest = p.do(opMaxInt, largest, p.do(opAnd, v, magnitude))
		}
		scale := p.do(opDiv, p.reduce(opMaxInt, largest), float(127))
		p.store(opStoreHalves, at(dst, 0), scale) // the codes overwrite all but the first
		inverse := p.do(opDiv, one, scale)
		isFinite := p.signMask(p.do(opSubInt, inverse, bits(0x7f800000)))
		inverse = p.do(opAnd, inverse, isFinite)
		for i, v := range x {
			// A set last bit moves only the ties, away from zero, which is how C's roundf breaks them.
			p.store(opStoreBytes, at(dst, 2+i*p.lanes()), p.do(opRound, p.do(opOr, p.do(opMul, v, inverse), lastBit)))
		}
		p.advance(34, dst)
		p.advance(4*32, src)
	})
}

// generateLargest returns the largest magnitude. Comparing as integers puts NaN above all else.
func generateLargest(p *program) {
	src, count := p.param("src", "*float32"), p.param("count", "int")
	magnitude := p.held(bits(magnitudeBits))
	p.fold(opMaxInt, bits(0), count, []*register{src}, func(chain value, offset int) {
		p.update(opMaxInt, chain, chain, p.do(opAnd, magnitude, memory(at(src, offset))))
	})
}
