package main

import (
	"fmt"
	mathbits "math/bits"
	"strings"
)

// arm64 emits NEON with the dot-product extension. Go's assembler lacks most vector
// arithmetic, so that is written as words, each with its GNU syntax in a comment;
// a test checks the two against each other with objdump.
type arm64 struct {
	*program
	*assembly
	spares int // reserved registers taken by the current instruction
}

func newARM64(p *program, a *assembly) emitter { return &arm64{program: p, assembly: a} }

// armScratch holds addresses within one instruction.
const armScratch = "R15"

type armForm struct {
	syntax string // D, N and M stand for the registers
	word   uint32
}

// armForms are the opcodes that are one instruction.
var armForms = map[opcode]armForm{
	opZipLow32:  {"zip1 D.4s, N.4s, M.4s", 0x4e803800},
	opZipHigh32: {"zip2 D.4s, N.4s, M.4s", 0x4e807800},
	opZipLow64:  {"zip1 D.2d, N.2d, M.2d", 0x4ec03800},
	opZipHigh64: {"zip2 D.2d, N.2d, M.2d", 0x4ec07800},
	opShuffle:   {"tbl D.16b, {N.16b}, M.16b", 0x4e000000},
	opAnd:       {"and D.16b, N.16b, M.16b", 0x4e201c00},
	opOr:        {"orr D.16b, N.16b, M.16b", 0x4ea01c00},
	opXor:       {"eor D.16b, N.16b, M.16b", 0x6e201c00},
	opAddInt:    {"add D.4s, N.4s, M.4s", 0x4ea08400},
	opSubInt:    {"sub D.4s, N.4s, M.4s", 0x6ea08400},
	opMaxInt:    {"smax D.4s, N.4s, M.4s", 0x4ea06400},
	opMinBytes:  {"umin D.16b, N.16b, M.16b", 0x6e206c00},
	opAdd:       {"fadd D.4s, N.4s, M.4s", 0x4e20d400},
	opSub:       {"fsub D.4s, N.4s, M.4s", 0x4ea0d400},
	opMul:       {"fmul D.4s, N.4s, M.4s", 0x6e20dc00},
	opDiv:       {"fdiv D.4s, N.4s, M.4s", 0x6e20fc00},
	opSqrt:      {"fsqrt D.4s, N.4s", 0x6ea1f800},
	opMax:       {"fmax D.4s, N.4s, M.4s", 0x4e20f400},
	opMin:       {"fmin D.4s, N.4s, M.4s", 0x4ea0f400},
	opMulAdd:    {"fmla D.4s, N.4s, M.4s", 0x4e20cc00},
	opToFloat:   {"scvtf D.4s, N.4s", 0x4e21d800},
	opRound:     {"fcvtns D.4s, N.4s", 0x4e21a800},
	opTruncate:  {"fcvtzs D.4s, N.4s", 0x4ea1b800},
	opDot:       {"sdot D.4s, N.16b, M.16b", 0x4e809400},
}

// armLaneForms take one lane, #, of M.
var armLaneForms = map[opcode]armForm{
	opMul:    {"fmul D.4s, N.4s, M.s[#]", 0x4f809000},
	opMulAdd: {"fmla D.4s, N.4s, M.s[#]", 0x4f801000},
	opDot:    {"sdot D.4s, N.16b, M.4b[#]", 0x4f80e000},
}

var (
	armWidenHalves  = armForm{"fcvtl D.4s, N.4h", 0x0e217800}
	armWidenShorts  = armForm{"uxtl D.4s, N.4h", 0x2f10a400}
	armNarrowFloats = armForm{"fcvtn D.4h, N.4s", 0x0e216800}
	armNarrowWords  = armForm{"xtn D.4h, N.4s", 0x0e612800}
	armNarrowShorts = armForm{"xtn D.8b, N.8h", 0x0e212800}
	armAtLeast      = armForm{"fcmge D.4s, N.4s, M.4s", 0x6e20e400}
	armSwapWords    = armForm{"rev64 D.4s, N.4s", 0x4ea00800}
	armSwapDoubles  = armForm{"ext D.16b, N.16b, M.16b, #8", 0x6e004000}
	armDotLow       = armForm{"smlal D.4s, N.4h, M.4h", 0x0e608000}
	armDotHigh      = armForm{"smlal2 D.4s, N.8h, M.8h", 0x4e608000}
	armInsertHigh   = armForm{"sli D.4s, N.4s, #16", 0x6f305400}
)

func (a *arm64) finish() { a.line("RET") }

// encode writes a form with its registers: D, then N and M where it has them.
func (a *arm64) encode(form armForm, numbers ...int) {
	for i, number := range numbers {
		form.word |= uint32(number) << []int{0, 5, 16}[i]
		form.syntax = strings.Replace(form.syntax, "DNM"[i:i+1], fmt.Sprintf("v%d", number), 1)
	}
	a.line("WORD", fmt.Sprintf("$%#08x // %s", form.word, form.syntax))
}

func (a *arm64) instruction(in *instruction) {
	a.spares = 0
	form, single := armForms[in.op]
	laneForm, takesLane := armLaneForms[in.op]
	switch {
	case takesLane && in.values[1].place == inLane:
		lane := in.values[1].lane
		laneForm.word |= uint32(lane&1<<21 | lane>>1<<11)
		laneForm.syntax = strings.Replace(laneForm.syntax, "#", fmt.Sprint(lane), 1)
		a.encode(laneForm, in.dst.number, a.loaded(in.values[0]), in.values[1].register.number)
	case single:
		numbers := []int{in.dst.number}
		for _, v := range in.values {
			numbers = append(numbers, a.loaded(v))
		}
		a.encode(form, numbers...)
	case in.op < opMove:
		a.control(in)
	case in.op < opZipLow32:
		a.transfer(in)
	default:
		a.sequence(in)
	}
}

func (a *arm64) spare() int {
	a.spares++
	if a.spares > a.reservedVectors {
		panic(a.name + ": out of reserved registers")
	}
	return a.vectorRegisters - a.spares
}

// loaded returns v's register, or loads it into a reserved one.
func (a *arm64) loaded(v value) int {
	if v.place == inRegister {
		return v.register.number
	}
	dst := a.spare()
	a.move(dst, v)
	return dst
}

func (a *arm64) move(dst int, v value) {
	switch {
	case v.place == inRegister:
		a.copyRegister(dst, v.register.number)
	case v.place == inLane:
		a.line("VDUP", fmt.Sprintf("V%d.S[%d]", v.register.number, v.lane), fmt.Sprintf("V%d.S4", dst))
	case v.place == inMemory:
		a.line("FMOVQ", a.memory(v.address), armFloat(dst))
	case v.place == inWord:
		a.line("FMOVS", a.memory(v.address), armFloat(dst))
		a.move(dst, value{place: inLane, register: &register{number: dst}})
	case v == eachByte(byte(v.constant[0])):
		a.line("VMOVI", immediate(int(v.constant[0]&0xff)), fmt.Sprintf("V%d.B16", dst))
	default:
		a.line("MOVD", "$"+a.constant(v.constant[:]), armScratch)
		a.line("FMOVQ", "("+armScratch+")", armFloat(dst))
	}
}

func (a *arm64) copyRegister(dst, src int) {
	a.line("VMOV", fmt.Sprintf("V%d.B16", src), fmt.Sprintf("V%d.B16", dst))
}

func (a *arm64) control(in *instruction) {
	switch in.op {
	case opJumpIfLess, opJumpIfAtLeast:
		a.line("CMP", immediate(in.immediate), a.scalarName(in.scalars[0]))
		a.line(map[opcode]string{opJumpIfLess: "BLT", opJumpIfAtLeast: "BGE"}[in.op], labelName(in.label))
	case opJumpIfAnyAbove:
		x, mask := a.loaded(in.values[0]), a.spare()
		a.encode(armAtLeast, mask, in.values[1].register.number, x)
		a.encode(armNarrowWords, mask, mask)
		a.line("FMOVD", armFloat(mask), armScratch)
		a.line("CMN", "$1", armScratch) // all ones: no lane is above
		a.line("BNE", labelName(in.label))
	case opParam:
		a.line("MOVD", a.frameSlot(in.text), a.scalarName(in.dst))
	case opFloatParam:
		a.line("FMOVS", a.frameSlot(in.text), armFloat(in.dst.number))
		a.move(in.dst.number, value{place: inLane, register: in.dst})
	case opResult:
		a.line("MOVD", a.scalarName(in.scalars[0]), a.frameSlot(result))
	case opFloatResult:
		a.line("FMOVS", armFloat(in.values[0].register.number), a.frameSlot(result))
	case opAddress:
		a.sum(a.scalarName(in.dst), in.addresses[0])
	case opPrefetch:
		a.sum(armScratch, in.addresses[0])
		a.line("PRFM", "("+armScratch+")", "PLDL2KEEP")
	case opPause:
		a.line("YIELD")
	}
}

func (a *arm64) transfer(in *instruction) {
	switch in.op {
	case opMove:
		a.move(in.dst.number, in.values[0])
	case opLoadPieces:
		a.move(in.dst.number, memory(in.addresses[0]))
	case opLoadHalves:
		a.line("FMOVD", a.memory(in.addresses[0]), armFloat(in.dst.number))
		a.encode(armWidenHalves, in.dst.number, in.dst.number)
	case opLoadShorts:
		a.line("FMOVD", a.memory(in.addresses[0]), armFloat(in.dst.number))
		a.encode(armWidenShorts, in.dst.number, in.dst.number)
	case opStoreShorts:
		narrow := a.spare()
		a.encode(armNarrowWords, narrow, a.loaded(in.values[0]))
		a.line("FMOVD", armFloat(narrow), a.memory(in.addresses[0]))
	case opStore, opStorePieces:
		a.line("FMOVQ", armFloat(a.loaded(in.values[0])), a.memory(in.addresses[0]))
	case opStoreFirst:
		a.line("FMOVS", armFloat(a.loaded(in.values[0])), a.memory(in.addresses[0]))
	case opStoreHalves:
		narrow := a.spare()
		a.encode(armNarrowFloats, narrow, a.loaded(in.values[0]))
		a.line("FMOVD", armFloat(narrow), a.memory(in.addresses[0]))
	case opStoreBytes:
		narrow := a.spare()
		a.encode(armNarrowWords, narrow, a.loaded(in.values[0]))
		a.encode(armNarrowShorts, narrow, narrow)
		a.line("FMOVS", armFloat(narrow), a.memory(in.addresses[0]))
	}
}

func (a *arm64) sequence(in *instruction) {
	dst, x := in.dst.number, a.loaded(in.values[0])
	switch in.op {
	case opShiftLeft, opShiftRight, opShiftRightSigned:
		a.encode(armShift(in.op, in.immediate), dst, x)
	case opExchange:
		if in.immediate == 8 {
			a.encode(armSwapDoubles, dst, x, x)
		} else {
			a.encode(armSwapWords, dst, x)
		}
	case opStraddle:
		high := a.loaded(in.values[1])
		a.encode(armShift(opShiftRight, 16), dst, x)
		a.encode(armInsertHigh, dst, high)
	case opHorner: // FMLA adds into its destination
		sum := a.spare()
		a.move(sum, in.values[1])
		a.encode(armForms[opMulAdd], sum, dst, x)
		a.copyRegister(dst, sum)
	case opDotShorts:
		y := a.loaded(in.values[1])
		a.encode(armDotLow, dst, x, y)
		a.encode(armDotHigh, dst, x, y)
	case opHalfToFloat:
		a.encode(armNarrowWords, dst, x)
		a.encode(armWidenHalves, dst, dst)
	default:
		panic(fmt.Sprintf("%s: no arm64 form for opcode %d", a.name, in.op))
	}
}

func armShift(op opcode, n int) armForm {
	syntax := fmt.Sprintf(" D.4s, N.4s, #%d", n)
	switch op {
	case opShiftLeft:
		return armForm{"shl" + syntax, 0x4f005400 | uint32(32+n)<<16}
	case opShiftRight:
		return armForm{"ushr" + syntax, 0x6f000400 | uint32(64-n)<<16}
	}
	return armForm{"sshr" + syntax, 0x4f000400 | uint32(64-n)<<16}
}

// sum computes an address into the named register.
func (a *arm64) sum(dst string, from address) {
	base := a.scalarName(from.base)
	if from.index != nil {
		a.line("ADD", fmt.Sprintf("%s<<%d", a.scalarName(from.index), mathbits.TrailingZeros(uint(from.scale))), base, dst)
		base = dst
	}
	if from.offset != 0 || base != dst {
		a.line("ADD", immediate(from.offset), base, dst)
	}
}

func (a *arm64) memory(from address) string {
	base := a.scalarName(from.base)
	if from.index != nil {
		a.sum(armScratch, from.plus(-from.offset))
		base = armScratch
	}
	return fmt.Sprintf("%d(%s)", from.offset, base)
}

func armFloat(number int) string { return fmt.Sprintf("F%d", number) }
