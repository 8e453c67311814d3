#version 460
// The ops that give each value of the result a thread.
#include "common.glsl"
#include "strided.glsl"
#include "activation.glsl"
#include "angle.glsl"

// Ops 1 to 3 are the activations.
const uint ADD = 4, SUB = 5, MUL = 6, DIV = 7, SCALE = 8, SWIGLU = 9, ROTATE = 10, ROTATIONS = 11, CAUSAL_MASK = 12,
	IM2COL = 13, CACHED_KEYS = 14, CACHED_VALUES = 15, STORE_KV = 16;

// partner returns the other value of d's pair, which is p.step away, or d if it is in none.
uint partner(uint d) { return p.step == 1 ? d ^ 1 : d < p.step ? d + p.step : d < 2 * p.step ? d - p.step : d; }

// rotation has the index [token, cosine or sine, d]. a is the positions, and b the frequencies.
float rotation() {
	uint pair = p.step == 1 ? index[2] / 2 : min(index[2], partner(index[2]));
	vec2 turn = pair < size(p.extent) ? p.factor * cosSin(float(int(loadWord(p.a))) * load(p.b, pair)) : vec2(1, 0);
	return index[1] == 0 ? turn.x : index[2] < partner(index[2]) ? -turn.y : turn.y;
}

// cached has the index [token, head, position, d].
float cached(uint kind) {
	uint last = checkedPosition(p.paging, index[0]);
	if (last == NOWHERE || index[2] > last) return 0;
	uint word = wordOf(p.paging, index[0], index[2], kind, index[1], index[3]);
	return word == NOWHERE ? 0 : unpackHalf2x16(Words(p.paging.cache).at[word])[index[3] % 2];
}

// storeKV has the index [kind, token, head, pair]. It fills a head's padding with zeros.
void storeKV() {
	vec2 pair = vec2(0);
	[[unroll]] for (uint i = 0; i < 2; i++) {
		uint d = 2 * index[3] + i;
		if (d < size(p.extent)) pair[i] = index[0] == KEYS ? load(p.a, d) : load(p.b, d);
	}
	storePair(p.paging, index[1], index[0], index[2], 2 * index[3], pair);
}

float value() {
	switch (OP) {
	case ADD: return load(p.a, 0) + load(p.b, 0);
	case SUB: return load(p.a, 0) - load(p.b, 0);
	case MUL: return load(p.a, 0) * load(p.b, 0);
	case DIV: return load(p.a, 0) / load(p.b, 0);
	case SCALE: return load(p.a, 0) * p.factor;
	case SWIGLU: return activate(SILU, load(p.a, 0)) * load(p.b, 0);
	case ROTATE: return load(p.a, 0) * load(p.b, 0) + load(p.a, partner(index[2]) - index[2]) * load(p.b, p.stride);
	case ROTATIONS: return rotation();
	case CAUSAL_MASK: return int(index[3]) <= int(loadWord(p.a)) && (p.step == 0 || loadWord(p.a) - index[3] < p.step) ? 0 : uintBitsToFloat(0xff800000);
	case CACHED_KEYS: return cached(KEYS);
	case CACHED_VALUES: return cached(VALUES);
	case IM2COL:
		uint row = index[0] * p.step + index[2] - size(p.shape[2]) / 2; // wraps before the first
		return row < size(p.extent) ? load(p.a, row * p.stride) : 0;
	}
	return activate(OP, load(p.a, 0));
}

void main() {
	if (!locate(workgroup * THREADS + thread)) return;
	if (OP == STORE_KV) storeKV();
	else store(0, value());
}
