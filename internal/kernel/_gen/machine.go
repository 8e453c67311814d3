package main

// dotKind says how a machine multiplies bytes.
type dotKind int

const (
	unsignedDot dotKind = iota // VPDPBUSD: unsigned weights by signed inputs
	signedDot                  // SDOT: both signed
	pairDot                    // VPMADDUBSW: like unsignedDot, but pairs go to a saturating int16
)

// A machine is an instruction set, with the tile sizes that fill its registers.
type machine struct {
	name, goarch     string
	vectorBytes      int
	vectorRegisters  int
	reservedVectors  int // the last ones are the emitter's own
	scalarRegisters  []string
	dot              dotKind
	multipliesByLane bool // a product can take one lane of a register
	rowVectors       int  // a matmul tile has this many vectors of weight rows
	tokenUnroll      int  // tokens in flight, to hide the dot product's latency
	groupsAhead      int  // how early weights are transposed, where the CPU can't reorder as far
	columnVectors    int  // an attention tile has this many vectors of columns
	newEmitter       func(*program, *assembly) emitter
}

func (m *machine) lanes() int    { return m.vectorBytes / 4 }
func (m *machine) tileRows() int { return m.rowVectors * m.lanes() }

var x86Scalars = []string{"AX", "BX", "CX", "DX", "SI", "DI", "R8", "R9", "R10", "R11", "R12", "R13", "R14", "R15"}

var machines = []*machine{
	{
		name: "AVX512", goarch: "amd64", vectorBytes: 64, vectorRegisters: 32, reservedVectors: 1,
		scalarRegisters: x86Scalars, dot: unsignedDot,
		rowVectors: 2, tokenUnroll: 4, columnVectors: 4, newEmitter: newX86,
	},
	{
		name: "AVX2", goarch: "amd64", vectorBytes: 32, vectorRegisters: 16, reservedVectors: 1,
		scalarRegisters: x86Scalars, dot: pairDot,
		rowVectors: 1, tokenUnroll: 4, groupsAhead: 2, columnVectors: 2, newEmitter: newX86,
	},
	{
		name: "AVXVNNI", goarch: "amd64", vectorBytes: 32, vectorRegisters: 16, reservedVectors: 1,
		scalarRegisters: x86Scalars, dot: unsignedDot,
		rowVectors: 1, tokenUnroll: 4, groupsAhead: 2, columnVectors: 2, newEmitter: newX86,
	},
	{
		name: "NEON", goarch: "arm64", vectorBytes: 16, vectorRegisters: 32, reservedVectors: 2,
		scalarRegisters: []string{"R0", "R1", "R2", "R3", "R4", "R5", "R6", "R7", "R8", "R9", "R10", "R11", "R12", "R13", "R14"},
		dot:             signedDot, multipliesByLane: true,
		rowVectors: 2, tokenUnroll: 2, columnVectors: 4, newEmitter: newARM64,
	},
}
