package main

import (
	"fmt"
	"slices"
)

// addLayouts adds the kernels that move values between lanes and rows.
func (s *kernelSet) addLayouts() {
	s.entry("Transpose", s.add("layout", "Transpose", generateTranspose))
	s.entry("Expand", s.add("layout", "Expand", generateExpand))
	s.table.WriteString("Unpackers: []Unpacker{\n")
	for _, f := range formats {
		if f.codeBits > 0 {
			bias := f.bias
			if f.codeBits == 8 {
				bias = 128
			}
			fmt.Fprintf(&s.table, "{%q, %d, %s},\n", f.name, bias, s.add("unpack", "Unpack"+f.name, func(p *program) { generateUnpack(p, f) }))
		}
	}
	s.table.WriteString("},\n")
}

// laneRows addresses a row for each lane. To move along the rows, advance the bases.
func (p *program) laneRows(first, stride *register) (row func(i int) address, bases []*register) {
	thrice := p.scalar(address{base: stride, index: stride, scale: 2})
	for bases = []*register{first}; len(bases) < p.lanes()/4; {
		bases = append(bases, p.scalar(address{base: bases[len(bases)-1], index: stride, scale: 4}))
	}
	return func(i int) address {
		return []address{{base: bases[i/4]}, {bases[i/4], stride, 1, 0}, {bases[i/4], stride, 2, 0}, {bases[i/4], thrice, 1, 0}}[i%4]
	}, bases
}

// quads returns where the 16-byte pieces of vector i are, when four vectors hold four words of each lane's row.
func (p *program) quads(row func(int) address, i int) (pieces []address) {
	for ; i < p.lanes(); i += 4 {
		pieces = append(pieces, row(i))
	}
	return pieces
}

// transposeWords transposes the 4 x 4 words that four vectors have in each 16 bytes.
func (p *program) transposeWords(rows []value) []value {
	low01, high01 := p.do(opZipLow32, rows[0], rows[1]), p.do(opZipHigh32, rows[0], rows[1])
	low23, high23 := p.do(opZipLow32, rows[2], rows[3]), p.do(opZipHigh32, rows[2], rows[3])
	return []value{
		p.do(opZipLow64, low01, low23), p.do(opZipHigh64, low01, low23),
		p.do(opZipLow64, high01, high23), p.do(opZipHigh64, high01, high23),
	}
}

// generateTranspose turns a row of src for each lane into the rows of dst, four at a time. Strides are in bytes.
func generateTranspose(p *program) {
	dst, dstStride := p.param("dst", "*float32"), p.param("dstStride", "int")
	row, bases := p.laneRows(p.param("src", "*float32"), p.param("srcStride", "int"))
	p.countDown(p.param("columns", "int"), 4, func() {
		rows := each(4, func(i int) value { return p.define(instruction{op: opLoadPieces, addresses: p.quads(row, i)}) })
		for _, column := range p.transposeWords(rows) {
			p.store(opStore, at(dst, 0), column)
			p.advanceBy(dst, dstStride)
		}
		p.advance(16, bases...)
	})
}

// generateUnpack unpacks one block of a row for each lane. For each group it writes vectors of the
// scales, of the offsets, and then of four unsigned codes each.
func generateUnpack(p *program, f *format) {
	dst := p.param("dst", "*byte")
	row, _ := p.laneRows(p.param("weights", "*byte"), p.param("rowBytes", "int"))
	rows := newTransposer(p, &scratch{base: p.param("scratch", "*byte")}, f.blockBytes, row)
	for i := range p.lanes() { // the CPU's own prefetching doesn't follow this many rows
		p.prefetch(row(i).plus(max(128, f.blockBytes)))
	}
	for g := range f.blockValues / f.groupValues {
		unpack := func() group { return f.unpack(&block{p, rows, 0, map[value]value{}}, g) }
		rows.prepare(func() { unpack() })
		unpacked := unpack()
		if !f.hasOffset {
			unpacked.offset = bits(signBit) // adding -0 changes nothing
		}
		for i, v := range slices.Concat([]value{unpacked.scale, unpacked.offset}, unpacked.codes) {
			if i >= 2 && f.codeBits == 8 && p.signedBias() == 0 {
				v = p.do(opXor, v, eachByte(128))
			}
			p.store(opStore, at(dst, i*p.vectorBytes), v)
		}
		p.advance((2+len(unpacked.codes))*p.vectorBytes, dst)
	}
	if rows.scratch.used > scratchBytes/2 {
		panic(p.name + ": out of scratch memory")
	}
}

// generateExpand turns what an unpacker wrote into a row of floats for each lane.
func generateExpand(p *program) {
	row, bases := p.laneRows(p.param("dst", "*float32"), p.param("dstStride", "int"))
	src, groups := p.param("src", "*byte"), p.param("groups", "int")
	p.params = append(p.params, param{"groupValues", "int"})
	bias := p.floatParam("bias")
	picks := each(4, func(i int) value { return p.kept(pickBytes(i, -1, -1, -1)) })
	p.countDown(groups, 1, func() {
		scale, offset := p.load(src), p.held(memory(at(src, p.vectorBytes)))
		p.advance(2*p.vectorBytes, src)
		p.countDown(p.reload("groupValues"), 4, func() {
			codes := p.load(src)
			columns := each(4, func(i int) value {
				level := p.do(opSub, p.do(opToFloat, p.do(opShuffle, codes, picks[i])), bias)
				return p.do(opAdd, p.do(opMul, level, scale), offset)
			})
			for i, v := range p.transposeWords(columns) {
				p.emit(instruction{op: opStorePieces, values: []value{v}, addresses: p.quads(row, i)})
			}
			p.advance(p.vectorBytes, src)
			p.advance(16, bases...)
		})
	})
}
