package kernel

import (
	"math/rand/v2"
	"testing"
	"unsafe"
)

func randomSquare(t testing.TB, rng *rand.Rand) *Square {
	return (*Square)(unsafe.Pointer(&randomFloats(t, rng, Side*Side, 1)[0]))
}

func TestAddProduct(t *testing.T) {
	eachSet(t, func(t *testing.T, s *Set, rng *rand.Rand) {
		for i, rows := range []Span{{0, 64}, {0, 64}, {32, 64}, {16, 32}, {4, 12}, {60, 64}} {
			p := SquareProduct{C: randomSquare(t, rng), A: randomSquare(t, rng), B: randomSquare(t, rng), Transposed: i%2 == 1, Rows: rows, Depth: Span{7 * i, Side}}
			p.Next[i%2] = p.A
			before, twin := *p.C, p
			twin.C = new(before)
			s.AddProduct(&p)
			Generic.AddProduct(&twin)
			checkSameBits(t, "product", p.C.Floats(), twin.C.Floats())

			row, want := rows.Start+1, float64(before[rows.Start+1][50])
			for k := p.Depth.Start; k < Side; k++ {
				want += float64([]float32{p.A[row][k], p.A[k][row]}[i%2]) * float64(p.B[k][50])
			}
			checkClose(t, "product", p.C[row][50], want, 1e-4)
		}
	})
}

func TestRound(t *testing.T) {
	eachSet(t, func(t *testing.T, s *Set, rng *rand.Rand) {
		for _, levels := range [][]int8{{-2, -1, 0, 1}, iq4Levels[:]} {
			for _, rows := range []Span{{0, 32}, {48, 64}} {
				grid, size := Grid{}, rows.End-rows.Start
				for c := range Side {
					grid.Scales[c], grid.Mins[c] = (rng.Float32()+1)/float32(levels[0]), rng.Float32()
					grid.Inverses[c] = 1 / grid.Scales[c]
				}
				r := Rounding{randomSquare(t, rng), randomSquare(t, rng), randomSquare(t, rng), rows, randomFloats(t, rng, size*(size+1)/2, 0.1), NewLevels(levels), &grid}
				twin := r
				twin.Codes, twin.Errors, twin.Grid = new(*r.Codes), new(*r.Errors), new(grid)
				s.Round(&r)
				Generic.Round(&twin)
				checkSameBits(t, "codes", r.Codes.Floats(), twin.Codes.Floats())
				checkSameBits(t, "errors", r.Errors.Floats(), twin.Errors.Floats())
				checkSameBits(t, "losses", grid.Losses[:], twin.Grid.Losses[:])

				for c, target := range r.Targets[rows.End-1] { // the first has no feedback
					for _, level := range levels {
						if other, got := float32(level)*grid.Scales[c]-grid.Mins[c]-target, r.Errors[rows.End-1][c]; other*other < got*got-1e-5 {
							t.Fatalf("column %d has the error %g, and level %d would have %g", c, got, level, other)
						}
					}
				}
			}
		}
	})
}
