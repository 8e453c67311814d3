package main

import "math"

const (
	signBit  = 1 << 31
	infinity = 0x7f800000
)

// polynomial loads the terms, highest power first, and returns the function.
func polynomial(p *program, terms ...float32) func(x value) value {
	kept := each(len(terms), func(i int) value { return p.kept(float(terms[i])) })
	return func(x value) value {
		sum := p.copyOf(kept[0])
		for _, term := range kept[1:] {
			p.update(opHorner, sum, x, term)
		}
		return sum
	}
}

// unary makes the formula of a function whose constants are read from memory.
func unary(body func(p *program, x value) value) formula {
	return func(p *program) func(a, b value) value { return func(x, _ value) value { return body(p, x) } }
}

func (p *program) abs(x value) value { return p.do(opAnd, x, bits(magnitudeBits)) }

// positive is all ones in the lanes that are above zero as integers.
func (p *program) positive(x value) value {
	return p.signMask(p.do(opSubInt, bits(0), p.do(opMaxInt, x, bits(0))))
}

func squareRoot(p *program, x value) value { return p.do(opSqrt, x) }
func relu(p *program, x value) value       { return p.do(opMax, bits(0), x) }
func fromInt(p *program, x value) value    { return p.do(opToFloat, x) }

func notFinite(p *program, x value) value {
	return p.do(opAnd, p.signMask(p.do(opSubInt, bits(infinity-1), p.abs(x))), float(1))
}

// toInt rounds towards zero. It stops at the ends of the range, and gives 0 for NaN.
func toInt(p *program, x value) value {
	isNumber := p.signMask(p.do(opSubInt, p.abs(x), bits(infinity+1)))
	whole := p.do(opTruncate, p.clamp(x, float(-1<<31), float(1<<31-128)))
	overflows := p.signMask(p.do(opSubInt, float(1<<31-128), p.do(opMaxInt, x, bits(0))))
	return p.do(opAnd, p.do(opOr, whole, p.shift(overflows, -1)), isNumber)
}

// extreme keeps a NaN in either operand.
func extreme(op opcode) formula {
	return func(p *program) func(a, b value) value {
		return func(a, b value) value {
			b = p.held(b)
			return p.do(opOr, p.do(op, a, b), p.do(op, b, a))
		}
	}
}

func wherePositive(p *program) func(a, b value) value {
	return func(a, condition value) value { return p.do(opAnd, a, p.positive(p.held(condition))) }
}

func leakyReLU(p *program) func(a, b value) value {
	return func(x, slope value) value {
		y := p.do(opMul, x, slope)
		p.replace(y, p.positive(x), x)
		return y
	}
}

// fullExp squares e^(x/2), which overflows and underflows where it should.
func fullExp(p *program) func(a, b value) value {
	exp := exponential(p)
	return func(x, _ value) value {
		root := exp(p.do(opMul, x, float(0.5)))
		return p.do(opMul, root, root)
	}
}

// fullLog adds subnormals, zero, infinity and NaN to logarithm.
func fullLog(p *program) func(a, b value) value {
	log := logarithm(p)
	return func(x, _ value) value {
		tiny, normal := p.signMask(p.do(opSubInt, x, bits(1<<23))), p.copyOf(x)
		p.replace(normal, tiny, p.do(opMul, x, float(1<<23)))
		y := p.do(opSub, log(normal), p.do(opAnd, tiny, float(23*math.Ln2)))
		special := p.signMask(p.do(opOr, x, p.do(opSubInt, bits(infinity-1), x)))
		p.replace(y, special, p.do(opOr, x, p.signMask(x)))
		p.replace(y, p.signMask(p.do(opSubInt, p.abs(x), bits(1))), bits(signBit|infinity))
		return y
	}
}

// sine is sin(x + phase·π). It takes away the nearest multiple of π in three parts, which is exact enough up to kernel.LargestAngle.
func sine(phase float32) formula {
	return func(p *program) func(a, b value) value {
		series := polynomial(p, 1.0/6227020800, -1.0/39916800, 1.0/362880, -1.0/5040, 1.0/120, -1.0/6, 1)
		return func(x, _ value) value {
			turns := p.copyOf(float(phase))
			p.update(opMulAdd, turns, x, float(1/math.Pi))
			rounded := p.do(opAdd, turns, float(roundingShift))
			n, rest := p.do(opSub, p.do(opSub, rounded, float(roundingShift)), float(phase)), p.copyOf(x)
			for _, part := range []float32{-0x1.921fb6p1, 0x1.777a5cp-24, 0x1.ee59dap-49} {
				p.update(opMulAdd, rest, n, float(part))
			}
			return p.do(opXor, p.do(opMul, rest, series(p.do(opMul, rest, rest))), p.shift(rounded, 31))
		}
	}
}

// tanh takes its series below 1/2, where 1 - 2/(e^2x + 1) would cancel.
func tanh(p *program) func(a, b value) value {
	gate, series := gated(p), polynomial(p, 21844.0/6081075, -1382.0/155925, 62.0/2835, -17.0/315, 2.0/15, -1.0/3, 1)
	return func(x, _ value) value {
		size := p.abs(x)
		y := p.do(opSub, float(1), gate(float(2), p.do(opAdd, size, size)))
		p.replace(y, p.signMask(p.do(opSubInt, size, float(0.5))), p.do(opMul, size, series(p.do(opMul, x, x))))
		return p.do(opOr, y, p.do(opAnd, x, bits(signBit)))
	}
}

func sigmoid(p *program) func(a, b value) value {
	gate := gated(p)
	return func(x, _ value) value { return gate(float(1), p.do(opXor, x, bits(signBit))) }
}

func geluQuick(p *program) func(a, b value) value {
	gate := gated(p)
	return func(x, _ value) value { return gate(x, p.do(opMul, x, float(-1.702))) }
}

// gatedSlope returns the derivative of x·sigmoid(u), given u and x·u′.
func gatedSlope(p *program) func(u, growth value) value {
	activate := sigmoid(p)
	return func(u, growth value) value {
		s := activate(u, value{})
		rest := p.do(opSub, float(1), s)
		p.update(opHorner, rest, growth, float(1))
		return p.do(opMul, s, rest)
	}
}

// within limits x to where a derivative has stopped changing, so that no infinity meets a zero. It keeps NaN.
func (p *program) within(x value, limit float32) value {
	return p.do(opMin, float(limit), p.do(opMax, float(-limit), x))
}

func siluBack(p *program) func(a, b value) value {
	slope := gatedSlope(p)
	return func(x, g value) value {
		x = p.within(x, 60)
		return p.do(opMul, slope(x, x), g)
	}
}

func geluBack(p *program) func(a, b value) value {
	const linear = 2 * math.Sqrt2 / math.SqrtPi
	slope, inner, growth := gatedSlope(p), polynomial(p, linear*0.044715, linear), polynomial(p, 3*linear*0.044715, linear)
	return func(x, g value) value {
		x = p.within(x, 9)
		square := p.do(opMul, x, x)
		return p.do(opMul, slope(p.do(opMul, x, inner(square)), p.do(opMul, x, growth(square))), g)
	}
}

// geluExactBack is g·(Φ(x) + x·φ(x)). The derivatives at x and -x add up to 1.
func geluExactBack(p *program) func(a, b value) value {
	exp, logTail := exponential(p), normalLogTail(p)
	return func(x, g value) value {
		distance := p.do(opMin, float(6), p.abs(x))
		density := exp(p.do(opMul, p.do(opMul, distance, distance), float(-0.5)))
		slope := exp(logTail(distance))
		p.update(opMulAdd, slope, p.do(opMul, distance, float(-1/(math.Sqrt2*math.SqrtPi))), density)
		p.replace(slope, p.positive(x), p.do(opSub, float(1), slope))
		return p.do(opMul, slope, g)
	}
}
