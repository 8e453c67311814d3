#version 460
// Attention without a cache, and its gradient. A workgroup takes the index [token, head], and has a thread for each value of the head.
// a, b and c are the queries, keys and values, and d is the result's gradient. p.step query heads share a head of keys.
// If p.extent is 1, a token also sees the rest of its sequence.
//
// No matrix of scores is kept. The gradient's first dispatch gives that of the queries, and leaves three numbers for
// each in paging.cache. From those the second makes the weights again, for the keys and values.
#include "common.glsl"
#include "reduce.glsl"
#include "strided.glsl"

const uint FORWARD = 0, QUERIES_BACK = 1, KEYS_BACK = 2;
layout(constant_id = 4) const uint DIM = 64;

shared vec2 factors[THREADS];

float valueOf(Operand o, uint token, uint head, uint d) { return Floats(o.address).at[token * o.strides[0] + head * o.strides[1] + d]; }

// products returns a query's score for a key, and on the way back its gradient times the value.
vec2 products(uint query, uint key) {
	vec2 sums = vec2(0);
	for (uint d = 0; d < DIM; d++) {
		sums.x += valueOf(p.a, query, index[1], d) * valueOf(p.b, key, index[1] / p.step, d);
		if (OP != FORWARD) sums.y += valueOf(p.d, query, index[1], d) * valueOf(p.c, key, index[1] / p.step, d);
	}
	return vec2(sums.x * p.factor, sums.y);
}

// A summary is a query's largest score, the sum of its exponentials, and the weighted mean of its second products.
vec3 summarize(uint first, uint last) {
	float largest = -3.4e38;
	vec2 sums = vec2(0);
	for (uint key = first + thread; key <= last; key += THREADS) {
		vec2 own = products(index[0], min(key, last));
		float raised = max(largest, own.x);
		sums = sums * exp(largest - raised) + exp(own.x - raised) * vec2(1, own.y), largest = raised;
	}
	float overall = reduce(largest, true);
	sums *= exp(largest - overall);
	float total = reduce(sums.x, false);
	return vec3(overall, total, OP == FORWARD ? 0 : reduce(sums.y, false) / total);
}

uint summaryAt(uint query) { return 3 * (query * size(p.shape[1]) + index[1]); }

// weigh returns the weight of a key for a query, and the gradient of their product.
vec2 weigh(uint query, uint key, vec3 summary) {
	vec2 own = products(query, key);
	return exp(own.x - summary.x) / summary.y * vec2(1, (own.y - summary.z) * p.factor);
}

void overKeys(uint d) {
	uint token = index[0], position = Words(p.paging.positions).at[token];
	if (position > token) {
		fail(p.paging.faults, BAD_REACH, position);
		return;
	}
	uint last = token, tokens = size(p.shape[0]);
	while (p.extent == 1 && last + 1 < tokens && Words(p.paging.positions).at[min(last + 1, tokens - 1)] != 0) last++;
	vec3 summary = summarize(token - position, last);
	if (OP == QUERIES_BACK && thread < 3) FloatsOut(p.paging.cache).at[summaryAt(token) + thread] = summary[thread];
	float sum = 0;
	for (uint first = token - position; first <= last; first += THREADS) {
		barrier();
		factors[thread] = weigh(token, min(first + thread, last), summary);
		barrier();
		for (uint i = 0; i < min(THREADS, last + 1 - first); i++) {
			uint key = min(first + i, last);
			sum += OP == FORWARD ? factors[i].x * valueOf(p.c, key, index[1] / p.step, d) : factors[i].y * valueOf(p.b, key, index[1] / p.step, d);
		}
	}
	if (thread < DIM) store(d, sum);
}

void overQueries(uint d) {
	uint key = index[0], tokens = size(p.shape[0]);
	vec2 sums = vec2(0);
	for (uint first = key; first < tokens; first += THREADS) {
		uint query = min(first + thread, tokens - 1), at = summaryAt(query);
		Floats summaries = Floats(p.paging.cache);
		vec2 own = vec2(0);
		if (query - key <= Words(p.paging.positions).at[query]) own = weigh(query, key, vec3(summaries.at[at], summaries.at[at + 1], summaries.at[at + 2]));
		barrier();
		factors[thread] = own;
		barrier();
		for (uint i = 0; i < min(THREADS, tokens - first); i++) {
			query = min(first + i, tokens - 1);
			if (factors[i].x != 0) sums += factors[i] * vec2(valueOf(p.d, query, index[1], d), valueOf(p.a, query, index[1], d));
		}
	}
	if (thread >= DIM) return;
	store(p.stride + d, sums.y);
	store(2 * p.stride + d, sums.x);
}

void main() {
	if (!locate(workgroup)) return;
	if (OP == KEYS_BACK) overQueries(min(thread, DIM - 1));
	else overKeys(min(thread, DIM - 1));
}
