// Package asm holds the generated assembly. Its functions check no bounds, and those that take
// a count handle whole vectors only: call them through package kernel.
package asm

// A Table is one instruction set's kernels. The generator documents each.
type Table struct {
	Lanes       int // floats in a vector
	TileRows    int // weight rows in a matmul tile
	WideColumns int // columns of a wide product; a narrow one has Lanes

	Matmuls  []Matmul
	Mappings []Mapping

	Affine       func(dst, src *float32, count int, shift, scale float32)
	Blend        func(dst, src *float32, count int, keep, take float32)
	Rotate       func(dst, src, cos, sin *float32, count int)
	RotateHalves func(dst, src, cos, sin *float32, count, distance int)
	ToHalves     func(dst *uint16, src *float32, count int)
	Sum          func(src *float32, count int) float32
	Max          func(src *float32, count int) float32
	SumSquares   func(src *float32, count int, shift float32) float32
	Exp          func(dst, src *float32, count int, shift float32) float32
	SumExp       func(src *float32, count int, shift float32) float32
	SkipBelow    func(src *float32, count int, limit float32) int

	RoundByLength, RoundByLargest func(dst *float32, dstStride int, units, src *float32, srcStride, rows, count int, top float32)
	Interleave                    func(dst, src *float32, rowBytes, pairs, count int)
	Weigh                         func(scores, valueUnits, units *float32, unitStride, pages int, shift, step float32) float32
	DeltaStep                     func(out, next, state, q, k, v *float32, depth int, decay, rate, overlap float32)

	SquareProducts         [2][2]SquareProduct // plain and transposed, for 4 and 6 rows
	RoundEven, RoundUneven func(codes, errors, targets, feedback, levels, grid *float32, size, done int)

	Log             func(dst, src *float32, count int, floor float32)
	FIRRow, FIRTile FIR
	FIRRows         int // in a FIRTile

	FromF16, FromBF16  func(dst *float32, src *byte, count int)
	ToBF16             func(dst *byte, src *float32, count int)
	ToQ8               func(dst *byte, src *float32, blocks int)
	Largest            func(src *float32, count int) float32
	WeightedSquares    func(sums, x, weights *float32, count int)
	Spread16, Spread32 func(tile, lows, highs, src, importance *float32, emphasis float32)
	Grids              [3]Grid // centred, offset, uneven

	FloatPanels PanelTiles
	ShortPanels PanelTiles
	PackPairs   func(dst, units, src *float32, pairs int, length float32)
	Transpose   func(dst *float32, dstStride int, src *float32, srcStride, columns int)
	Unpackers   []Unpacker
	Expand      func(dst *float32, dstStride int, src *byte, groups, groupValues int, bias float32)
	Dot         func(a, b *float32, count int) float32
	AdamW       func(w, m, v, g *float32, count int, factors *float32)

	PeakFloats, PeakBytes func(rounds int) float32
	Stream                func(src *float32, count int) float32
}

// PanelTiles are tiles of c = start + a·b, wide and then narrow, by rows - 1. Their strides count bytes.
type PanelTiles [2][ProductRows]func(c *float32, cStride int, start *float32, startStride int, rowUnits, columnUnits *float32,
	a *float32, aStride, k, aStep int, b *float32, bStride, depth, ahead int)

// An Unpacker prepares one block of a row for each lane, for Expand.
type Unpacker struct {
	Format string
	Bias   int // of the codes that it writes
	Unpack func(dst, weights *byte, rowBytes int, scratch *byte)
}

// A Grid is the kernels that fit groups of weights to one kind of levels. Search and Snap take one group in each lane.
type Grid struct {
	Search func(scales, mins, origins, spans, tile *float32, size int, trials *float32, count int, bottom, top float32)
	Snap   func(scales, mins, scaleUnits, minUnits, tile *float32, size int, moves *float32, count int, bounds *float32, bottom, top float32)
	Codes  func(dst *byte, src, scales, mins *float32, size, groups int, bottom, top float32)
}

// A Matmul is the kernels for one weight format.
type Matmul struct {
	Format   string
	Bias     int // of the codes that Tile multiplies; the input cancels it
	Quantize func(dst *byte, stride int, src *float32, blocks int, factor float32)
	Tile     func(sums *float32, weights *byte, rowBytes, blocks int, input *byte, tokens int, scratch *byte, ahead uintptr)
}

// A Mapping is an elementwise function over rows. Its strides count floats.
type Mapping func(dst *float32, dstStride int, a *float32, aStride int, b *float32, bStride int, rows, columns int)

// A FIR runs FIRFilters filters over rows of samples. Its strides and step count bytes.
type FIR func(dst *float32, dstStride int, src *float32, srcStride, step int, taps *float32, count int)

// A SquareProduct is a tile of c += a·b, within squares of 64 by 64.
type SquareProduct func(c, a, b *float32, depth int, ahead *float32)

const (
	// FIRFilters is how many filters a FIR runs at once.
	FIRFilters = 16
	// PeakChains is how many vectors a round of a peak multiplies.
	PeakChains = 12
	// ProductRows is the most rows in a tile of a panel.
	ProductRows = 6
	// ScratchBytes is the scratch memory that a matmul tile needs.
	ScratchBytes = 16 << 10
)
