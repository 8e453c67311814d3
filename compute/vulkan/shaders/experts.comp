#version 460
// mul_mat_id. A workgroup takes the index [token, slot, row]. a is the inputs, b the experts and c the ids.
#include "common.glsl"
#include "reduce.glsl"
#include "strided.glsl"

layout(constant_id = 4) const uint FORMAT = 0;
const bool ALIGNED = false;
#include "formats.glsl"

void main() {
	if (!locate(workgroup)) return;
	uint expert = loadWord(p.c), depth = p.step;
	if (expert >= size(p.extent)) {
		fail(p.paging.faults, BAD_INDEX, expert);
		return;
	}
	float sum = 0;
	for (uint g = thread; 16 * g < depth; g += THREADS) {
		Group group = unpack(p.b.address, offsetIn(p.b) + expert * p.stride, g, depth);
		[[unroll]] for (uint i = 0; i < 16; i++) {
			uint k = runs(g)[i / 8] + i % 8;
			if (QUANTIZED || k < depth) sum += valuesOf(group, i / 4)[i % 4] * load(p.a, k);
		}
	}
	sum = reduce(sum, false);
	if (thread == 0) store(0, sum);
}
