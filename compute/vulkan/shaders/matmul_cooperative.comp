#version 460
// Tiled matmul on matrix units: F16 operands, F32 sums. Four subgroups take a quarter of the tile each.
// The inputs come rounded, with a scale for each token.
#extension GL_KHR_cooperative_matrix : require
#extension GL_KHR_memory_scope_semantics : require
#extension GL_KHR_shader_subgroup_basic : require
#extension GL_EXT_shader_explicit_arithmetic_types_float16 : require
#include "common.glsl"
#include "product.glsl"

layout(constant_id = 7) const uint M = 16; // tokens
layout(constant_id = 8) const uint N = 16; // rows
layout(constant_id = 9) const uint K = 16;

const uint DOWN = TOKENS / 2 / M, ACROSS = ROWS / 2 / N;
const uint PITCH = 5; // a step is two groups, which are four runs; the fifth keeps rows out of one bank

shared uvec4 weights[ROWS * PITCH], inputs[TOKENS * PITCH];
shared float staged[4 * M * N];

uvec2 halves(vec4 x) { return uvec2(packFloat2x16(f16vec2(x.xy)), packFloat2x16(f16vec2(x.zw))); }

void main() {
	if (!locate()) return;
	coopmat<float, gl_ScopeSubgroup, M, N, gl_MatrixUseAccumulator> sums[DOWN * ACROSS];
	[[unroll]] for (uint i = 0; i < DOWN * ACROSS; i++) sums[i] = coopmat<float, gl_ScopeSubgroup, M, N, gl_MatrixUseAccumulator>(0);
	uint ownToken = gl_SubgroupID / 2 * (TOKENS / 2), ownRow = gl_SubgroupID % 2 * (ROWS / 2);

	for (uint first = 0; first < groupCount(); first += 2) {
		for (uint item = thread; item < 2 * ROWS; item += THREADS) {
			uint row = item / 2, g = first + item % 2, at = row * PITCH + item % 2 * 2;
			uvec4 w[2] = uvec4[](uvec4(0), uvec4(0)), x[2] = w;
			if (g < groupCount()) {
				Group group = weightGroup(row, g);
				[[unroll]] for (uint run = 0; run < 2; run++) {
					w[run] = uvec4(halves(valuesOf(group, 2 * run)), halves(valuesOf(group, 2 * run + 1)));
					x[run] = Words4(p.inputs).at[(inputRow(row) + runs(g)[run]) / 8];
				}
			}
			weights[at] = w[0], weights[at + 1] = w[1], inputs[at] = x[0], inputs[at + 1] = x[1];
		}
		barrier();
		[[unroll]] for (uint run = 0; run < 4; run += K / 8) {
			coopmat<float16_t, gl_ScopeSubgroup, K, N, gl_MatrixUseB> w[ACROSS];
			[[unroll]] for (uint r = 0; r < ACROSS; r++)
				coopMatLoad(w[r], weights, (ownRow + r * N) * PITCH + run, PITCH, gl_CooperativeMatrixLayoutColumnMajor);
			[[unroll]] for (uint t = 0; t < DOWN; t++) {
				coopmat<float16_t, gl_ScopeSubgroup, M, K, gl_MatrixUseA> x;
				coopMatLoad(x, inputs, (ownToken + t * M) * PITCH + run, PITCH, gl_CooperativeMatrixLayoutRowMajor);
				[[unroll]] for (uint r = 0; r < ACROSS; r++) sums[t * ACROSS + r] = coopMatMulAdd(x, w[r], sums[t * ACROSS + r]);
			}
		}
		barrier();
	}

	// Which thread holds which sum is the device's secret, so they pass through shared memory.
	uint stage = gl_SubgroupID * M * N;
	[[unroll]] for (uint i = 0; i < DOWN * ACROSS; i++) {
		coopMatStore(sums[i], staged, stage, N, gl_CooperativeMatrixLayoutRowMajor);
		barrier();
		for (uint j = 2 * gl_SubgroupInvocationID; j < M * N; j += THREADS / 2) {
			uint token = ownToken + i / ACROSS * M + j / N;
			float scale = Floats(p.inputScales).at[min(firstToken + token, tokens - 1)];
			finish(token, ownRow + i % ACROSS * N + j % N, scale * vec2(staged[stage + j], staged[stage + j + 1]));
		}
		barrier();
	}
}
