package main

// A block gives a format's unpacker the fields of one block, a row in each lane.
type block struct {
	*program
	rows      *transposer
	start     int // of the block in the transposer's span
	constants map[value]value
}

// word returns the 4 bytes at an even offset.
func (b *block) word(offset int) value {
	offset += b.start
	if v, ok := b.rows.wordAt(offset); ok {
		return v
	}
	low, _ := b.rows.wordAt(offset - 2)
	high, _ := b.rows.wordAt(offset + 2)
	return b.do(opStraddle, low, high)
}

// half returns the F16 at offset as a float.
func (b *block) half(offset int) value {
	v, ok := b.rows.wordAt(b.start + offset)
	if !ok {
		v, _ = b.rows.wordAt(b.start + offset - 2)
		v = b.shift(v, -16)
	}
	return b.do(opHalfToFloat, v)
}

// once computes a value when the block first asks for it, and keeps it in scratch memory.
func (b *block) once(name string, index int, compute func() value) value {
	return b.rows.remembered(memoKey{name, b.start, index}, compute)
}

// constant keeps a much used constant in a register for the rest of this group.
func (b *block) constant(v value) value {
	const most = 3
	if _, ok := b.constants[v]; !ok {
		if len(b.constants) == most {
			return v
		}
		b.constants[v] = b.held(v)
	}
	return b.constants[v]
}

// field moves width bits of each byte from one position to another, and clears the rest.
func (b *block) field(v value, from, width, to int) value {
	return b.do(opAnd, b.shift(v, to-from), b.constant(eachByte((1<<width-1)<<to)))
}

func (b *block) byteOf(v value, i int) value { return b.do(opShuffle, v, pickBytes(i, -1, -1, -1)) }

// scaled multiplies integers by the F16 at offset.
func (b *block) scaled(offset int, integers value) value {
	factor := b.once("half", offset, func() value { return b.half(offset) })
	return b.do(opMul, b.do(opToFloat, integers), factor)
}

func (b *block) negativelyScaled(offset int, integers value) value {
	factor := b.once("negated", offset, func() value { return b.do(opXor, b.half(offset), bits(1<<31)) })
	return b.do(opMul, b.do(opToFloat, integers), factor)
}

// nibbles reads 32 codes from 16 bytes: first the low halves, then the high ones.
func (b *block) nibbles(offset int) []value {
	codes := make([]value, 8)
	for i := range 4 {
		packed := b.held(b.word(offset + 4*i))
		codes[i], codes[i+4] = b.field(packed, 0, 4, 0), b.field(packed, 4, 4, 0)
	}
	return codes
}

// withFifthBits gives code i the bit i of the word at offset.
func (b *block) withFifthBits(codes []value, offset int) []value {
	fifths := b.held(b.word(offset))
	sources := []value{b.shift(fifths, 4), fifths} // each has the wanted bits in its bytes' high halves
	for i := range codes {
		spread := b.do(opShuffle, sources[i%2], pickBytes(i/2, i/2, i/2, i/2))
		own := b.do(opAnd, spread, b.constant(bits(0x80402010)))
		codes[i] = b.do(opOr, codes[i], b.do(opMinBytes, own, b.constant(eachByte(0x10))))
	}
	return codes
}

// signed adapts int8 codes to the machine: see signedBias.
func (b *block) signed(codes value) value {
	if bias := b.signedBias(); bias != 0 {
		return b.do(opXor, codes, b.constant(eachByte(byte(bias))))
	}
	return b.held(codes)
}

var iq4Levels = []int{-127, -104, -83, -65, -49, -35, -22, -10, 1, 13, 25, 38, 53, 69, 89, 113}

// levels looks up the int8 values of IQ4 indices.
func (b *block) levels(indices []value) []value {
	var entries [16]byte
	for i, level := range iq4Levels {
		entries[i] = byte(level + b.signedBias())
	}
	lookup := b.held(table(entries))
	return each(len(indices), func(i int) value { return b.do(opShuffle, lookup, indices[i]) })
}

// signedBias is added to int8 codes where the dot product wants them unsigned.
func (m *machine) signedBias() int {
	if m.dot == unsignedDot {
		return 128
	}
	return 0
}
