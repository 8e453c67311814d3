// Every weight format's unpacking. A row is read in groups of 16 values, each of them two runs of 8
// that share their bytes. The includer declares FORMAT, which is ggml's type id, and ALIGNED.
const uint F32 = 0, F16 = 1, Q4_0 = 2, Q4_1 = 3, Q5_0 = 6, Q5_1 = 7, Q8_0 = 8, Q2_K = 10, Q3_K = 11, Q4_K = 12,
	Q5_K = 13, Q6_K = 14, IQ4_NL = 20, IQ4_XS = 23, I8 = 24, I16 = 25, BF16 = 30;

const bool QUANTIZED = FORMAT != F32 && FORMAT != F16 && FORMAT != BF16 && FORMAT != I8 && FORMAT != I16;

// Run r of a group has the values scale[r] * codes[2r, 2r+1] - offset[r].
struct Group {
	vec4 codes[4];
	vec2 scale, offset;
};

vec4 valuesOf(Group group, uint quad) {
	return QUANTIZED ? group.scale[quad / 2] * group.codes[quad] - group.offset[quad / 2] : group.codes[quad];
}

// runs returns where in its row the two runs of group g start.
uvec2 runs(uint g) {
	if (!QUANTIZED || FORMAT == Q8_0) return 16 * g + uvec2(0, 8);
	if (FORMAT == Q6_K) return g / 8 * 128 + g % 8 * 8 + uvec2(0, 64);
	if (FORMAT >= Q2_K && FORMAT <= Q5_K) return g / 4 * 64 + g % 4 * 8 + uvec2(0, 32);
	return g / 2 * 32 + g % 2 * 8 + uvec2(0, 16);
}

// Blocks start at even bytes. They are read in whole words, which every device can.
uint load1(Address w, uint byte) { return Words(w).at[byte / 4] >> byte % 4 * 8 & 0xff; }
uint load2(Address w, uint byte) { return Words(w).at[byte / 4] >> byte % 4 * 8 & 0xffff; }
float loadHalf(Address w, uint byte) { return unpackHalf2x16(load2(w, byte)).x; }

uvec2 load8(Address w, uint byte) {
	if (FORMAT == Q5_1 || FORMAT == Q4_K || FORMAT == Q5_K || FORMAT == IQ4_XS) return Words2(w).at[byte / 8];
	uvec2 words = uvec2(Words(w).at[byte / 4], Words(w).at[byte / 4 + 1]);
	if (FORMAT == Q4_1 || FORMAT == Q2_K) return words;
	uint last = Words(w).at[(byte + 6) / 4];
	return (byte & 2) == 0 ? words : words >> 16 | uvec2(words.y, last) << 16;
}

// fields returns a field from each of 8 bytes, at one shift for each run.
uvec4 fields(uvec2 bytes, uvec2 shifts, uint mask) { return bytes.xyxy >> shifts.xxyy & mask * 0x01010101; }
uvec4 nibbles(uvec2 bytes) { return fields(bytes, uvec2(0, 4), 15); }

// fifthBits spreads bits 0-7 and 16-23, one to a byte.
uvec4 fifthBits(uint bits) { return ((uvec4(bits) >> uvec4(0, 4, 16, 20) & 15) * 0x00204081 & 0x01010101) << 4; }

// scaleAndMin reads a sub-block's two 6-bit numbers from the 12 bytes of Q4_K and Q5_K.
vec2 scaleAndMin(uvec3 bytes, uint sub) {
	uvec3 b = bytes >> sub % 4 * 8;
	return vec2(sub < 4 ? b.xy & 63 : uvec2(b.z, b.z >> 4) & 15 | b.xy >> 2 & 48);
}

float q3Scale(Address w, uint byte, uint sub) {
	return float(load1(w, byte + sub % 8) >> sub / 8 * 4 & 15 | (load1(w, byte + 8 + sub % 4) >> sub / 4 * 2 & 3) << 4) - 32;
}

float nonLinear(uint code) {
	const ivec4 levels = ivec4(0xbfad9881, 0xf6eaddcf, 0x26190d01, 0x71594535); // -127, -104, ..., 113
	return float(bitfieldExtract(levels[code / 4], int(code % 4 * 8), 8));
}

Group unpackBlock(Address w, uint firstBlock, uint g) {
	uvec4 codes; // a byte each
	vec2 scale, offset = vec2(0);
	uint small = firstBlock + g / 2, side = g % 2 * 8;                     // in blocks of 32
	uint large = firstBlock + g / 16, chunk = g / 4 % 4, lane = g % 4 * 8; // in blocks of 256
	uvec2 sixteens = runs(g % 16) / 16;
	if (FORMAT == Q4_0 || FORMAT == IQ4_NL) {
		codes = nibbles(load8(w, 18 * small + 2 + side));
		scale = vec2(loadHalf(w, 18 * small));
		if (FORMAT == Q4_0) offset = 8 * scale;
	} else if (FORMAT == Q4_1) {
		vec2 d = unpackHalf2x16(Words(w).at[5 * small]);
		codes = nibbles(load8(w, 20 * small + 4 + side));
		scale = d.xx, offset = -d.yy;
	} else if (FORMAT == Q5_0) {
		uint high = load2(w, 22 * small + 2) | load2(w, 22 * small + 4) << 16;
		codes = nibbles(load8(w, 22 * small + 6 + side)) | fifthBits(high >> side);
		scale = vec2(loadHalf(w, 22 * small)), offset = 16 * scale;
	} else if (FORMAT == Q5_1) {
		uvec2 head = load8(w, 24 * small);
		vec2 d = unpackHalf2x16(head.x);
		codes = nibbles(load8(w, 24 * small + 8 + side)) | fifthBits(head.y >> side);
		scale = d.xx, offset = -d.yy;
	} else if (FORMAT == Q8_0) {
		uint byte = 34 * small + 2 + 2 * side;
		codes = uvec4(load8(w, byte), load8(w, byte + 8)) ^ 0x80808080;
		scale = vec2(loadHalf(w, 34 * small)), offset = 128 * scale;
	} else if (FORMAT == Q2_K) {
		uint byte = 84 * large;
		vec2 d = unpackHalf2x16(Words(w).at[byte / 4 + 20]);
		uvec2 both = uvec2(load1(w, byte + sixteens.x), load1(w, byte + sixteens.y));
		codes = fields(load8(w, byte + 16 + chunk / 2 * 32 + lane), chunk % 2 * 4 + uvec2(0, 2), 3);
		scale = d.x * vec2(both & 15), offset = d.y * vec2(both >> 4);
	} else if (FORMAT == Q3_K) {
		uint byte = 110 * large;
		codes = fields(load8(w, byte + 32 + chunk / 2 * 32 + lane), chunk % 2 * 4 + uvec2(0, 2), 3) |
			fields(load8(w, byte + lane), 2 * chunk + uvec2(0, 1), 1) << 2;
		scale = loadHalf(w, byte + 108) * vec2(q3Scale(w, byte + 96, sixteens.x), q3Scale(w, byte + 96, sixteens.y));
		offset = 4 * scale;
	} else if (FORMAT == Q4_K || FORMAT == Q5_K) {
		uint highBytes = FORMAT == Q5_K ? 32 : 0, byte = (144 + highBytes) * large;
		uvec4 head = Words4(w).at[byte / 16];
		vec2 d = unpackHalf2x16(head.x), first = scaleAndMin(head.yzw, 2 * chunk), second = scaleAndMin(head.yzw, 2 * chunk + 1);
		codes = nibbles(load8(w, byte + 16 + highBytes + 32 * chunk + lane));
		if (FORMAT == Q5_K) codes |= fields(load8(w, byte + 16 + lane), 2 * chunk + uvec2(0, 1), 1) << 4;
		scale = d.x * vec2(first.x, second.x), offset = d.y * vec2(first.y, second.y);
	} else if (FORMAT == Q6_K) {
		uint byte = 210 * large;
		ivec2 both = ivec2(load1(w, byte + 192 + sixteens.x), load1(w, byte + 192 + sixteens.y));
		codes = nibbles(load8(w, byte + g % 16 * 8)) |
			fields(load8(w, byte + 128 + chunk / 2 * 32 + lane), chunk % 2 * 2 + uvec2(0, 4), 3) << 4;
		scale = loadHalf(w, byte + 208) * vec2(bitfieldExtract(both, 0, 8)), offset = 32 * scale;
	} else { // IQ4_XS
		uint byte = 136 * large, sub = g / 2 % 8;
		uvec2 head = load8(w, byte);
		codes = nibbles(load8(w, byte + 8 + g % 16 * 8));
		scale = vec2(unpackHalf2x16(head.x).x * (float(head.y >> 4 * sub & 15 | (head.x >> 16 + 2 * sub & 3) << 4) - 32));
	}
	Group group;
	group.scale = scale, group.offset = offset;
	[[unroll]] for (uint quad = 0; quad < 4; quad++) {
		uvec4 c = uvec4(codes[quad]) >> uvec4(0, 8, 16, 24) & 0xff;
		group.codes[quad] = FORMAT == IQ4_NL || FORMAT == IQ4_XS ? vec4(nonLinear(c.x), nonLinear(c.y), nonLinear(c.z), nonLinear(c.w)) : vec4(c);
	}
	return group;
}

// floatBits returns value i of a tensor without blocks as the bits of an F32.
uint floatBits(Address w, uint i) {
	if (FORMAT == F32) return Words(w).at[i];
	if (FORMAT == I8) return floatBitsToUint(float(bitfieldExtract(int(load1(w, i)), 0, 8)));
	if (FORMAT == I16) return floatBitsToUint(float(bitfieldExtract(int(load2(w, 2 * i)), 0, 16)));
	return FORMAT == F16 ? floatBitsToUint(loadHalf(w, 2 * i)) : load2(w, 2 * i) << 16;
}

vec4 widen(uvec2 words) {
	return FORMAT == F16 ? fromHalves(words) : uintBitsToFloat(words.xxyy << uvec4(16, 0, 16, 0) & 0xffff0000);
}

// unpack returns group g of the row that starts at a block, or at a value for floats. Unless ALIGNED
// is set, a row of floats may start anywhere and have any depth; past its end it gives zeros.
Group unpack(Address w, uint start, uint g, uint depth) {
	if (QUANTIZED) return unpackBlock(w, start, g);
	Group group;
	group.scale = vec2(1), group.offset = vec2(0);
	[[unroll]] for (uint quad = 0; quad < 4; quad++) {
		uint k = 16 * g + 4 * quad;
		if (!ALIGNED) {
			[[unroll]] for (uint i = 0; i < 4; i++) group.codes[quad][i] = k + i < depth ? uintBitsToFloat(floatBits(w, start + k + i)) : 0;
		} else if (FORMAT == F32) {
			group.codes[quad] = Floats4(w).at[(start + k) / 4];
		} else {
			uvec4 words = Words4(w).at[start / 8 + 2 * g + quad / 2];
			group.codes[quad] = widen(quad % 2 == 0 ? words.xy : words.zw);
		}
	}
	return group;
}
