package kernel

import (
	"unsafe"

	"github.com/godwit/godwit/internal/kernel/asm"
)

// ProductColumns divides the columns of every Product.
const ProductColumns = 16

// A Product is C = A·B, or C += A·B, for floats A and F16 B. Each output is one chain of multiply-adds
// in the order of depth, so its bits depend neither on the other rows nor on how the depth is cut up.
type Product struct {
	C, A                 Rows     // [Rows, Columns] and [Rows, Depth]
	B                    []uint16 // [Depth, Columns], with rows BStride apart
	BStride              int
	Rows, Columns, Depth int
	Accumulate           bool
	// Shorts means that each value of A, and two of B, are a pair of int16 along the depth.
	// Their exact sum must fit an int32. See [Set.HasShorts].
	Shorts bool
	Next   []uint16 // a later B, to fetch into the cache meanwhile
}

var zeros [64]float32

// Multiply computes p.
func (s *Set) Multiply(p *Product) {
	p.C.first(p.Rows, p.Columns)
	p.A.first(p.Rows, p.Depth)
	halvesPerColumn := 1
	if p.Shorts {
		halvesPerColumn = 2
	}
	_ = p.B[(p.Depth-1)*p.BStride+halvesPerColumn*p.Columns-1]
	if p.Columns%ProductColumns != 0 {
		panic("kernel: ragged columns")
	}
	switch {
	case s.table == nil && p.Shorts:
		p.multiplyShorts()
		return
	case s.table == nil:
		p.multiply()
		return
	}
	products := &s.table.HalfProducts
	if p.Shorts {
		products = &s.table.ShortProducts
	}
	ahead := int(uintptr(unsafe.Pointer(unsafe.SliceData(p.Next))) - uintptr(unsafe.Pointer(&p.B[0])))
	for column := 0; column < p.Columns; {
		width, tiles := s.table.WideColumns, &products.Wide
		if p.Columns-column < width {
			width, tiles = s.table.Lanes, &products.Narrow
		}
		for row := 0; row < p.Rows; row += asm.ProductRows {
			c := &p.C.Data[row*p.C.Stride+column]
			start, startStride := &zeros[0], 0
			if p.Accumulate {
				start, startStride = c, 4*p.C.Stride
			}
			tile := tiles[min(p.Rows-row, asm.ProductRows)-1]
			tile(c, 4*p.C.Stride, start, startStride, &p.A.Data[row*p.A.Stride], 4*p.A.Stride, &p.B[halvesPerColumn*column], 2*p.BStride, p.Depth, ahead)
		}
		column += width
	}
}

func (p *Product) multiply() {
	for r := range p.Rows {
		sums := p.C.Row(r, p.Columns)
		if !p.Accumulate {
			clear(sums)
		}
		for k, a := range p.A.Row(r, p.Depth) {
			for i, b := range p.B[k*p.BStride:][:len(sums)] {
				sums[i] = fma(a, widenHalf(b), sums[i])
			}
		}
	}
}
