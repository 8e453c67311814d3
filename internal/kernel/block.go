package kernel

// A Block is one unpacked block of any quantized type. With g = i / group,
//
//	value[i] = Scales[g]*Codes[i] - Mins[g]
//
// A type of 32 values uses the start of each array, and one without minimums leaves them zero.
type Block struct {
	Codes  [256]int8
	Scales [16]float32
	Mins   [16]float32
}

// iq4Levels are the 16 values that an IQ4 index stands for.
var iq4Levels = [16]int8{-127, -104, -83, -65, -49, -35, -22, -10, 1, 13, 25, 38, 53, 69, 89, 113}

// Unpack fills b from the block that starts src. Each comment gives the fields in
// order, with their bytes; d and m are halves.
func (b *Block) Unpack(t Format, src []byte) {
	switch t {
	case Q4_0: // d, nibbles[16]
		b.Scales[0] = halfAt(src)
		unpackFields(b.Codes[:32], src[2:18], 4, 16, -8)
	case Q4_1: // d, m, nibbles[16]
		b.Scales[0], b.Mins[0] = halfAt(src), -halfAt(src[2:])
		unpackFields(b.Codes[:32], src[4:20], 4, 16, 0)
	case Q5_0: // d, fifth bits[4], nibbles[16]
		b.Scales[0] = halfAt(src)
		unpackFields(b.Codes[:32], src[6:22], 4, 16, -16)
		addFields(b.Codes[:32], src[2:6], 1, 1, 4)
	case Q5_1: // d, m, fifth bits[4], nibbles[16]
		b.Scales[0], b.Mins[0] = halfAt(src), -halfAt(src[2:])
		unpackFields(b.Codes[:32], src[8:24], 4, 16, 0)
		addFields(b.Codes[:32], src[4:8], 1, 1, 4)
	case Q8_0: // d, codes[32]
		b.Scales[0] = halfAt(src)
		unpackFields(b.Codes[:32], src[2:34], 8, 32, 0)
	case Q2_K: // 4-bit scales and mins[16], 2-bit codes[64], d, m
		d, m := halfAt(src[80:]), halfAt(src[82:])
		for g, s := range src[:16] {
			b.Scales[g], b.Mins[g] = d*float32(s&15), m*float32(s>>4)
		}
		unpackFields(b.Codes[:], src[16:80], 2, 32, 0)
	case Q3_K: // third bits[32], 2-bit codes[64], scale nibbles[8], scale tops[4], d
		var scales [16]int8
		unpackFields(scales[:], src[96:104], 4, 8, -32)
		addFields(scales[:], src[104:108], 2, 4, 4)
		b.setScales(halfAt(src[108:]), scales[:])
		unpackFields(b.Codes[:], src[32:96], 2, 32, -4)
		addFields(b.Codes[:], src[:32], 1, 32, 2)
	case Q4_K: // d, m, 6-bit scales and mins[12], nibbles[128]
		b.unpackScalesAndMins(src)
		unpackFields(b.Codes[:], src[16:144], 4, 32, 0)
	case Q5_K: // d, m, 6-bit scales and mins[12], fifth bits[32], nibbles[128]
		b.unpackScalesAndMins(src)
		unpackFields(b.Codes[:], src[48:176], 4, 32, 0)
		addFields(b.Codes[:], src[16:48], 1, 32, 4)
	case Q6_K: // nibbles[128], top 2 bits[64], scales[16], d
		var scales [16]int8
		unpackFields(scales[:], src[192:208], 8, 16, 0)
		b.setScales(halfAt(src[208:]), scales[:])
		unpackFields(b.Codes[:], src[:128], 4, 64, -32)
		addFields(b.Codes[:], src[128:192], 2, 32, 4)
	case IQ4_NL: // d, indices[16]
		b.Scales[0] = halfAt(src)
		unpackLevels(b.Codes[:32], src[2:18])
	case IQ4_XS: // d, scale tops[2], scale nibbles[4], indices[128]
		var scales [8]int8
		unpackFields(scales[:], src[4:8], 4, 1, -32)
		addFields(scales[:], src[2:4], 2, 1, 4)
		b.setScales(halfAt(src), scales[:])
		unpackLevels(b.Codes[:], src[8:136])
	}
}

// unpackFields sets each code to offset plus its field of src.
func unpackFields(codes []int8, src []byte, bits uint, run int, offset int8) {
	for i := range codes {
		codes[i] = offset
	}
	addFields(codes, src, bits, run, 0)
}

// addFields adds fields of the given width, shifted left, to codes. ggml packs
// nearly everything one way: src is cut into runs of bytes, and a run holds as many
// consecutive fields in its lowest bits, then as many more in the next bits, and so on.
func addFields(codes []int8, src []byte, bits uint, run int, shift uint) {
	mask := byte(1<<bits - 1)
	for ; len(src) > 0; src = src[run:] {
		for low := uint(0); low < 8; low += bits {
			out := codes[:run]
			for i, x := range src[:run] {
				out[i] += int8(x >> (low & 7) & mask << (shift & 7))
			}
			codes = codes[run:]
		}
	}
}

func unpackLevels(codes []int8, src []byte) {
	unpackFields(codes, src, 4, 16, 0)
	for i, index := range codes {
		codes[i] = iq4Levels[index&15]
	}
}

func (b *Block) setScales(d float32, scales []int8) {
	for g, s := range scales {
		b.Scales[g] = d * float32(s)
	}
}

// unpackScalesAndMins reads the head of a Q4_K or Q5_K block. Groups 0 to 3 have the low
// 6 bits of a byte each; groups 4 to 7 have a nibble, topped by those bytes' spare bits.
func (b *Block) unpackScalesAndMins(src []byte) {
	d, m := halfAt(src), halfAt(src[2:])
	for g := range 4 {
		scale, minimum, nibbles := src[4+g], src[8+g], src[12+g]
		b.Scales[g], b.Mins[g] = d*float32(scale&63), m*float32(minimum&63)
		b.Scales[g+4] = d * float32(nibbles&15|scale>>6<<4)
		b.Mins[g+4] = m * float32(nibbles>>4|minimum>>6<<4)
	}
}
