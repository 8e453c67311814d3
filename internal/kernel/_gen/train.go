package main

func (s *kernelSet) addTraining() {
	s.entry("Dot", s.add("train", "Dot", generateDot))
	s.entry("AdamW", s.add("train", "AdamW", generateAdamW))
}

func generateDot(p *program) {
	a, b, count := p.param("a", "*float32"), p.param("b", "*float32"), p.param("count", "int")
	p.fold(opAdd, bits(0), count, []*register{a, b}, func(chain value, offset int) {
		p.update(opMulAdd, chain, p.held(memory(at(a, offset))), memory(at(b, offset)))
	})
}

// generateAdamW takes its factors in the order of kernel.AdamFactors.
func generateAdamW(p *program) {
	w, m, v, g := p.param("w", "*float32"), p.param("m", "*float32"), p.param("v", "*float32"), p.param("gradient", "*float32")
	count, factors := p.param("count", "int"), p.param("factors", "*float32")
	f := each(8, func(i int) value { return p.held(word(at(factors, 4*i))) })
	scale, meanRate, squareRate, before, step, root, epsilon, after := f[0], f[1], f[2], f[3], f[4], f[5], f[6], f[7]
	approach := func(moment *register, goal, rate value) value {
		x := p.load(moment)
		p.update(opMulAdd, x, p.do(opSub, goal, x), rate)
		p.store(opStore, at(moment, 0), x)
		return x
	}
	p.eachVector(count, []*register{w, m, v, g}, func() {
		gradient := p.do(opMul, scale, memory(at(g, 0)))
		mean := approach(m, gradient, meanRate)
		spread := p.do(opSqrt, approach(v, p.do(opMul, gradient, gradient), squareRate))
		p.update(opHorner, spread, root, epsilon)
		change := p.do(opMul, p.do(opDiv, mean, spread), step)
		stepped := p.do(opSub, p.do(opMul, before, memory(at(w, 0))), change)
		p.store(opStore, at(w, 0), p.do(opSub, stepped, p.do(opMul, stepped, after)))
	})
}
