#version 460
// Copies a, or the rows of it that b names, and widens it to F32. A thread takes a value, or a quantized group.
#include "common.glsl"
#include "strided.glsl"

const uint COPY = 0, ROWS = 1;
layout(constant_id = 4) const uint FORMAT = 0;
const bool ALIGNED = false;
#include "formats.glsl"

void main() {
	if (!locate(workgroup * THREADS + thread)) return;
	uint source = offsetIn(p.a);
	if (OP == ROWS) {
		uint row = loadWord(p.b);
		if (row >= size(p.extent)) {
			fail(p.paging.faults, BAD_INDEX, row);
			return;
		}
		source += row * p.stride;
	}
	if (!QUANTIZED) {
		WordsOut(p.result.address).at[offsetIn(p.result)] = floatBits(p.a.address, source);
		return;
	}
	uint g = index[max(RANK, 1) - 1];
	Group group = unpackBlock(p.a.address, source, g);
	[[unroll]] for (uint i = 0; i < 16; i++) store(runs(g)[i / 8] + i % 8, valuesOf(group, i / 4)[i % 4]);
}
