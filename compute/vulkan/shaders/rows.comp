#version 460
// The ops over the last axis of a, which is p.extent long. A workgroup takes a row.
#include "common.glsl"
#include "reduce.glsl"
#include "strided.glsl"

const uint RMS_NORM = 0, LAYER_NORM = 1, SOFTMAX = 2, HALVE = 3;
layout(constant_id = 4) const uint FACTORS = 0; // of a norm: a weight in b, and then a bias in c

void norm(uint count) {
	vec2 m = moments(p.a.address, offsetIn(p.a), count, OP == LAYER_NORM, p.factor);
	for (uint i = thread; i < count; i += THREADS) {
		float y = (load(p.a, i) - m.x) * m.y;
		if (FACTORS > 0) y *= load(p.b, i);
		if (FACTORS > 1) y += load(p.c, i);
		store(i, y);
	}
}

void softmax(uint count) {
	float largest = -3.4e38, total = 0;
	for (uint i = thread; i < count; i += THREADS) largest = max(largest, load(p.a, i));
	largest = reduce(largest, true);
	for (uint i = thread; i < count; i += THREADS) total += exp(load(p.a, i) - largest);
	total = reduce(total, false);
	for (uint i = thread; i < count; i += THREADS) store(i, exp(load(p.a, i) - largest) / total);
}

// halve rounds a row to F16 for the matrix units. A power of two, which goes to b, first brings
// its largest value near 2^14, so that none overflows and small ones keep their bits.
void halve(uint count) {
	float largest = 0;
	for (uint i = thread; i < count; i += THREADS) largest = max(largest, abs(load(p.a, i)));
	uint exponent = clamp(floatBitsToUint(reduce(largest, true)) >> 23, 32, 254) - 14;
	float inverse = uintBitsToFloat(254 - exponent << 23);
	for (uint i = thread; i < count / 2; i += THREADS)
		WordsOut(p.result.address).at[offsetIn(p.result) + i] = toHalves(inverse * vec2(load(p.a, 2 * i), load(p.a, 2 * i + 1)));
	if (thread == 0) WordsOut(p.b.address).at[offsetIn(p.b)] = exponent << 23;
}

void main() {
	if (!locate(workgroup)) return;
	if (OP == SOFTMAX) softmax(size(p.extent));
	else if (OP == HALVE) halve(size(p.extent));
	else norm(size(p.extent));
}
