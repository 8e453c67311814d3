package main

import (
	"fmt"
	"math"
)

// A program is one kernel in portable form: vector instructions over 32-bit lanes and
// virtual registers. A machine's emitter turns it into assembly.
type program struct {
	*machine
	name   string
	params []param
	code   []instruction
	labels int
}

type param struct{ name, goType string }

// A register is virtual until allocate numbers it.
type register struct {
	vector bool
	number int
}

// An address is base + index*scale + offset.
type address struct {
	base, index   *register
	scale, offset int
}

func at(base *register, offset int) address { return address{base: base, offset: offset} }

func (a address) plus(bytes int) address {
	a.offset += bytes
	return a
}

type place int

const (
	nowhere    place = iota
	inRegister       // a whole vector
	inLane           // one lane of a register, repeated
	inMemory         // a whole vector
	inWord           // one word of memory, repeated
	inConstant       // 16 bytes, repeated
)

// A value is an operand of a vector instruction. Emitters load what their instructions
// can't take directly; at most the last operand of an instruction should need that.
type value struct {
	place    place
	register *register
	lane     int
	address  address
	constant [4]uint32
}

func memory(a address) value { return value{place: inMemory, address: a} }
func word(a address) value   { return value{place: inWord, address: a} }
func bits(x uint32) value    { return value{place: inConstant, constant: [4]uint32{x, x, x, x}} }
func float(x float32) value  { return bits(math.Float32bits(x)) }
func eachByte(x byte) value  { return bits(uint32(x) * 0x01010101) }

func table(bytes [16]byte) value {
	v := value{place: inConstant}
	for i, b := range bytes {
		v.constant[i/4] |= uint32(b) << (i % 4 * 8)
	}
	return v
}

// pickBytes is the shuffle that builds each lane from these of its own bytes; -1 gives zero.
func pickBytes(picks ...int) value {
	var indices [16]byte
	for i := range indices {
		indices[i] = 0x80
		if pick := picks[i%4]; pick >= 0 {
			indices[i] = byte(i&^3 + pick)
		}
	}
	return table(indices)
}

type instruction struct {
	op        opcode
	dst       *register
	values    []value
	scalars   []*register
	addresses []address
	immediate int
	label     int
	text      string // a parameter's name, or a comment
}

func (in *instruction) registers() []*register {
	all := append([]*register{in.dst}, in.scalars...)
	for _, v := range in.values {
		all = append(all, v.register, v.address.base, v.address.index)
	}
	for _, a := range in.addresses {
		all = append(all, a.base, a.index)
	}
	return all
}

func (p *program) emit(in instruction) { p.code = append(p.code, in) }

func (p *program) comment(format string, numbers ...any) {
	p.emit(instruction{op: opComment, text: fmt.Sprintf(format, numbers...)})
}

// define emits an instruction whose result is a new vector.
func (p *program) define(in instruction) value {
	in.dst = &register{vector: true}
	p.emit(in)
	return value{place: inRegister, register: in.dst}
}

func (p *program) do(op opcode, operands ...value) value {
	return p.define(instruction{op: op, values: operands})
}

// update emits an instruction that overwrites dst.
func (p *program) update(op opcode, dst value, operands ...value) {
	p.emit(instruction{op: op, dst: dst.register, values: operands})
}

func (p *program) store(op opcode, to address, v value) {
	p.emit(instruction{op: op, values: []value{p.held(v)}, addresses: []address{to}})
}

func (p *program) copyOf(v value) value { return p.do(opMove, v) }

// held returns v in a register.
func (p *program) held(v value) value {
	if v.place == inRegister {
		return v
	}
	return p.copyOf(v)
}

// kept returns a constant in a register where the machine has registers to spare.
func (p *program) kept(v value) value {
	if p.vectorRegisters < 32 {
		return v
	}
	return p.held(v)
}

// shift moves each lane's bits left by n, or right by -n.
func (p *program) shift(v value, n int) value {
	switch {
	case n > 0:
		return p.define(instruction{op: opShiftLeft, values: []value{v}, immediate: n})
	case n < 0:
		return p.define(instruction{op: opShiftRight, values: []value{v}, immediate: -n})
	}
	return v
}

// exchange swaps neighbouring runs of the given number of bytes.
func (p *program) exchange(v value, bytes int) value {
	return p.define(instruction{op: opExchange, values: []value{v}, immediate: bytes})
}

// reduce leaves op over all lanes in every lane.
func (p *program) reduce(op opcode, v value) value {
	for bytes := p.vectorBytes / 2; bytes >= 4; bytes /= 2 {
		v = p.do(op, v, p.exchange(v, bytes))
	}
	return v
}

// wordsAt returns a reader of the consecutive words at a, each repeated across lanes,
// in the form that is cheapest to use the given number of times. It may read 16 bytes at once.
func (p *program) wordsAt(a address, uses int) func(i int) value {
	quads := map[int]value{}
	return func(i int) value {
		switch {
		case p.multipliesByLane:
			if _, ok := quads[i/4]; !ok {
				quads[i/4] = p.copyOf(memory(a.plus(i / 4 * 16)))
			}
			return value{place: inLane, register: quads[i/4].register, lane: i % 4}
		case uses > 1:
			return p.copyOf(word(a.plus(4 * i)))
		}
		return word(a.plus(4 * i))
	}
}

// param declares the next pointer or integer parameter and loads it.
func (p *program) param(name, goType string) *register {
	p.params = append(p.params, param{name, goType})
	return p.reload(name)
}

// reload reads a parameter into a new register.
func (p *program) reload(name string) *register {
	r := &register{}
	p.emit(instruction{op: opParam, dst: r, text: name})
	return r
}

// floatParam declares the next parameter and repeats it across lanes.
func (p *program) floatParam(name string) value {
	p.params = append(p.params, param{name, "float32"})
	return p.define(instruction{op: opFloatParam, text: name})
}

// returnFloat returns v's first lane.
func (p *program) returnFloat(v value) {
	p.params = append(p.params, param{result, "float32"})
	p.emit(instruction{op: opFloatResult, values: []value{v}})
}

func (p *program) returnInt(r *register) {
	p.params = append(p.params, param{result, "int"})
	p.emit(instruction{op: opResult, scalars: []*register{r}})
}

const result = "ret"

// frameOffset returns where a parameter lies in the caller's frame; "" gives the frame's size.
func (p *program) frameOffset(name string) int {
	offset := 0
	for _, param := range p.params {
		size := 8
		if param.goType == "float32" {
			size = 4
		}
		if size == 8 || param.name == result {
			offset = (offset + 7) &^ 7
		}
		if param.name == name {
			break
		}
		offset += size
	}
	return offset
}

// scalar returns a new register that holds a's value.
func (p *program) scalar(a address) *register {
	r := &register{}
	p.assign(r, a)
	return r
}

func (p *program) assign(r *register, a address) {
	p.emit(instruction{op: opAddress, dst: r, addresses: []address{a}})
}

func (p *program) advance(bytes int, pointers ...*register) {
	for _, r := range pointers {
		p.assign(r, at(r, bytes))
	}
}

func (p *program) advanceBy(r, bytes *register) {
	p.assign(r, address{base: r, index: bytes, scale: 1})
}

func (p *program) prefetch(a address) { p.emit(instruction{op: opPrefetch, addresses: []address{a}}) }

func (p *program) newLabel() int {
	p.labels++
	return p.labels
}

func (p *program) mark(label int) { p.emit(instruction{op: opLabel, label: label}) }

// countDown runs body while count is at least step, taking step from it each time.
func (p *program) countDown(count *register, step int, body func()) {
	top, done := p.newLabel(), p.newLabel()
	p.emit(instruction{op: opJumpIfLess, scalars: []*register{count}, immediate: step, label: done})
	p.mark(top)
	body()
	p.advance(-step, count)
	p.emit(instruction{op: opJumpIfAtLeast, scalars: []*register{count}, immediate: step, label: top})
	p.mark(done)
}
