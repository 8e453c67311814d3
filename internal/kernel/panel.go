package kernel

import (
	"math"
	"unsafe"

	"github.com/godwit/godwit/internal/kernel/asm"
)

const (
	// PanelColumns is the most columns of a Panel, and the stride of a packed B.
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
	RowUnits, ColumnUnits []float32
	Next                  []float32 // a later B of the same stride, to fetch into the cache meanwhile
}

// MultiplyPanel computes p.
func (s *Set) MultiplyPanel(p *Panel) {
	start := p.Start
	if start.Data == nil {
		start = Rows{Data: zeros[:]}
	}
	p.check(start)
	if s.table == nil {
		p.multiply(start)
		return
	}
	all, rowUnits, columnUnits := &s.table.FloatPanels, &zeros[0], &zeros[0]
	if p.RowUnits != nil {
		all = &s.table.ShortPanels
	}
	for column, call := 0, 0; column < p.Columns; {
		width, tiles := s.table.WideColumns, &all[0]
		if p.Columns-column < width {
			width, tiles = s.table.Lanes, &all[1]
		}
		for row := 0; row < p.Rows; call++ {
			height := min(p.Rows-row, asm.ProductRows)
			if left := p.Rows - row; left > height && left < 2*height { // two even tiles are faster than a tall and a short one
				height = left / 2
			}
			if p.RowUnits != nil {
				rowUnits, columnUnits = &p.RowUnits[row], &p.ColumnUnits[column]
			}
			b := &p.B.Data[column]
			tiles[height-1](&p.C.Data[row*p.C.Stride+column], 4*p.C.Stride, &start.Data[row*start.Stride+column], 4*start.Stride, rowUnits, columnUnits,
				&p.A.Data[row*p.A.Stride], 4*p.A.Stride, 0, 4*p.AStep, b, 4*p.B.Stride, p.Depth, p.ahead(b, call))
			row += height
		}
		column += width
	}
}

func (p *Panel) check(start Rows) {
	if min(p.Rows, p.Columns, p.Depth) < 1 || min(p.AStep, p.A.Stride, p.B.Stride, p.C.Stride, start.Stride) < 0 ||
		p.Columns > PanelColumns || p.Columns%ProductColumns != 0 {
		panic("kernel: not a panel")
	}
	p.C.first(p.Rows, p.Columns)
	start.first(p.Rows, p.Columns)
	p.A.first(p.Rows, (p.Depth-1)*p.AStep+1)
	p.B.first(p.Depth, p.Columns)
	if p.RowUnits != nil {
		_, _ = p.RowUnits[p.Rows-1], p.ColumnUnits[p.Columns-1]
	}
}

// ahead returns the bytes from b to what a call fetches: the first four take a line of each of Next's rows.
func (p *Panel) ahead(b *float32, call int) int {
	if call >= 4 || len(p.Next) == 0 {
		return 0
	}
	return int(uintptr(unsafe.Pointer(&p.Next[0]))-uintptr(unsafe.Pointer(b))) + [...]int{0, 128, 64, 192}[call]
}

func (p *Panel) multiply(start Rows) {
	for r := range p.Rows {
		var sums [PanelColumns]float32
		var exact [PanelColumns]int32
		for k := range p.Depth {
			a := p.A.Data[r*p.A.Stride+k*p.AStep]
			for i, b := range p.B.Row(k, p.Columns) {
				if x, y := int32(math.Float32bits(a)), int32(math.Float32bits(b)); p.RowUnits != nil {
					exact[i] += int32(int16(x))*int32(int16(y)) + (x>>16)*(y>>16)
				} else {
					sums[i] = fma(a, b, sums[i])
				}
			}
		}
		for i, first := range start.Row(r, p.Columns) {
			if p.RowUnits != nil {
				p.C.Data[r*p.C.Stride+i] = fma(float32(exact[i])*p.ColumnUnits[i], p.RowUnits[r], first)
			} else {
				p.C.Data[r*p.C.Stride+i] = sums[i] + first
			}
		}
	}
}

// shortUnit returns the unit of a vector with this sum of squares. It keeps NaN.
func shortUnit(squares float32) float32 { return max(sqrt(squares), 1e-19) / shortLength }

// PackRows rounds a row of src for each unit to pairs of int16, and sets the units. It needs [Set.HasShorts].
func (s *Set) PackRows(dst Rows, units []float32, src Rows, depth int) {
	for r := range units { // apart, so that the square roots overlap
		units[r] = shortUnit(s.SumSquares(src.Row(r, depth), 0))
	}
	for r, unit := range units {
		pairs := dst.Row(r, (depth+1)/2)
		pairs[len(pairs)-1] = 0
		s.ToShorts(unsafe.Slice((*uint16)(unsafe.Pointer(&pairs[0])), depth), src.Row(r, depth), 1/unit)
	}
}

// PackColumns rounds src, which is [2*pairs][PanelColumns], to pairs of int16 from neighbouring rows,
// and sets each column's unit. It needs [Set.HasShorts].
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
		units[c] = shortUnit(squares)
		code := func(r int) uint32 { return uint32(int32(roundToEven(mul(src[r*PanelColumns+c], 1/units[c])))) }
		for r := range pairs {
			dst[r*PanelColumns+c] = math.Float32frombits(code(2*r)&0xffff | code(2*r+1)<<16)
		}
	}
}
