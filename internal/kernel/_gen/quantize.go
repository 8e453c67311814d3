package main

// generateQuantize rounds one token's values to int8, with a scale for every 32. It writes
// a record for each group of 16 or 32:
//
//	codes [group]int8; scale float32; total
//
// With an offset, total is the float scale*sum(codes). Without, it is the int32 factor*sum(codes)
// that cancels the weights' bias.
func generateQuantize(p *program, groupValues int, hasOffset bool) {
	dst := p.param("dst", "*byte")
	stride := p.param("stride", "int")
	src := p.param("src", "*float32")
	blocks := p.param("blocks", "int")
	factor := p.floatParam("factor")
	magnitude, top := p.kept(bits(1<<31-1)), p.held(float(127))
	tiny, step := p.kept(float(1e-30)), p.kept(float(1.0/127))
	p.countDown(blocks, 1, func() {
		x := each(32/p.lanes(), func(i int) value { return p.held(memory(at(src, i*p.vectorBytes))) })
		// Comparing as integers puts NaN above all else, so that it reaches the scale.
		largest := p.do(opAnd, x[0], magnitude)
		for _, v := range x[1:] {
			largest = p.do(opMaxInt, largest, p.do(opAnd, v, magnitude))
		}
		largest = p.reduce(opMaxInt, largest)
		scale, inverse := p.do(opMul, largest, step), p.do(opDiv, top, p.do(opMaxInt, largest, tiny))
		for vectors := groupValues / p.lanes(); len(x) > 0; x = x[vectors:] {
			var sum value
			for i, v := range x[:vectors] {
				codes := p.do(opRound, p.do(opMul, v, inverse))
				p.store(opStoreBytes, at(dst, i*p.lanes()), codes)
				if i > 0 {
					codes = p.do(opAddInt, sum, codes)
				}
				sum = codes
			}
			total := p.do(opToFloat, p.reduce(opAddInt, sum))
			if hasOffset {
				total = p.do(opMul, total, scale)
			} else {
				total = p.do(opRound, p.do(opMul, total, factor))
			}
			p.store(opStoreFirst, at(dst, groupValues), scale)
			p.store(opStoreFirst, at(dst, groupValues+4), total)
			p.advanceBy(dst, stride)
		}
		p.advance(4*32, src)
	})
}
