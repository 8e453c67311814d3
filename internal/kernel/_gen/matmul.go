package main

import "slices"

// A matmul is the kernel for one tile of weight rows against any number of tokens:
//
//	sums[token][row] = weights[row] · input[token]
//
// It unpacks one group of every row into registers, runs all tokens against it, and goes on to
// the next group. So the weights are read once and never copied, each lane sums one output, and
// that sum has one order whatever the number of tokens. The input is [group][token] records: see
// quantize for their layout.
type matmul struct {
	*program
	format             *format
	sums, input, ahead *register
	scratch            *scratch
	rowBases           []*register  // of every eighth row
	rowSteps           [4]*register // rowBytes times 1 and 3
}

// scratchBytes must equal asm.ScratchBytes.
const scratchBytes = 16 << 10

func (f *format) recordBytes() int {
	if f.codeBits == 0 {
		return 4 * f.groupValues
	}
	return f.groupValues + 8
}

func generateMatmul(p *program, f *format) {
	m := &matmul{program: p, format: f}
	m.sums = p.param("sums", "*float32")
	m.rowBases = []*register{p.param("weights", "*byte")}
	rowBytes := p.param("rowBytes", "int")
	blocks := p.param("blocks", "int")
	m.input = p.param("input", "*byte")
	tokens := p.param("tokens", "int")
	m.scratch = &scratch{base: p.param("scratch", "*byte")}
	m.ahead = p.param("ahead", "uintptr")

	zero, cursor := p.held(bits(0)), p.scalar(at(m.sums, 0))
	p.countDown(tokens, 1, func() {
		for r := range p.rowVectors {
			p.store(opStore, at(cursor, r*p.vectorBytes), zero)
		}
		p.advance(4*p.tileRows(), cursor)
	})
	m.addressRows(rowBytes)
	for _, span := range m.spans() {
		p.countDown(blocks, span, func() { m.span(span) })
	}
}

// spans returns the numbers of blocks to take at once. Several small blocks fill whole windows.
func (m *matmul) spans() []int {
	switch f := m.format; {
	case f.blockValues == 256 || f.blockBytes%32 == 0:
		return []int{1}
	case f.codeBits == 0:
		return []int{4, 1}
	}
	return []int{8, 1}
}

// addressRows sets up registers from which one addressing mode reaches any row.
func (m *matmul) addressRows(rowBytes *register) {
	m.rowSteps[1] = rowBytes
	m.rowSteps[3] = m.scalar(address{base: rowBytes, index: rowBytes, scale: 2})
	for len(m.rowBases) < m.tileRows()/8 {
		previous := m.rowBases[len(m.rowBases)-1]
		m.rowBases = append(m.rowBases, m.scalar(address{base: previous, index: rowBytes, scale: 8}))
	}
}

// rowAddresses returns the addresses of the rows in one vector. Rows 5 and 7 of each eight need
// multiples that are made on the spot, since x86 has too few registers to keep them.
func (m *matmul) rowAddresses(vector int) func(int) address {
	return func(i int) address {
		row := vector*m.lanes() + i
		base := m.rowBases[row/8]
		switch step := row % 8; step {
		case 0:
			return at(base, 0)
		case 1, 2, 4:
			return address{base: base, index: m.rowSteps[1], scale: step}
		case 3, 6:
			return address{base: base, index: m.rowSteps[3], scale: step / 3}
		default:
			fourth := m.scalar(address{base: base, index: m.rowSteps[1], scale: 4})
			return address{base: fourth, index: m.rowSteps[step-4], scale: 1}
		}
	}
}

// span multiplies the next blocks of every row.
func (m *matmul) span(blocks int) {
	f := m.format
	m.scratch.used = 0
	var vectors []*transposer
	for r := range m.rowVectors {
		vectors = append(vectors, newTransposer(m.program, m.scratch, blocks*f.blockBytes, m.rowAddresses(r)))
	}
	groupsInBlock := f.blockValues / f.groupValues
	groups, tileBytes := blocks*groupsInBlock, blocks*f.blockBytes*m.tileRows()
	var unpacking []int // indices of the instructions that run once
	for g := range groups {
		first := len(m.code)
		m.comment("group %d of %d", g+1, groups)
		unpack := func(rows *transposer, g int, constants map[value]value) group {
			return f.unpack(&block{m.program, rows, g / groupsInBlock * f.blockBytes, constants}, g%groupsInBlock)
		}
		for _, rows := range vectors {
			for next := g; next < min(groups, g+1+m.groupsAhead); next++ {
				rows.prepare(func() { unpack(rows, next, map[value]value{}) })
			}
		}
		var unpacked []group
		constants := map[value]value{}
		for _, rows := range vectors {
			unpacked = append(unpacked, unpack(rows, g, constants))
		}
		for i := first; i < len(m.code); i++ {
			unpacking = append(unpacking, i)
		}
		m.eachToken(unpacked)
	}
	// The next tile is fetched in address order, at the pace that this one is used. Bursts would stall the loads.
	for lines, line := (tileBytes+63)/64, (tileBytes-1)/64; line >= 0; line-- {
		fetch := instruction{op: opPrefetch, addresses: []address{at(m.ahead, line*64)}}
		m.code = slices.Insert(m.code, unpacking[line*len(unpacking)/lines], fetch)
	}
	m.advance(blocks*f.blockBytes, m.rowBases...)
	m.advance(tileBytes, m.ahead)
	if m.scratch.used > scratchBytes {
		panic(m.name + ": out of scratch memory")
	}
}

func (m *matmul) eachToken(groups []group) {
	newStep := m.integerStep
	if m.format.codeBits == 0 {
		newStep = m.floatStep
	}
	step := newStep(groups)
	left, sums := m.reload("tokens"), m.scalar(at(m.sums, 0))
	for _, tokens := range []int{m.tokenUnroll, 1} {
		m.countDown(left, tokens, func() {
			var records, outputs []address
			for t := range tokens {
				records = append(records, at(m.input, t*m.format.recordBytes()))
				outputs = append(outputs, at(sums, t*4*m.tileRows()))
			}
			if tokens > 1 {
				for line := 0; line < tokens*m.format.recordBytes(); line += 64 {
					m.prefetch(at(m.input, inputLookahead+line))
				}
			}
			step(records, outputs)
			m.advance(tokens*m.format.recordBytes(), m.input)
			m.advance(tokens*4*m.tileRows(), sums)
		})
	}
}

// inputLookahead covers the latency of the last-level cache, where a long input lives.
const inputLookahead = 1024
