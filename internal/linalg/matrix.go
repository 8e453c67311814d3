package linalg

import "github.com/godwit/godwit/internal/kernel"

// A Matrix is columns of squares, padded with zeros. An upper one has only the squares on and above the diagonal.
type Matrix struct {
	Rows, Columns int
	upper         bool
	squares       []Square
}

// Squares returns how many squares cover n rows or columns.
func Squares(n int) int { return (n + Side - 1) / Side }

// New returns a matrix of zeros.
func (s *Space) New(rows, columns int) Matrix {
	return Matrix{rows, columns, false, s.squares(Squares(rows) * Squares(columns))}
}

// NewUpper returns zeros for a symmetric or an upper triangular matrix.
func (s *Space) NewUpper(size int) Matrix {
	n := Squares(size)
	return Matrix{size, size, true, s.squares(n * (n + 1) / 2)}
}

// Panel returns a column of squares, from the top down.
func (m Matrix) Panel(j int) []Square {
	if m.upper {
		return m.squares[j*(j+1)/2:][:j+1]
	}
	return m.squares[j*Squares(m.Rows):][:Squares(m.Rows)]
}

// At returns the place of an element. Below the diagonal of an upper matrix, it is the mirror image's.
func (m Matrix) At(row, column int) *float32 {
	if m.upper && row > column {
		row, column = column, row
	}
	return &m.Panel(column / Side)[row/Side][row%Side][column%Side]
}

// Load sets m to packed rows, each times its weight.
func (s *Space) Load(m Matrix, rows, weights []float32) {
	s.Each(Squares(m.Rows), func(_, i int) {
		for j := range Squares(m.Columns) {
			square, columns := &m.Panel(j)[i], min(Side, m.Columns-j*Side)
			for row := i * Side; row < min(m.Rows, (i+1)*Side); row++ {
				s.Kernels.Affine(square[row%Side][:], rows[row*m.Columns+j*Side:][:columns], 0, weights[row])
			}
		}
	})
}

// Gather returns the matrix of m's elements at these rows and columns. Nil columns are all, in order.
// For an upper matrix the two must be the same.
func (s *Space) Gather(m Matrix, rows, columns []int) (gathered Matrix) {
	if m.upper {
		gathered = s.NewUpper(m.Rows)
	} else {
		gathered = s.New(m.Rows, m.Columns)
	}
	s.Each(Squares(m.Columns), func(_, j int) {
		panel := gathered.Panel(j)
		for i, from := range rows[:min(len(rows), Side*len(panel))] {
			row := &panel[i/Side][i%Side]
			if columns == nil {
				*row = m.Panel(j)[from/Side][from%Side]
				continue
			}
			for c, column := range columns[j*Side : min(len(columns), (j+1)*Side)] {
				row[c] = *m.At(from, column)
			}
		}
	})
	return gathered
}

// AddProduct adds aᵀ·b to c. For an upper c, such as a Gram matrix, it does half the work.
func (s *Space) AddProduct(c, a, b Matrix) {
	s.Each(Squares(c.Columns), func(_, j int) {
		panel := c.Panel(j)
		for i := range panel {
			s.addPanels(&panel[i], a.Panel(i), b.Panel(j), &a.Panel(min(i+1, len(panel)-1))[0], &panel[min(i+1, len(panel)-1)])
		}
	})
}

var whole = kernel.Span{End: Side}

// addPanels adds aᵀ·b to c, and fetches two squares for the next call.
func (s *Space) addPanels(c *Square, a, b []Square, next0, next1 *Square) {
	p := kernel.SquareProduct{C: c, Transposed: true, Rows: whole, Depth: whole}
	for k := range a {
		p.A, p.B, p.Next = &a[k], &b[k], [2]*Square{next0, next1}
		if k+1 < len(a) {
			p.Next = [2]*Square{&a[k+1], &b[k+1]}
		}
		s.Kernels.AddProduct(&p)
	}
}

// AddRowProduct adds to c the product of m's row of squares i with a panel, both from square first on.
func (s *Space) AddRowProduct(c *Square, m Matrix, i int, panel []Square, first int) {
	p := kernel.SquareProduct{C: c, Rows: whole, Depth: whole}
	for k := first; k < len(panel); k++ {
		next := min(k+1, len(panel)-1)
		p.A, p.B, p.Next = &m.Panel(k)[i], &panel[k], [2]*Square{&m.Panel(next)[i], &panel[next]}
		s.Kernels.AddProduct(&p)
	}
}
