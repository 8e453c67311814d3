// Reductions over a workgroup, for subgroups of any size. Every thread must call them.
#extension GL_KHR_shader_subgroup_arithmetic : require

layout(constant_id = 1) const uint SUBGROUPS = 16; // the most that a workgroup may have
shared float reduced[SUBGROUPS];

float reduce(float x, bool largest) {
	x = largest ? subgroupMax(x) : subgroupAdd(x);
	barrier(); // the last result has been read
	if (subgroupElect()) reduced[gl_SubgroupID] = x;
	barrier();
	x = reduced[0];
	for (uint i = 1; i < gl_NumSubgroups; i++) x = largest ? max(x, reduced[i]) : x + reduced[i];
	return x;
}

// moments returns a row's mean (0 unless it is centred) and the factor that normalizes it.
vec2 moments(Address x, uint start, uint count, bool centred, float epsilon) {
	float mean = 0, squares = 0;
	if (centred) {
		for (uint i = thread; i < count; i += THREADS) mean += Floats(x).at[start + i];
		mean = reduce(mean, false) / count;
	}
	for (uint i = thread; i < count; i += THREADS) {
		float d = Floats(x).at[start + i] - mean;
		squares += d * d;
	}
	return vec2(mean, inversesqrt(reduce(squares, false) / count + epsilon));
}
