package main

import (
	"fmt"
	"slices"
	"strings"
)

// x86 emits AVX2, with AVX-VNNI or without, or AVX-512 (F, BW, DQ, VL and VNNI). Go writes the destination last.
type x86 struct {
	*program
	*assembly
	wide bool // AVX-512
}

func newX86(p *program, a *assembly) emitter { return &x86{p, a, p.vectorBytes == 64} }

type x86Form struct {
	mnemonic   string
	broadcasts bool // the AVX-512 form can repeat a word of memory
	commutes   bool
}

// x86Forms are the opcodes that are one instruction.
var x86Forms = map[opcode]x86Form{
	opZipLow32:   {"VPUNPCKLDQ", false, false},
	opZipHigh32:  {"VPUNPCKHDQ", false, false},
	opZipLow16:   {"VPUNPCKLWD", false, false},
	opZipHigh16:  {"VPUNPCKHWD", false, false},
	opZipLow64:   {"VPUNPCKLQDQ", false, false},
	opZipHigh64:  {"VPUNPCKHQDQ", false, false},
	opShuffle:    {"VPSHUFB", false, false},
	opAnd:        {"VPAND", true, true},
	opOr:         {"VPOR", true, true},
	opXor:        {"VPXOR", true, true},
	opAddInt:     {"VPADDD", true, true},
	opSubInt:     {"VPSUBD", true, false},
	opMaxInt:     {"VPMAXSD", true, true},
	opMinBytes:   {"VPMINUB", false, true},
	opAdd:        {"VADDPS", true, true},
	opSub:        {"VSUBPS", true, false},
	opMul:        {"VMULPS", true, true},
	opDiv:        {"VDIVPS", true, false},
	opSqrt:       {"VSQRTPS", true, false},
	opMax:        {"VMAXPS", true, false},
	opMin:        {"VMINPS", true, false},
	opMulAdd:     {"VFMADD231PS", true, true},
	opHorner:     {"VFMADD213PS", true, false},
	opToFloat:    {"VCVTDQ2PS", true, false},
	opRound:      {"VCVTPS2DQ", true, false},
	opTruncate:   {"VCVTTPS2DQ", true, false},
	opDot:        {"VPDPBUSD", true, false},
	opDotShorts:  {"VPDPWSSD", true, true},
	opMulPairs:   {"VPMADDUBSW", false, false},
	opAddShorts:  {"VPADDW", false, true},
	opWidenPairs: {"VPMADDWD", false, true},
	opAbsBytes:   {"VPABSB", false, false},
	opSignBytes:  {"VPSIGNB", false, false},
}

func (x *x86) finish() {
	if !slices.ContainsFunc(x.program.code, func(in instruction) bool { return in.op == opPause }) {
		x.line("VZEROUPPER") // pause runs on CPUs without AVX too
	}
	x.line("RET")
}

func (x *x86) instruction(in *instruction) {
	switch form, single := x86Forms[in.op]; {
	case x.dot == pairDot && in.op == opDotShorts:
		products, sums := x.vector(x.spare()), x.vector(in.dst)
		x.line("VPMADDWD", x.loaded(in.values[1]), x.vector(in.values[0].register), products)
		x.line("VPADDD", products, sums, sums)
	case !x.wide && (in.op == opDot || in.op == opDotShorts):
		x.vexDot(in)
	case single:
		x.single(form, in)
	case in.op < opMove:
		x.control(in)
	case in.op < opZipLow32:
		x.transfer(in)
	default:
		x.rearrange(in)
	}
}

func (x *x86) single(form x86Form, in *instruction) {
	if x.wide && (in.op == opAnd || in.op == opOr || in.op == opXor) {
		form.mnemonic += "D"
	}
	values := slices.Clone(in.values)
	if form.commutes && values[0].place != inRegister {
		slices.Reverse(values)
	}
	operands := []string{"", x.vector(in.dst)}
	last := values[len(values)-1]
	if len(values) == 2 {
		if values[0].place != inRegister && x.needsLoad(last, form) {
			panic(x.name + ": two operands need the one reserved register")
		}
		operands = slices.Insert(operands, 1, x.loaded(values[0]))
	}
	switch {
	case x.needsLoad(last, form):
		operands[0] = x.loaded(last)
	case last.place == inRegister:
		operands[0] = x.vector(last.register)
	default:
		var repeated bool
		if operands[0], repeated = x.source(last, x.wide && form.broadcasts); repeated {
			form.mnemonic += ".BCST"
		}
	}
	x.line(form.mnemonic, operands...)
}

// vexDot writes a dot product as bytes, with its GNU syntax in a comment. Go's assembler has only the
// EVEX form, which faults where there is AVX-VNNI and no AVX-512.
func (x *x86) vexDot(in *instruction) {
	d, a, b := in.dst.number, in.values[0].register.number, x.spare().number
	if x.loaded(in.values[1]); in.values[1].place == inRegister {
		b = in.values[1].register.number
	}
	const prefix, map0F38, wide66 = 0xc4, 0x02, 0x05
	opcode := map[opcode]int{opDot: 0x50, opDotShorts: 0x52}[in.op]
	head := prefix | (^d>>3&1<<7|1<<6|^b>>3&1<<5|map0F38)<<8 | (^a&15<<3|wide66)<<16 | opcode<<24
	x.line("LONG", fmt.Sprintf("$%#08x; BYTE $%#02x // {vex} %s %%ymm%d,%%ymm%d,%%ymm%d",
		head, 0xc0|d&7<<3|b&7, strings.ToLower(x86Forms[in.op].mnemonic), b, a, d))
}

func (x *x86) needsLoad(v value, form x86Form) bool {
	return v.place == inWord && (!x.wide || !form.broadcasts)
}

// source returns v's memory operand, and whether it is one word to repeat.
func (x *x86) source(v value, mayRepeat bool) (operand string, repeated bool) {
	if v.place != inConstant {
		return x.memory(v.address), v.place == inWord
	}
	if mayRepeat && v.constant == bits(v.constant[0]).constant {
		return x.constant(v.constant[:1]), true
	}
	return x.constant(slices.Repeat(v.constant[:], x.vectorBytes/16)), false
}

// loaded returns v's register, or loads it into the reserved one.
func (x *x86) loaded(v value) string {
	if v.place == inRegister {
		return x.vector(v.register)
	}
	x.move(x.vector(x.spare()), v)
	return x.vector(x.spare())
}

func (x *x86) move(dst string, v value) {
	switch {
	case v.place == inRegister:
		x.line("VMOVAPS", x.vector(v.register), dst)
	case v == bits(0):
		x.line("VXORPS", dst, dst, dst)
	default:
		if operand, repeated := x.source(v, true); repeated {
			x.line("VBROADCASTSS", operand, dst)
		} else {
			x.line("VMOVUPS", operand, dst)
		}
	}
}

func (x *x86) control(in *instruction) {
	switch in.op {
	case opJumpIfLess, opJumpIfAtLeast:
		x.line("CMPQ", x.scalarName(in.scalars[0]), immediate(in.immediate))
		x.line(map[opcode]string{opJumpIfLess: "JLT", opJumpIfAtLeast: "JGE"}[in.op], labelName(in.label))
	case opJumpIfAnyAbove:
		const notLessOrEqual = "$6"
		mask, test := x.vector(x.spare()), "VTESTPS"
		if x.wide {
			mask, test = "K1", "KORTESTW"
		}
		x.line("VCMPPS", notLessOrEqual, x.vector(in.values[1].register), x.loaded(in.values[0]), mask)
		x.line(test, mask, mask)
		x.line("JNE", labelName(in.label))
	case opParam:
		x.line("MOVQ", x.frameSlot(in.text), x.scalarName(in.dst))
	case opFloatParam:
		x.line("VBROADCASTSS", x.frameSlot(in.text), x.vector(in.dst))
	case opResult:
		x.line("MOVQ", x.scalarName(in.scalars[0]), x.frameSlot(result))
	case opFloatResult:
		x.line("VMOVSS", x.part(in.values[0].register, 16), x.frameSlot(result))
	case opAddress:
		x.line("LEAQ", x.memory(in.addresses[0]), x.scalarName(in.dst))
	case opPrefetch:
		x.line("PREFETCHT0", x.memory(in.addresses[0]))
	case opPause:
		x.line("PAUSE")
	}
}

func (x *x86) transfer(in *instruction) {
	if in.op == opMove {
		x.move(x.vector(in.dst), in.values[0])
		return
	}
	place := x.memory(in.addresses[0])
	switch in.op {
	case opLoadHalves:
		x.line("VCVTPH2PS", place, x.vector(in.dst))
	case opLoadShorts:
		x.line("VPMOVZXWD", place, x.vector(in.dst))
	case opLoadPieces:
		bytes := x.vectorBytes / len(in.addresses)
		insert := "VINSERTF128"
		if x.wide {
			insert = fmt.Sprintf("VINSERTF32X%d", bytes/4)
		}
		x.line("VMOVUPS", place, x.part(in.dst, bytes))
		for i, a := range in.addresses[1:] {
			x.line(insert, immediate(i+1), x.memory(a), x.vector(in.dst), x.vector(in.dst))
		}
	case opStore:
		x.line("VMOVUPS", x.loaded(in.values[0]), place)
	case opStorePieces:
		extract := map[bool]string{false: "VEXTRACTF128", true: "VEXTRACTF32X4"}[x.wide]
		x.line("VMOVUPS", x.part(in.values[0].register, 16), place)
		for i, a := range in.addresses[1:] {
			x.line(extract, immediate(i+1), x.vector(in.values[0].register), x.memory(a))
		}
	case opStoreFirst:
		x.line("VMOVSS", x.part(in.values[0].register, 16), place)
	case opStoreHalves:
		x.line("VCVTPS2PH", "$0", x.loaded(in.values[0]), place)
	case opStoreShorts:
		x.storeNarrowed(in.values[0], place, "VPMOVDW", "VMOVUPS", "VPACKUSDW")
	case opStoreBytes:
		x.storeNarrowed(in.values[0], place, "VPMOVDB", "VMOVQ", "VPACKSSDW", "VPACKSSWB")
	}
}

// storeNarrowed takes one instruction with AVX-512. Otherwise it packs the two halves, and then what that gave.
func (x *x86) storeNarrowed(v value, place, wide, move string, packs ...string) {
	if x.wide {
		x.line(wide, x.loaded(v), place)
		return
	}
	narrow, low := x.part(x.spare(), 16), x.part(v.register, 16)
	x.line("VEXTRACTI128", "$1", x.loaded(v), narrow)
	for _, pack := range packs {
		x.line(pack, narrow, low, narrow)
		low = narrow
	}
	x.line(move, narrow, place)
}

func (x *x86) rearrange(in *instruction) {
	dst, a, spare := x.vector(in.dst), x.loaded(in.values[0]), x.vector(x.spare())
	switch in.op {
	case opShiftLeft, opShiftRight, opShiftRightSigned:
		mnemonic := map[opcode]string{opShiftLeft: "VPSLLD", opShiftRight: "VPSRLD", opShiftRightSigned: "VPSRAD"}[in.op]
		x.line(mnemonic, immediate(in.immediate), a, dst)
	case opEvenQuads:
		x.pickQuads(0x88, 0x20, a, x.vector(in.values[1].register), dst)
	case opOddQuads:
		x.pickQuads(0xdd, 0x31, a, x.vector(in.values[1].register), dst)
	case opExchange:
		switch in.immediate {
		case 32:
			x.pickQuads(0x4e, 0, a, a, dst)
		case 16:
			x.pickQuads(0xb1, 0x01, a, a, dst)
		default:
			x.line("VPSHUFD", map[int]string{8: "$0x4e", 4: "$0xb1"}[in.immediate], a, dst)
		}
	case opStraddle: // b's low halves go into a's, and then the halves trade places
		b, _ := x.source(in.values[1], false)
		if x.wide {
			x.line("VMOVUPS", b, dst)
			x.line("VPTERNLOGD.BCST", "$0xe4", x.constant([]uint32{0xffff}), a, dst)
			x.line("VPROLD", "$16", dst, dst)
			return
		}
		swap, _ := x.source(pickBytes(2, 3, 0, 1), false)
		x.line("VPBLENDW", "$0x55", b, a, spare)
		x.line("VPSHUFB", swap, spare, dst)
	case opHalfToFloat:
		narrow := x.part(x.spare(), x.vectorBytes/2)
		if x.wide {
			x.line("VPMOVDW", a, narrow)
		} else {
			pack, _ := x.source(table([16]byte{0, 1, 4, 5, 8, 9, 12, 13}), false)
			x.line("VPSHUFB", pack, a, spare)
			x.line("VPERMQ", "$8", spare, spare)
		}
		x.line("VCVTPH2PS", narrow, dst)
	default:
		panic(fmt.Sprintf("%s: no x86 form for opcode %d", x.name, in.op))
	}
}

func (x *x86) pickQuads(widePicks, narrowPicks int, a, b, dst string) {
	if x.wide {
		x.line("VSHUFI32X4", immediate(widePicks), b, a, dst)
	} else {
		x.line("VPERM2I128", immediate(narrowPicks), b, a, dst)
	}
}

func (x *x86) spare() *register          { return &register{vector: true, number: x.vectorRegisters - 1} }
func (x *x86) vector(r *register) string { return x.part(r, x.vectorBytes) }

// part names the low bytes of a vector register.
func (x *x86) part(r *register, bytes int) string {
	return fmt.Sprintf("%s%d", map[int]string{16: "X", 32: "Y", 64: "Z"}[bytes], r.number)
}

func (x *x86) memory(a address) string {
	operand := fmt.Sprintf("%d(%s)", a.offset, x.scalarName(a.base))
	if a.index != nil {
		operand += fmt.Sprintf("(%s*%d)", x.scalarName(a.index), a.scale)
	}
	return operand
}
