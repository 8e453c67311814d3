package main

import "slices"

// A step adds one group's products to the sums of a few tokens.
type step func(records, outputs []address)

// floatStep sums the group's 8 products apart, so that no long chain runs through memory.
func (m *matmul) floatStep(groups []group) step {
	return func(records, outputs []address) {
		partial := m.interleave(groups, records, func(sum *value, weights, input value) {
			if sum.place == nowhere {
				*sum = m.do(opMul, weights, input)
			} else {
				m.update(opMulAdd, *sum, weights, input)
			}
		}, func(address) value { return value{} })
		for t, output := range outputs {
			for r := range groups {
				sum := output.plus(r * m.vectorBytes)
				m.store(opStore, sum, m.do(opAdd, partial[t][r], memory(sum)))
			}
		}
	}
}

// interleave runs multiply over every token, row vector and word of a group, in the order that
// keeps the most independent sums in flight. It returns them by [token][row vector].
func (m *matmul) interleave(groups []group, records []address, multiply func(sum *value, weights, input value), start func(record address) value) [][]value {
	sums := make([][]value, len(records))
	inputs := make([]func(int) value, len(records))
	for t, record := range records {
		sums[t] = each(len(groups), func(int) value { return start(record) })
		inputs[t] = m.wordsAt(record, len(groups))
	}
	for i := range groups[0].codes {
		for t := range records {
			input := inputs[t](i)
			for r, g := range groups {
				multiply(&sums[t][r], g.codes[i], input)
			}
		}
	}
	return sums
}

// bias is what the kernel's codes exceed the weights by.
func (m *machine) bias(f *format) int {
	if f.codeBits == 8 {
		return m.signedBias()
	}
	return f.bias
}

// integerStep sums each group exactly, then adds it to the float sum:
//
//	sum = exact*(weightScale*inputScale) + sum
//	sum = weightOffset*inputTotal + sum
func (m *matmul) integerStep(groups []group) step {
	f := m.format
	scaleAt, totalAt := f.groupValues, f.groupValues+4
	start := func(record address) value {
		if m.bias(f) == 0 {
			return bits(0)
		}
		return word(record.plus(totalAt))
	}
	exactSums := func(records []address) [][]value {
		return m.interleave(groups, records, func(sum *value, weights, input value) { m.update(opDot, *sum, weights, input) },
			func(record address) value { return m.copyOf(start(record)) })
	}
	if m.dot == pairDot {
		if f.codeBits == 5 { // its two runs need the register
			groups[0].scale = m.spill(m.scratch, groups[0].scale)
		}
		if f.codeBits == 8 {
			exactSums = m.signedPairSums(groups[0].codes)
		} else {
			exactSums = m.pairSums(groups[0].codes, start)
		}
	}
	return func(records, outputs []address) {
		for t, exact := range exactSums(records) {
			inputScale := m.held(word(records[t].plus(scaleAt)))
			for r, g := range groups {
				exact[r] = m.do(opToFloat, exact[r])
				m.update(opHorner, exact[r], m.do(opMul, g.scale, inputScale), memory(outputs[t].plus(r*m.vectorBytes)))
			}
			if f.hasOffset {
				total := m.held(word(records[t].plus(totalAt)))
				for r, g := range groups {
					m.update(opMulAdd, exact[r], g.offset, total)
				}
			}
			for r := range groups {
				m.store(opStore, outputs[t].plus(r*m.vectorBytes), exact[r])
			}
		}
	}
}

// pairSums is the dot product without VNNI, for codes of under 8 bits. VPMADDUBSW saturates at
// int16, so they are summed there only as far as is safe.
func (m *matmul) pairSums(codes []value, start func(address) value) func([]address) [][]value {
	safe := 32767 / (2 * 127 * (1<<m.format.codeBits - 1))
	ones := bits(0x00010001)
	if len(codes) < 8 || !m.format.hasOffset { // a register is left
		ones = m.held(ones)
	}
	// A run is as many words as are safe. Tokens take turns in it, so that few instructions wait for another.
	addRun := func(sums []value, records []address, first int) {
		shorts := make([]value, len(records))
		for i := first; i < min(first+safe, len(codes)); i++ {
			for t, record := range records {
				if pairs := m.do(opMulPairs, codes[i], word(record.plus(4*i))); i == first {
					shorts[t] = pairs
				} else {
					shorts[t] = m.do(opAddShorts, shorts[t], pairs)
				}
			}
		}
		for t, sum := range sums {
			if sums[t] = m.do(opWidenPairs, shorts[t], ones); sum != bits(0) {
				sums[t] = m.do(opAddInt, sums[t], sum)
			}
		}
	}
	return func(records []address) (byToken [][]value) {
		sums := each(len(records), func(t int) value { return start(records[t]) })
		for first := 0; first < len(codes); first += safe {
			together := len(records)
			if first > 0 && len(codes) == 8 { // the sums so far take the registers
				together = 1
			}
			for t := 0; t < len(records); t += together {
				addRun(sums[t:][:together], records[t:][:together], first)
			}
		}
		return slices.Collect(slices.Chunk(sums, 1))
	}
}

// signedPairSums is pairSums for int8 codes: their magnitudes are the unsigned operand, and their signs move to the input.
// The codes wait in scratch memory, which leaves registers to take all the tokens through each stage together.
func (m *matmul) signedPairSums(codes []value) func([]address) [][]value {
	codes = each(len(codes), func(i int) value { return m.spill(m.scratch, codes[i]) })
	ones := m.held(bits(0x00010001))
	return func(records []address) [][]value {
		var sums []value
		stage := func(f func(t int) value) []value { return each(len(records), f) }
		for i, code := range codes {
			signs := m.held(code)
			magnitudes := m.do(opAbsBytes, signs)
			x := stage(func(t int) value { return m.held(word(records[t].plus(4 * i))) })
			x = stage(func(t int) value { return m.do(opSignBytes, x[t], signs) })
			x = stage(func(t int) value { return m.do(opMulPairs, magnitudes, x[t]) })
			x = stage(func(t int) value { return m.do(opWidenPairs, x[t], ones) })
			if i > 0 {
				x = stage(func(t int) value { return m.do(opAddInt, x[t], sums[t]) })
			}
			sums = x
		}
		return slices.Collect(slices.Chunk(sums, 1))
	}
}
