// Package imatrix reads llama.cpp's importance matrices: for each weight matrix, the mean square
// of each of its inputs on some text. There are two formats, GGUF and the older .dat.
package imatrix

import (
	"bytes"
	"cmp"
	"encoding/binary"
	"errors"
	"fmt"
	"io"
	"math"
	"strings"

	"github.com/godwit/godwit/gguf"
	"github.com/godwit/godwit/internal/filekind"
	"github.com/godwit/godwit/quant"
)

// maxBytes is several times the file of the largest mixtures of experts.
const maxBytes = 4 << 30

// A File is an importance matrix.
type File struct {
	// Entries are by tensor name. Each has a value for every column of every expert.
	Entries map[string][]float32
	Dataset string
	Chunks  int
}

// Read reads a file of either format.
func Read(path string) (*File, error) {
	file, size, err := filekind.OpenRegular(path)
	if err != nil {
		return nil, err
	}
	defer func() { _ = file.Close() }()
	if size > maxBytes {
		return nil, fmt.Errorf("%s has %d bytes; the limit for an imatrix is %d", path, size, int64(maxBytes))
	}
	data := make([]byte, size)
	if _, err := io.ReadFull(file, data); err != nil {
		return nil, fmt.Errorf("%s: %w", path, err)
	}
	f, err := Parse(data)
	if err != nil {
		return nil, fmt.Errorf("%s: %w", path, err)
	}
	return f, nil
}

// Parse reads a file that is in memory.
func Parse(data []byte) (*File, error) {
	f := &File{Entries: map[string][]float32{}}
	parse := f.parseLegacy
	if bytes.HasPrefix(data, []byte("GGUF")) {
		parse = f.parseGGUF
	}
	if err := parse(data); err != nil {
		return nil, err
	}
	return f, nil
}

// parseGGUF reads the sums of squares NAME.in_sum2, and NAME.counts with one count for each expert.
func (f *File) parseGGUF(data []byte) error {
	file, err := gguf.FromBytes(data)
	if err != nil {
		return err
	}
	for _, t := range file.Tensors {
		name, ok := strings.CutSuffix(t.Name, ".in_sum2")
		if !ok {
			continue
		}
		counts, ok := file.Tensor(name + ".counts")
		if !ok || t.Type != quant.F32 || counts.Type != quant.F32 || len(counts.Data) == 0 || len(t.Data)%len(counts.Data) != 0 {
			return fmt.Errorf("the imatrix entry %s lacks F32 sums and counts that match", name)
		}
		sums, columns := floats(t.Data), len(t.Data)/len(counts.Data)
		for expert, count := range floats(counts.Data) {
			for i := expert * columns; i < (expert+1)*columns; i++ {
				if sums[i] /= count; count <= 0 { // no token reached this expert
					sums[i] = 1
				}
			}
		}
		if err := f.add(name, sums); err != nil {
			return err
		}
	}
	if len(f.Entries) == 0 {
		return errors.New("not an imatrix: it is a GGUF file with no .in_sum2 tensors")
	}
	if datasets, _ := file.Metadata.Strings("imatrix.datasets"); len(datasets) > 0 {
		f.Dataset = datasets[0]
	}
	chunks, _ := file.Metadata.Int("imatrix.chunk_count")
	f.Chunks = int(chunks)
	return nil
}

// parseLegacy reads a count of entries; for each a name, a count of calls and its floats; and
// in all but the oldest files, a count of chunks and the name of the text.
func (f *File) parseLegacy(data []byte) error {
	const mostEntries = 1 << 20 // any text starts with a larger number
	r := &reader{data: data}
	entries := r.count()
	if r.err != nil || entries < 1 || entries > mostEntries {
		return fmt.Errorf("not an imatrix: it is %s", cmp.Or(filekind.Describe(data), "of an unknown kind"))
	}
	for range entries {
		name, calls, sums := string(r.take(r.count())), r.count(), floats(r.take(4*r.count()))
		if r.err != nil {
			return r.err
		}
		for i := range sums {
			sums[i] /= float32(max(calls, 1))
		}
		if err := f.add(name, sums); err != nil {
			return err
		}
	}
	f.Chunks, f.Dataset = int(r.count()), string(r.take(r.count()))
	return nil
}

func (f *File) add(name string, values []float32) error {
	if len(values) == 0 {
		return fmt.Errorf("the imatrix entry %.80q is empty", name)
	}
	for i, x := range values {
		if !(x >= 0 && x <= math.MaxFloat32) {
			return fmt.Errorf("the imatrix entry %.80q holds %v in column %d", name, x, i)
		}
	}
	f.Entries[name] = values
	return nil
}

func floats(data []byte) []float32 {
	values := make([]float32, len(data)/4)
	_ = quant.Decode(quant.F32, values, data) // the sizes match
	return values
}

// A reader gives zeros after its first error.
type reader struct {
	data []byte
	done int64
	err  error
}

func (r *reader) take(n int64) []byte {
	if r.err == nil && r.done+n > int64(len(r.data)) {
		r.err = &gguf.TruncatedError{Have: int64(len(r.data)), Need: r.done + n}
	}
	if r.err != nil {
		return nil
	}
	r.done += n
	return r.data[r.done-n : r.done]
}

func (r *reader) count() int64 {
	if b := r.take(4); b != nil {
		return int64(binary.LittleEndian.Uint32(b))
	}
	return 0
}
