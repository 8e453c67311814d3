// What every shader has. Tensors are reached by address, so no descriptor limits their size.
// Each shader's parameters are at binding 0, and have a twin in Go.
#extension GL_EXT_buffer_reference : require
#extension GL_EXT_buffer_reference_uvec2 : require
#extension GL_EXT_scalar_block_layout : require
#extension GL_EXT_control_flow_attributes : require

#define Address uvec2
layout(buffer_reference, std430, buffer_reference_align = 4) readonly buffer Words { uint at[]; };
layout(buffer_reference, std430, buffer_reference_align = 8) readonly buffer Words2 { uvec2 at[]; };
layout(buffer_reference, std430, buffer_reference_align = 16) readonly buffer Words4 { uvec4 at[]; };
layout(buffer_reference, std430, buffer_reference_align = 4) readonly buffer Floats { float at[]; };
layout(buffer_reference, std430, buffer_reference_align = 16) readonly buffer Floats4 { vec4 at[]; };
layout(buffer_reference, std430, buffer_reference_align = 4) writeonly buffer WordsOut { uint at[]; };
layout(buffer_reference, std430, buffer_reference_align = 4) writeonly buffer FloatsOut { float at[]; };

layout(constant_id = 0) const uint THREADS = 64;
layout(local_size_x_id = 0) in;
#define thread gl_LocalInvocationID.x

// A long dispatch is cut into slices.
layout(push_constant) uniform Slice { uint firstGroup; };
#define workgroup (firstGroup + gl_WorkGroupID.x)

// A grid is made for a bucket of sizes. These are the run's own.
layout(std430, binding = 1) uniform Run { uint sizes[16]; };
uint size(int dim) { return dim < 0 ? sizes[~dim] : uint(dim); }

const uint BAD_INDEX = 0, BAD_POSITION = 1, BAD_PAGE = 2, BAD_TARGET = 3, BAD_REACH = 4;
const uint INFINITY = 0x7f800000, NAN = 0x7fc00000;

// fail makes the run end in an error.
void fail(Address faults, uint kind, uint value) {
	WordsOut(faults).at[2 * kind] = 1;
	WordsOut(faults).at[2 * kind + 1] = value;
}

// toHalves rounds to the nearest F16. packHalf2x16 alone truncates on some devices.
uint toHalves(vec2 x) {
	uvec2 bits = floatBitsToUint(x);
	vec2 normal = uintBitsToFloat((bits + 0xfff + (bits >> 13 & 1)) & ~0x1fffu);
	vec2 subnormal = roundEven(x * 16777216.0) / 16777216.0;
	vec2 rounded = mix(normal, subnormal, lessThan(abs(x), vec2(1.0 / 16384)));
	return packHalf2x16(mix(rounded, x, isnan(x)));
}

vec4 fromHalves(uvec2 words) { return vec4(unpackHalf2x16(words.x), unpackHalf2x16(words.y)); }
