#version 460
// Attention with an online softmax, a page at a time. A workgroup takes TOKENS tokens, HEADS query
// heads that share a cached head, and one split of the pages.
#include "common.glsl"
#include "attention.glsl"

layout(constant_id = 1) const uint DIM = 64; // padded
layout(constant_id = 2) const uint TOKENS = 1;
layout(constant_id = 3) const uint HEADS = 1;
const uint QUERIES = TOKENS * HEADS, QUADS = DIM / 4;

// For scores, a thread takes one key and every SIDES-th query.
const uint SIDES = THREADS / PAGE_TOKENS, SCORED = (QUERIES + SIDES - 1) / SIDES;
// For values, a team has a thread for each quad. Teams share out the keys of one token, or the queries of many.
const uint TEAMS = THREADS / QUADS, KEY_TEAMS = TOKENS == 1 ? TEAMS : 1, QUERY_TEAMS = TEAMS / KEY_TEAMS;
const uint MIXED = (QUERIES + QUERY_TEAMS - 1) / QUERY_TEAMS;
const uint PITCH = PAGE_TOKENS + 1, GATHERED = KEY_TEAMS > 1 ? THREADS : 1;

shared vec4 queries[QUERIES * QUADS], gathered[GATHERED];
shared float weights[QUERIES * PITCH], largest[QUERIES], rescale[QUERIES], gatheredTotals[KEY_TEAMS];
shared uint positions[TOKENS], tables[TOKENS];

uint firstToken, firstHead, split;
vec4 mixed[MIXED];
float totals[MIXED];

#define team (thread / QUADS)
uint scoredQuery(uint i) { return min(thread / PAGE_TOKENS + i * SIDES, QUERIES - 1); }
bool ownsScore(uint i) { return thread / PAGE_TOKENS + i * SIDES < QUERIES; }
uint mixedQuery(uint i) { return team / KEY_TEAMS * MIXED + i; }

void loadQueries(uint count) {
	if (thread < count) {
		positions[thread] = checkedPosition(p.paging, firstToken + thread);
		tables[thread] = Words(p.paging.tables).at[firstToken + thread];
	}
	for (uint i = thread; i < QUERIES * QUADS; i += THREADS) {
		uint q = i / QUADS, d = i % QUADS * 4;
		uint start = (firstToken + min(q / HEADS, count - 1)) * p.tokenStride + (firstHead + q % HEADS) * p.headStride;
		vec4 x;
		[[unroll]] for (uint j = 0; j < 4; j++) x[j] = d + j < p.headDim ? Floats(p.queries).at[start + d + j] : 0;
		queries[i] = x * p.scale;
	}
	barrier();
}

// weigh leaves each query's weights for a page's keys, and the factor for what it has mixed so far.
void weigh(uint block, uint firstKey, uint count) {
	uint slot = thread % PAGE_TOKENS;
	float scores[SCORED];
	[[unroll]] for (uint i = 0; i < SCORED; i++) scores[i] = 0;
	for (uint d = 0; d < DIM / 8; d++) {
		uvec4 key = Words4(p.paging.cache).at[block / 4 + d * PAGE_TOKENS + slot];
		vec4 low = fromHalves(key.xy), high = fromHalves(key.zw);
		[[unroll]] for (uint i = 0; i < SCORED; i++) {
			uint at = scoredQuery(i) * QUADS + 2 * d;
			scores[i] += dot(low, queries[at]) + dot(high, queries[at + 1]);
		}
	}
	[[unroll]] for (uint i = 0; i < SCORED; i++) {
		if (int(firstKey + slot) > int(positions[min(scoredQuery(i) / HEADS, count - 1)])) scores[i] = LOWEST; // it may have been NaN
		if (ownsScore(i)) weights[scoredQuery(i) * PITCH + slot] = scores[i];
	}
	barrier();
	if (thread < QUERIES) {
		float top = largest[thread];
		for (uint key = 0; key < PAGE_TOKENS; key++) top = max(top, weights[thread * PITCH + key]);
		rescale[thread] = exp(largest[thread] - top), largest[thread] = top;
	}
	barrier();
	[[unroll]] for (uint i = 0; i < SCORED; i++) {
		if (ownsScore(i)) weights[scoredQuery(i) * PITCH + slot] = scores[i] == LOWEST ? 0 : exp(scores[i] - largest[scoredQuery(i)]);
	}
	barrier();
}

// mixValues reads only the page's first keys: past the sequence's end, it may hold NaN.
void mixValues(uint block, uint keys) {
	[[unroll]] for (uint i = 0; i < MIXED; i++) {
		float factor = rescale[min(mixedQuery(i), QUERIES - 1)];
		mixed[i] *= factor, totals[i] *= factor;
	}
	for (uint key = team % KEY_TEAMS; key < keys; key += KEY_TEAMS) {
		vec4 value = fromHalves(Words2(p.paging.cache).at[valuesOf(p.paging, block) / 2 + key * QUADS + thread % QUADS]);
		[[unroll]] for (uint i = 0; i < MIXED; i++) {
			float weight = weights[min(mixedQuery(i), QUERIES - 1) * PITCH + key];
			mixed[i] += weight * value, totals[i] += weight;
		}
	}
	barrier();
}

// write gives the results of tokens first to end.
void write(uint first, uint end) {
	[[unroll]] for (uint i = 0; i < MIXED; i++) {
		vec4 y = mixed[i];
		float total = totals[i];
		if (KEY_TEAMS > 1) {
			gathered[thread] = y;
			if (thread % QUADS == 0 && team < TEAMS) gatheredTotals[team] = total;
			barrier();
			if (team == 0) {
				for (uint other = 1; other < KEY_TEAMS; other++) y += gathered[other * QUADS + thread], total += gatheredTotals[other];
			}
			barrier();
		}
		uint q = mixedQuery(i), d = thread % QUADS * 4;
		if (team % KEY_TEAMS != 0 || q < first * HEADS || q >= end * HEADS) continue;
		uint query = (firstToken + q / HEADS) * p.heads + firstHead + q % HEADS;
		FloatsOut to = FloatsOut(p.splits > 1 ? p.partials : p.result);
		uint start = p.splits > 1 ? partialOf(query, split) : query * p.headDim;
		if (p.splits == 1) y /= total;
		else if (d == 0) to.at[start + p.headDim] = largest[q], to.at[start + p.headDim + 1] = total;
		[[unroll]] for (uint j = 0; j < 4; j++) {
			if (d + j < p.headDim) to.at[start + d + j] = y[j];
		}
	}
	barrier();
}

void main() {
	uint id = workgroup / p.splits;
	split = workgroup % p.splits, firstHead = id % (p.heads / HEADS) * HEADS, firstToken = id / (p.heads / HEADS) * TOKENS;
	if (firstToken >= size(p.tokens)) return;
	uint count = min(TOKENS, size(p.tokens) - firstToken), cachedHead = firstHead / (p.heads / p.paging.heads);
	loadQueries(count);

	// Each run of tokens from one sequence has a pass of its own.
	for (uint first = 0, end = 0; first < count; first = end) {
		int last = -1;
		for (; end < count && tables[end] == tables[first]; end++) last = max(last, int(positions[end]));
		uint keys = uint(last) + 1, pages = (keys + PAGE_TOKENS - 1) / PAGE_TOKENS, share = (pages + p.splits - 1) / p.splits;
		[[unroll]] for (uint i = 0; i < MIXED; i++) mixed[i] = vec4(0), totals[i] = 0;
		if (thread < QUERIES) largest[thread] = LOWEST;
		barrier();
		for (uint page = split * share; page < min(pages, (split + 1) * share); page++) {
			uint block = blockOf(p.paging, tables[first] + page, cachedHead);
			if (block == NOWHERE) continue;
			weigh(block, page * PAGE_TOKENS, count);
			mixValues(block, min(PAGE_TOKENS, keys - page * PAGE_TOKENS));
		}
		write(first, end);
	}
}
