package quant_test

import (
	"bytes"
	"encoding/binary"
	"encoding/json"
	"math"
	"math/rand/v2"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/x448/float16"

	"github.com/godwit/godwit/quant"
)

var recordedTypes = []quant.Type{
	quant.F16, quant.BF16, quant.Q4_0, quant.Q4_1, quant.Q5_0, quant.Q5_1, quant.Q8_0,
	quant.Q2_K, quant.Q3_K, quant.Q4_K, quant.Q5_K, quant.Q6_K, quant.IQ4_NL, quant.IQ4_XS,
}

func recorded(t testing.TB, name string) []byte {
	t.Helper()
	data, err := os.ReadFile(filepath.Join("testdata", name))
	if err != nil {
		t.Fatal(err)
	}
	return data
}

func recordedValues(t testing.TB, name string) []float32 {
	t.Helper()
	data := recorded(t, name+".values")
	values := make([]float32, len(data)/4)
	if _, err := binary.Decode(data, binary.LittleEndian, values); err != nil {
		t.Fatal(err)
	}
	return values
}

func encoded(t testing.TB, typ quant.Type, values []float32) []byte {
	t.Helper()
	data := make([]byte, typ.RowBytes(len(values)))
	if err := quant.Encode(typ, data, values); err != nil {
		t.Fatal(err)
	}
	return data
}

func TestTypesMatchGGML(t *testing.T) {
	var types map[string]struct{ ID, Values, Bytes int }
	if err := json.Unmarshal(recorded(t, "types.json"), &types); err != nil {
		t.Fatal(err)
	}
	if len(types) < 35 {
		t.Fatalf("only %d types are recorded", len(types))
	}
	for name, want := range types {
		typ, err := quant.ParseType(name)
		if err != nil || int(typ) != want.ID || typ.BlockSize() != want.Values || typ.BlockBytes() != want.Bytes ||
			typ.String() != strings.ToUpper(name) || typ.IsQuantized() != (want.Values > 1) {
			t.Errorf("%s: got %s (id %d, %d values in %d bytes), %v; want %+v", name, typ, typ, typ.BlockSize(), typ.BlockBytes(), err, want)
		}
	}
}

func TestDecodeMatchesGGML(t *testing.T) {
	for _, typ := range recordedTypes {
		t.Run(typ.String(), func(t *testing.T) {
			want := recordedValues(t, typ.String())
			unaligned := append([]byte{0}, recorded(t, typ.String()+".blocks")...)[1:]
			got := make([]float32, len(want))
			allocations := testing.AllocsPerRun(1, func() {
				if err := quant.Decode(typ, got, unaligned); err != nil {
					t.Fatal(err)
				}
			})
			if allocations != 0 {
				t.Errorf("%v allocations", allocations)
			}
			for i := range want {
				if math.Float32bits(got[i]) != math.Float32bits(want[i]) {
					t.Fatalf("value %d is %v, want %v", i, got[i], want[i])
				}
			}
		})
	}
}

func TestEncodeMatchesGGML(t *testing.T) {
	values := recordedValues(t, "source")
	for typ, file := range map[quant.Type]string{
		quant.F32: "source.values", quant.F16: "F16.encoded", quant.BF16: "BF16.encoded", quant.Q8_0: "Q8_0.encoded",
	} {
		if !bytes.Equal(encoded(t, typ, values), recorded(t, file)) {
			t.Errorf("%s differs from %s", typ, file)
		}
	}
}

// Each half, and the floats around each tie between two halves, against an exhaustively tested library.
func TestEveryHalf(t *testing.T) {
	for h := range 1 << 16 {
		want := float16.Frombits(uint16(h))
		var got [1]float32
		if err := quant.Decode(quant.F16, got[:], []byte{byte(h), byte(h >> 8)}); err != nil {
			t.Fatal(err)
		}
		bits := math.Float32bits(got[0])
		if bits != math.Float32bits(want.Float32()) {
			t.Fatalf("half %#x decodes to %v, want %v", h, got[0], want)
		}
		if !want.IsFinite() {
			continue
		}
		for _, step := range []uint32{0, 0xfff, 0x1000, 0x1001} {
			x := math.Float32frombits(bits + step)
			if got := binary.LittleEndian.Uint16(encoded(t, quant.F16, []float32{x})); got != float16.Fromfloat32(x).Bits() {
				t.Fatalf("%v encodes to %#x, want %#x", x, got, float16.Fromfloat32(x).Bits())
			}
		}
	}
}

func TestNaNStaysNaN(t *testing.T) {
	for _, typ := range []quant.Type{quant.F32, quant.F16, quant.BF16} {
		values := []float32{math.Float32frombits(0x7f800001), math.Float32frombits(0xffffffff)}
		got := make([]float32, 2)
		err := quant.Decode(typ, got, encoded(t, typ, values))
		if err != nil || !math.IsNaN(float64(got[0])) || !math.IsNaN(float64(got[1])) {
			t.Errorf("%s: got %v, %v", typ, got, err)
		}
	}
}

func TestQ8RefusesWhatItCannotHold(t *testing.T) {
	for _, x := range []float64{math.NaN(), math.Inf(1), math.Inf(-1), -1e7} {
		values := make([]float32, 64)
		values[40], values[41] = float32(x), 1
		if err := quant.Encode(quant.Q8_0, make([]byte, 68), values); err == nil {
			t.Errorf("%v was encoded", x)
		}
	}
}

func TestQ8DenormalBlockIsZero(t *testing.T) {
	values := make([]float32, 32)
	values[3] = 1e-40
	if got := encoded(t, quant.Q8_0, values); !bytes.Equal(got, make([]byte, 34)) {
		t.Errorf("got % x", got)
	}
}

func TestErrors(t *testing.T) {
	_, parseErr := quant.ParseType("q9")
	for want, err := range map[string]error{
		"IQ2_XXS is not supported (supported: F32, F16, Q4_0": quant.Decode(quant.IQ2_XXS, make([]float32, 256), make([]byte, 66)),
		"type(142) is not supported":                          quant.Decode(142, nil, nil),
		"Q4_0_4_4 was removed":                                quant.Type(31).CheckDecodable(),
		"33 values are not whole Q4_0 blocks":                 quant.Decode(quant.Q4_0, make([]float32, 33), make([]byte, 18)),
		"take 18 bytes, not 17":                               quant.Decode(quant.Q4_0, make([]float32, 32), make([]byte, 17)),
		"take 4 bytes, not 2":                                 quant.Encode(quant.F16, make([]byte, 2), make([]float32, 2)),
		"can't encode tensor type Q3_K":                       quant.Encode(quant.Q3_K, nil, nil),
		`unknown tensor type "q9"`:                            parseErr,
	} {
		if err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("got %v, want %q", err, want)
		}
	}
}

func BenchmarkDecode(b *testing.B) {
	for _, typ := range recordedTypes {
		b.Run(typ.String(), func(b *testing.B) {
			src, dst := recorded(b, typ.String()+".blocks"), recordedValues(b, typ.String())
			b.SetBytes(int64(4 * len(dst)))
			for b.Loop() {
				_ = quant.Decode(typ, dst, src)
			}
		})
	}
}

func BenchmarkEncode(b *testing.B) {
	values := make([]float32, 4096)
	for i := range values {
		values[i] = float32(rand.NormFloat64())
	}
	for _, typ := range []quant.Type{quant.F16, quant.BF16, quant.Q8_0} {
		b.Run(typ.String(), func(b *testing.B) {
			dst := encoded(b, typ, values)
			b.SetBytes(int64(4 * len(values)))
			for b.Loop() {
				_ = quant.Encode(typ, dst, values)
			}
		})
	}
}
