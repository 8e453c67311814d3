package main

import "math"

// fold combines count floats at src with op, in four independent chains. add takes one vector
// into a chain; the offset is the vector's, from the pointers, which advance with src.
func (p *program) fold(op opcode, identity value, count *register, pointers []*register, add func(chain value, offset int)) {
	chains := each(4, func(int) value { return p.copyOf(identity) })
	for _, width := range []int{len(chains), 1} {
		p.countDown(count, width*p.lanes(), func() {
			for i, chain := range chains[:width] {
				add(chain, i*p.vectorBytes)
			}
			p.advance(width*p.vectorBytes, pointers...)
		})
	}
	p.returnFloat(p.reduce(op, p.do(op, p.do(op, chains[0], chains[1]), p.do(op, chains[2], chains[3]))))
}

func generatePlainFold(p *program, op opcode, identity value) {
	src, count := p.param("src", "*float32"), p.param("count", "int")
	p.fold(op, identity, count, []*register{src}, func(chain value, offset int) {
		p.update(op, chain, chain, memory(at(src, offset)))
	})
}

func generateSum(p *program) { generatePlainFold(p, opAdd, bits(0)) }
func generateMax(p *program) { generatePlainFold(p, opMax, float(float32(math.Inf(-1)))) }

// generateSumSquares emits the sum of (src + shift)².
func generateSumSquares(p *program) {
	src, count, shift := p.param("src", "*float32"), p.param("count", "int"), p.floatParam("shift")
	p.fold(opAdd, bits(0), count, []*register{src}, func(chain value, offset int) {
		x := p.do(opAdd, shift, memory(at(src, offset)))
		p.update(opMulAdd, chain, x, x)
	})
}

// generateExp emits the sum of e^(src + shift), and writes each term to dst unless dst is unwanted.
func generateExp(p *program, writes bool) {
	var pointers []*register
	if writes {
		pointers = append(pointers, p.param("dst", "*float32"))
	}
	src, count, shift := p.param("src", "*float32"), p.param("count", "int"), p.floatParam("shift")
	exp := exponential(p)
	p.fold(opAdd, bits(0), count, append(pointers, src), func(chain value, offset int) {
		term := exp(p.do(opAdd, shift, memory(at(src, offset))))
		if writes {
			p.store(opStore, at(pointers[0], offset), term)
		}
		p.update(opAdd, chain, chain, term)
	})
}

// generateSkipBelow returns how many floats are left from the first vector that has a NaN or a value above limit.
func generateSkipBelow(p *program) {
	src, count, limit := p.param("src", "*float32"), p.param("count", "int"), p.floatParam("limit")
	found := p.newLabel()
	p.eachVector(count, []*register{src}, func() {
		p.emit(instruction{op: opJumpIfAnyAbove, values: []value{memory(at(src, 0)), limit}, label: found})
	})
	p.mark(found)
	p.returnInt(count)
}
