package main

// An opcode names a portable instruction. Its operands are a, b in order; d is its destination.
type opcode int

const (
	opComment opcode = iota
	opLabel
	opJumpIfLess     // scalar < immediate
	opJumpIfAtLeast  // scalar >= immediate
	opJumpIfAnyAbove // some lane of a is NaN or greater than b's
	opParam
	opFloatParam
	opResult
	opFloatResult
	opAddress
	opPrefetch
	opPause

	opMove
	opLoadHalves // widens one F16 for each lane
	opLoadShorts // widens one uint16 for each lane
	opLoadPieces // fills the vector with equal pieces, one from each address
	opStore
	opStorePieces // each 16 bytes to an address of its own
	opStoreFirst  // lane 0 alone
	opStoreHalves // rounds each lane to F16
	opStoreShorts // narrows each lane, which must fit, to uint16
	opStoreBytes  // narrows each lane to int8

	opZipLow32 // the zips work within each 16 bytes
	opZipHigh32
	opZipLow16
	opZipHigh16
	opZipLow64
	opZipHigh64
	opEvenQuads // the even 16-byte pieces of a, then those of b
	opOddQuads
	opExchange
	opShuffle  // a's bytes at the indices b, within each 16 bytes; 0x80 gives zero
	opStraddle // a>>16 | b<<16

	opAnd
	opOr
	opXor
	opShiftLeft
	opShiftRight
	opShiftRightSigned
	opAddInt
	opSubInt
	opMaxInt
	opMinBytes

	opAdd
	opSub
	opMul
	opDiv
	opSqrt
	opMax // a NaN in b is kept
	opMin
	opMulAdd      // d += a*b
	opHorner      // d = d*a + b
	opToFloat     // from int32
	opRound       // to the nearest int32, ties to even
	opTruncate    // to int32, towards zero
	opHalfToFloat // from the F16 in each lane's low half

	opDot        // d += the 4 byte products of each lane; see dotKind
	opDotShorts  // d += the 2 int16 products of each lane; with signedDot, all lanes' first int16 come before their second
	opMulPairs   // int16 sums of 2 products of unsigned a and signed b
	opAddShorts  // of int16
	opWidenPairs // int32 sums of 2 products of int16
	opAbsBytes
	opSignBytes // a's bytes times the signs of b's
)
