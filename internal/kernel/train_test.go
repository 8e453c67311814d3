package kernel

import (
	"fmt"
	"math"
	"math/rand/v2"
	"slices"
	"testing"
)

func TestPanelEqualsItsTwin(t *testing.T) {
	eachSet(t, func(t *testing.T, s *Set, rng *rand.Rand) {
		for rows := 1; rows <= 20; rows++ {
			columns, depth := 16*(1+rng.IntN(4)), 1+rng.IntN(70)
			p := Panel{
				C: Rows{guarded[float32](t, rows*columns), columns}, A: Rows{randomFloats(t, rng, rows*depth, 1), depth}, AStep: 1,
				B: Rows{randomFloats(t, rng, depth*columns, 1), columns}, Rows: rows, Columns: columns, Depth: depth, Next: zeros[:],
			}
			if rows%2 == 0 {
				p.A.Stride, p.AStep = 1, rows
			}
			if rows%3 == 0 {
				p.Start = Rows{randomFloats(t, rng, rows*columns, 1), columns}
			}
			twin := p
			twin.C.Data = make([]float32, rows*columns)
			s.MultiplyPanel(&p)
			Generic.MultiplyPanel(&twin)
			checkSameBits(t, fmt.Sprint(rows, columns, depth), p.C.Data, twin.C.Data)
		}
	})
}

// Rows and columns differ in size by many orders, and the first of each are parallel, which makes the largest sum.
func TestShortPanelsKeepTwelveBits(t *testing.T) {
	eachSet(t, func(t *testing.T, s *Set, rng *rand.Rand) {
		for rows, depth := range []int{1: 1, 2: 256, 3: 33, 4: 100, 5: 2, 6: 255, 7: 64} {
			if rows == 0 {
				continue
			}
			pairs := (depth + 1) / 2
			a, b := Rows{randomFloats(t, rng, rows*depth, 1e-9), depth}, Rows{randomFloats(t, rng, 2*pairs*PanelColumns, 1), PanelColumns}
			clear(b.Data[depth*PanelColumns:])
			for k := range depth {
				a.Data[k], b.Data[k*PanelColumns], b.Data[k*PanelColumns+1] = 1e6, -1e-6, 0
			}
			var units, twinUnits [PanelColumns]float32
			p := Panel{
				C: Rows{guarded[float32](t, rows*48), 48}, A: Rows{guarded[float32](t, rows*pairs), pairs}, AStep: 1,
				B:    Rows{guarded[float32](t, pairs*PanelColumns), PanelColumns},
				Rows: rows, Columns: 48, Depth: pairs, RowUnits: guarded[float32](t, rows), ColumnUnits: units[:],
			}
			if rows%2 == 0 {
				p.Columns, p.C = PanelColumns, Rows{guarded[float32](t, rows*PanelColumns), PanelColumns}
			}
			s.PackRows(p.A, p.RowUnits, a, depth)
			s.PackColumns(p.B.Data, &units, b.Data, pairs)
			s.MultiplyPanel(&p)

			twin := p
			twin.C.Data, twin.B.Data, twin.ColumnUnits = slices.Clone(p.C.Data), make([]float32, len(p.B.Data)), twinUnits[:]
			Generic.PackColumns(twin.B.Data, &twinUnits, b.Data, pairs)
			Generic.MultiplyPanel(&twin)
			checkSameBits(t, fmt.Sprint(rows, depth), p.C.Data, twin.C.Data)
			for i, got := range p.C.Data {
				var sum, squares, columnSquares float64
				for k, x := range a.Row(i/p.Columns, depth) {
					x, y := float64(x), float64(b.Data[k*PanelColumns+i%p.Columns])
					sum, squares, columnSquares = sum+x*y, squares+x*x, columnSquares+y*y
				}
				checkClose(t, fmt.Sprint(rows, depth, i), got, sum, math.Sqrt(squares*columnSquares)/(1<<12))
			}
		}
	})
}

func TestTranspose(t *testing.T) {
	eachSet(t, func(t *testing.T, s *Set, rng *rand.Rand) {
		for _, rows := range []int{1, 4, 16, 37} {
			for _, columns := range []int{1, 4, 23} {
				src, dst := Rows{randomFloats(t, rng, rows*columns, 1), columns}, Rows{guarded[float32](t, columns*(rows+1)-1), rows + 1}
				s.Transpose(dst, src, rows, columns)
				want := make([]float32, len(dst.Data))
				for i, v := range src.Data {
					want[i%columns*dst.Stride+i/columns] = v
				}
				checkSameBits(t, fmt.Sprint(rows, columns), dst.Data, want)
			}
		}
	})
}

func TestDecodeRowsEqualsDecode(t *testing.T) {
	eachSet(t, func(t *testing.T, s *Set, rng *rand.Rand) {
		scratch := (*[ScratchBytes]byte)(guarded[byte](t, ScratchBytes))
		for f, l := range layouts {
			if l.Name == "" {
				continue
			}
			const rows = 19
			columns, rowBytes := 2*l.BlockValues, 2*l.BlockBytes
			src, got, want := guarded[byte](t, rows*rowBytes), guarded[float32](t, rows*columns), make([]float32, rows*columns)
			for i := range src {
				src[i] = byte(rng.Uint32())
			}
			s.DecodeRows(Format(f), Rows{got, columns}, src, rowBytes, rows, columns, scratch)
			Generic.decode(Format(f), want, src)
			for i, w := range want {
				if math.Float32bits(got[i]) != math.Float32bits(w) && (w == w || got[i] == got[i]) {
					t.Fatalf("%s: value %d is %g, want %g", l.Name, i, got[i], w)
				}
			}
		}
	})
}

func TestDotAndAdamW(t *testing.T) {
	eachSet(t, func(t *testing.T, s *Set, rng *rand.Rand) {
		for _, n := range lengths {
			w, m, v, g := randomFloats(t, rng, n, 1), randomFloats(t, rng, n, 1), randomFloats(t, rng, n, 1), randomFloats(t, rng, n, 1)
			var dot float64
			for i := range v {
				v[i], dot = v[i]*v[i], dot+float64(w[i])*float64(g[i])
			}
			checkClose(t, "Dot", s.Dot(w, g), dot, 1e-5)
			twinW, twinM, twinV, factors := slices.Clone(w), slices.Clone(m), slices.Clone(v), &AdamFactors{0.7, 0.1, 0.01, 0.9, 0.3, 1.5, 1e-3, 0.8}
			s.AdamW(w, m, v, g, factors)
			Generic.AdamW(twinW, twinM, twinV, g, factors)
			checkSameBits(t, "AdamW", slices.Concat(w, m, v), slices.Concat(twinW, twinM, twinV))
		}
	})
}

func TestPeaksCountTheirWork(t *testing.T) {
	eachSet(t, func(t *testing.T, s *Set, rng *rand.Rand) {
		floats, bytes := peakRounds*12, peakRounds*12
		if s.table != nil {
			floats, bytes = floats*s.table.Lanes, bytes*4*s.table.Lanes
		}
		if s.PeakFloats() != floats || s.PeakBytes() != bytes {
			t.Errorf("got %d and %d, want %d and %d", s.PeakFloats(), s.PeakBytes(), floats, bytes)
		}
		x := randomFloats(t, rng, 150, 1)
		checkClose(t, "Stream", s.Stream(x), float64(Generic.Sum(x)), 1e-4)
	})
}
