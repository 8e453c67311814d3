package godwit_test

import (
	"bytes"
	"encoding/json"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/godwit/godwit"
	"github.com/godwit/godwit/gguf"
	"github.com/godwit/godwit/internal/testenv"
)

// TestMain keeps conversions out of the user's cache.
func TestMain(m *testing.M) {
	dir, err := os.MkdirTemp("", "godwit-test")
	if err != nil {
		panic(err)
	}
	defer os.RemoveAll(dir)
	if err := os.Setenv("GODWIT_CACHE", dir); err != nil {
		panic(err)
	}
	m.Run()
}

func check(t testing.TB, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func wantError(t testing.TB, err error, parts ...string) {
	t.Helper()
	for _, part := range parts {
		if err == nil || !strings.Contains(err.Error(), part) {
			t.Errorf("got the error %v, want one with %q", err, part)
		}
	}
}

func open(t testing.TB, name string, options ...godwit.OpenOption) *godwit.Model {
	t.Helper()
	model, err := godwit.Open(t.Context(), name, options...)
	check(t, err)
	t.Cleanup(func() { check(t, model.Close()) })
	return model
}

func openTiny(t testing.TB, name string, options ...godwit.OpenOption) *godwit.Model {
	t.Helper()
	return open(t, testenv.Testdata(t, name), options...)
}

func readJSON[T any](t testing.TB, path string) (value T) {
	data, err := os.ReadFile(path)
	check(t, err)
	check(t, json.Unmarshal(data, &value))
	return value
}

// edited returns a tiny model's GGUF file after a change to its metadata or tensors.
func edited(t testing.TB, name string, change func(*gguf.File)) []byte {
	path, err := godwit.Fetch(t.Context(), testenv.Testdata(t, name))
	check(t, err)
	data, err := os.ReadFile(path)
	check(t, err)
	return editedFile(t, data, change)
}

func editedFile(t testing.TB, data []byte, change func(*gguf.File)) []byte {
	file, err := gguf.FromBytes(data)
	check(t, err)
	change(file)
	var out bytes.Buffer
	w, err := gguf.NewWriter(&out, file.Metadata, file.Tensors)
	check(t, err)
	for _, tensor := range file.Tensors {
		_, err := w.Write(tensor.Data)
		check(t, err)
	}
	check(t, w.Close())
	return out.Bytes()
}

func openEdited(t testing.TB, name string, change func(*gguf.File)) *godwit.Model {
	t.Helper()
	return open(t, saved(t, edited(t, name, change)))
}

func saved(t testing.TB, data []byte) string {
	path := filepath.Join(t.TempDir(), "model.gguf")
	check(t, os.WriteFile(path, data, 0o644))
	return path
}

func setKey[T gguf.Scalar](key string, value T) func(*gguf.File) {
	return func(f *gguf.File) { f.Metadata.Set(key, gguf.ValueOf(value)) }
}

func tensorOf(f *gguf.File, name string) *gguf.Tensor {
	return f.Tensors[slices.IndexFunc(f.Tensors, func(t *gguf.Tensor) bool { return t.Name == name })]
}

func generate(t testing.TB, model *godwit.Model, prompt string, options ...godwit.GenerateOption) godwit.Result {
	t.Helper()
	result, err := godwit.Collect(model.Generate(t.Context(), prompt, options...))
	check(t, err)
	return result
}

func allLogits(t testing.TB, model *godwit.Model, tokens []int32, from int) (rows [][]float32) {
	t.Helper()
	for row, err := range model.Logits(t.Context(), tokens, from) {
		check(t, err)
		rows = append(rows, row)
	}
	return rows
}
