#version 460
// Joins the splits of attention. A thread takes one value of the result.
#include "common.glsl"
#include "attention.glsl"

void main() {
	uint item = workgroup * THREADS + thread, query = item / p.headDim;
	if (query >= size(p.tokens) * p.heads) return;
	Floats partials = Floats(p.partials);
	float largest = LOWEST, mixed = 0, total = 0;
	for (uint split = 0; split < p.splits; split++) largest = max(largest, partials.at[partialOf(query, split) + p.headDim]);
	for (uint split = 0; split < p.splits; split++) {
		uint start = partialOf(query, split);
		float factor = exp(partials.at[start + p.headDim] - largest);
		mixed += factor * partials.at[start + item % p.headDim];
		total += factor * partials.at[start + p.headDim + 1];
	}
	FloatsOut(p.result).at[item] = mixed / total;
}
