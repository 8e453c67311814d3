// The paged cache. In a page, a head's keys lie [dim/8][slot][8], so that threads with a key each read
// neighbouring words, and its values [slot][dim].
const uint PAGE_TOKENS = 64, KEYS = 0, VALUES = 1, NOWHERE = ~0u;

struct Paging {
	Address cache, positions, tables, pages, faults;
	int entries, capacity;
	uint heads, dim; // dim is padded to 16
};

// The room for scales after a block is not used: the numbers are F16.
uint blockWords(Paging c) { return PAGE_TOKENS / 2 * c.dim + PAGE_TOKENS; }

// checkedPosition returns a token's position, or NOWHERE if its page table doesn't reach it.
uint checkedPosition(Paging c, uint token) {
	uint position = Words(c.positions).at[token], table = Words(c.tables).at[token];
	if (int(position | table) >= 0 && table + position / PAGE_TOKENS < size(c.entries)) return position;
	fail(c.faults, BAD_POSITION, position);
	return NOWHERE;
}

// blockOf returns the first word of a head's keys in the page at an entry of the tables, or NOWHERE.
uint blockOf(Paging c, uint entry, uint head) {
	// Callers keep the entry in range, but Mesa's software driver also loads for threads that have left a loop.
	uint page = Words(c.pages).at[min(entry, max(size(c.entries), 1) - 1)];
	if (page < size(c.capacity)) return (2 * page * c.heads + head) * blockWords(c);
	fail(c.faults, BAD_PAGE, page);
	return NOWHERE;
}

uint valuesOf(Paging c, uint block) { return block + c.heads * blockWords(c); }

// wordOf returns the word that holds value d of a key or value in a token's sequence, or NOWHERE.
uint wordOf(Paging c, uint token, uint position, uint kind, uint head, uint d) {
	if (position == NOWHERE) return NOWHERE;
	uint block = blockOf(c, Words(c.tables).at[token] + position / PAGE_TOKENS, head), slot = position % PAGE_TOKENS;
	if (block == NOWHERE) return NOWHERE;
	return kind == KEYS ? block + (d / 8 * PAGE_TOKENS + slot) * 4 + d % 8 / 2 : valuesOf(c, block) + (slot * c.dim + d) / 2;
}

// storePair writes values d and d+1 of a token's key or value.
void storePair(Paging c, uint token, uint kind, uint head, uint d, vec2 pair) {
	uint word = wordOf(c, token, checkedPosition(c, token), kind, head, d);
	if (word != NOWHERE) WordsOut(c.cache).at[word] = toHalves(pair);
}
