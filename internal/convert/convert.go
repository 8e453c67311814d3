// Package convert writes a model, from a checkpoint or a GGUF file, as a standard GGUF file of any type.
package convert

import (
	"context"
	"errors"
	"io"
)

// Version is part of the key of a cached conversion. Raise it whenever a checkpoint's output changes.
const Version = 1

// Checkpoint writes the model at path to w, as a GGUF file of type t. The bytes depend on the
// model and t alone. progress is as for [Plan.Write].
func Checkpoint(ctx context.Context, path string, t FileType, w io.Writer, progress func(done, total int64)) error {
	src, err := OpenModel(ctx, path)
	if err != nil {
		return err
	}
	plan, err := NewPlan(src, Recipe{Type: t})
	if err == nil {
		err = plan.Write(ctx, w, nil, progress)
	}
	return errors.Join(err, src.Close())
}
