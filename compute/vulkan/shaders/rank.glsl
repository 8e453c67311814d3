// rankOf orders floats as unsigned integers: both zeros alike, and any NaN on top.
uint rankOf(uint bits) {
	uint magnitude = bits & 0x7fffffff;
	return magnitude > INFINITY ? ~0u : bits > 0x80000000 ? ~bits : magnitude | 0x80000000;
}
