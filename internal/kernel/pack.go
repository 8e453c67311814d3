package kernel

import "encoding/binary"

// PackCodes writes the codes of whole blocks, as indices into [Format.Levels], and leaves their
// scales alone. [Block.Unpack] gives the layouts.
func PackCodes(f Format, dst []byte, codes []uint8) {
	l := f.Layout()
	if l.BlockValues == 32 && f != Q8_0 {
		packSmallBlocks(dst, codes, l.BlockBytes, f == Q5_0 || f == Q5_1)
		return
	}
	for ; len(codes) > 0; dst, codes = dst[l.BlockBytes:], codes[l.BlockValues:] {
		switch block := dst[:l.BlockBytes]; f {
		case Q8_0:
			for i, code := range codes[:32] {
				block[2+i] = code - 127
			}
		case Q4_K:
			packRuns(block[16:], codes, 32)
		case Q5_K:
			packTops(block[16:48], codes, 1)
			packRuns(block[48:], codes, 32)
		case Q6_K:
			packRuns(block[:128], codes, 64)
			packTops(block[128:160], codes, 2)
			packTops(block[160:192], codes[128:], 2)
		case IQ4_XS:
			packRuns(block[8:], codes, 16)
		}
	}
}

const eachByte = 0x0101010101010101

// packNibbles packs 8 bytes.
func packNibbles(dst []byte, low, high []uint8) {
	const nibbles = 15 * eachByte
	binary.LittleEndian.PutUint64(dst, binary.LittleEndian.Uint64(low)&nibbles|binary.LittleEndian.Uint64(high)&nibbles<<4)
}

// packSmallBlocks is for blocks of 32 that end in their nibbles.
func packSmallBlocks(dst []byte, codes []uint8, blockBytes int, hasFifthBits bool) {
	for end := blockBytes; len(codes) >= 32; end, codes = end+blockBytes, codes[32:] {
		if hasFifthBits {
			packFifthBits((*[4]byte)(dst[end-20:]), (*[32]uint8)(codes))
		}
		nibbles := (*[16]byte)(dst[end-16:])
		packNibbles(nibbles[:], codes, codes[16:32])
		packNibbles(nibbles[8:], codes[8:32], codes[24:32])
	}
}

// packRuns fills dst with low nibbles: each run of bytes holds a run of codes, and above it the next.
func packRuns(dst []byte, codes []uint8, run int) {
	for i := 0; i < len(dst); i += 8 {
		from := codes[i+i&^(run-1):]
		packNibbles(dst[i:], from, from[run:])
	}
}

// packTops fills 32 bytes with the bits above the nibbles, from runs of 32 codes.
func packTops(dst []byte, codes []uint8, bits int) {
	mask := uint64(1<<bits-1) * eachByte
	for i := 0; i < 32; i += 8 {
		var word uint64
		for low, from := 0, i; low < 8; low, from = low+bits, from+32 {
			word |= binary.LittleEndian.Uint64(codes[from:]) >> 4 & mask << (low & 7)
		}
		binary.LittleEndian.PutUint64(dst[i:], word)
	}
}

func packFifthBits(dst *[4]byte, codes *[32]uint8) {
	const gather = 0x0102040810204080 // moves bit 0 of byte i to bit 56 + i
	for i := range dst {
		dst[i] = byte(binary.LittleEndian.Uint64(codes[8*i:]) >> 4 & eachByte * gather >> 56)
	}
}

// PackScales writes all but the codes of a block of 256. scales and mins are whole numbers of their units.
func PackScales(f Format, dst []byte, scaleUnit, minUnit float32, scales, mins []float32) {
	switch f {
	case Q4_K, Q5_K:
		putHalf(dst, scaleUnit)
		putHalf(dst[2:], minUnit)
		for g := range 4 {
			scale, minimum := byte(scales[g+4]), byte(mins[g+4])
			dst[4+g], dst[8+g], dst[12+g] = byte(scales[g])|scale>>4<<6, byte(mins[g])|minimum>>4<<6, scale&15|minimum<<4
		}
	case Q6_K:
		for g, scale := range scales {
			dst[192+g] = byte(int8(scale))
		}
		putHalf(dst[208:], scaleUnit)
	case IQ4_XS:
		var tops, nibbles uint32
		for g, scale := range scales {
			raised := uint32(scale + 32)
			tops, nibbles = tops|raised>>4<<(2*g), nibbles|raised&15<<(4*g)
		}
		putHalf(dst, scaleUnit)
		binary.LittleEndian.PutUint16(dst[2:], uint16(tops))
		binary.LittleEndian.PutUint32(dst[4:], nibbles)
	}
}
