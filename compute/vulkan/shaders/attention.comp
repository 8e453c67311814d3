#version 460
// Attention in F32.
#include "common.glsl"
#include "attention_tile.glsl"

const uint QUERIES = TOKENS * HEADS, QUADS = DIM / 4;

// For scores, a thread takes one key and every SIDES-th query.
const uint SIDES = THREADS / PAGE_TOKENS, SCORED = (QUERIES + SIDES - 1) / SIDES;
// For values, a team has a thread for each quad. Teams share out the keys of one token, or the queries of many.
const uint TEAMS = THREADS / QUADS, KEY_TEAMS = TOKENS == 1 ? TEAMS : 1, QUERY_TEAMS = TEAMS / KEY_TEAMS;
const uint MIXED = (QUERIES + QUERY_TEAMS - 1) / QUERY_TEAMS;
const uint PITCH = PAGE_TOKENS + 1, GATHERED = KEY_TEAMS > 1 ? THREADS : 1;

shared vec4 queries[QUERIES * QUADS], gathered[GATHERED];
shared float weights[QUERIES * PITCH], largest[QUERIES], rescale[QUERIES], gatheredTotals[KEY_TEAMS];

vec4 mixed[MIXED];
float totals[MIXED];

#define team (thread / QUADS)
uint scoredQuery(uint i) { return min(thread / PAGE_TOKENS + i * SIDES, QUERIES - 1); }
bool ownsScore(uint i) { return thread / PAGE_TOKENS + i * SIDES < QUERIES; }
uint mixedQuery(uint i) { return team / KEY_TEAMS * MIXED + i; }

void loadQueries() {
	for (uint i = thread; i < QUERIES * QUADS; i += THREADS) queries[i] = queryQuad(i / QUADS, i % QUADS * 4) * p.scale;
}

void startSequence() {
	[[unroll]] for (uint i = 0; i < MIXED; i++) mixed[i] = vec4(0), totals[i] = 0;
	if (thread < QUERIES) largest[thread] = LOWEST;
	barrier();
}

// weigh leaves each query's weights for a page's keys, and the factor for what it has mixed so far.
void weigh(uint block, uint firstKey) {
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
		scores[i] = masked(scores[i], scoredQuery(i), firstKey + slot);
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
		if (ownsScore(i)) weights[scoredQuery(i) * PITCH + slot] = weightOf(scores[i], largest[scoredQuery(i)]);
	}
	barrier();
}

void attend(uint block, uint firstKey, uint keys) {
	weigh(block, firstKey);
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
}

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
		if (team % KEY_TEAMS == 0) writeQuad(first, end, mixedQuery(i), thread % QUADS * 4, y, largest[min(mixedQuery(i), QUERIES - 1)], total);
	}
}
