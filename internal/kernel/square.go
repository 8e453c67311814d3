package kernel

import (
	"math"
	"unsafe"
)

// Side is the rows and the columns of a Square.
const Side = 64

// A Square is the tile of dense linear algebra. Three fit in the L1 cache.
type Square [Side][Side]float32

// Floats returns the rows, one after another.
func (s *Square) Floats() []float32 { return unsafe.Slice(&s[0][0], Side*Side) }

// A Span is the indices from Start up to End.
type Span struct{ Start, End int }

// A SquareProduct is C += A·B, or C += Aᵀ·B, for some rows of C and some of the depth. Each output
// is one chain of multiply-adds, so every set gives the same bits.
type SquareProduct struct {
	C, A, B     *Square
	Transposed  bool
	Rows, Depth Span       // the rows are a multiple of 4
	Next        [2]*Square // to fetch into the cache meanwhile; either may be nil
}

// AddProduct computes p.
func (s *Set) AddProduct(p *SquareProduct) {
	rows, depth := len(p.C[p.Rows.Start:p.Rows.End]), len(p.B[p.Depth.Start:p.Depth.End])
	switch {
	case rows%4 != 0:
		panic("kernel: ragged rows")
	case depth == 0:
		return
	case s.table == nil:
		p.multiply()
		return
	}
	tiles := &s.table.SquareProducts[0]
	if p.Transposed {
		tiles = &s.table.SquareProducts[1]
	}
	for column, call := 0, 0; column < Side; column += s.table.WideColumns {
		for row := p.Rows.Start; row < p.Rows.End; call++ {
			tile, height := tiles[1], 6
			if left := p.Rows.End - row; left == 4 || left == 8 {
				tile, height = tiles[0], 4
			}
			ahead := &p.B[0][0]
			if call < 8 && p.Next[call/4] != nil { // a call fetches a quarter
				ahead = &p.Next[call/4][call%4*Side/4][0]
			}
			tile(&p.C[row][column], p.factor(row, p.Depth.Start), &p.B[p.Depth.Start][column], depth, ahead)
			row += height
		}
	}
}

func (p *SquareProduct) factor(row, k int) *float32 {
	if p.Transposed {
		return &p.A[k][row]
	}
	return &p.A[row][k]
}

func (p *SquareProduct) multiply() {
	for row := p.Rows.Start; row < p.Rows.End; row++ {
		for k := p.Depth.Start; k < p.Depth.End; k++ {
			a, sums := *p.factor(row, k), &p.C[row]
			for i, b := range &p.B[k] {
				sums[i] = fma(a, b, sums[i])
			}
		}
	}
}

// A Grid gives each column the values Scales*level - Mins, and gets the loss of rounding to them.
type Grid struct{ Scales, Inverses, Mins, Losses [Side]float32 }

// Levels are what a Rounding rounds to.
type Levels struct {
	lowest, highest float32
	uneven          []float32 // the lowest, then each threshold and the step after it
}

// NewLevels takes consecutive integers, or any 16 in ascending order.
func NewLevels(levels []int8) Levels {
	l := Levels{lowest: float32(levels[0]), highest: float32(levels[len(levels)-1])}
	if int(l.highest-l.lowest) >= len(levels) {
		l.uneven = []float32{l.lowest}
		for i, above := range levels[1:16] {
			l.uneven = append(l.uneven, (float32(levels[i])+float32(above))/2, float32(above)-float32(levels[i]))
		}
	}
	return l
}

func (l *Levels) nearest(x float32) float32 {
	if l.uneven == nil {
		return float32(math.RoundToEven(float64(min(max(x, l.lowest), l.highest))))
	}
	level := l.lowest
	for i := 1; i < len(l.uneven) && x > l.uneven[i]; i += 2 {
		level += l.uneven[i+1]
	}
	return level
}

// A Rounding rounds some rows of Targets, from the last to the first, each column on its own.
// A row aims at its target plus multiples of the errors so far. Every set gives the same bits.
type Rounding struct {
	Codes, Errors, Targets *Square // levels; rounded values less the targets
	Rows                   Span
	// Feedback has, for each row in turn, a factor for each error so far and then the cost of its squared miss.
	Feedback []float32
	Levels   Levels
	Grid     *Grid
}

// Round computes r.
func (s *Set) Round(r *Rounding) {
	size, last := len(r.Targets[r.Rows.Start:r.Rows.End]), r.Rows.End-1
	_ = r.Feedback[size*(size+1)/2-1]
	if s.table == nil {
		for column := range Side {
			r.roundColumn(column)
		}
		return
	}
	round, levels := s.table.RoundEven, &r.Levels.lowest
	if r.Levels.uneven != nil {
		round, levels = s.table.RoundUneven, &r.Levels.uneven[0]
	}
	for c := 0; c < Side; c += s.table.WideColumns {
		round(&r.Codes[last][c], &r.Errors[last][c], &r.Targets[last][c], &r.Feedback[0], levels, &r.Grid.Scales[c], size, 0)
	}
}

func (r *Rounding) roundColumn(c int) {
	g, feedback := r.Grid, r.Feedback
	g.Losses[c] = 0
	for row := r.Rows.End - 1; row >= r.Rows.Start; row-- {
		aim := r.Targets[row][c]
		for earlier := r.Rows.End - 1; earlier > row; earlier-- {
			aim, feedback = fma(feedback[0], r.Errors[earlier][c], aim), feedback[1:]
		}
		code := r.Levels.nearest((aim + g.Mins[c]) * g.Inverses[c])
		rounded := float32(code*g.Scales[c]) - g.Mins[c]
		r.Codes[row][c], r.Errors[row][c] = code, rounded-r.Targets[row][c]
		g.Losses[c], feedback = fma((rounded-aim)*(rounded-aim), feedback[0], g.Losses[c]), feedback[1:]
	}
}
