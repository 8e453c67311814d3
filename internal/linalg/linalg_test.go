package linalg

import (
	"context"
	"errors"
	"math"
	"math/rand/v2"
	"slices"
	"testing"
)

func newSpace(t testing.TB, ctx context.Context, threads int) *Space {
	s := NewSpace(ctx, threads)
	t.Cleanup(func() {
		if err := s.Close(); err != nil {
			t.Error(err)
		}
	})
	return s
}

func random(s *Space, seed uint64, rows, columns int) Matrix {
	rng, values := rand.New(rand.NewPCG(seed, 0)), make([]float32, rows*columns)
	for i := range values {
		values[i] = float32(rng.NormFloat64())
	}
	m := s.New(rows, columns)
	s.Load(m, values, slices.Repeat([]float32{0.5}, rows))
	return m
}

func gram(s *Space, x Matrix) Matrix {
	h := s.NewUpper(x.Columns)
	s.AddProduct(h, x, x)
	return h
}

// checkProduct compares c with aᵀ·b in float64. An upper operand is triangular.
func checkProduct(t *testing.T, c, a, b Matrix) {
	t.Helper()
	at := func(m Matrix, row, column int) float64 {
		if m.upper && row > column {
			return 0
		}
		return float64(*m.At(row, column))
	}
	for i := range c.Rows {
		for j := range c.Columns {
			want := 0.0
			for k := range a.Rows {
				want += at(a, k, i) * at(b, k, j)
			}
			if got := float64(*c.At(i, j)); !(math.Abs(got-want) < 1e-3) {
				t.Fatalf("element %d, %d is %g, want %g", i, j, got, want)
			}
		}
	}
}

func TestProductsFactorsAndSolutions(t *testing.T) {
	for _, size := range []int{1, 64, 150} {
		s := newSpace(t, t.Context(), 3)
		x, y := random(s, 1, 200, size), random(s, 2, 200, 70)
		h, cross, solution := gram(s, x), s.New(size, 70), s.New(size, 70)
		s.AddProduct(cross, x, y)
		s.AddProduct(solution, x, y)
		f := s.Cholesky(gram(s, x))
		if s.Solve(f, solution); s.Err() != nil {
			t.Fatal(s.Err())
		}
		checkProduct(t, h, x, x)
		checkProduct(t, cross, x, y)
		checkProduct(t, h, f.R, f.R)
		checkProduct(t, cross, f.R, solution)

		alone := newSpace(t, t.Context(), 1)
		if !slices.Equal(alone.Cholesky(gram(alone, x)).R.squares, f.R.squares) {
			t.Error("one thread gives other bits than three")
		}
	}
}

func TestGather(t *testing.T) {
	s, order := newSpace(t, t.Context(), 2), rand.New(rand.NewPCG(1, 2)).Perm(100)
	x := random(s, 1, 100, 100)
	h := gram(s, x)
	rows, both, symmetric := s.Gather(x, order, nil), s.Gather(x, order, order), s.Gather(h, order, order)
	for i, row := range order {
		for j, column := range order {
			if *rows.At(i, j) != *x.At(row, j) || *both.At(i, j) != *x.At(row, column) || *symmetric.At(i, j) != *h.At(row, column) {
				t.Fatalf("element %d, %d is not from %d, %d", i, j, row, column)
			}
		}
	}
}

func TestFreedMemoryComesBackAsZeros(t *testing.T) {
	s := newSpace(t, t.Context(), 2)
	old := random(s, 1, 70, 70)
	s.Free(old)
	if m := s.New(128, 128); m.At(0, 0) != old.At(0, 0) || !slices.Equal(m.squares, make([]Square, 4)) {
		t.Error("the matrix is not the freed one, cleared")
	}
}

func TestErrorsAreKept(t *testing.T) {
	for _, bad := range []float64{-1, math.NaN(), math.Inf(1)} {
		s := newSpace(t, t.Context(), 2)
		h := gram(s, random(s, 1, 200, 100))
		*h.At(80, 80) = float32(bad)
		if s.Solve(s.Cholesky(h), s.New(100, 1)); !errors.Is(s.Err(), ErrNotPositive) {
			t.Errorf("a diagonal of %v gave %v", bad, s.Err())
		}
	}
	ctx, cancel := context.WithCancel(t.Context())
	s, calls := newSpace(t, ctx, 1), 0
	s.Each(10, func(_, _ int) { calls++; cancel() })
	if s.Cholesky(s.NewUpper(100)); calls != 1 || !errors.Is(s.Err(), context.Canceled) {
		t.Errorf("cancelling gave %d calls and %v", calls, s.Err())
	}
}

func BenchmarkGram(b *testing.B) {
	const tokens, size = 512, 8192
	s := newSpace(b, b.Context(), 2)
	x := random(s, 1, tokens, size)
	h := gram(s, x)
	for b.Loop() {
		s.AddProduct(h, x, x)
	}
	b.ReportMetric(tokens*size*size*float64(b.N)/b.Elapsed().Seconds()/1e9, "Gop/s")
}
