// The parameters of attention and of its merge. With split keys, each split of a query leaves in
// partials its unscaled result, and then its largest score and the sum of its weights.
#include "paging.glsl"

layout(std430, binding = 0) uniform Parameters {
	Paging paging;
	Address queries, result, partials;
	int tokens;
	uint heads, headDim, tokenStride, headStride, splits, reach;
	float scale;
} p;

const float LOWEST = -3e38;

uint partialOf(uint query, uint split) { return (query * p.splits + split) * (p.headDim + 2); }
