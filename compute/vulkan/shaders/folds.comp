#version 460
// The ops over an axis of a that inference doesn't use. It is p.extent long, and a workgroup takes one run of it.
#include "common.glsl"
#include "reduce.glsl"
#include "strided.glsl"
#include "rank.glsl"

const uint SUM = 0, SUM_SQUARES = 1, MAX = 2, MASKED_SOFTMAX = 3, SOFTMAX_BACK = 4, RMS_NORM_BACK = 5, LAYER_NORM_BACK = 6,
	CROSS_ENTROPY = 7, CROSS_ENTROPY_BACK = 8, TOP_K = 9;
layout(constant_id = 4) const uint OPERANDS = 1;

// total takes a part of the axis, which is numbers[0]. A part has p.step values, p.stride apart.
void total(uint count) {
	uint first = index[p.numbers[0]] * p.step;
	float sum = OP == MAX ? -uintBitsToFloat(INFINITY) : 0;
	for (uint i = first + thread; i < min(count, first + p.step); i += THREADS) {
		float x = load(p.a, i * p.stride);
		sum = OP == MAX ? max(sum, x) : sum + (OP == SUM ? x : x * x);
	}
	sum = reduce(sum, OP == MAX);
	if (thread == 0) store(0, sum);
}

float score(uint i) { return OP == MASKED_SOFTMAX ? load(p.a, i) * p.factor + load(p.b, i) * load(p.c, 0) : load(p.a, i); }

// exponentials returns the largest score, and the sum of e^(score - largest).
vec2 exponentials(uint count) {
	float largest = -3.4e38, sum = 0;
	for (uint i = thread; i < count; i += THREADS) largest = max(largest, score(i));
	largest = reduce(largest, true);
	for (uint i = thread; i < count; i += THREADS) sum += exp(score(i) - largest);
	return vec2(largest, reduce(sum, false));
}

void maskedSoftmax(uint count) {
	vec2 e = exponentials(count);
	for (uint i = thread; i < count; i += THREADS) store(i, exp(score(i) - e.x) / e.y);
}

void softmaxBack(uint count) {
	float mean = 0;
	for (uint i = thread; i < count; i += THREADS) mean += load(p.a, i) * load(p.b, i);
	mean = reduce(mean, false);
	for (uint i = thread; i < count; i += THREADS) store(i, load(p.a, i) * (load(p.b, i) - mean) * p.factor);
}

float weighted(uint i) { return OPERANDS > 2 ? load(p.b, i) * load(p.c, i) : load(p.b, i); }

void normBack(uint count) {
	vec2 m = moments(p.a.address, offsetIn(p.a), count, OP == LAYER_NORM_BACK, p.factor);
	float overlap = 0, mean = 0;
	for (uint i = thread; i < count; i += THREADS) overlap += weighted(i) * (load(p.a, i) - m.x), mean += weighted(i);
	overlap = reduce(overlap, false) * m.y * m.y / count;
	mean = OP == LAYER_NORM_BACK ? reduce(mean, false) / count : 0;
	for (uint i = thread; i < count; i += THREADS) store(i, (weighted(i) - mean - (load(p.a, i) - m.x) * overlap) * m.y);
}

// crossEntropy has the target in b, and the gradient of the loss in c.
void crossEntropy(uint count) {
	int target = int(loadWord(p.b));
	if (target >= int(count)) fail(p.paging.faults, BAD_TARGET, target);
	bool counts = uint(target) < count;
	vec2 e = exponentials(counts ? count : 0);
	if (OP == CROSS_ENTROPY) {
		float own = score(counts ? target : 0);
		if (thread == 0) store(0, counts ? log(e.y) - (own - e.x) : 0);
		return;
	}
	for (uint i = thread; i < count; i += THREADS) store(i, counts ? (exp(score(i) - e.x) / e.y - float(i == target)) * load(p.c, 0) : 0);
}

shared uint bestRank, bestIndex;

// topK finds each of p.step values in a round of its own, as the best of those after the last.
void topK(uint count) {
	uint start = offsetIn(p.a), lastRank = ~0u, after = 0;
	for (uint k = 0; k < p.step; k++) {
		if (thread == 0) bestRank = 0, bestIndex = ~0u;
		uint rank = 0, place = ~0u; // no value has a rank of 0
		for (uint i = thread; i < count; i += THREADS) {
			uint own = rankOf(Words(p.a.address).at[start + i]);
			if (own > rank && (own < lastRank || own == lastRank && i >= after)) rank = own, place = i;
		}
		barrier();
		atomicMax(bestRank, rank);
		barrier();
		if (rank == bestRank) atomicMin(bestIndex, place);
		barrier();
		lastRank = bestRank, after = bestIndex + 1;
		if (thread == 0) WordsOut(p.result.address).at[offsetIn(p.result) + k] = bestIndex;
		barrier();
	}
}

void main() {
	if (!locate(workgroup)) return;
	uint count = size(p.extent);
	if (OP <= MAX) total(count);
	else if (OP == MASKED_SOFTMAX) maskedSoftmax(count);
	else if (OP == SOFTMAX_BACK) softmaxBack(count);
	else if (OP == RMS_NORM_BACK || OP == LAYER_NORM_BACK) normBack(count);
	else if (OP == TOP_K) topK(count);
	else crossEntropy(count);
}
