// cosSin is accurate for the angles of distant positions, where a device's own functions are not.
vec2 cosSin(float angle) {
	// The fraction of a turn, in units of 2^-32, is the mantissa times 2^64/2π, shifted by the exponent.
	uint bits = floatBitsToUint(abs(angle)), mantissa = bits & 0x7fffff | 0x800000, high, low, below, unused, carry;
	umulExtended(mantissa, 0x28be60dbu, high, low);
	umulExtended(mantissa, 0x9391054au, below, unused);
	low = uaddCarry(low, below, carry);
	high += carry;
	int right = 150 - int(bits >> 23);
	uint turn = right <= 0 ? low << min(-right, 31) : right < 32 ? high << 32 - right | low >> right : high >> min(right - 32, 31);

	uint quadrant = turn + 0x20000000 >> 30;
	float x = float(int(turn - (quadrant << 30))) * 1.4629180792671596e-9, xx = x * x; // within ±π/4
	vec2 near = vec2(1 + xx * (-1.0 / 2 + xx * (1.0 / 24 + xx * (-1.0 / 720 + xx * (1.0 / 40320)))),
		x + x * xx * (-1.0 / 6 + xx * (1.0 / 120 + xx * (-1.0 / 5040 + xx * (1.0 / 362880)))));
	if ((quadrant & 1) != 0) near = vec2(-near.y, near.x);
	if ((quadrant & 2) != 0) near = -near;
	return angle < 0 ? vec2(near.x, -near.y) : near;
}
