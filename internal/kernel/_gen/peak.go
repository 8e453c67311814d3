package main

// peakChains must equal asm.PeakChains. It is enough to hide the latency of every unit.
const peakChains = 12

// addPeaks adds the kernels that measure a machine's limits. Each returns a sum that shows that it did its work.
func (s *kernelSet) addPeaks() {
	s.entry("PeakFloats", s.add("peak", "PeakFloats", func(p *program) {
		generatePeak(p, float(1), func(sum, ones value) { p.update(opMulAdd, sum, ones, ones) }, func(sum value) value { return sum })
	}))
	s.entry("PeakBytes", s.add("peak", "PeakBytes", func(p *program) {
		generatePeak(p, eachByte(1), func(sum, ones value) {
			if p.dot == pairDot {
				p.update(opAddInt, sum, sum, p.do(opWidenPairs, p.do(opMulPairs, ones, ones), bits(0x00010001)))
			} else {
				p.update(opDot, sum, ones, ones)
			}
		}, func(sum value) value { return p.do(opToFloat, sum) })
	}))
	s.entry("Stream", s.add("peak", "Stream", generateStream))
}

func generatePeak(p *program, ones value, multiplyAdd func(sum, ones value), toFloat func(sum value) value) {
	rounds, ones := p.param("rounds", "int"), p.held(ones)
	sums := each(peakChains, func(int) value { return p.copyOf(bits(0)) })
	p.countDown(rounds, 1, func() {
		for _, sum := range sums {
			multiplyAdd(sum, ones)
		}
	})
	total := toFloat(sums[0])
	for _, sum := range sums[1:] {
		total = p.do(opAdd, total, toFloat(sum))
	}
	p.returnFloat(p.reduce(opAdd, total))
}

// generateStream is Sum for floats that come from memory.
func generateStream(p *program) {
	src, count := p.param("src", "*float32"), p.param("count", "int")
	p.fold(opAdd, bits(0), count, []*register{src}, func(chain value, offset int) {
		if offset%64 == 0 {
			p.prefetch(at(src, offset+8192))
		}
		p.update(opAdd, chain, chain, memory(at(src, offset)))
	})
}
