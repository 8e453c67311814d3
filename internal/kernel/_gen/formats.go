package main

// A format describes a weight type as a program over lanes: each lane holds one row, and
// unpack reads a block's fields as if there were a single row.
type format struct {
	name                    string
	blockValues, blockBytes int
	groupValues             int // values that share a scale
	codeBits                int // unsigned below 8, signed at 8; 0 for floats
	bias                    int // value = scale*(code - bias) + offset
	hasOffset               bool
	unpack                  func(b *block, g int) group
}

// A group is unpacked weights. Each code vector has 4 consecutive codes in a lane, or one float.
type group struct {
	codes         []value
	scale, offset value
}

var formats = []*format{
	{name: "F32", blockValues: 8, blockBytes: 32, groupValues: 8, unpack: unpackF32},
	{name: "F16", blockValues: 8, blockBytes: 16, groupValues: 8, unpack: unpackF16},
	{name: "BF16", blockValues: 8, blockBytes: 16, groupValues: 8, unpack: unpackBF16},
	{name: "Q4_0", blockValues: 32, blockBytes: 18, groupValues: 32, codeBits: 4, bias: 8, unpack: unpackQ4_0},
	{name: "Q4_1", blockValues: 32, blockBytes: 20, groupValues: 32, codeBits: 4, hasOffset: true, unpack: unpackQ4_1},
	{name: "Q5_0", blockValues: 32, blockBytes: 22, groupValues: 32, codeBits: 5, bias: 16, unpack: unpackQ5_0},
	{name: "Q5_1", blockValues: 32, blockBytes: 24, groupValues: 32, codeBits: 5, hasOffset: true, unpack: unpackQ5_1},
	{name: "Q8_0", blockValues: 32, blockBytes: 34, groupValues: 32, codeBits: 8, unpack: unpackQ8_0},
	{name: "Q2_K", blockValues: 256, blockBytes: 84, groupValues: 16, codeBits: 2, hasOffset: true, unpack: unpackQ2_K},
	{name: "Q3_K", blockValues: 256, blockBytes: 110, groupValues: 16, codeBits: 3, bias: 4, unpack: unpackQ3_K},
	{name: "Q4_K", blockValues: 256, blockBytes: 144, groupValues: 32, codeBits: 4, hasOffset: true, unpack: unpackQ4_K},
	{name: "Q5_K", blockValues: 256, blockBytes: 176, groupValues: 32, codeBits: 5, hasOffset: true, unpack: unpackQ5_K},
	{name: "Q6_K", blockValues: 256, blockBytes: 210, groupValues: 16, codeBits: 6, bias: 32, unpack: unpackQ6_K},
	{name: "IQ4_NL", blockValues: 32, blockBytes: 18, groupValues: 32, codeBits: 8, unpack: unpackIQ4_NL},
	{name: "IQ4_XS", blockValues: 256, blockBytes: 136, groupValues: 32, codeBits: 8, unpack: unpackIQ4_XS},
}

func each(n int, f func(i int) value) []value {
	values := make([]value, n)
	for i := range values {
		values[i] = f(i)
	}
	return values
}

func unpackF32(b *block, _ int) group {
	return group{codes: each(8, func(i int) value { return b.held(b.word(4 * i)) })}
}

func unpackF16(b *block, _ int) group {
	if b.lanes() == 8 { // with AVX2, narrowing a vector of words for the conversion would cost more than the rest
		return group{codes: b.rows.halvesAt(b.start)}
	}
	return group{codes: each(8, func(i int) value { return b.half(2 * i) })}
}

func unpackBF16(b *block, _ int) group {
	return group{codes: each(8, func(i int) value {
		if i%2 == 0 {
			return b.shift(b.word(2*i), 16)
		}
		return b.do(opAnd, b.constant(bits(0xffff0000)), b.word(2*i-2))
	})}
}

func unpackQ4_0(b *block, _ int) group { return group{codes: b.nibbles(2), scale: b.half(0)} }

func unpackQ4_1(b *block, _ int) group {
	return group{b.nibbles(4), b.half(0), b.half(2)}
}

func unpackQ5_0(b *block, _ int) group {
	return group{codes: b.withFifthBits(b.nibbles(6), 2), scale: b.half(0)}
}

func unpackQ5_1(b *block, _ int) group {
	return group{b.withFifthBits(b.nibbles(8), 4), b.half(0), b.half(2)}
}

func unpackQ8_0(b *block, _ int) group {
	return group{codes: each(8, func(i int) value { return b.signed(b.word(2 + 4*i)) }), scale: b.half(0)}
}

func unpackIQ4_NL(b *block, _ int) group {
	return group{codes: b.levels(b.nibbles(2)), scale: b.half(0)}
}

func unpackIQ4_XS(b *block, g int) group {
	low := b.do(opAnd, b.shift(b.word(4), -4*g), bits(15))
	high := b.do(opAnd, b.shift(b.word(0), 4-16-2*g), bits(0x30))
	scale := b.scaled(0, b.do(opSubInt, b.do(opOr, low, high), bits(32)))
	return group{codes: b.levels(b.nibbles(8 + 16*g)), scale: scale}
}

// twoBitCodes reads group g from the 64 bytes at offset: each 32 bytes hold 128 codes.
func twoBitCodes(b *block, offset, g int) []value {
	return each(4, func(i int) value { return b.field(b.word(offset+g/8*32+g%2*16+4*i), g%8/2*2, 2, 0) })
}

func unpackQ2_K(b *block, g int) group {
	nibble := func(low int) value { return b.do(opAnd, b.shift(b.word(g&^3), -g%4*8-low), bits(15)) }
	return group{twoBitCodes(b, 16, g), b.scaled(80, nibble(0)), b.negativelyScaled(82, nibble(4))}
}

func unpackQ3_K(b *block, g int) group {
	scales := b.once("scales", g/4, func() value {
		return b.do(opOr, b.field(b.word(96+g/4%2*4), g/8*4, 4, 0), b.field(b.word(104), g/4*2, 2, 4))
	})
	scale := b.scaled(108, b.do(opSubInt, b.byteOf(scales, g%4), bits(32)))
	codes := twoBitCodes(b, 32, g)
	for i := range codes {
		codes[i] = b.do(opOr, codes[i], b.field(b.word(g%2*16+4*i), g/2, 1, 2))
	}
	return group{codes: codes, scale: scale}
}

// sixBitScales adds the scale and offset of Q4_K and Q5_K to codes. Groups 0 to 3 have the low
// 6 bits of a byte each; groups 4 to 7 have a nibble, topped by those bytes' spare bits.
func sixBitScales(b *block, g int, codes func(i int) value) group {
	field := func(which int) value {
		packed := b.once("scales", g/4*2+which, func() value {
			if g < 4 {
				return b.field(b.word(4+4*which), 0, 6, 0)
			}
			return b.do(opOr, b.field(b.word(12), 4*which, 4, 0), b.field(b.word(4+4*which), 6, 2, 4))
		})
		return b.byteOf(packed, g%4)
	}
	scale, offset := b.scaled(0, field(0)), b.negativelyScaled(2, field(1))
	return group{each(8, codes), scale, offset}
}

func unpackQ4_K(b *block, g int) group {
	return sixBitScales(b, g, func(i int) value { return b.field(b.word(16+g/2*32+4*i), g%2*4, 4, 0) })
}

func unpackQ5_K(b *block, g int) group {
	return sixBitScales(b, g, func(i int) value {
		return b.do(opOr, b.field(b.word(48+g/2*32+4*i), g%2*4, 4, 0), b.field(b.word(16+4*i), g, 1, 4))
	})
}

func unpackQ6_K(b *block, g int) group {
	half, quarter := g/8, g%8/2
	codes := each(4, func(i int) value {
		column := g%2*16 + 4*i
		low := b.field(b.word(half*64+quarter%2*32+column), quarter/2*4, 4, 0)
		return b.do(opOr, low, b.field(b.word(128+half*32+column), quarter*2, 2, 4))
	})
	top := b.shift(b.word(192+g&^3), 24-g%4*8)
	scale := b.define(instruction{op: opShiftRightSigned, values: []value{top}, immediate: 24})
	return group{codes: codes, scale: b.scaled(208, scale)}
}
