#version 460
// The ops that put values in other places. Each place is written by one thread, so none needs an atomic sum.
#include "common.glsl"
#include "strided.glsl"
#include "rank.glsl"

const uint CONCAT = 0, ACC = 1, DIAG_MASK = 2, SET_ROWS = 3, ADD_ROWS = 4, IM2COL = 5, COL2IM = 6, SUM = 7, MAX = 8, MAX_BACK = 9, SORT = 10;
const uint LAST = RANK > 0 ? RANK - 1 : 0;

// place has b's offsets in the first numbers, and its shape after them.
void place() {
	bool inside = true;
	uint source = 0;
	[[unroll]] for (uint axis = 0; axis < RANK; axis++) {
		uint own = index[axis] - p.numbers[axis];
		inside = inside && own < size(p.numbers[5 + axis]);
		source += own * p.b.strides[axis];
	}
	uint second = Words(p.b.address).at[inside ? source : 0], first = Words(p.a.address).at[OP == CONCAT && inside ? 0 : offsetIn(p.a)];
	if (OP == ACC && inside) store(0, uintBitsToFloat(first) + uintBitsToFloat(second));
	else WordsOut(p.result.address).at[offsetIn(p.result)] = inside ? second : first;
}

// scatter has the index of a value in the rows, b. Of equal indices in c, the last one's thread writes. The result has a's values already.
void scatter() {
	uint row = loadWord(p.c), count = size(p.shape[0]);
	if (row >= size(p.extent)) {
		fail(p.paging.faults, BAD_INDEX, row);
		return;
	}
	float sum = load(p.a, row * p.step);
	bool isLast = true;
	for (uint i = OP == ADD_ROWS ? 0 : index[0]; i < count; i++) {
		if (Words(p.c.address).at[min(i, count - 1)] != row) continue;
		isLast = i <= index[0];
		if (OP == ADD_ROWS) sum += load(p.b, (i - index[0]) * p.b.strides[0]);
	}
	if (isLast) store(row * p.stride, OP == ADD_ROWS ? sum : load(p.b, 0));
}

// pair returns, for the height and the width: the window's size, stride, padding and dilation, and then a's size.
ivec2 pair(uint i) { return ivec2(p.numbers[2 * i], p.numbers[2 * i + 1]); }

bool within(ivec2 at, ivec2 limit) { return all(lessThan(uvec2(at), uvec2(limit))); }

// im2col has the index [image, down, across, tap, channel].
float im2col() {
	ivec2 tap = ivec2(index[3] / pair(0).y, index[3] % pair(0).y), pixel = ivec2(index[1], index[2]) * pair(1) - pair(2) + tap * pair(3);
	bool inside = within(pixel, pair(4));
	float x = Floats(p.a.address).at[inside ? index[0] * p.a.strides[0] + pixel.x * p.a.strides[1] + pixel.y * p.a.strides[2] + index[4] : 0];
	return inside ? x : p.low;
}

// col2im has the index [image, y, x, channel].
float col2im() {
	float sum = 0;
	for (int tap = 0; tap < pair(0).x * pair(0).y; tap++) {
		ivec2 reach = ivec2(index[1], index[2]) + pair(2) - ivec2(tap / pair(0).y, tap % pair(0).y) * pair(3), place = max(reach, 0) / pair(1);
		bool inside = place * pair(1) == reach && within(place, pair(4));
		float x = Floats(p.a.address).at[inside ? index[0] * p.a.strides[0] + place.x * p.a.strides[1] + place.y * p.a.strides[2] + tap * p.a.strides[3] + index[3] : 0];
		if (inside) sum += x;
	}
	return sum;
}

// reduceAlone is for a short axis, whose values are p.stride apart.
float reduceAlone() {
	float total = OP == SUM ? 0 : -uintBitsToFloat(INFINITY);
	for (uint i = 0; i < size(p.extent); i++) total = OP == SUM ? total + load(p.a, i * p.stride) : max(total, load(p.a, i * p.stride));
	return total;
}

// maxBack has the largest values in b, their gradients in c, and the axis in p.step.
float maxBack() {
	float largest = load(p.b, 0);
	bool takes = load(p.a, 0) == largest;
	for (uint back = index[p.step]; takes && back > 0; back--) takes = load(p.a, -back * p.stride) != largest;
	return takes ? load(p.c, 0) : 0;
}

// sort counts the values of a row that come before this one. p.step flips the order.
void sort() {
	uint own = rankOf(loadWord(p.a)) ^ p.step, start = offsetIn(p.a) - index[LAST] * p.a.strides[LAST], place = 0;
	for (uint i = 0; i < size(p.shape[LAST]); i++) {
		uint other = rankOf(Words(p.a.address).at[start + i]) ^ p.step;
		place += uint(other < own || other == own && i < index[LAST]);
	}
	if (place < size(p.extent)) WordsOut(p.result.address).at[offsetIn(p.result) - index[LAST] + place] = index[LAST];
}

void main() {
	if (!locate(workgroup * THREADS + thread)) return;
	switch (OP) {
	case CONCAT: case ACC: place(); break;
	case DIAG_MASK: store(0, index[LAST] > index[max(LAST, 1) - 1] + p.step ? p.low : load(p.a, 0)); break;
	case SET_ROWS: case ADD_ROWS: scatter(); break;
	case IM2COL: store(0, im2col()); break;
	case COL2IM: store(0, col2im()); break;
	case SUM: case MAX: store(0, reduceAlone()); break;
	case MAX_BACK: store(0, maxBack()); break;
	case SORT: sort(); break;
	}
}
