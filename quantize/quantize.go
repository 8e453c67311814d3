// Package quantize writes a model as a standard GGUF file of fewer bits, which llama.cpp loads too.
//
// Each tensor gets the type that llama-quantize would give it, and scales that are searched for.
// Without calibration, the same input gives the same bytes on every CPU and at any thread count.
package quantize

import (
	"context"
	"errors"
	"fmt"
	"io"
	"path/filepath"

	"github.com/godwit/godwit/internal/convert"
	"github.com/godwit/godwit/internal/source"
	"github.com/godwit/godwit/internal/store"
)

// Errors wrap these, to be told apart with [errors.Is]. An output that exists wraps [io/fs.ErrExist].
var (
	// ErrOptions means a wrong type or option, whatever the model.
	ErrOptions = errors.New("bad options")
	// ErrRequantize means that the model is already quantized. See Options.AllowRequantize.
	ErrRequantize = convert.ErrRequantize
)

// Types lists the file types that can be written.
func Types() []string { return convert.FileTypeNames() }

// File writes model to the path out, in a file type such as "Q4_K_M". model is a GGUF file (any part
// of a split set), a Hugging Face checkpoint folder, or "hf:owner/name". A name that ends in
// .zst is compressed.
//
// The file appears whole or not at all: after an error or a cancellation, out is as it was.
func File(ctx context.Context, model, out, fileType string, options Options) (*Report, error) {
	recipe, err := options.recipe(fileType)
	if err != nil {
		return nil, fmt.Errorf("%w: %w", ErrOptions, err)
	}
	j := &job{model: model, out: out, options: options}
	if err := j.checkOutput(); err != nil { // before a download
		return nil, err
	}
	j.path, err = store.Original(ctx, model, store.Options{
		CacheDir: options.CacheDir, Unrounded: !options.AllowRequantize, Progress: options.Progress,
	})
	if err != nil {
		return nil, err
	}
	if j.source, err = convert.OpenModel(ctx, j.path); err != nil {
		return nil, err
	}
	if err := errors.Join(j.run(ctx, recipe), j.source.Close()); err != nil {
		return nil, err
	}
	return j.report, nil
}

// A job is one call of File.
type job struct {
	model, out string
	path       string // of the model on disk
	options    Options
	source     *source.Source
	plan       *convert.Plan
	report     *Report
}

func (j *job) run(ctx context.Context, recipe convert.Recipe) (err error) {
	if err := j.checkOutput(); err != nil {
		return err
	}
	if len(j.source.Tensors) == 0 {
		return fmt.Errorf("%s has no tensors", j.model)
	}
	if j.plan, err = convert.NewPlan(j.source, recipe); err != nil {
		return fmt.Errorf("%s: %w", j.model, err)
	}
	j.plan.Threads = j.options.Threads
	if j.options.Imatrix != "" {
		if err := applyImatrix(j.plan, j.options.Imatrix); err != nil {
			return err
		}
	}
	if j.report, err = newReport(j.plan, recipe.Type); err != nil || j.options.DryRun {
		return err
	}
	return j.writeOutput(ctx, func(w io.Writer) error {
		if j.options.Calibrate != nil {
			return j.calibrate(ctx, w)
		}
		return j.plan.Write(ctx, w, nil, func(done, total int64) { j.progress(StageQuantize, done, total) })
	})
}

func (j *job) progress(stage string, done, total int64) {
	if j.options.Progress != nil {
		j.options.Progress(Progress{Stage: stage, Name: filepath.Base(j.out), Done: done, Total: total})
	}
}
