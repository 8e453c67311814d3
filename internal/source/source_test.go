package source

import (
	"bytes"
	"encoding/binary"
	"errors"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/godwit/godwit/gguf"
)

func safetensors(header, data string) string {
	return string(binary.LittleEndian.AppendUint64(nil, uint64(len(header)))) + header + data
}

// sample has its matrix at an odd offset, behind a type that can't be read.
var sample = safetensors(`{"__metadata__":{"format":"pt"},
	"matrix":{"dtype":"BF16","shape":[6,2],"data_offsets":[3,27]},
	"mask":{"dtype":"BOOL","shape":[3],"data_offsets":[0,3]}} `,
	"..."+"a0a1b0b1c0c1d0d1e0e1f0f1")

func scalarFile(name string) string {
	return safetensors(`{"`+name+`":{"dtype":"F32","shape":[],"data_offsets":[0,4]}}`, "1234")
}

func folder(t *testing.T, files map[string]string) string {
	t.Helper()
	dir := t.TempDir()
	for name, content := range files {
		if err := os.WriteFile(filepath.Join(dir, name), []byte(content), 0o600); err != nil {
			t.Fatal(err)
		}
	}
	return dir
}

func open(t *testing.T, dir string) *Source {
	t.Helper()
	s, err := OpenSafetensors(dir)
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() { _ = s.Close() })
	return s
}

func checkError(t *testing.T, err error, want string) {
	t.Helper()
	if err == nil || !strings.Contains(err.Error(), want) {
		t.Errorf("got error %v, want %q", err, want)
	}
}

func TestRowsAndViews(t *testing.T) {
	s := open(t, folder(t, map[string]string{singleFile: sample}))
	mask, matrix := s.Tensors[0], s.Tensors[1]
	for _, c := range []struct {
		tensor *Tensor
		first  int
		want   string
	}{
		{matrix, 4, "e0e1f0f1"},
		{matrix.Transposed(), 0, "a0b0c0d0e0f0a1b1c1d1e1f1"},
		{matrix.Transposed(), 1, "a1b1c1d1e1f1"},
		{matrix.Gathered(matrix.Shape, func(i int) int { return i%2*3 + i/2 }, nil), 0, "a0a1d0d1b0b1e0e1c0c1f0f1"},
		{matrix.Gathered(matrix.Shape, func(i int) int { return i%2*3 + i/2 }, nil), 3, "e0e1c0c1"},
		{Vector("ones", []float32{1}), 0, "\x00\x00\x80\x3f"},
	} {
		got := make([]byte, len(c.want))
		if err := c.tensor.ReadRows(got, c.first); err != nil || string(got) != c.want {
			t.Errorf("got %q, %v; want %q", got, err, c.want)
		}
	}
	checkError(t, mask.ReadRows(make([]byte, 3), 0), `type "BOOL"`)
	checkError(t, matrix.ReadRows(make([]byte, 8), 5), "not whole rows")
	checkError(t, matrix.ReadRows(make([]byte, 2), 0), "not whole rows")
}

func TestShards(t *testing.T) {
	s := open(t, folder(t, map[string]string{
		indexFile: "\ufeff" + `{"weight_map":{"x":"2","mask":"1","matrix":"1"}}`, "1": sample, "2": scalarFile("x"),
	}))
	got := make([]byte, 4)
	if len(s.Tensors) != 3 || s.Tensors[2].ReadRows(got, 0) != nil || string(got) != "1234" {
		t.Errorf("got %d tensors and %q", len(s.Tensors), got)
	}
}

func TestCutAnywhere(t *testing.T) {
	for n := int64(1); n < int64(len(sample)); n++ {
		_, err := parseSafetensors(strings.NewReader(sample[:n]), n, "")
		cut, ok := errors.AsType[*gguf.TruncatedError](err)
		if !ok || cut.Have != n || cut.Need <= n || cut.Need > int64(len(sample)) {
			t.Fatalf("cut at %d of %d: %v", n, len(sample), err)
		}
	}
}

func TestFileShrinks(t *testing.T) {
	dir := folder(t, map[string]string{singleFile: sample})
	s := open(t, dir)
	if err := os.Truncate(filepath.Join(dir, singleFile), int64(len(sample)-1)); err != nil {
		t.Fatal(err)
	}
	checkError(t, s.Tensors[1].ReadRows(make([]byte, 24), 0), "shrank")
}

func TestBadFolders(t *testing.T) {
	const pointer = "version https://git-lfs.github.com/spec/v1\n"
	entry := func(fields string) map[string]string {
		return map[string]string{singleFile: safetensors(`{"t":{"dtype":"F32",`+fields+`}}`, "12345678")}
	}
	for want, files := range map[string]map[string]string{
		"has no model.safetensors":          {"pytorch_model.bin": "PK"},
		"file: it is an empty file":         {singleFile: ""},
		"file: it is a Git LFS pointer":     {singleFile: pointer},
		"file: it is a web page":            {singleFile: "<!doctype html>"},
		"the limit is 100000000":            {singleFile: "\xff\xff\xff\xff\x00\x00\x00\x00{"},
		"invalid safetensors header":        {singleFile: safetensors("{{", "")},
		"4 bytes follow":                    entry(`"shape":[1],"data_offsets":[0,4]`),
		"follows a gap":                     entry(`"shape":[1],"data_offsets":[4,8]`),
		"take 12 bytes, not 8":              entry(`"shape":[3],"data_offsets":[0,8]`),
		"not a start and an end":            entry(`"shape":[2],"data_offsets":[-8,0]`),
		"shape is impossible":               entry(`"shape":[2147483647,2147483647,0],"data_offsets":[0,0]`),
		"not JSON: it is a Git LFS pointer": {indexFile: pointer},
		`"../other", which is outside`:      {indexFile: `{"weight_map":{"x":"../other"}}`},
		`"/other", which is outside`:        {indexFile: `{"weight_map":{"x":"/other"}}`},
		"absent.safetensors":                {indexFile: `{"weight_map":{"x":"absent.safetensors"}}`},
		"lists tensor y, but 1 lacks it":    {indexFile: `{"weight_map":{"y":"1"}}`, "1": scalarFile("x")},
		"x is in two shards":                {indexFile: `{"weight_map":{"x":"1","y":"2"}}`, "1": scalarFile("x"), "2": scalarFile("x")},
	} {
		_, err := OpenSafetensors(folder(t, files))
		checkError(t, err, want)
	}
}

func FuzzSafetensors(f *testing.F) {
	f.Add([]byte(sample))
	f.Add([]byte(scalarFile("x")))
	f.Fuzz(func(t *testing.T, data []byte) {
		tensors, _ := parseSafetensors(bytes.NewReader(data), int64(len(data)), "")
		for _, tensor := range tensors {
			if tensor.Unreadable != nil {
				continue
			}
			size := tensor.Rows() * tensor.Type.RowBytes(tensor.RowSize())
			if size > len(data) {
				t.Fatalf("a tensor of %d bytes in a file of %d", size, len(data))
			}
			if err := tensor.ReadRows(make([]byte, size), 0); err != nil {
				t.Fatal(err)
			}
		}
	})
}
