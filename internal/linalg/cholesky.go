package linalg

import (
	"errors"
	"math"

	"github.com/godwit/godwit/internal/kernel"
)

// ErrNotPositive is the error for a matrix that has no Cholesky factor.
var ErrNotPositive = errors.New("the matrix is not positive definite")

// A Factor is the upper triangular R of a matrix RᵀR.
type Factor struct {
	R Matrix
	// Inverses is one panel, with the inverse of each square on R's diagonal.
	Inverses Matrix
}

// Cholesky overwrites a symmetric matrix with its factor.
func (s *Space) Cholesky(h Matrix) Factor {
	f, n := Factor{h, s.New(h.Rows, Side)}, Squares(h.Rows)
	for i := 0; i < n && s.Err() == nil; i++ {
		panel := h.Panel(i)
		rest := s.eliminate(f, i, panel)
		s.Fail(factorSquare(&panel[i], &f.Inverses.Panel(0)[i], &rest, min(Side, h.Rows-i*Side)))
		s.Each(n-i-1, func(_, j int) { s.substitute(f, i, h.Panel(i+1+j)) })
	}
	return f
}

// Solve overwrites b with the x of Rᵀ·x = b.
func (s *Space) Solve(f Factor, b Matrix) {
	s.Each(Squares(b.Columns), func(_, j int) {
		for i := 0; i < Squares(b.Rows) && !s.Cancelled(); i++ {
			s.substitute(f, i, b.Panel(j))
		}
	})
}

// eliminate returns a panel's square i less what the solved squares above it explain.
func (s *Space) eliminate(f Factor, i int, panel []Square) (rest Square) {
	s.addPanels(&rest, f.R.Panel(i)[:i], panel, &panel[i], &f.Inverses.Panel(0)[i])
	explained := kernel.Rows{Data: rest.Floats()}
	s.Kernels.Map(kernel.Sub, explained, kernel.Rows{Data: panel[i].Floats()}, explained, 1, Side*Side)
	return rest
}

// substitute solves for a panel's square i.
func (s *Space) substitute(f Factor, i int, panel []Square) {
	rest := s.eliminate(f, i, panel)
	panel[i] = Square{}
	s.Kernels.AddProduct(&kernel.SquareProduct{C: &panel[i], A: &f.Inverses.Panel(0)[i], B: &rest, Transposed: true, Rows: whole, Depth: whole})
}

// factorSquare sets r to the factor of h's first rows and columns, and inverse to that of r.
func factorSquare(r, inverse, h *Square, size int) error {
	var lower [Side][Side]float64 // rᵀ, so that the sums run along rows
	*r = Square{}
	for i := range size {
		for j := range i + 1 {
			rest := float64(h[j][i]) - dot(lower[i][:j], lower[j][:j])
			if j < i {
				lower[i][j] = rest / lower[j][j]
			} else if lower[i][i] = math.Sqrt(rest); !(rest > 0 && rest <= math.MaxFloat32) {
				return ErrNotPositive
			}
			r[j][i] = float32(lower[i][j])
		}
	}
	for i := range size {
		var row [Side]float64
		row[i] = 1
		for j := i; j < size; j++ {
			row[j] = (row[j] - dot(row[i:j], lower[j][i:j])) / lower[j][j]
			inverse[i][j] = float32(row[j])
		}
	}
	return nil
}

func dot(a, b []float64) (sum float64) {
	for i, x := range a {
		sum += float64(x * b[i])
	}
	return sum
}
