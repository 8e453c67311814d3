#version 460
// Attention for up to 32 queries on matrix units. A subgroup takes half of the queries, and half of
// a page's keys or of a head's values. Queries and weights are rounded to F16, like the cache.
#include "common.glsl"
#include "matrices.glsl"
#include "attention_tile.glsl"

const uint QUERIES = 32, DOWN = QUERIES / 2 / M, STEPS = DIM / K, KEYS_ACROSS = PAGE_TOKENS / 2 / N, VALUES_ACROSS = DIM / 2 / N;
// In the softmax, a query has LANES threads, each with OWN neighbouring keys.
const uint LANES = THREADS / QUERIES, OWN = PAGE_TOKENS / LANES;
// A run is 8 halves. The pitches keep rows out of one bank.
const uint RUNS = DIM / 8, PITCH = RUNS + 1, SCORE_PITCH = PAGE_TOKENS + 4, WEIGHT_PITCH = PAGE_TOKENS / 8 + 1;

shared uvec4 staged[PAGE_TOKENS * PITCH]; // in turn the queries, a page's keys, its values, and the results
shared uvec4 weights[QUERIES * WEIGHT_PITCH];
shared float scores[QUERIES * SCORE_PITCH], exchanged[THREADS];

Left queries[DOWN * STEPS];
Sums mixed[DOWN * VALUES_ACROSS];
float largest, total; // of the thread's query, and of its own weights

#define ownQuery (gl_SubgroupID / 2 * (QUERIES / 2))
#define side (gl_SubgroupID % 2)
#define query (thread / LANES)
#define lane (thread % LANES)

void loadQueries() {
	for (uint i = thread; i < QUERIES * RUNS; i += THREADS) {
		uint q = i / RUNS, run = i % RUNS;
		staged[q * PITCH + run] = halves(queryQuad(q, 8 * run), queryQuad(q, 8 * run + 4));
	}
	barrier();
	[[unroll]] for (uint i = 0; i < DOWN * STEPS; i++)
		coopMatLoad(queries[i], staged, (ownQuery + i / STEPS * M) * PITCH + i % STEPS * K / 8, PITCH, BY_ROWS);
}

void startSequence() {
	[[unroll]] for (uint i = 0; i < DOWN * VALUES_ACROSS; i++) mixed[i] = Sums(0);
	largest = LOWEST, total = 0;
}

void score(uint block) {
	for (uint i = thread; i < PAGE_TOKENS * RUNS; i += THREADS)
		staged[i % PAGE_TOKENS * PITCH + i / PAGE_TOKENS] = Words4(p.paging.cache).at[block / 4 + i];
	barrier();
	[[unroll]] for (uint i = 0; i < DOWN * KEYS_ACROSS; i++) {
		uint down = i / KEYS_ACROSS, key = side * (PAGE_TOKENS / 2) + i % KEYS_ACROSS * N;
		Sums sums = Sums(0);
		[[unroll]] for (uint step = 0; step < STEPS; step++) {
			Right keys;
			coopMatLoad(keys, staged, key * PITCH + step * K / 8, PITCH, BY_COLUMNS);
			sums = coopMatMulAdd(queries[down * STEPS + step], keys, sums);
		}
		coopMatStore(sums, scores, (ownQuery + down * M) * SCORE_PITCH + key, SCORE_PITCH, BY_ROWS);
	}
	barrier();
}

// weigh turns the scores into weights. In their place it leaves N copies of each query's factor for
// what it has mixed so far, since only a whole matrix can scale another's rows.
void weigh(uint firstKey) {
	float own[OWN], top = largest;
	[[unroll]] for (uint i = 0; i < OWN; i++) {
		own[i] = masked(p.scale * scores[query * SCORE_PITCH + lane * OWN + i], query, firstKey + lane * OWN + i);
		top = max(top, own[i]);
	}
	exchanged[thread] = top;
	barrier();
	[[unroll]] for (uint i = 0; i < LANES; i++) top = max(top, exchanged[query * LANES + i]);
	float factor = exp(largest - top);
	largest = top, total *= factor;
	for (uint i = lane; i < N; i += LANES) scores[query * SCORE_PITCH + i] = factor;
	[[unroll]] for (uint run = 0; run < OWN / 8; run++) {
		vec4 w[2];
		[[unroll]] for (uint i = 0; i < 8; i++) w[i / 4][i % 4] = weightOf(own[8 * run + i], top);
		weights[query * WEIGHT_PITCH + lane * (OWN / 8) + run] = halves(w[0], w[1]);
		total += dot(w[0] + w[1], vec4(1));
	}
	barrier();
}

void attend(uint block, uint firstKey, uint keys) {
	score(block);
	for (uint i = thread; i < PAGE_TOKENS * RUNS; i += THREADS)
		staged[i / RUNS * PITCH + i % RUNS] = i / RUNS < keys ? Words4(p.paging.cache).at[valuesOf(p.paging, block) / 4 + i] : uvec4(0);
	weigh(firstKey);
	[[unroll]] for (uint down = 0; down < DOWN; down++) {
		Sums factors;
		coopMatLoad(factors, scores, (ownQuery + down * M) * SCORE_PITCH, SCORE_PITCH, BY_ROWS);
		[[unroll]] for (uint i = 0; i < VALUES_ACROSS; i++) mixed[down * VALUES_ACROSS + i] = mixed[down * VALUES_ACROSS + i] * factors;
		for (uint key = 0; key < keys; key += K) {
			Left w;
			coopMatLoad(w, weights, (ownQuery + down * M) * WEIGHT_PITCH + key / 8, WEIGHT_PITCH, BY_ROWS);
			[[unroll]] for (uint i = 0; i < VALUES_ACROSS; i++) {
				Right values;
				coopMatLoad(values, staged, key * PITCH + (side * (DIM / 2) + i * N) / 8, PITCH, BY_ROWS);
				mixed[down * VALUES_ACROSS + i] = coopMatMulAdd(w, values, mixed[down * VALUES_ACROSS + i]);
			}
		}
	}
}

void write(uint first, uint end) {
	[[unroll]] for (uint i = 0; i < DOWN * VALUES_ACROSS; i++)
		coopMatStore(mixed[i], staged, ((ownQuery + i / VALUES_ACROSS * M) * DIM + side * (DIM / 2) + i % VALUES_ACROSS * N) / 4, DIM / 4, BY_ROWS);
	exchanged[thread] = total;
	barrier();
	float sum = 0;
	[[unroll]] for (uint i = 0; i < LANES; i++) sum += exchanged[query * LANES + i];
	for (uint d = 4 * lane; d < DIM; d += 4 * LANES) writeQuad(first, end, query, d, uintBitsToFloat(staged[(query * DIM + d) / 4]), largest, sum);
}
