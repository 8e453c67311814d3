package source

import (
	"cmp"
	"encoding/binary"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"math"
	"slices"

	"github.com/godwit/godwit/gguf"
	"github.com/godwit/godwit/internal/filekind"
	"github.com/godwit/godwit/internal/shape"
	"github.com/godwit/godwit/quant"
)

// A safetensors file is a 64-bit length, a JSON header of that length, and the tensors' bytes.
const (
	lengthBytes    = 8
	maxHeaderBytes = 100_000_000 // the format's own limit
	maxDataBytes   = math.MaxInt / 8
)

var safetensorsTypes = map[string]quant.Type{"F32": quant.F32, "F16": quant.F16, "BF16": quant.BF16}

type headerEntry struct {
	name    string
	Type    string  `json:"dtype"`
	Shape   []int   `json:"shape"`
	Offsets []int64 `json:"data_offsets"` // start and end, from the end of the header
}

// parseSafetensors reads the header of a file of the given size. name is for errors in later reads.
func parseSafetensors(file io.ReaderAt, size int64, name string) ([]*Tensor, error) {
	header, err := readHeader(file, size)
	if err != nil {
		return nil, err
	}
	entries, err := parseEntries(header)
	if err != nil {
		return nil, fmt.Errorf("invalid safetensors header: %w", err)
	}
	dataStart := int64(lengthBytes + len(header))
	end := dataStart
	tensors := make([]*Tensor, len(entries))
	for i, entry := range entries {
		start := dataStart + entry.Offsets[0]
		if start != end {
			return nil, fmt.Errorf("invalid safetensors header: tensor %q overlaps another or follows a gap", entry.name)
		}
		end = dataStart + entry.Offsets[1]
		tensors[i] = entry.tensor()
		tensors[i].read = func(dst []byte, offset int64) error {
			if err := readAt(file, dst, start+offset); err != nil {
				return fmt.Errorf("%s: %w", name, err)
			}
			return nil
		}
	}
	if size < end {
		return nil, &gguf.TruncatedError{Have: size, Need: end}
	}
	if size > end {
		return nil, fmt.Errorf("invalid safetensors file: %d bytes follow the last tensor", size-end)
	}
	return tensors, nil
}

func readHeader(file io.ReaderAt, size int64) ([]byte, error) {
	head := make([]byte, min(size, filekind.HeadSize))
	if err := readAt(file, head, 0); err != nil {
		return nil, err
	}
	if !filekind.IsSafetensors(head) {
		if 0 < size && size <= lengthBytes { // too little to tell the kind by
			return nil, &gguf.TruncatedError{Have: size, Need: lengthBytes + int64(len("{}"))}
		}
		return nil, fmt.Errorf("not a safetensors file: it is %s", cmp.Or(filekind.Describe(head), "of an unknown kind"))
	}
	length := int64(binary.LittleEndian.Uint64(head))
	if length > maxHeaderBytes {
		return nil, fmt.Errorf("invalid safetensors file: its header has %d bytes; the limit is %d", length, maxHeaderBytes)
	}
	if size < lengthBytes+length {
		return nil, &gguf.TruncatedError{Have: size, Need: lengthBytes + length}
	}
	header := make([]byte, length)
	return header, readAt(file, header, lengthBytes)
}

// readAt reads bytes that the file had when it was opened.
func readAt(file io.ReaderAt, dst []byte, offset int64) error {
	n, err := file.ReadAt(dst, offset)
	switch {
	case n == len(dst):
		return nil
	case errors.Is(err, io.EOF):
		return errors.New("the file shrank while it was being read")
	}
	return err
}

// parseEntries returns the checked entries in the order of their data.
func parseEntries(header []byte) ([]headerEntry, error) {
	var fields map[string]json.RawMessage
	if err := json.Unmarshal(header, &fields); err != nil {
		return nil, err
	}
	delete(fields, "__metadata__")
	var entries []headerEntry
	for name, text := range fields {
		entry := headerEntry{name: name}
		if err := cmp.Or(json.Unmarshal(text, &entry), entry.check()); err != nil {
			return nil, fmt.Errorf("tensor %q: %w", name, err)
		}
		entries = append(entries, entry)
	}
	slices.SortFunc(entries, func(a, b headerEntry) int {
		return cmp.Or(slices.Compare(a.Offsets, b.Offsets), cmp.Compare(a.name, b.name))
	})
	return entries, nil
}

func (e *headerEntry) check() error {
	if len(e.Offsets) != 2 || e.Offsets[0] < 0 || e.Offsets[1] < e.Offsets[0] || e.Offsets[1] > maxDataBytes {
		return errors.New("data_offsets is not a start and an end")
	}
	values, ok := shape.Values(e.Shape)
	if !ok {
		return errors.New("its shape is impossible")
	}
	t, known := safetensorsTypes[e.Type]
	if have := e.Offsets[1] - e.Offsets[0]; known && have != int64(t.RowBytes(values)) {
		return fmt.Errorf("%d %s values take %d bytes, not %d", values, t, t.RowBytes(values), have)
	}
	return nil
}

// tensor leaves another type's error for when it is read: a checkpoint may hold masks and indices that nobody reads.
func (e *headerEntry) tensor() *Tensor {
	t, known := safetensorsTypes[e.Type]
	tensor := &Tensor{Name: e.name, Origin: e.name, Type: t, Shape: e.Shape}
	if !known {
		tensor.Unreadable = fmt.Errorf("tensor %s has type %q, which is not supported (supported: F32, F16, BF16)", e.name, e.Type)
	}
	return tensor
}
