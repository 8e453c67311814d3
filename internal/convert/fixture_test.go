package convert_test

import (
	"bytes"
	"encoding/binary"
	"encoding/json"
	"maps"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/godwit/godwit/gguf"
	"github.com/godwit/godwit/internal/convert"
	"github.com/godwit/godwit/internal/source"
	"github.com/godwit/godwit/internal/testenv"
)

func check(t testing.TB, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

// A folder is a copy of a tiny checkpoint that a test may change.
type folder struct {
	t   *testing.T
	dir string
}

func copyOf(t *testing.T, model string) folder {
	t.Helper()
	f := folder{t, t.TempDir()}
	check(t, os.CopyFS(f.dir, os.DirFS(testenv.Testdata(t, model))))
	return f
}

func (f folder) write(name string, data []byte) {
	check(f.t, os.WriteFile(filepath.Join(f.dir, name), data, 0o600))
}

// configure replaces fields of config.json.
func (f folder) configure(fields string) folder {
	var config map[string]json.RawMessage
	check(f.t, source.ReadJSON(filepath.Join(f.dir, "config.json"), &config))
	check(f.t, json.Unmarshal([]byte("{"+fields+"}"), &config))
	text, err := json.Marshal(config)
	check(f.t, err)
	f.write("config.json", text)
	return f
}

type savedTensor struct {
	Type    string `json:"dtype"`
	Shape   []int  `json:"shape"`
	Offsets [2]int `json:"data_offsets"`
	data    []byte
}

type weights map[string]savedTensor

// edit rewrites model.safetensors.
func (f folder) edit(change func(weights)) folder {
	src, err := source.OpenSafetensors(f.dir)
	check(f.t, err)
	tensors := make(weights)
	for _, t := range src.Tensors {
		data := make([]byte, t.Type.RowBytes(t.Rows()*t.RowSize()))
		check(f.t, t.ReadRows(data, 0))
		tensors[t.Name] = savedTensor{Type: t.Type.String(), Shape: t.Shape, data: data}
	}
	check(f.t, src.Close())
	change(tensors)

	var data []byte
	for _, name := range slices.Sorted(maps.Keys(tensors)) {
		t := tensors[name]
		t.Offsets = [2]int{len(data), len(data) + len(t.data)}
		tensors[name], data = t, append(data, t.data...)
	}
	header, err := json.Marshal(tensors)
	check(f.t, err)
	f.write("model.safetensors", slices.Concat(binary.LittleEndian.AppendUint64(nil, uint64(len(header))), header, data))
	return f
}

func (f folder) bytes(typ convert.FileType) []byte {
	f.t.Helper()
	var out bytes.Buffer
	check(f.t, convert.Checkpoint(f.t.Context(), f.dir, typ, &out, nil))
	return out.Bytes()
}

func (f folder) file(typ convert.FileType) *gguf.File {
	f.t.Helper()
	file, err := gguf.FromBytes(f.bytes(typ))
	check(f.t, err)
	return file
}

func (f folder) wantRefusal(typ convert.FileType, want string) {
	f.t.Helper()
	err := convert.Checkpoint(f.t.Context(), f.dir, typ, new(bytes.Buffer), nil)
	if err == nil || !strings.Contains(err.Error(), want) {
		f.t.Errorf("got %v, want a refusal with %q", err, want)
	}
}
