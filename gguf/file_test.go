package gguf_test

import (
	"bytes"
	"encoding/binary"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"reflect"
	"runtime"
	"slices"
	"strings"
	"testing"

	"github.com/godwit/godwit/gguf"
	"github.com/godwit/godwit/internal/testenv"
	"github.com/godwit/godwit/quant"
)

func open(t testing.TB, path string) *gguf.File {
	t.Helper()
	file, err := gguf.Open(path)
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() { must(t, file.Close()) })
	return file
}

func must(t testing.TB, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func sample(t testing.TB, name string) []byte {
	t.Helper()
	data, err := os.ReadFile(filepath.Join("testdata", name))
	must(t, err)
	return data
}

func saved(t testing.TB, data []byte) string {
	t.Helper()
	path := filepath.Join(t.TempDir(), "model.gguf")
	must(t, os.WriteFile(path, data, 0o600))
	return path
}

func wantError(t *testing.T, err error, want string) {
	t.Helper()
	if err == nil || !strings.Contains(err.Error(), want) {
		t.Errorf("got %v, want an error with %q", err, want)
	}
}

// raw lays out fields by hand, to make files that the writer refuses: an int
// takes 64 bits, a uint32 takes 32, and a string has its length first.
func raw(fields ...any) []byte {
	b := []byte("GGUF")
	for _, field := range fields {
		switch x := field.(type) {
		case int:
			b = binary.LittleEndian.AppendUint64(b, uint64(x))
		case uint32:
			b = binary.LittleEndian.AppendUint32(b, x)
		case string:
			b = append(binary.LittleEndian.AppendUint64(b, uint64(len(x))), x...)
		}
	}
	return append(b, make([]byte, 256)...)
}

type u32 = uint32

func TestReadsPythonWriter(t *testing.T) {
	file := open(t, "testdata/values.gguf")
	if !reflect.DeepEqual(file.Metadata, sampleMetadata()) {
		t.Errorf("got metadata %v", file.Metadata)
	}
	matrix, _ := file.Tensor("matrix")
	values := make([]float32, 6)
	must(t, quant.Decode(matrix.Type, values, matrix.Data))
	if !slices.Equal(values, []float32{0, 1, 2, 3, 4, 5}) {
		t.Errorf("got %v", values)
	}
	must(t, file.Close())
	if matrix.Data != nil {
		t.Error("Data still points into the closed mapping")
	}
}

// The specification allows these, though llama.cpp reads neither.
func TestNestedArraysAndAnAlignmentOf24(t *testing.T) {
	const array, text, integer = u32(9), u32(8), u32(4)
	data := raw(u32(3), 1, 2, "general.alignment", integer, u32(24), "k", array, array, 2, text, 2, "a", "bc", integer, 1, u32(7),
		"t", u32(1), 1, u32(quant.I8), 0)
	const start = 168 // the header has 162 bytes
	data[start] = 5
	file, err := gguf.FromBytes(data)
	must(t, err)
	if v, _ := file.Metadata.Get("k"); v.String() != "[2]array" || !slices.Equal(file.Tensors[0].Data, []byte{5}) {
		t.Errorf("got %v and %v", v, file.Tensors[0])
	}
	if again := written(t, file.Metadata, file.Tensors); !slices.Equal(again, data[:start+24]) {
		t.Errorf("written again as % x", again)
	}
	_, err = file.Metadata.Floats("k")
	wantError(t, err, "has type []array")
}

func TestVersion2(t *testing.T) {
	data := sample(t, "values.gguf")
	data[4] = 2
	file, err := gguf.FromBytes(data)
	if err != nil || file.Version != 2 || len(file.Tensors) != 3 {
		t.Errorf("got %+v, %v", file, err)
	}
}

func TestRealVocabulary(t *testing.T) {
	file := open(t, testenv.Shared(t, "vocab/ggml-vocab-gpt-2.gguf")) // ends without padding
	tokens, err := file.Metadata.Strings("tokenizer.ggml.tokens")
	if err != nil || len(tokens) != 50257 || tokens[50256] != "<|endoftext|>" {
		t.Errorf("got %d tokens, %v", len(tokens), err)
	}
}

func TestCutAnywhere(t *testing.T) {
	data := sample(t, "values.gguf") // its last tensor needs no padding
	const dataBytes = 32 + 96 + 96
	for n := 1; n < len(data); n++ {
		_, err := gguf.FromBytes(data[:n])
		cut, ok := errors.AsType[*gguf.TruncatedError](err)
		if !ok || cut.Have != int64(n) || cut.Need <= cut.Have || cut.Need > int64(len(data)) {
			t.Fatalf("cut at %d of %d: %v", n, len(data), err)
		}
		if n >= len(data)-dataBytes && cut.Need != int64(len(data)) {
			t.Fatalf("cut at %d, in the data: %v; want exactly %d", n, err, len(data))
		}
	}
}

func TestBadFiles(t *testing.T) {
	const v3, f32, array, text = u32(3), u32(quant.F32), u32(9), u32(8)
	for kind, cases := range map[error]map[string][]byte{
		gguf.ErrNotGGUF: {
			"empty file":           nil,
			"web page":             []byte("\ufeff\n<!DOCTYPE html><html>"),
			"Git LFS pointer":      []byte("version https://git-lfs.github.com/spec/v1\noid sha256:00\nsize 1\n"),
			"old ggml container":   []byte("tjgg\x03\x00\x00\x00"),
			"safetensors":          []byte("\x02\x00\x00\x00\x00\x00\x00\x00{}"),
			"JSON":                 []byte(`{"error": "not found"}`),
			`starts with "Entry "`: []byte("Entry "),
		},
		gguf.ErrUnsupported: {
			"big-endian": sample(t, "big-endian.gguf"),
			"version 1":  raw(u32(1)),
			"version 4":  raw(u32(4)),
		},
		gguf.ErrInvalid: {
			"18446744073709551615 tensors": raw(v3, -1, 0),
			"metadata keys; the limit":     raw(v3, 0, 1<<30),
			"bytes in a key":               raw(v3, 0, 1, 1<<30),
			"bytes in a string":            raw(v3, 0, 1, "k", text, -1),
			"elements in an array":         raw(v3, 0, 1, "k", array, text, 1<<30),
			"key is empty":                 raw(v3, 0, 1, ""),
			`key "k" appears twice`:        raw(v3, 0, 2, "k", text, "", "k", text, ""),
			"unknown value type 13":        raw(v3, 0, 1, "k", u32(13)),
			"general.alignment is 0":       raw(v3, 0, 1, "general.alignment", u32(4), u32(0)),
			"general.alignment is 12":      raw(v3, 0, 1, "general.alignment", u32(4), u32(12)),
			"neither 0 nor 1":              raw(v3, 0, 1, "k", u32(7), u32(2)),
			"nested over 16 deep":          raw(append([]any{v3, 0, 1, "k", array}, slices.Repeat([]any{array, 1}, 16)...)...),
			"5 dimensions":                 raw(v3, 1, 0, "t", u32(5)),
			"along a tensor's dimension":   raw(v3, 1, 0, "t", u32(1), -1, f32, 0),
			"impossible shape":             raw(v3, 1, 0, "t", u32(4), 1<<30, 1<<30, 1<<30, 0, f32, 0),
			"not whole Q4_K blocks":        raw(v3, 1, 0, "t", u32(2), 32, 8, u32(quant.Q4_K), 0),
			"bytes before a tensor":        raw(v3, 1, 0, "t", u32(1), 1, f32, -32),
			"not a multiple of 32":         raw(v3, 1, 0, "t", u32(1), 1, f32, 4),
			"overlaps":                     raw(v3, 2, 0, "a", u32(1), 9, f32, 0, "b", u32(1), 1, f32, 32),
			`tensor "a" appears twice`:     raw(v3, 2, 0, "a", u32(1), 1, f32, 0, "a", u32(1), 1, f32, 32),
		},
	} {
		for want, data := range cases {
			path := saved(t, data)
			_, err := gguf.Open(path)
			wantError(t, err, want)
			wantError(t, err, path)
			if !errors.Is(err, kind) {
				t.Errorf("%v is not %q", err, kind)
			}
		}
	}
	_, err := gguf.Open(t.TempDir())
	wantError(t, err, "not a regular file")
}

func TestCountsAreCheckedBeforeAllocating(t *testing.T) {
	files := [][]byte{
		raw(u32(3), 1<<20, 1<<20),
		raw(u32(3), 0, 1, "k", u32(8), 1<<29),
		raw(u32(3), 0, 1, "k", u32(9), u32(8), 1<<26),
		raw(u32(3), 0, 1, "k", u32(9), u32(6), 1<<27),
	}
	var before, after runtime.MemStats
	runtime.ReadMemStats(&before)
	for _, data := range files {
		_, err := gguf.FromBytes(data)
		wantError(t, err, "cut off")
	}
	runtime.ReadMemStats(&after)
	if bytes := after.TotalAlloc - before.TotalAlloc; bytes > 1<<20 {
		t.Errorf("allocated %d bytes", bytes)
	}
}

func TestUnknownTensorTypeOpens(t *testing.T) {
	for id, name := range map[u32]string{31: "Q4_0_4_4", 142: "type(142)"} {
		file, err := gguf.FromBytes(raw(u32(3), 2, 0, "new", u32(1), 7, id, 0, "old", u32(1), 1, u32(quant.F32), 64))
		must(t, err)
		if file.Tensors[0].Data != nil || len(file.Tensors[1].Data) != 4 {
			t.Errorf("got %+v and %+v", file.Tensors[0], file.Tensors[1])
		}
		wantError(t, file.Tensors[0].Type.CheckDecodable(), name)
	}
}

func partName(i int) string { return fmt.Sprintf("set-%05d-of-00003.gguf", i) }

func TestAnyPartOpensTheSet(t *testing.T) {
	whole := open(t, "testdata/values.gguf")
	for i := 1; i <= 3; i++ {
		set := open(t, filepath.Join("testdata", partName(i)))
		if !reflect.DeepEqual(set.Tensors, whole.Tensors) || len(set.Paths) != 3 || !set.Metadata.Has("general.architecture") {
			t.Errorf("part %d gave %+v", i, set)
		}
	}
}

func TestBrokenSets(t *testing.T) {
	second := sample(t, partName(2))
	for want, third := range map[string][]byte{
		"part 3 of 3 of the split set is missing": nil,
		"cut off":               sample(t, partName(3))[:200],
		"holds part 2 of 3":     second,
		"has no valid split.no": sample(t, "values.gguf"),
		`"matrix" appears twice`: bytes.Replace(second,
			[]byte("split.no\x02\x00\x00\x00\x01"), []byte("split.no\x02\x00\x00\x00\x02"), 1),
		"2 tensors and declares 3": raw(u32(3), 0, 2, "split.no", u32(4), u32(2), "split.count", u32(4), u32(3)),
	} {
		dir := t.TempDir()
		for i, data := range [][]byte{sample(t, partName(1)), second, third} {
			if data != nil {
				must(t, os.WriteFile(filepath.Join(dir, partName(i+1)), data, 0o600))
			}
		}
		_, err := gguf.Open(filepath.Join(dir, partName(2)))
		wantError(t, err, want)
		wantError(t, err, "-of-00003.gguf")
	}
	_, err := gguf.Open(saved(t, second))
	wantError(t, err, "must end in -00002-of-00003.gguf")
	_, err = gguf.FromBytes(second)
	wantError(t, err, "one part of a split set")
}

func FuzzFromBytes(f *testing.F) {
	for _, name := range []string{"values.gguf", "big-endian.gguf", partName(2)} {
		f.Add(sample(f, name))
	}
	f.Fuzz(func(t *testing.T, data []byte) {
		file, err := gguf.FromBytes(data)
		if err != nil {
			_, cut := errors.AsType[*gguf.TruncatedError](err)
			if !cut && !errors.Is(err, gguf.ErrInvalid) && !errors.Is(err, gguf.ErrNotGGUF) && !errors.Is(err, gguf.ErrUnsupported) {
				t.Fatal(err) // such as a recovered panic
			}
			return
		}
		for _, key := range file.Metadata.Keys() {
			v, _ := file.Metadata.Get(key)
			texts, _ := file.Metadata.Strings(key)
			numbers, _ := file.Metadata.Floats(key)
			if n := len(texts) + len(numbers); v.String() == "" || n != 0 && n != v.Len() {
				t.Fatalf("key %q, %s, gave %d elements", key, v, n)
			}
		}
		total := 0
		for _, tensor := range file.Tensors {
			total += len(tensor.Data)
		}
		if total > len(data) {
			t.Fatalf("%d bytes of tensors in a file of %d", total, len(data))
		}
	})
}

func BenchmarkOpenLargeVocabulary(b *testing.B) {
	tokens := make([]string, 150_000)
	for i := range tokens {
		tokens[i] = fmt.Sprint("Ġt", i)
	}
	var meta gguf.Metadata
	meta.Set("tokens", gguf.ArrayOf(tokens))
	meta.Set("merges", gguf.ArrayOf(tokens))
	meta.Set("types", gguf.ArrayOf(make([]int32, len(tokens))))
	path := saved(b, written(b, &meta, nil))
	for b.Loop() {
		file, err := gguf.Open(path)
		must(b, err)
		must(b, file.Close())
	}
}
