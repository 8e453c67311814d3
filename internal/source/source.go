// Package source presents a model's files as metadata and lazily read tensors,
// at the precision in which they were saved.
package source

import (
	"errors"
	"io"

	"github.com/godwit/godwit/gguf"
)

// A Source is an open model. Its tensors can be read until it is closed.
type Source struct {
	Metadata *gguf.Metadata
	Tensors  []*Tensor
	// File is nil unless the model is a GGUF file.
	File *gguf.File

	files []io.Closer
}

// Close closes the source's files.
func (s *Source) Close() error {
	var err error
	for _, file := range s.files {
		err = errors.Join(err, file.Close())
	}
	s.files = nil
	return err
}
