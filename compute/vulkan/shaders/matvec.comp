#version 460
// Matmul for 1 to 8 tokens, which reads each weight once. Threads stride along ROWS rows together.
// It can normalize its input on the way, which saves a dispatch and a barrier.
#include "common.glsl"
#include "reduce.glsl"
#include "product.glsl"

const uint RMS_NORM = 1, LAYER_NORM = 2;
layout(constant_id = 7) const uint NORM = 0;

const uint COLUMNS = ROWS + 1; // a token's sums, and then its sum of squares
shared float partial[SUBGROUPS * TOKENS * COLUMNS];

float total(uint token, uint column) {
	float sum = 0;
	for (uint i = 0; i < gl_NumSubgroups; i++) sum += partial[(i * TOKENS + token) * COLUMNS + column];
	return sum;
}

void main() {
	if (!locate()) return;
	float sums[TOKENS * COLUMNS];
	vec2 centring[TOKENS];
	[[unroll]] for (uint i = 0; i < TOKENS * COLUMNS; i++) sums[i] = 0;
	if (NORM == LAYER_NORM) {
		[[unroll]] for (uint t = 0; t < TOKENS; t++) centring[t] = moments(p.inputs, inputRow(t), p.depth, true, p.epsilon);
	}

	for (uint g = thread; g < groupCount(); g += THREADS) {
		Group w[ROWS];
		[[unroll]] for (uint r = 0; r < ROWS; r++) w[r] = weightGroup(r, g);
		[[unroll]] for (uint t = 0; t < TOKENS; t++) {
			vec4 x[4];
			[[unroll]] for (uint quad = 0; quad < 4; quad++) {
				x[quad] = quadOf(p.inputs, inputRow(t), g, quad);
				if (NORM == RMS_NORM) sums[t * COLUMNS + ROWS] += dot(x[quad], x[quad]); // its factor can wait for the sums
				if (NORM == LAYER_NORM) x[quad] = (x[quad] - centring[t].x) * centring[t].y;
				if (NORM != 0) x[quad] *= quadOf(p.normWeight, 0, g, quad);
				if (NORM == LAYER_NORM) x[quad] += quadOf(p.normBias, 0, g, quad);
			}
			vec2 runSums = vec2(dot(x[0] + x[1], vec4(1)), dot(x[2] + x[3], vec4(1)));
			[[unroll]] for (uint r = 0; r < ROWS; r++) {
				vec2 dots = vec2(dot(w[r].codes[0], x[0]) + dot(w[r].codes[1], x[1]), dot(w[r].codes[2], x[2]) + dot(w[r].codes[3], x[3]));
				sums[t * COLUMNS + r] += QUANTIZED ? dot(w[r].scale, dots) - dot(w[r].offset, runSums) : dots.x + dots.y;
			}
		}
	}

	[[unroll]] for (uint i = 0; i < TOKENS * COLUMNS; i++) {
		if (NORM != RMS_NORM && i % COLUMNS == ROWS) continue;
		float sum = subgroupAdd(sums[i]);
		if (subgroupElect()) partial[gl_SubgroupID * TOKENS * COLUMNS + i] = sum;
	}
	barrier();
	if (thread >= TOKENS * ROWS / 2) return;
	uint t = 2 * thread / ROWS, r = 2 * thread % ROWS;
	float factor = NORM == RMS_NORM ? inversesqrt(total(t, ROWS) / p.depth + p.epsilon) : 1;
	finish(t, r, factor * vec2(total(t, r), total(t, r + 1)));
}
