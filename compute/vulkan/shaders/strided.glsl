// The parameters of the shaders that walk an index space over strided operands.
#include "paging.glsl"

layout(constant_id = 2) const uint RANK = 1;
layout(constant_id = 3) const uint OP = 0;

struct Operand {
	Address address;
	uint start, strides[5]; // in values, or in blocks
};

layout(std430, binding = 0) uniform Parameters {
	Operand result, a, b, c, d;
	Paging paging;
	int shape[5];
	int extent; // a size that the op needs beside its shape
	uint stride, step;
	float factor, low, high;
	int numbers[10]; // as the op needs
} p;

uint index[5];

// locate sets the index to an item's, and reports whether the item is inside the shape.
bool locate(uint item) {
	[[unroll]] for (uint i = 1; i <= RANK; i++) {
		uint count = size(p.shape[RANK - i]);
		index[RANK - i] = item % count;
		item /= count;
	}
	return item == 0;
}

uint offsetIn(Operand o) {
	uint offset = o.start;
	[[unroll]] for (uint axis = 0; axis < RANK; axis++) offset += index[axis] * o.strides[axis];
	return offset;
}

float load(Operand o, uint further) { return Floats(o.address).at[offsetIn(o) + further]; }
uint loadWord(Operand o) { return Words(o.address).at[offsetIn(o)]; }
void store(uint further, float x) { FloatsOut(p.result.address).at[offsetIn(p.result) + further] = x; }
