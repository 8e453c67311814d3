package main

import "math"

// A formula loads its constants and returns its body, which maps a vector of each operand to one of the result.
type formula func(p *program) func(a, b value) value

type mapping struct {
	name     string
	operands int
	formula  formula
}

// mappings are in the order of kernel.Op.
var mappings = []mapping{
	{"Copy", 1, func(*program) func(a, b value) value { return func(a, _ value) value { return a } }},
	{"SiLU", 1, silu},
	{"GELU", 1, gelu},
	{"GELUExact", 1, geluExact},
	{"Add", 2, arithmetic(opAdd)},
	{"Sub", 2, arithmetic(opSub)},
	{"Mul", 2, arithmetic(opMul)},
	{"Div", 2, arithmetic(opDiv)},
	{"SwiGLU", 2, swiGLU},
	{"Abs", 1, unary((*program).abs)},
	{"Sqrt", 1, unary(squareRoot)},
	{"FullLog", 1, fullLog},
	{"FullExp", 1, fullExp},
	{"Sin", 1, sine(0)},
	{"Cos", 1, sine(0.5)},
	{"Tanh", 1, tanh},
	{"Sigmoid", 1, sigmoid},
	{"ReLU", 1, unary(relu)},
	{"GELUQuick", 1, geluQuick},
	{"NotFinite", 1, unary(notFinite)},
	{"ToInt", 1, unary(toInt)},
	{"FromInt", 1, unary(fromInt)},
	{"Maximum", 2, extreme(opMax)},
	{"Minimum", 2, extreme(opMin)},
	{"LeakyReLU", 2, leakyReLU},
	{"WherePositive", 2, wherePositive},
	{"SiLUBack", 2, siluBack},
	{"GELUBack", 2, geluBack},
	{"GELUExactBack", 2, geluExactBack},
}

func arithmetic(op opcode) formula {
	return func(p *program) func(a, b value) value {
		return func(a, b value) value { return p.do(op, a, b) }
	}
}

// exponential computes e^x as 2^n times a polynomial of the rest. It gives 0 from -88 down,
// stops growing at 88, and keeps NaN.
func exponential(p *program) func(x value) value {
	const rounder = 3<<22 + 127 // adding it leaves n, with the exponent's bias, in the low bits
	low, high, round := p.kept(float(-88)), p.kept(float(88)), p.kept(float(rounder))
	log2e, ln2High, ln2Low := p.kept(float(math.Log2E)), p.kept(float(-0.693359375)), p.kept(float(0.693359375-math.Ln2))
	var terms []value
	for _, factorial := range []float32{720, 120, 24, 6, 2, 1} {
		terms = append(terms, p.kept(float(1/factorial)))
	}
	terms = append(terms, terms[len(terms)-1])
	return func(x value) value {
		rest := p.do(opMin, high, p.do(opMax, low, x))
		rounded := p.copyOf(round)
		p.update(opMulAdd, rounded, rest, log2e)
		n := p.do(opSub, rounded, round)
		p.update(opMulAdd, rest, n, ln2High)
		p.update(opMulAdd, rest, n, ln2Low)
		sum := p.copyOf(terms[0])
		for _, term := range terms[1:] {
			p.update(opHorner, sum, rest, term)
		}
		return p.do(opMul, sum, p.shift(rounded, 23))
	}
}

// gated returns x / (1 + e^exponent).
func gated(p *program) func(x, exponent value) value {
	exp, one := exponential(p), p.kept(float(1))
	return func(x, exponent value) value { return p.do(opDiv, x, p.do(opAdd, exp(exponent), one)) }
}

func silu(p *program) func(a, b value) value {
	gate, sign := gated(p), p.kept(bits(1<<31))
	return func(x, _ value) value { return gate(x, p.do(opXor, x, sign)) }
}

func swiGLU(p *program) func(a, b value) value {
	activate := silu(p)
	return func(gate, up value) value { return p.do(opMul, activate(gate, value{}), up) }
}

// gelu is the tanh form, written with (1 + tanh u)/2 = 1/(1 + e^-2u).
func gelu(p *program) func(a, b value) value {
	const linear = -2 * math.Sqrt2 / math.SqrtPi
	gate, first, third := gated(p), p.kept(float(linear)), p.kept(float(linear*0.044715))
	return func(x, _ value) value {
		factor := p.do(opMul, x, x)
		p.update(opHorner, factor, third, first)
		return gate(x, p.do(opMul, x, factor))
	}
}

// geluExact is x·Φ(x), written as max(x, 0) - |x|·Φ(-|x|).
func geluExact(p *program) func(a, b value) value {
	exp, zero, magnitude, far := exponential(p), p.kept(bits(0)), p.kept(bits(1<<31-1)), p.kept(float(6))
	logTail := normalLogTail(p)
	return func(x, _ value) value {
		distance := p.do(opMin, far, p.do(opAnd, x, magnitude))
		return p.do(opSub, p.do(opMax, zero, x), p.do(opMul, distance, exp(logTail(distance))))
	}
}

// normalLogTail is ln Φ(-distance), for distances up to 6.
func normalLogTail(p *program) func(distance value) value {
	return polynomial(p, 2.35424099e-05, -0.000537508758, 0.00561123677, -0.0370298292, -0.31799829, -0.79794809, -0.693143206)
}

// eachVector runs body for each whole vector in count floats, and advances the pointers.
func (p *program) eachVector(count *register, pointers []*register, body func()) {
	p.countDown(count, p.lanes(), func() {
		body()
		p.advance(p.vectorBytes, pointers...)
	})
}

func generateMapping(p *program, m mapping) {
	var rowStarts, strides []*register
	for _, name := range []string{"dst", "a", "b"} {
		rowStarts = append(rowStarts, p.param(name, "*float32"))
		strides = append(strides, p.param(name+"Stride", "int"))
	}
	rowStarts = rowStarts[:1+m.operands]
	rows := p.param("rows", "int")
	p.param("columns", "int")
	body := m.formula(p)
	p.countDown(rows, 1, func() {
		var cursors []*register
		for i, start := range rowStarts {
			cursors = append(cursors, p.scalar(at(start, 0)))
			p.assign(start, address{base: start, index: strides[i], scale: 4})
		}
		p.eachVector(p.reload("columns"), cursors, func() {
			p.store(opStore, at(cursors[0], 0), body(p.held(memory(at(cursors[1], 0))), memory(at(cursors[m.operands], 0))))
		})
	})
}

// generateAffine emits dst = (src + shift) * scale.
func generateAffine(p *program) {
	dst, src, count := p.param("dst", "*float32"), p.param("src", "*float32"), p.param("count", "int")
	shift, scale := p.floatParam("shift"), p.floatParam("scale")
	p.eachVector(count, []*register{dst, src}, func() {
		p.store(opStore, at(dst, 0), p.do(opMul, p.do(opAdd, shift, memory(at(src, 0))), scale))
	})
}

// generateBlend emits dst = dst*keep + src*take.
func generateBlend(p *program) {
	dst, src, count := p.param("dst", "*float32"), p.param("src", "*float32"), p.param("count", "int")
	keep, take := p.floatParam("keep"), p.floatParam("take")
	p.eachVector(count, []*register{dst, src}, func() {
		sum := p.do(opMul, keep, memory(at(dst, 0)))
		p.update(opMulAdd, sum, take, memory(at(src, 0)))
		p.store(opStore, at(dst, 0), sum)
	})
}

// generateRotate emits dst[i] = src[i]*cos[i] + src[i^1]*sin[i].
func generateRotate(p *program) {
	dst, src := p.param("dst", "*float32"), p.param("src", "*float32")
	cos, sin, count := p.param("cos", "*float32"), p.param("sin", "*float32"), p.param("count", "int")
	p.eachVector(count, []*register{dst, src, cos, sin}, func() {
		x := p.held(memory(at(src, 0)))
		sum := p.do(opMul, x, memory(at(cos, 0)))
		p.update(opMulAdd, sum, p.exchange(x, 4), memory(at(sin, 0)))
		p.store(opStore, at(dst, 0), sum)
	})
}

// generateRotateHalves is generateRotate for count pairs whose values are a distance apart.
func generateRotateHalves(p *program) {
	dst, src := p.param("dst", "*float32"), p.param("src", "*float32")
	cos, sin, count, distance := p.param("cos", "*float32"), p.param("sin", "*float32"), p.param("count", "int"), p.param("distance", "int")
	p.eachVector(count, []*register{dst, src, cos, sin}, func() {
		side := func(row *register, i int) address { return []address{at(row, 0), {row, distance, 4, 0}}[i] }
		x := each(2, func(i int) value { return p.held(memory(side(src, i))) })
		for i := range x {
			sum := p.do(opMul, x[i], memory(side(cos, i)))
			p.update(opMulAdd, sum, x[1-i], memory(side(sin, i)))
			p.store(opStore, side(dst, i), sum)
		}
	})
}

func generateToHalves(p *program) {
	dst, src, count := p.param("dst", "*uint16"), p.param("src", "*float32"), p.param("count", "int")
	p.eachVector(count, []*register{src}, func() {
		p.store(opStoreHalves, at(dst, 0), memory(at(src, 0)))
		p.advance(p.vectorBytes/2, dst)
	})
}
