#version 460
// The elementwise ops that inference doesn't use. A thread takes a value of a, and of b if there is one.
#include "common.glsl"
#include "strided.glsl"
#include "activation.glsl"
#include "angle.glsl"

const uint ABS = 0, SQRT = 1, LOG = 2, EXP = 3, SIN = 4, COS = 5, CLAMP = 6, WHERE_POSITIVE = 7, NOT_FINITE = 8, TANH = 9,
	SIGMOID = 10, RELU = 11, LEAKY_RELU = 12, GELU_QUICK = 13, SILU_BACK = 14, GELU_TANH_BACK = 15, GELU_BACK = 16, RANGE = 17;

float sigmoid(float x) { return 1 / (1 + exp(min(-x, 80))); }

// accurateTanh takes the series where 1 - 2/(e^2x + 1) would cancel, as a device's own may.
float accurateTanh(float x) {
	float xx = x * x;
	if (xx >= 0.25) return sign(x) * (1 - 2 * sigmoid(-2 * abs(x)));
	return x + x * xx * (-1.0 / 3 + xx * (2.0 / 15 + xx * (-17.0 / 315 + xx * (62.0 / 2835 + xx * (-1382.0 / 155925 + xx * (21844.0 / 6081075))))));
}

// gatedSlope is the derivative of x·sigmoid(u), given u and x·u′.
float gatedSlope(float u, float growth) {
	float s = sigmoid(u);
	return s * (1 + growth * (1 - s));
}

// slope limits x to where the derivative has stopped changing, so that no infinity meets a zero.
float slope(float x) {
	x = clamp(x, -60, 60);
	if (OP == SILU_BACK) return gatedSlope(x, x);
	if (OP == GELU_BACK) return (x < 0 ? normalTail(x) : 1 - normalTail(x)) + x * 0.3989422804 * exp(-x * x / 2);
	return gatedSlope(1.5957691216 * (x + 0.044715 * x * x * x), 1.5957691216 * (x + 3 * 0.044715 * x * x * x));
}

// value compares bits where NaN matters, since a driver may assume that there is none.
float value(float x) {
	uint magnitude = floatBitsToUint(x) & 0x7fffffff;
	bool isNaN = magnitude > INFINITY;
	switch (OP) {
	case ABS: return abs(x);
	case SQRT: return sqrt(x);
	case LOG: return log(x);
	case EXP: return exp(x);
	case SIN: return magnitude >= INFINITY ? uintBitsToFloat(NAN) : cosSin(x).y;
	case COS: return magnitude >= INFINITY ? uintBitsToFloat(NAN) : cosSin(x).x;
	case WHERE_POSITIVE: return floatBitsToInt(load(p.b, 0)) > 0 ? x : 0;
	case NOT_FINITE: return magnitude >= INFINITY ? 1 : 0;
	case LEAKY_RELU: return x > 0 ? x : x * load(p.b, 0);
	case GELU_QUICK: return x * sigmoid(1.702 * x);
	case CLAMP: return isNaN ? x : min(max(x, p.low), p.high);
	case TANH: return isNaN ? x : accurateTanh(x);
	case SIGMOID: return isNaN ? x : sigmoid(x);
	case RELU: return isNaN ? x : max(x, 0);
	}
	return isNaN ? x : slope(x) * load(p.b, 0);
}

void main() {
	if (!locate(workgroup * THREADS + thread)) return;
	if (OP == RANGE) store(0, RANK == 0 ? p.low : p.low + float(index[0]) * p.factor);
	else store(0, value(load(p.a, 0)));
}
