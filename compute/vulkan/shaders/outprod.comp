#version 460
// result = aᵀ·b, plus c if OP is 1. A tile is 64 rows by 4 groups of b's format, and each of 16 x 16 threads sums 4 rows of a quad.
// The index is the batch's. The last two strides of each operand are those of its matrices.
#include "common.glsl"
#include "strided.glsl"

layout(constant_id = 4) const uint FORMAT = 0;
const bool ALIGNED = false;
#include "formats.glsl"

const uint SIDE = 64, DEPTH = 32; // of a step
shared float rows[DEPTH * SIDE];
shared vec4 quads[DEPTH * SIDE / 4];

// matrixOf returns where an operand's matrix starts. Three numbers from first on say how many of the result's it serves along each axis.
uint matrixOf(Operand o, uint first) {
	uint offset = o.start;
	[[unroll]] for (uint axis = 0; axis < RANK; axis++) offset += index[axis] / p.numbers[first + axis] * o.strides[axis];
	return offset;
}

void main() {
	uint height = size(p.numbers[6]), width = size(p.numbers[7]), depth = size(p.extent), groups = (width + 15) / 16;
	uint firstRow = workgroup % p.stride * SIDE, firstGroupOfTile = workgroup / p.stride % p.step * 4;
	if (!locate(workgroup / p.stride / p.step) || firstRow >= height || firstGroupOfTile >= groups) return;
	uint a = matrixOf(p.a, 0), b = matrixOf(p.b, 3);

	vec4 sums[4] = vec4[](vec4(0), vec4(0), vec4(0), vec4(0));
	for (uint first = 0; first < depth; first += DEPTH) {
		barrier();
		[[unroll]] for (uint i = 0; i < DEPTH * SIDE / 256; i++) { // neighbours read neighbours, whichever way a lies
			uint item = 256 * i + thread, k = p.a.strides[3] == 1 ? item % DEPTH : item / SIDE, row = p.a.strides[3] == 1 ? item / DEPTH : item % SIDE;
			rows[k * SIDE + row] = Floats(p.a.address).at[a + min(first + k, depth - 1) * p.a.strides[3] + min(firstRow + row, height - 1) * p.a.strides[4]];
		}
		if (thread < 4 * DEPTH) {
			Group group = unpack(p.b.address, b + min(first + thread / 4, depth - 1) * p.b.strides[3], min(firstGroupOfTile + thread % 4, groups - 1), width);
			[[unroll]] for (uint quad = 0; quad < 4; quad++) quads[4 * thread + quad] = valuesOf(group, quad);
		}
		barrier();
		for (uint k = 0; k < min(DEPTH, depth - first); k++) {
			vec4 quad = quads[16 * k + thread % 16];
			[[unroll]] for (uint r = 0; r < 4; r++) sums[r] += rows[k * SIDE + thread / 16 * 4 + r] * quad;
		}
	}

	uint g = firstGroupOfTile + thread % 16 / 4, firstColumn = runs(g)[thread % 4 / 2] + thread % 2 * 4;
	[[unroll]] for (uint i = 0; i < 16; i++) {
		uint row = firstRow + thread / 16 * 4 + i / 4, column = firstColumn + i % 4;
		if (g < groups && row < height && column < width)
			store(row * p.result.strides[3] + column, OP == 1 ? sums[i / 4][i % 4] + load(p.c, row * p.c.strides[3] + column) : sums[i / 4][i % 4]);
	}
}
