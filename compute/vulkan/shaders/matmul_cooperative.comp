#version 460
// Tiled matmul on matrix units. Each subgroup takes a quarter of the tile. The inputs come rounded
// to F16, with a scale for each token.
#include "common.glsl"
#include "matrices.glsl"
#include "product.glsl"

const uint DOWN = TOKENS / 2 / M, ACROSS = ROWS / 2 / N;
const uint PITCH = 5; // a step is two groups, which are four runs; the fifth keeps rows out of one bank

shared uvec4 weights[ROWS * PITCH], inputs[TOKENS * PITCH];
shared float staged[4 * M * N];

void main() {
	if (!locate()) return;
	Sums sums[DOWN * ACROSS];
	[[unroll]] for (uint i = 0; i < DOWN * ACROSS; i++) sums[i] = Sums(0);
	uint ownToken = gl_SubgroupID / 2 * (TOKENS / 2), ownRow = gl_SubgroupID % 2 * (ROWS / 2);

	for (uint first = 0; first < groupCount(); first += 2) {
		for (uint item = thread; item < 2 * ROWS; item += THREADS) {
			uint row = item / 2, g = first + item % 2, at = row * PITCH + item % 2 * 2;
			uvec4 w[2] = uvec4[](uvec4(0), uvec4(0)), x[2] = w;
			if (g < groupCount()) {
				Group group = weightGroup(row, g);
				[[unroll]] for (uint run = 0; run < 2; run++) {
					w[run] = halves(valuesOf(group, 2 * run), valuesOf(group, 2 * run + 1));
					x[run] = Words4(p.inputs).at[(inputRow(row) + runs(g)[run]) / 8];
				}
			}
			weights[at] = w[0], weights[at + 1] = w[1], inputs[at] = x[0], inputs[at + 1] = x[1];
		}
		barrier();
		[[unroll]] for (uint run = 0; run < 4; run += K / 8) {
			Right w[ACROSS];
			[[unroll]] for (uint r = 0; r < ACROSS; r++)
				coopMatLoad(w[r], weights, (ownRow + r * N) * PITCH + run, PITCH, BY_COLUMNS);
			[[unroll]] for (uint t = 0; t < DOWN; t++) {
				Left x;
				coopMatLoad(x, inputs, (ownToken + t * M) * PITCH + run, PITCH, BY_ROWS);
				[[unroll]] for (uint r = 0; r < ACROSS; r++) sums[t * ACROSS + r] = coopMatMulAdd(x, w[r], sums[t * ACROSS + r]);
			}
		}
		barrier();
	}

	// Which thread holds which sum is the device's secret, so they pass through shared memory.
	uint stage = gl_SubgroupID * M * N;
	[[unroll]] for (uint i = 0; i < DOWN * ACROSS; i++) {
		coopMatStore(sums[i], staged, stage, N, BY_ROWS);
		barrier();
		for (uint j = 2 * gl_SubgroupInvocationID; j < M * N; j += THREADS / 2) {
			uint token = ownToken + i / ACROSS * M + j / N;
			float scale = Floats(p.inputScales).at[min(firstToken + token, tokens - 1)];
			finish(token, ownRow + i % ACROSS * N + j % N, scale * vec2(staged[stage + j], staged[stage + j + 1]));
		}
		barrier();
	}
}
