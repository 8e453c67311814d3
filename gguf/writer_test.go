package gguf_test

import (
	"bytes"
	"errors"
	"io"
	"reflect"
	"slices"
	"strings"
	"testing"

	"github.com/godwit/godwit/gguf"
	"github.com/godwit/godwit/quant"
)

// written streams the data in pieces that straddle the tensors.
func written(t testing.TB, meta *gguf.Metadata, tensors []*gguf.Tensor) []byte {
	t.Helper()
	var out bytes.Buffer
	w, err := gguf.NewWriter(&out, meta, tensors)
	must(t, err)
	var data []byte
	for _, tensor := range tensors {
		data = append(data, tensor.Data...)
	}
	for piece := range slices.Chunk(data, 7) {
		_, err := w.Write(piece)
		must(t, err)
	}
	must(t, w.Close())
	return out.Bytes()
}

func TestWriterMatchesPythonWriter(t *testing.T) {
	got := written(t, sampleMetadata(), open(t, "testdata/values.gguf").Tensors)
	if !bytes.Equal(got, sample(t, "values.gguf")) {
		t.Error("the bytes differ")
	}
}

func TestAlignmentAndEmptyThings(t *testing.T) {
	var meta gguf.Metadata
	meta.Set("general.alignment", gguf.ValueOf(uint32(256)))
	meta.Set("no strings", gguf.ArrayOf([]string{}))
	meta.Set("zero value", gguf.Value{})
	tensors := []*gguf.Tensor{
		{Name: "scalar", Type: quant.I8, Shape: []int{}, Data: []byte{7}},
		{Name: "empty", Type: quant.Q8_0, Shape: []int{0, 32}, Data: []byte{}},
		{Name: "last", Type: quant.I8, Shape: []int{2}, Data: []byte{8, 9}},
	}
	data := written(t, &meta, tensors)
	if len(data) != 768 || data[256] != 7 || data[512] != 8 {
		t.Fatalf("got % x", data)
	}
	file, err := gguf.FromBytes(data)
	must(t, err)
	if !reflect.DeepEqual(file.Tensors, tensors) || !reflect.DeepEqual(file.Metadata, &meta) {
		t.Errorf("read back %+v", file)
	}
}

func TestWriterRefusesBadTensors(t *testing.T) {
	for want, tensors := range map[string][]*gguf.Tensor{
		"over 63 bytes":    {{Name: strings.Repeat("x", 64)}},
		"size is unknown":  {{Type: 142}},
		"not whole Q8_0":   {{Type: quant.Q8_0, Shape: []int{33}}},
		"impossible shape": {{Shape: []int{-1}}},
		"appears twice":    {{Name: "a"}, {Name: "a"}},
	} {
		_, err := gguf.NewWriter(io.Discard, new(gguf.Metadata), tensors)
		wantError(t, err, want)
	}
}

func TestWriterCountsBytes(t *testing.T) {
	for size, want := range map[int]string{3: "got 3 of its 4 bytes", 6: "2 bytes written past the last tensor"} {
		w, err := gguf.NewWriter(io.Discard, new(gguf.Metadata), []*gguf.Tensor{{Name: "t"}})
		must(t, err)
		_, _ = w.Write(make([]byte, size))
		wantError(t, w.Close(), want)
	}
}

type fullDisk struct{ room int }

var errFull = errors.New("disk full")

func (d *fullDisk) Write(p []byte) (int, error) {
	if len(p) > d.room {
		return 0, errFull
	}
	d.room -= len(p)
	return len(p), nil
}

func TestWriterReportsFullDisk(t *testing.T) {
	for room := range 96 { // a header of 64 bytes and a padded scalar
		w, err := gguf.NewWriter(&fullDisk{room}, new(gguf.Metadata), []*gguf.Tensor{{Name: "t"}})
		if err == nil {
			_, _ = w.Write(make([]byte, 4))
			err = w.Close()
		}
		if !errors.Is(err, errFull) {
			t.Fatalf("with room for %d bytes: %v", room, err)
		}
	}
}
