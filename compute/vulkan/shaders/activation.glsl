const uint SILU = 1, GELU_TANH = 2, GELU = 3;

// normalTail returns Φ(-|x|), from the Chebyshev fit of erfc that is within 1.2e-7 of it everywhere.
float normalTail(float x) {
	float z = abs(x) * 0.70710678, t = 1 / (1 + z / 2);
	float fit = -1.26551223 + t * (1.00002368 + t * (0.37409196 + t * (0.09678418 + t * (-0.18628806 +
		t * (0.27886807 + t * (-1.13520398 + t * (1.48851587 + t * (-0.82215223 + t * 0.17087277))))))));
	return t / 2 * exp(fit - z * z);
}

float activate(uint kind, float x) {
	if (kind == GELU) {
		float tail = normalTail(x);
		return x * (x < 0 ? tail : 1 - tail);
	}
	float gate = kind == SILU ? x : 1.5957691216 * (x + 0.044715 * x * x * x);
	return x / (1 + exp(min(-gate, 80))); // division is inexact past 2^126
}
