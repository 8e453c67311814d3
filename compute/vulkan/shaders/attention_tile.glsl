// Attention with an online softmax, a page at a time. A workgroup takes TOKENS tokens, HEADS query
// heads that share a cached head, and one split of the pages. The includer defines the four steps.
#include "attention.glsl"

layout(constant_id = 1) const uint DIM = 64; // padded
layout(constant_id = 2) const uint TOKENS = 1;
layout(constant_id = 3) const uint HEADS = 1;

shared uint positions[TOKENS], tables[TOKENS];
uint firstToken, count, firstHead, split;

// queryQuad returns values d to d+3 of one of the tile's queries. Past the last token it repeats that.
vec4 queryQuad(uint q, uint d) {
	uint start = (firstToken + min(q / HEADS, count - 1)) * p.tokenStride + (firstHead + q % HEADS) * p.headStride;
	vec4 x;
	[[unroll]] for (uint j = 0; j < 4; j++) x[j] = d + j < p.headDim ? Floats(p.queries).at[start + d + j] : 0;
	return x;
}

// masked returns LOWEST for a key that a query doesn't see, whose score may be NaN.
float masked(float score, uint q, uint key) {
	int back = int(positions[min(q / HEADS, count - 1)]) - int(key);
	return back < 0 || back >= int(p.reach) ? LOWEST : score;
}
float weightOf(float score, float largest) { return score == LOWEST ? 0 : exp(score - largest); }

// writeQuad gives values d to d+3 of a query's result, if it is one of tokens first to end.
void writeQuad(uint first, uint end, uint q, uint d, vec4 mixed, float largest, float total) {
	if (q < first * HEADS || q >= end * HEADS) return;
	uint query = (firstToken + q / HEADS) * p.heads + firstHead + q % HEADS;
	FloatsOut to = FloatsOut(p.splits > 1 ? p.partials : p.result);
	uint start = p.splits > 1 ? partialOf(query, split) : query * p.headDim;
	if (p.splits == 1) mixed /= total;
	else if (d == 0) to.at[start + p.headDim] = largest, to.at[start + p.headDim + 1] = total;
	[[unroll]] for (uint j = 0; j < 4; j++) {
		if (d + j < p.headDim) to.at[start + d + j] = mixed[j];
	}
}

void loadQueries();
void startSequence();
// attend may use only the page's first keys: past the sequence's end, it may hold NaN.
void attend(uint block, uint firstKey, uint keys);
void write(uint first, uint end);

void main() {
	uint id = workgroup / p.splits;
	split = workgroup % p.splits, firstHead = id % (p.heads / HEADS) * HEADS, firstToken = id / (p.heads / HEADS) * TOKENS;
	if (firstToken >= size(p.tokens)) return;
	count = min(TOKENS, size(p.tokens) - firstToken);
	if (thread < count) {
		positions[thread] = checkedPosition(p.paging, firstToken + thread);
		tables[thread] = Words(p.paging.tables).at[firstToken + thread];
	}
	loadQueries();
	barrier();

	// Each run of tokens from one sequence has a pass of its own.
	for (uint first = 0, end = 0; first < count; first = end) {
		int last = -1, earliest = int(positions[first]);
		for (; end < count && tables[end] == tables[first]; end++) last = max(last, int(positions[end])), earliest = min(earliest, int(positions[end]));
		uint keys = uint(last) + 1, pages = (keys + PAGE_TOKENS - 1) / PAGE_TOKENS;
		uint skipped = uint(max(0, earliest + 1 - int(p.reach))) / PAGE_TOKENS, share = (pages - skipped + p.splits - 1) / p.splits;
		startSequence();
		for (uint page = skipped + split * share; page < min(pages, skipped + (split + 1) * share); page++) {
			uint block = blockOf(p.paging, tables[first] + page, firstHead / (p.heads / p.paging.heads));
			if (block == NOWHERE) continue;
			attend(block, page * PAGE_TOKENS, min(PAGE_TOKENS, keys - page * PAGE_TOKENS));
			barrier();
		}
		write(first, end);
		barrier();
	}
}
