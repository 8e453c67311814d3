// What the matmul shaders share: their operands, and the ops that they take in after the product.
// One input meets up to three matrices, the parts. A gated part has two, whose rows alternate.
#include "paging.glsl"
#include "activation.glsl"

layout(constant_id = 2) const uint FORMAT = 0;
layout(constant_id = 3) const bool ALIGNED = true; // rows are whole groups, at multiples of 16 bytes
layout(constant_id = 4) const uint STAGES = 0;     // those of any part
layout(constant_id = 5) const uint ROWS = 4;       // of weights, in a tile
layout(constant_id = 6) const uint TOKENS = 1;     // in a tile
#include "formats.glsl"

// The stages, in order. The two lowest bits are an activation, which follows the biases.
const uint ACTIVATION = 3, BIAS = 4, UP_BIAS = 8, GATE = 16, RESIDUAL = 32, ROTATE = 64, STORE_KEYS = 128, STORE_VALUES = 256, BATCH = 512;
const bool GATED = (STAGES & GATE) != 0;

struct Part {
	Address weights, up, bias, upBias, residual, result;
	uint start, upStart, stride; // in blocks
	int rows;
	uint firstTile, stages, residualStride, resultStride, headDim, padding;
};

// An Axis is a batch dimension. An operand's size divides the result's.
struct Axis {
	int size, inputSize, weightSize;
	uint inputStride, weightStride, resultStride;
};

layout(std430, binding = 0) uniform Parameters {
	Part parts[3];
	Paging paging;
	Address inputs, inputScales, normWeight, normBias, rotations;
	Axis batch[3];
	int tokens;
	uint depth, inputStride, rowTiles, tokenTiles, rotationStride, sineStride;
	float epsilon;
} p;

// The workgroup's tile.
uint part, firstRow, rows, firstToken, tokens, inputStart, weightStart, resultStart;

// locate finds the tile, and reports whether the run reaches it. Neighbours share their weights.
bool locate() {
	uint id = workgroup / p.tokenTiles, tile = id % p.rowTiles;
	part = uint(tile >= p.parts[1].firstTile) + uint(tile >= p.parts[2].firstTile);
	firstRow = (tile - p.parts[part].firstTile) * ROWS, rows = size(p.parts[part].rows) * (GATED ? 2 : 1);
	firstToken = workgroup % p.tokenTiles * TOKENS, tokens = size(p.tokens);
	inputStart = 0, weightStart = 0, resultStart = 0;
	id /= p.rowTiles;
	if ((STAGES & BATCH) != 0) {
		[[unroll]] for (uint axis = 0; axis < 3; axis++) {
			Axis a = p.batch[axis];
			uint count = size(a.size), i = id % count;
			inputStart += i / (count / size(a.inputSize)) * a.inputStride;
			weightStart += i / (count / size(a.weightSize)) * a.weightStride;
			resultStart += i * a.resultStride;
			id /= count;
		}
	}
	return id == 0 && firstRow < rows && firstToken < tokens;
}

uint groupCount() { return (p.depth + 15) / 16; }

// weightGroup unpacks group g of one of the tile's rows. Past the last row it repeats that.
Group weightGroup(uint row, uint g) {
	row = min(firstRow + row, rows - 1);
	bool isUp = GATED && row % 2 == 1;
	uint start = weightStart + (isUp ? p.parts[part].upStart : p.parts[part].start) + (GATED ? row / 2 : row) * p.parts[part].stride;
	return unpack(isUp ? p.parts[part].up : p.parts[part].weights, start, g, p.depth);
}

// inputRow returns where one of the tile's tokens starts. Past the last token it repeats that.
uint inputRow(uint token) { return inputStart + min(firstToken + token, tokens - 1) * p.inputStride; }

// quadOf returns the four values of a row of floats that meet a quad of group g.
vec4 quadOf(Address x, uint start, uint g, uint quad) {
	uint k = runs(g)[quad / 2] + quad % 2 * 4;
	if (ALIGNED) return Floats4(x).at[(start + k) / 4];
	vec4 values;
	[[unroll]] for (uint i = 0; i < 4; i++) values[i] = k + i < p.depth ? Floats(x).at[start + k + i] : 0;
	return values;
}

bool has(uint stage) { return (STAGES & stage) != 0 && (p.parts[part].stages & stage) != 0; }

// finish takes the sums of an even row of the tile and the next through the stages, and writes them.
void finish(uint token, uint row, vec2 y) {
	token += firstToken, row += firstRow;
	if (token >= tokens || row >= rows) return;
	uvec2 n = GATED ? uvec2(row / 2) : uvec2(row, min(row + 1, rows - 1));
	if (has(BIAS)) y += vec2(Floats(p.parts[part].bias).at[n.x], GATED ? 0 : Floats(p.parts[part].bias).at[n.y]);
	if (has(UP_BIAS)) y.y += Floats(p.parts[part].upBias).at[n.y];
	if (GATED) y = vec2(activate(SILU, y.x) * y.y);
	if (has(ACTIVATION)) y = vec2(activate(STAGES & ACTIVATION, y.x), activate(STAGES & ACTIVATION, y.y));
	if (has(RESIDUAL)) {
		uvec2 at = token * p.parts[part].residualStride + n;
		y += vec2(Floats(p.parts[part].residual).at[at.x], Floats(p.parts[part].residual).at[at.y]);
	}
	uint headDim = p.parts[part].headDim;
	if (has(ROTATE)) {
		Floats table = Floats(p.rotations);
		uint cosine = token * p.rotationStride + row % headDim, sine = cosine + p.sineStride;
		y = y * vec2(table.at[cosine], table.at[cosine + 1]) + y.yx * vec2(table.at[sine], table.at[sine + 1]);
	}
	if (has(STORE_KEYS | STORE_VALUES)) {
		storePair(p.paging, token, has(STORE_KEYS) ? KEYS : VALUES, row / headDim, row % headDim, y);
		return;
	}
	uint start = resultStart + token * p.parts[part].resultStride;
	FloatsOut(p.parts[part].result).at[start + n.x] = y.x;
	if (n.y != n.x) FloatsOut(p.parts[part].result).at[start + n.y] = y.y;
}
