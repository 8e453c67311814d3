#version 460
// Tiled matmul in F32. A tile is 64 or 128 square, and each of 16 x 16 threads sums squares of 4 x 4, 64 apart.
#include "common.glsl"
#include "product.glsl"

const uint GROUPS = 128 / ROWS, DEPTH = 16 * GROUPS; // of a step: every thread loads one group
const uint OWN = ROWS / 16;

// The weights and then the inputs, each [DEPTH][ROWS]. Both have k in the order of the format's runs.
shared float tiles[2 * DEPTH * ROWS];

uint ownIndex(uint lane, uint i) { return i / 4 * 64 + 4 * lane + i % 4; }

void main() {
	if (!locate()) return;
	float sums[OWN * OWN];
	[[unroll]] for (uint i = 0; i < OWN * OWN; i++) sums[i] = 0;

	uint loaded = thread % ROWS, slot = thread / ROWS;
	for (uint first = 0; first < groupCount(); first += GROUPS) {
		uint g = first + slot % GROUPS;
		vec4 values[4] = vec4[](vec4(0), vec4(0), vec4(0), vec4(0));
		if (g < groupCount() && slot < GROUPS) {
			Group w = weightGroup(loaded, g);
			[[unroll]] for (uint quad = 0; quad < 4; quad++) values[quad] = valuesOf(w, quad);
		} else if (g < groupCount()) {
			[[unroll]] for (uint quad = 0; quad < 4; quad++) values[quad] = quadOf(p.inputs, inputRow(loaded), g, quad);
		}
		barrier(); // after the loads, which the last step's sums then hide
		[[unroll]] for (uint k = 0; k < 16; k++) tiles[(16 * slot + k) * ROWS + loaded] = values[k / 4][k % 4];
		barrier();

		for (uint k = 0; k < DEPTH; k++) {
			float w[OWN];
			[[unroll]] for (uint r = 0; r < OWN; r++) w[r] = tiles[k * ROWS + ownIndex(thread % 16, r)];
			[[unroll]] for (uint t = 0; t < OWN; t++) {
				float x = tiles[(DEPTH + k) * ROWS + ownIndex(thread / 16, t)];
				[[unroll]] for (uint r = 0; r < OWN; r++) sums[t * OWN + r] += w[r] * x;
			}
		}
	}

	[[unroll]] for (uint i = 0; i < OWN * OWN; i += 2)
		finish(ownIndex(thread / 16, i / OWN), ownIndex(thread % 16, i % OWN), vec2(sums[i], sums[i + 1]));
}
