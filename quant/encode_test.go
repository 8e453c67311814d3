package quant_test

import (
	"bytes"
	"errors"
	"math"
	"math/rand/v2"
	"slices"
	"testing"

	"github.com/godwit/godwit/internal/kernel"
	"github.com/godwit/godwit/quant"
)

var blockTypes = []quant.Type{
	quant.Q4_0, quant.Q4_1, quant.Q5_0, quant.Q5_1, quant.Q8_0, quant.Q4_K, quant.Q5_K, quant.Q6_K, quant.IQ4_NL, quant.IQ4_XS,
}

func decoded(t testing.TB, typ quant.Type, blocks []byte) []float32 {
	t.Helper()
	values := make([]float32, len(blocks)/typ.BlockBytes()*typ.BlockSize())
	if err := quant.Decode(typ, values, blocks); err != nil {
		t.Fatal(err)
	}
	return values
}

func TestDegenerateBlocksStayClose(t *testing.T) {
	rng := rand.New(rand.NewPCG(1, 2))
	for name, value := range map[string]func(i int) float32{
		"zero":          func(int) float32 { return 0 },
		"denormal":      func(i int) float32 { return math.Float32frombits(uint32(i*999) | uint32(i)<<31) },
		"constant":      func(int) float32 { return 0.3 },
		"negative":      func(int) float32 { return -0.3 },
		"all positive":  func(int) float32 { return 1 + rng.Float32() },
		"one spike":     func(i int) float32 { return float32(i / 255 * 7) },
		"steps":         func(i int) float32 { return float32(i/32 - 4) },
		"small":         func(int) float32 { return (rng.Float32() - 0.5) / 1e4 },
		"at the limit":  func(i int) float32 { return float32(i%3-1) * 65504 },
		"near constant": func(i int) float32 { return 100 + float32(i%2)/1e5 },
	} {
		values, largest := make([]float32, 256), 0.0
		for i := range values {
			values[i] = value(i)
			largest = max(largest, math.Abs(float64(values[i])))
		}
		for _, typ := range blockTypes {
			for _, importance := range [][]float32{nil, make([]float32, 256)} {
				blocks := make([]byte, typ.RowBytes(len(values)))
				if err := quant.EncodeWith(typ, blocks, values, quant.Weighting{Importance: importance}); err != nil {
					t.Fatal(err)
				}
				for i, got := range decoded(t, typ, blocks) {
					if miss := math.Abs(float64(got - values[i])); !(miss <= 0.17*largest+1e-30) {
						t.Fatalf("%s, %s: %g became %g", name, typ, values[i], got)
					}
				}
			}
		}
	}
}

func TestWrittenCodesDecodeByTheReadScales(t *testing.T) {
	for _, typ := range blockTypes {
		want, size := recorded(t, typ.String()+".blocks"), typ.GroupSize()
		values, levels, rng := recordedValues(t, typ.String()), kernel.Format(typ).Levels(), rand.New(rand.NewPCG(1, 2))
		var scales, mins []float32
		for data := range slices.Chunk(want, typ.BlockBytes()) {
			var b kernel.Block
			b.Unpack(kernel.Format(typ), data)
			scales, mins = append(scales, b.Scales[:typ.BlockSize()/size]...), append(mins, b.Mins[:typ.BlockSize()/size]...)
		}
		codes, blocks := make([]uint8, len(values)), bytes.Clone(want)
		for i := range codes {
			codes[i] = uint8(rng.IntN(len(levels)))
		}
		kernel.PackCodes(kernel.Format(typ), blocks, codes)
		for i, got := range decoded(t, typ, blocks) {
			if want := float32(scales[i/size]*float32(levels[codes[i]])) - mins[i/size]; got != want {
				t.Fatalf("%s: value %d is %g, want %g", typ, i, got, want)
			}
		}
	}
}

func TestEncodeRefusesBadValuesAndImportance(t *testing.T) {
	values, nan := make([]float32, 512), float32(math.NaN())
	for _, typ := range blockTypes {
		blocks := make([]byte, typ.RowBytes(len(values)))
		for _, importance := range [][]float32{{1, nan}, {1, -1}, {1, 1, 1}} {
			if quant.EncodeWith(typ, blocks, values, quant.Weighting{Importance: importance}) == nil {
				t.Errorf("%s took the importance %v", typ, importance)
			}
		}
		err := quant.Encode(typ, blocks, slices.Replace(slices.Clone(values), 300, 301, nan))
		if bad, ok := errors.AsType[*quant.RangeError](err); !ok || bad.Index != 300 {
			t.Errorf("%s: got %v", typ, err)
		}
	}
}
