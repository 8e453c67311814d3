#version 460
// The ops that write any float type, or I32. A thread takes a value.
#include "common.glsl"
#include "strided.glsl"

const uint CONVERT = 0, ADAMW = 1;
const uint F32 = 0, F16 = 1, I32 = 26, BF16 = 30;
layout(constant_id = 4) const uint RESULT_TYPE = 0;
layout(constant_id = 5) const uint A_TYPE = 0;

layout(buffer_reference, std430, buffer_reference_align = 4) buffer SharedWords { uint at[]; };

float loadAs(uint type, Operand o) {
	if (type == F32) return load(o, 0);
	if (type == I32) return float(int(loadWord(o)));
	uint i = offsetIn(o), bits = Words(o.address).at[i / 2] >> i % 2 * 16;
	return type == F16 ? unpackHalf2x16(bits).x : uintBitsToFloat(bits << 16);
}

// storeResult changes half a word atomically, since another thread may have the other half.
void storeResult(float x) {
	uint i = offsetIn(p.result), bits = floatBitsToUint(x);
	bool isNaN = (bits & 0x7fffffff) > INFINITY;
	if (RESULT_TYPE == I32) bits = isNaN ? 0 : x >= 2147483648.0 ? 0x7fffffff : uint(int(max(x, -2147483648.0)));
	if (RESULT_TYPE == F32 || RESULT_TYPE == I32) {
		WordsOut(p.result.address).at[i] = bits;
		return;
	}
	if (RESULT_TYPE == F16) bits = !isNaN && abs(x) >= 65520 ? bits >> 16 & 0x8000 | 0x7c00 : toHalves(vec2(x, 0));
	else bits = isNaN ? bits >> 16 | 0x40 : bits + 0x7fff + (bits >> 16 & 1) >> 16;
	atomicAnd(SharedWords(p.result.address).at[i / 2], ~(0xffffu << i % 2 * 16));
	atomicOr(SharedWords(p.result.address).at[i / 2], bits << i % 2 * 16);
}

// The places in compute.AdamW's factors.
const uint SKIP = 0, GRADIENT_FACTOR = 1, MEAN_RATE = 2, SQUARE_RATE = 3, KEPT_BEFORE = 4, STEP_SIZE = 5, ROOT_FACTOR = 6, EPSILON = 7, DECAY_AFTER = 8;

float approach(Operand moment, float goal, float rate) {
	float x = load(moment, 0);
	x += (goal - x) * rate;
	FloatsOut(moment.address).at[offsetIn(moment)] = x;
	return x;
}

// adamW has the gradient in a, the moments in b and c, and the factors in d.
void adamW() {
	Floats f = Floats(p.d.address);
	if (Words(p.d.address).at[SKIP] << 1 != 0) return;
	float g = loadAs(A_TYPE, p.a) * f.at[GRADIENT_FACTOR];
	float m = approach(p.b, g, f.at[MEAN_RATE]), v = approach(p.c, g * g, f.at[SQUARE_RATE]);
	float change = m / (sqrt(v) * f.at[ROOT_FACTOR] + f.at[EPSILON]) * f.at[STEP_SIZE];
	float w = loadAs(RESULT_TYPE, p.result) * f.at[KEPT_BEFORE] - change;
	storeResult(w - w * f.at[DECAY_AFTER]);
}

void main() {
	if (!locate(workgroup * THREADS + thread)) return;
	if (OP == ADAMW) adamW();
	else if (A_TYPE == RESULT_TYPE) WordsOut(p.result.address).at[offsetIn(p.result)] = loadWord(p.a);
	else storeResult(loadAs(A_TYPE, p.a));
}
