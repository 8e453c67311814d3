package kernel

import (
	"fmt"
	"math"
	"math/rand/v2"
	"slices"
	"testing"
)

func formats() (all []Format) {
	for f, l := range layouts {
		if l.Name != "" {
			all = append(all, Format(f))
		}
	}
	return all
}

// fillWeights writes random blocks whose values are all moderate.
func fillWeights(rng *rand.Rand, f Format, weights []byte) {
	l := f.Layout()
	values := make([]float32, l.BlockValues)
	for block := range slices.Chunk(weights, l.BlockBytes) {
		for bad := true; bad; {
			for i := range block {
				block[i] = byte(rng.Uint32())
			}
			for i := 1; l.IsFloat() && i < len(block); i += 2 {
				block[i] = block[i]&0x83 | 0x3c
			}
			Decode(f, values, block)
			bad = slices.ContainsFunc(values, func(v float32) bool { return !(v > -1e3 && v < 1e3) })
		}
	}
}

func multiplyRows(t testing.TB, m *Matmul, weights []byte, x []float32, depth int) []float32 {
	tokens := len(x) / depth
	in := Input{guarded[byte](t, m.InputBytes(tokens, depth)), tokens, depth}
	for token := range tokens {
		m.Encode(in, token, x[token*depth:])
	}
	rowBytes := len(weights) / MaxTileRows
	sums, out := guarded[float32](t, tokens*m.TileRows), make([]float32, tokens*MaxTileRows)
	scratch := (*[ScratchBytes]byte)(guarded[byte](t, ScratchBytes))
	for row := 0; row < MaxTileRows; row += m.TileRows {
		m.Tile(sums, weights[row*rowBytes:], rowBytes, in, scratch, nil)
		for token := range tokens {
			copy(out[token*MaxTileRows+row:], sums[token*m.TileRows:][:m.TileRows])
		}
	}
	return out
}

func TestMatmulEqualsItsTwinAndTheFloatProduct(t *testing.T) {
	eachSet(t, func(t *testing.T, s *Set, rng *rand.Rand) {
		for _, f := range formats() {
			l := f.Layout()
			for _, size := range [][2]int{{1, 1}, {2, 7}, {8, 4}, {19, 2}} {
				depth, tokens, rowBytes := size[0]*l.BlockValues, size[1], size[0]*l.BlockBytes
				what := fmt.Sprintf("%s, depth %d, %d tokens", l.Name, depth, tokens)
				weights, x := guarded[byte](t, MaxTileRows*rowBytes), randomFloats(t, rng, tokens*depth, 3)
				fillWeights(rng, f, weights)
				got := multiplyRows(t, s.Matmul(f, depth), weights, x, depth)
				checkSameBits(t, what, got, multiplyRows(t, Generic.Matmul(f, depth), weights, x, depth))

				row := make([]float32, depth)
				for i, sum := range got {
					Decode(f, row, weights[i%MaxTileRows*rowBytes:])
					var want, squares float64
					for k, w := range row {
						want += float64(w) * float64(x[i/MaxTileRows*depth+k])
						squares += float64(w) * float64(w)
					}
					noise := 0.1 // five deviations of the rounding to int8
					if l.IsFloat() {
						noise = 1e-5
					}
					checkClose(t, what, sum, want, noise*math.Sqrt(squares))
				}
			}
		}
	})
}

// The largest codes on both sides are where 16-bit partial sums would saturate.
func TestMatmulAtTheLargestCodes(t *testing.T) {
	eachSet(t, func(t *testing.T, s *Set, _ *rand.Rand) {
		for _, f := range formats() {
			l := f.Layout()
			for _, fill := range []byte{0xff, 0x80, 0x7f, 0} {
				weights := slices.Repeat([]byte{fill}, MaxTileRows*l.BlockBytes)
				for block := range slices.Chunk(weights, l.BlockBytes) {
					for _, offset := range scaleOffsets(f) {
						block[offset+1] = 0x20
					}
				}
				x := append(slices.Repeat([]float32{1}, l.BlockValues), slices.Repeat([]float32{-1}, l.BlockValues)...)
				x = slices.Repeat(x, 3) // both signs meet the loop over 4 tokens, and the one over the rest
				checkSameBits(t, l.Name, multiplyRows(t, s.Matmul(f, l.BlockValues), weights, x, l.BlockValues),
					multiplyRows(t, Generic.Matmul(f, l.BlockValues), weights, x, l.BlockValues))
			}
		}
	})
}

func scaleOffsets(f Format) []int {
	switch l := f.Layout(); {
	case l.IsFloat():
		return []int{0, 2, 4, 6, 8, 10, 12, 14, 16, 18, 20, 22, 24, 26, 28, 30}[:l.BlockBytes/2]
	case f == Q2_K:
		return []int{80, 82}
	case f == Q3_K || f == Q6_K:
		return []int{l.BlockBytes - 2}
	case l.HasOffset:
		return []int{0, 2}
	}
	return []int{0}
}

func TestRoundingKeepsNaNAndZero(t *testing.T) {
	eachSet(t, func(t *testing.T, s *Set, rng *rand.Rand) {
		for _, f := range []Format{Q4_0, Q4_K, Q6_K, Q2_K} {
			weights := make([]byte, MaxTileRows*256/f.Layout().BlockValues*f.Layout().BlockBytes)
			fillWeights(rng, f, weights)
			for _, poison := range []float64{math.NaN(), math.Inf(-1), 0, 1e-42} {
				x := make([]float32, 256)
				x[rng.IntN(256)] = float32(poison)
				sum := float64(multiplyRows(t, s.Matmul(f, 256), weights, x, 256)[0])
				if finite := math.Abs(sum) < 1e-30; finite != (math.Abs(poison) < 1) {
					t.Errorf("%s: an input with %g gave %g", f.Layout().Name, poison, sum)
				}
			}
		}
	})
}

// BenchmarkMatmul runs one core over more weights than the caches hold.
func BenchmarkMatmul(b *testing.B) {
	const depth = 2048
	for _, f := range formats() {
		m, l := Default().Matmul(f, depth), f.Layout()
		rowBytes, rng := depth/l.BlockValues*l.BlockBytes, rand.New(rand.NewPCG(1, 2))
		tile := make([]byte, m.TileRows*rowBytes)
		fillWeights(rng, f, tile)
		for _, tokens := range []int{1, 4, 8, 128} {
			b.Run(fmt.Sprintf("%s/tokens=%d", l.Name, tokens), func(b *testing.B) {
				weights := slices.Repeat(tile, 256<<20/len(tile))
				in := Input{guarded[byte](b, m.InputBytes(tokens, depth)), tokens, depth}
				for token := range tokens {
					m.Encode(in, token, randomFloats(b, rng, depth, 1))
				}
				sums, scratch := guarded[float32](b, tokens*m.TileRows), (*[ScratchBytes]byte)(guarded[byte](b, ScratchBytes))
				b.SetBytes(int64(len(tile)))
				for at := 0; b.Loop(); at = (at + len(tile)) % (len(weights) - len(tile)) {
					m.Tile(sums, weights[at:], rowBytes, in, scratch, weights[at+len(tile):])
				}
				b.ReportMetric(float64(2*depth*m.TileRows*tokens)*float64(b.N)/float64(b.Elapsed()), "Gop/s")
			})
		}
	}
}
