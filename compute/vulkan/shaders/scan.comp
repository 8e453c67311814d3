#version 460
// The ops on a recurrent state. A thread keeps one column of it in registers, through all of a sequence's tokens.
// A part is THREADS channels of a convolution, or a head of the delta rule.
#include "common.glsl"
#include "reduce.glsl"

const uint CONV = 0, DELTA = 1;
layout(constant_id = 2) const uint OP = CONV;
layout(constant_id = 3) const uint DEPTH = 1; // the rows of the state

layout(std430, binding = 0) uniform Parameters {
	Address state, reads, writes, faults, result, operands[6];
	uint tokenStrides[6], headStrides[6];
	int tokens, slots;
	uint slotSize, parts, columns, keyHeads;
	float epsilon;
} p;

shared float query[DEPTH], key[DEPTH];
float state[DEPTH];

float operand(uint which, uint token, uint head, uint i) {
	return Floats(p.operands[which]).at[token * p.tokenStrides[which] + head * p.headStrides[which] + i];
}

// Mesa's software driver also loads for threads that have left a loop, so the token is kept in range.
uint slotOf(Address slots, uint token) { return Words(slots).at[min(token, size(p.tokens) - 1)]; }
bool continues(uint token) { return token > 0 && token < size(p.tokens) && slotOf(p.reads, token) == slotOf(p.writes, token - 1); }

float convolve(uint token, uint channel) {
	float x = operand(0, token, 0, channel), sum = x * operand(1, DEPTH, 0, channel);
	[[unroll]] for (uint i = 0; i < DEPTH; i++) {
		sum += state[i] * operand(1, i, 0, channel);
		state[i] = i + 1 < DEPTH ? state[min(i + 1, DEPTH - 1)] : x;
	}
	return sum;
}

float applyDelta(uint token, uint head, uint column) {
	vec2 squares = vec2(0);
	barrier();
	for (uint i = thread; i < DEPTH; i += THREADS) {
		vec2 own = vec2(operand(0, token, head % p.keyHeads, i), operand(1, token, head % p.keyHeads, i));
		query[i] = own.x, key[i] = own.y, squares += own * own;
	}
	float queryScale = inversesqrt(DEPTH * (reduce(squares.x, false) + p.epsilon)), keyScale = inversesqrt(reduce(squares.y, false) + p.epsilon);
	float step = operand(3, token, 0, head), recalled = 0, answer = 0;
	float decay = exp(operand(5, 0, 0, head) * (max(step, 0) + log(1 + exp(-abs(step)))));
	[[unroll]] for (uint i = 0; i < DEPTH; i++) recalled += key[i] * state[i];
	float change = keyScale * (operand(2, token, head, column) - decay * keyScale * recalled) / (1 + exp(min(-operand(4, token, 0, head), 80)));
	[[unroll]] for (uint i = 0; i < DEPTH; i++) {
		state[i] = decay * state[i] + key[i] * change;
		answer += query[i] * state[i];
	}
	return answer * queryScale;
}

void main() {
	uint token = workgroup / p.parts, part = workgroup % p.parts;
	if (token >= size(p.tokens) || continues(token)) return;
	uint own = OP == CONV ? part * THREADS + thread : thread, column = min(own, p.columns - 1), head = OP == CONV ? 0 : part;
	uint start = head * DEPTH * p.columns + column, slot = slotOf(p.reads, token);
	if (slot != ~0u && slot >= size(p.slots)) {
		fail(p.faults, BAD_INDEX, slot);
		return;
	}
	[[unroll]] for (uint i = 0; i < DEPTH; i++) state[i] = slot == ~0u ? 0 : Floats(p.state).at[slot * p.slotSize + start + i * p.columns];
	for (bool more = true; more; token++) {
		uint at = min(token, size(p.tokens) - 1);
		slot = slotOf(p.writes, at), more = continues(at + 1);
		if (slot >= size(p.slots)) {
			fail(p.faults, BAD_INDEX, slot);
			return;
		}
		float result = OP == CONV ? convolve(at, column) : applyDelta(at, head, column);
		if (own == column) { // after a continue, threads need not meet again for the next token's barriers
			FloatsOut(p.result).at[(OP == CONV ? at : at * p.parts + head) * p.columns + column] = result;
			if (!more || slotOf(p.writes, at + 1) != slot) {
				[[unroll]] for (uint i = 0; i < DEPTH; i++) FloatsOut(p.state).at[slot * p.slotSize + start + i * p.columns] = state[i];
			}
		}
	}
}
