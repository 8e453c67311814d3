package kernel

import "math"

// The twins of the elementwise functions that training adds. The generator explains each.

// LargestAngle is the most that Sin and Cos are accurate for.
const LargestAngle = 1 << 17

func polynomial(x float32, terms ...float32) float32 {
	sum := terms[0]
	for _, term := range terms[1:] {
		sum = fma(sum, x, term)
	}
	return sum
}

func abs(x float32) float32 { return math.Float32frombits(math.Float32bits(x) &^ signBit) }

func sqrt(x float32) float32 { return float32(math.Sqrt(float64(x))) }

func ifPositive(condition, then, otherwise float32) float32 {
	if int32(math.Float32bits(condition)) > 0 {
		return then
	}
	return otherwise
}

func notFinite(x, _ float32) float32 {
	if abs(x) <= math.MaxFloat32 {
		return 0
	}
	return 1
}

func toInt(x, _ float32) float32 {
	if x != x {
		return 0
	}
	return math.Float32frombits(uint32(int32(min(max(float64(x), math.MinInt32), math.MaxInt32))))
}

func fullExp(x, _ float32) float32 {
	root := exp(mul(x, 0.5))
	return root * root
}

func fullLog(x, _ float32) float32 {
	switch {
	case !(x > 0 && x <= math.MaxFloat32):
		return float32(math.Log(float64(x)))
	case x < 0x1p-126:
		return log(mul(x, 1<<23)) - 23*math.Ln2
	}
	return log(x)
}

func sine(x, phase float32) float32 {
	rounded := fma(x, 1/math.Pi, phase) + roundingShift
	n := rounded - roundingShift - phase
	rest := fma(n, 0x1.ee59dap-49, fma(n, 0x1.777a5cp-24, fma(n, -0x1.921fb6p1, x)))
	y := rest * polynomial(rest*rest, 1.0/6227020800, -1.0/39916800, 1.0/362880, -1.0/5040, 1.0/120, -1.0/6, 1)
	return math.Float32frombits(math.Float32bits(y) ^ math.Float32bits(rounded)<<31)
}

func tanh(x, _ float32) float32 {
	size := abs(x)
	y := 1 - gated(2, size+size)
	if size < 0.5 {
		y = size * polynomial(x*x, 21844.0/6081075, -1382.0/155925, 62.0/2835, -17.0/315, 2.0/15, -1.0/3, 1)
	}
	return math.Float32frombits(math.Float32bits(y) | math.Float32bits(x)&signBit)
}

func gatedSlope(u, growth float32) float32 {
	s := gated(1, -u)
	return s * fma(1-s, growth, 1)
}

func siluBack(x, g float32) float32 {
	x = min(max(x, -60), 60)
	return gatedSlope(x, x) * g
}

func geluBack(x, g float32) float32 {
	const linear = 2 * math.Sqrt2 / math.SqrtPi
	x = min(max(x, -9), 9)
	return gatedSlope(x*fma(x*x, linear*0.044715, linear), x*fma(x*x, 3*linear*0.044715, linear)) * g
}

func normalLogTail(distance float32) float32 {
	return polynomial(distance, 2.35424099e-05, -0.000537508758, 0.00561123677, -0.0370298292, -0.31799829, -0.79794809, -0.693143206)
}

func geluExactBack(x, g float32) float32 {
	distance := min(abs(x), 6)
	slope := fma(distance*(-1/(math.Sqrt2*math.SqrtPi)), exp(distance*distance*-0.5), exp(normalLogTail(distance)))
	return ifPositive(x, 1-slope, slope) * g
}
