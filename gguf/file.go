// Package gguf reads and writes GGUF, the container of ggml's models: typed
// metadata, then named tensors. It knows no model.
//
// A file is mapped, not read: opening costs only the header, and a tensor's pages come in
// when they are used. If the file shrinks meanwhile, touching them is a memory fault,
// which a goroutine can recover from after calling [runtime/debug.SetPanicOnFault].
package gguf

import (
	"errors"
	"fmt"

	"github.com/edsrzf/mmap-go"

	"github.com/godwit/godwit/internal/filekind"
)

// A File is an open GGUF file, or a whole split set.
type File struct {
	Version  int // 0 for a file of another [Format]
	Metadata *Metadata
	Tensors  []*Tensor // in the header's order
	Paths    []string  // of each part, in order; nil from [FromBytes]
	Size     int64     // bytes in all parts

	byName   map[string]*Tensor
	mappings []mmap.MMap
}

// Open maps a GGUF file of version 2 or 3. Any part of a split set opens the whole set.
// A file in one of the other formats is presented as GGUF.
func Open(path string, others ...Format) (*File, error) {
	f, err := openPart(path, others...)
	if err != nil {
		return nil, err
	}
	if !isSplit(f.Metadata) {
		return f, nil
	}
	return openSet(f)
}

// FromBytes reads a GGUF file that is in memory. The tensors point into data, which
// must not change while they are in use.
func FromBytes(data []byte, others ...Format) (*File, error) {
	f, err := parse(data, others...)
	if err != nil {
		return nil, err
	}
	if isSplit(f.Metadata) {
		return nil, fmt.Errorf("%w: it is one part of a split set, which opens only by its path", ErrUnsupported)
	}
	return f, nil
}

func openPart(path string, others ...Format) (*File, error) {
	mapping, err := mapFile(path)
	if err != nil {
		return nil, err
	}
	f, err := parse(mapping, others...)
	if err != nil {
		return nil, errors.Join(fmt.Errorf("%s: %w", path, err), unmap(mapping))
	}
	f.Paths, f.mappings = []string{path}, []mmap.MMap{mapping}
	return f, nil
}

// mapFile returns nil for an empty file, which no system maps.
func mapFile(path string) (mmap.MMap, error) {
	file, size, err := filekind.OpenRegular(path)
	if err != nil {
		return nil, err
	}
	defer func() { _ = file.Close() }() // the mapping outlives the descriptor
	if size == 0 {
		return nil, nil
	}
	mapping, err := mmap.Map(file, mmap.RDONLY, 0)
	if err != nil {
		return nil, fmt.Errorf("mapping %s: %w", path, err)
	}
	return mapping, nil
}

func unmap(mapping mmap.MMap) error {
	if mapping == nil {
		return nil
	}
	return mapping.Unmap()
}

// Tensor returns the tensor with the given name.
func (f *File) Tensor(name string) (*Tensor, bool) {
	t, ok := f.byName[name]
	return t, ok
}

func (f *File) add(t *Tensor) error {
	if _, ok := f.byName[t.Name]; ok {
		return invalidf("tensor %q appears twice", t.Name)
	}
	f.byName[t.Name] = t
	f.Tensors = append(f.Tensors, t)
	return nil
}

// Close unmaps the file and sets each tensor's Data to nil. Nothing may be using
// the data. The metadata, names and shapes stay valid. Closing again does nothing.
func (f *File) Close() error {
	for _, t := range f.Tensors {
		t.Data = nil
	}
	var err error
	for _, mapping := range f.mappings {
		err = errors.Join(err, unmap(mapping))
	}
	f.mappings = nil
	return err
}
