package kernel

import (
	"math"
	"unsafe"

	"github.com/godwit/godwit/internal/kernel/asm"
)

const (
	// ProductColumns divides the columns of every Panel.
	ProductColumns = 16
	// PanelColumns is the stride of a packed B.
	PanelColumns = 64
	// shortLength is the length of a row or column in its unit. Then each value fits an int16, and since
	// |a·b| ≤ ‖a‖‖b‖, each sum fits an int32. With 256 values, a typical one keeps 12 bits.
	shortLength = 32000
)

// A Panel is C = Start + A·B, for an A of any strides. Each output is one chain of multiply-adds, which
// is then added to its start. So every set gives the same bits, however the rows and columns are cut up.
type Panel struct {
	C, Start, A, B       Rows // a Start with no Data is zeros; it may be C
	AStep                int  // along the depth
	Rows, Columns, Depth int  // the columns are a multiple of ProductColumns
	// With units, each value of A and B is two int16 along the depth, from [Set.PackRows] and [Set.PackColumns].
	// Their exact sums must fit an int32.
	RowUnits, ColumnUnits []float32
	Next                  []float32 // a later B of the same stride, to fetch into the cache meanwhile
}

var zeros [PanelColumns]float32

// MultiplyPanel computes p.
func (s *Set) MultiplyPanel(p *Panel) {
	p.check()
	if s.table == nil {
		for column := 0; column < p.Columns; column += ProductColumns {
			p.multiply(column)
		}
		return
	}
	all, rowUnits, columnUnits := &s.table.FloatPanels, &zeros[0], &zeros[0]
	if p.RowUnits != nil {
		all = &s.table.ShortPanels
	}
	for column := 0; column < p.Columns; {
		width, tiles, start, ahead := s.table.WideColumns, &all[0], p.startAt(column), p.ahead()
		if p.Columns-column < width {
			width, tiles = s.table.Lanes, &all[1]
		}
		for row := 0; row < p.Rows; ahead = 0 {
			height := min(p.Rows-row, asm.ProductRows)
			if left := p.Rows - row; left > height && left < 2*height { // two even tiles are faster than a tall and a short one
				height = left / 2
			}
			if p.RowUnits != nil {
				rowUnits, columnUnits = &p.RowUnits[row], &p.ColumnUnits[column]
			}
			tiles[height-1](&p.C.Data[row*p.C.Stride+column], 4*p.C.Stride, &start.Data[row*start.Stride], 4*start.Stride, rowUnits, columnUnits,
				&p.A.Data[row*p.A.Stride], 4*p.A.Stride, 0, 4*p.AStep, &p.B.Data[column], 4*p.B.Stride, p.Depth, ahead)
			row += height
		}
		column += width
	}
}

func (p *Panel) startAt(column int) Rows {
	if p.Start.Data == nil {
		return Rows{Data: zeros[:]}
	}
	return p.Start.From(0, column)
}

func (p *Panel) check() {
	if min(p.Rows, p.Columns, p.Depth) < 1 || min(p.AStep, p.A.Stride, p.B.Stride, p.C.Stride, p.Start.Stride) < 0 || p.Columns%ProductColumns != 0 {
		panic("kernel: not a panel")
	}
	p.C.first(p.Rows, p.Columns)
	p.A.first(p.Rows, (p.Depth-1)*p.AStep+1)
	p.B.first(p.Depth, p.Columns)
	if p.Start.Data != nil {
		p.Start.first(p.Rows, p.Columns)
	}
	if p.RowUnits != nil {
		_, _ = p.RowUnits[p.Rows-1], p.ColumnUnits[p.Columns-1]
	}
}

// ahead returns the bytes from B to Next.
func (p *Panel) ahead() int {
	if len(p.Next) == 0 {
		return 0
	}
	return int(uintptr(unsafe.Pointer(&p.Next[0])) - uintptr(unsafe.Pointer(&p.B.Data[0])))
}

// multiply computes ProductColumns of the columns.
func (p *Panel) multiply(column int) {
	for r := range p.Rows {
		var sums [ProductColumns]float32
		var exact [ProductColumns]int32
		for k := range p.Depth {
			a := p.A.Data[r*p.A.Stride+k*p.AStep]
			for i, b := range p.B.From(k, column).Data[:ProductColumns] {
				if x, y := int32(math.Float32bits(a)), int32(math.Float32bits(b)); p.RowUnits != nil {
					exact[i] += int32(int16(x))*int32(int16(y)) + (x>>16)*(y>>16)
				} else {
					sums[i] = fma(a, b, sums[i])
				}
			}
		}
		for i, first := range p.startAt(column).Row(r, ProductColumns) {
			if p.RowUnits != nil {
				first = fma(float32(exact[i])*p.ColumnUnits[column+i], p.RowUnits[r], first)
			} else {
				first += sums[i]
			}
			p.C.Data[r*p.C.Stride+column+i] = first
		}
	}
}

// PackColumns rounds src, which is [2*pairs][PanelColumns], to pairs of int16 from neighbouring rows,
// and sets each column's unit.
func (s *Set) PackColumns(dst []float32, units *[PanelColumns]float32, src []float32, pairs int) {
	_, _ = dst[pairs*PanelColumns-1], src[2*pairs*PanelColumns-1]
	if s.table != nil {
		for c := 0; c < PanelColumns; c += s.table.WideColumns {
			s.table.PackPairs(&dst[c], &units[c], &src[c], pairs, shortLength)
		}
		return
	}
	for c := range units {
		var squares float32
		for r := range 2 * pairs {
			squares = fma(src[r*PanelColumns+c], src[r*PanelColumns+c], squares)
		}
		units[c] = max(sqrt(squares), 1e-19) / shortLength
		code := func(r int) uint32 { return uint32(int32(roundToEven(mul(src[r*PanelColumns+c], 1/units[c])))) }
		for r := range pairs {
			dst[r*PanelColumns+c] = math.Float32frombits(code(2*r)&0xffff | code(2*r+1)<<16)
		}
	}
}
