package kernel

import (
	"encoding/binary"
	"math"
	"slices"
	"unsafe"

	"github.com/godwit/godwit/internal/kernel/asm"
)

// MaxTileRows is the largest TileRows of any set.
const MaxTileRows = 32

// ScratchBytes is the scratch memory that Tile needs. It is fastest at a multiple of 64.
const ScratchBytes = asm.ScratchBytes

// A Matmul multiplies weights of one format, straight from their blocks. Every set gives the
// same bits, for any number of tokens.
type Matmul struct {
	Encoding
	TileRows int
	format   Format
	layout   Layout
	native   *asm.Matmul
}

// Matmul returns the kernels for rows of depth weights in a format, or nil if there are none.
func (s *Set) Matmul(f Format, depth int) *Matmul {
	l := f.Layout()
	if l.BlockValues == 0 || depth == 0 || depth%l.BlockValues != 0 {
		return nil
	}
	m := &Matmul{groupValues: l.GroupValues, hasOffset: l.HasOffset, TileRows: 16, format: f, layout: l}
	if s.table != nil {
		m.native = &s.table.Matmuls[slices.IndexFunc(s.table.Matmuls, func(k asm.Matmul) bool { return k.Format == l.Name })]
		m.TileRows, m.bias = s.table.TileRows, m.native.Bias
	}
	return m
}

// Tile sets sums, [in.Tokens][TileRows], to the products of the input with TileRows rows of weights,
// which start rowBytes apart. Meanwhile it fetches as many bytes from the start of next into the cache;
// they need not all be there.
func (m *Matmul) Tile(sums []float32, weights []byte, rowBytes int, in Input, scratch *[ScratchBytes]byte, next []byte) {
	blocks := in.Depth / m.layout.BlockValues
	_ = sums[in.Tokens*m.TileRows-1]
	_ = weights[(m.TileRows-1)*rowBytes+blocks*m.layout.BlockBytes-1]
	_ = in.Data[m.InputBytes(in.Tokens, in.Depth)-1]
	if m.native != nil {
		ahead := uintptr(unsafe.Pointer(unsafe.SliceData(next)))
		if m.TileRows <= 8 {
			ahead += 2 << 10 // so small a tile takes less time than memory does to answer
		}
		m.native.Tile(&sums[0], &weights[0], rowBytes, blocks, &in.Data[0], in.Tokens, &scratch[0], ahead)
		return
	}
	clear(sums[:in.Tokens*m.TileRows])
	for r := range m.TileRows {
		row := weights[r*rowBytes:][:blocks*m.layout.BlockBytes]
		if m.layout.IsFloat() {
			m.addFloatRow(sums[r:], row, in)
		} else {
			m.addQuantizedRow(sums[r:], row, in)
		}
	}
}

func (m *Matmul) addFloatRow(sums []float32, row []byte, in Input) {
	var weights [floatGroup]float32
	for record := in.Data; len(row) > 0; row = row[m.layout.BlockBytes:] {
		Decode(m.format, weights[:], row)
		for t := range in.Tokens {
			input := func(i int) float32 { return math.Float32frombits(binary.NativeEndian.Uint32(record[4*i:])) }
			partial := float32(weights[0] * input(0))
			for i := 1; i < floatGroup; i++ {
				partial = fma(weights[i], input(i), partial)
			}
			sums[t*m.TileRows] += partial
			record = record[m.recordBytes():]
		}
	}
}

func (m *Matmul) addQuantizedRow(sums []float32, row []byte, in Input) {
	var b Block
	size := m.groupValues
	for record := in.Data; len(row) > 0; row = row[m.layout.BlockBytes:] {
		b.Unpack(m.format, row)
		for g := range m.layout.BlockValues / size {
			codes := b.Codes[g*size:][:size]
			for t := range in.Tokens {
				var exact int32
				for i, code := range record[:len(codes)] {
					exact += int32(codes[i]) * int32(int8(code))
				}
				sum := fma(float32(exact), b.Scales[g]*floatAt(record[size:]), sums[t*m.TileRows])
				if m.hasOffset {
					sum = fma(-b.Mins[g], floatAt(record[size+4:]), sum)
				}
				sums[t*m.TileRows] = sum
				record = record[m.recordBytes():]
			}
		}
	}
}
