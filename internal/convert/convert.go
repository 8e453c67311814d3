// Package convert turns a Hugging Face checkpoint into a standard GGUF file.
package convert

import (
	"context"
	"errors"
	"fmt"
	"io"

	"github.com/godwit/godwit/gguf"
	"github.com/godwit/godwit/internal/source"
	"github.com/godwit/godwit/quant"
)

// Version is part of the key of a cached conversion. Raise it whenever a checkpoint's output changes.
const Version = 1

// fileTypes are the types that can be written, with their values of general.file_type.
var fileTypes = map[quant.Type]uint32{quant.F32: 0, quant.F16: 1, quant.Q8_0: 7, quant.BF16: 32}

// CheckType returns an error unless a checkpoint can be converted to t.
func CheckType(t quant.Type) error {
	if _, ok := fileTypes[t]; !ok {
		return fmt.Errorf("a checkpoint can't be converted to %s (supported: F32, F16, BF16, Q8_0)", t)
	}
	return nil
}

// Checkpoint writes the checkpoint in dir to w, as a GGUF file whose matrices have type t.
// The bytes depend on the checkpoint and t alone. progress, which may be nil, is called on
// the calling goroutine with the bytes of tensor data written and their total.
func Checkpoint(ctx context.Context, dir string, t quant.Type, w io.Writer, progress func(done, total int64)) (err error) {
	if err := CheckType(t); err != nil {
		return err
	}
	src, err := Open(ctx, dir)
	if err != nil {
		return err
	}
	defer func() {
		if closeErr := src.Close(); closeErr != nil {
			err = errors.Join(err, closeErr)
		}
	}()
	src.Metadata.Set("general.file_type", gguf.ValueOf(fileTypes[t]))
	src.Metadata.Set("general.quantization_version", gguf.ValueOf(uint32(2)))
	return Write(ctx, w, src, func(tensor *source.Tensor) quant.Type { return storedType(tensor, t) }, progress)
}

// storedType follows llama.cpp's converter, whose runtime expects vectors in F32.
func storedType(tensor *source.Tensor, t quant.Type) quant.Type {
	switch {
	case len(tensor.Shape) < 2 || tensor.KeepF32:
		return quant.F32
	case tensor.RowSize()%t.BlockSize() != 0:
		return quant.F16
	}
	return t
}
