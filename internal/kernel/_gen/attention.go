package main

// productRows must equal asm.ProductRows.
const productRows = 6

// generateHalfProduct emits a tile of c = start + a·b, for float a and F16 b. Attention uses it
// twice: queries by transposed keys, and weights by values. Each output is one chain of
// multiply-adds in the order of depth, so its bits don't depend on the tile's size.
// Strides are in bytes; a start of zeros is a row with stride 0.
func generateHalfProduct(p *program, rows, vectors int) {
	c, cStride := p.param("c", "*float32"), p.param("cStride", "int")
	start, startStride := p.param("start", "*float32"), p.param("startStride", "int")
	sums := make([][]value, rows)
	for r := range sums {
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
		for line := 0; line < vectors*p.vectorBytes/2; line += 64 {
			p.prefetch(address{base: b, index: ahead, scale: 1, offset: line})
		}
		columns := each(vectors, func(v int) value {
			return p.define(instruction{op: opLoadHalves, addresses: []address{at(b, v*p.vectorBytes/2)}})
		})
		for r, row := range aRows {
			factor := p.held(word(at(row, 0)))
			for v, column := range columns {
				p.update(opMulAdd, sums[r][v], column, factor)
			}
		}
		p.advance(4, aRows...)
		p.advanceBy(b, bStride)
	})
	for _, row := range sums {
		for v, sum := range row {
			p.store(opStore, at(c, v*p.vectorBytes), sum)
		}
		p.advanceBy(c, cStride)
	}
}
