package main

// deltaColumns must equal kernel.DeltaColumns.
const deltaColumns = 64

// generateDeltaStep takes four vectors of a state's columns through one token: see kernel.Set.DeltaStep.
func generateDeltaStep(p *program) {
	out, next, state := p.param("out", "*float32"), p.param("next", "*float32"), p.param("state", "*float32")
	q, k, v, depth := p.param("q", "*float32"), p.param("k", "*float32"), p.param("v", "*float32"), p.param("depth", "int")
	decay, rate, overlap := p.floatParam("decay"), p.floatParam("rate"), p.floatParam("overlap")
	zeros := func() []value { return each(4, func(int) value { return p.copyOf(bits(0)) }) }
	recalled, answers := zeros(), zeros()
	p.countDown(depth, 1, func() {
		key, query := p.held(word(at(k, 0))), p.held(word(at(q, 0)))
		for i := range recalled {
			x := p.held(memory(at(state, i*p.vectorBytes)))
			p.update(opMulAdd, recalled[i], x, key)
			p.update(opMulAdd, answers[i], x, query)
		}
		p.advance(4, k, q)
		p.advance(4*deltaColumns, state)
	})
	changes := each(4, func(i int) value {
		change := p.do(opMul, rate, p.do(opSub, memory(at(v, i*p.vectorBytes)), p.do(opMul, decay, recalled[i])))
		answer := p.do(opMul, decay, answers[i])
		p.update(opMulAdd, answer, overlap, change)
		p.store(opStore, at(out, i*p.vectorBytes), answer)
		return change
	})
	state, k = p.reload("state"), p.reload("k")
	p.countDown(p.reload("depth"), 1, func() {
		key := p.held(word(at(k, 0)))
		for i, change := range changes {
			x := p.do(opMul, decay, memory(at(state, i*p.vectorBytes)))
			p.update(opMulAdd, x, key, change)
			p.store(opStore, at(next, i*p.vectorBytes), x)
		}
		p.advance(4, k)
		p.advance(4*deltaColumns, state, next)
	})
}
