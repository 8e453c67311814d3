// Package finetune trains a text model on a user's data: a LoRA adapter for a model of any type,
// or every weight of a float one. Both results are standard GGUF files, which llama.cpp loads too.
//
// On one CPU kernel set, a run gives the same bytes at any thread count, and however often it is resumed.
package finetune

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"slices"
	"sync"

	"github.com/godwit/godwit"
	"github.com/godwit/godwit/compute"
	"github.com/godwit/godwit/gguf"
	"github.com/godwit/godwit/internal/atomicfile"
	"github.com/godwit/godwit/internal/chat"
	"github.com/godwit/godwit/internal/device"
	"github.com/godwit/godwit/internal/store"
	"github.com/godwit/godwit/models"
	"github.com/godwit/godwit/tokenizer"
)

// A Report describes a finished run.
type Report struct {
	Device     string `json:"device"`
	Parameters int    `json:"parameters"` // that were trained
	Steps      int    `json:"steps"`
	Resumed    int    `json:"resumed"` // the steps that an earlier run had done
	Sequences  int    `json:"sequences"`
	HeldOut    int    `json:"held_out"`
	// The loss on what was held out, if anything was: before the first step, and after the last.
	ValidationBefore float64 `json:"validation_before,omitempty"`
	ValidationAfter  float64 `json:"validation_after,omitempty"`
}

// Train trains model, which is named as for [godwit.Open], and writes the result to the path out.
//
// The file appears whole or not at all. Until then a checkpoint is kept beside it: see [CheckpointOf].
func Train(ctx context.Context, model, out string, examples []Example, options Options) (*Report, error) {
	options, err := options.withDefaults()
	if err != nil {
		return nil, err
	}
	j := &job{Options: options, out: out}
	if err := j.checkOutput(model); err != nil { // before a download
		return nil, err
	}
	if j.Full {
		j.Fetch = append(slices.Clip(j.Fetch), godwit.Unrounded())
	}
	path, err := godwit.Fetch(ctx, model, j.Fetch...)
	if err != nil {
		return nil, err
	}
	if j.info, err = godwit.Inspect(ctx, path); err != nil {
		return nil, err
	}
	if j.file, err = gguf.Open(path, models.Formats()...); err != nil {
		return nil, err
	}
	report, err := j.run(ctx, examples)
	return report, errors.Join(err, j.file.Close())
}

// A job is one call of Train.
type job struct {
	Options
	out      string
	info     godwit.Info
	file     *gguf.File
	data     *dataset
	identity []setting
}

// checkOutput lets a run that resumes replace the output: its first part had the right to, or wrote it.
func (j *job) checkOutput(inputs ...string) error {
	if j.out == "" || store.IsCompressed(j.out) {
		return fmt.Errorf("%w: the output needs a name, which can't end in .zst", ErrOptions)
	}
	checkpoint := CheckpointOf(j.out)
	_, missing := os.Stat(checkpoint)
	if missing == nil && !j.Resume && !j.Force {
		return fmt.Errorf("%s: %w; pass --resume to go on from it, or --force to start again", checkpoint, fs.ErrExist)
	}
	return cmp.Or(atomicfile.CheckTarget(j.out, j.Force || missing == nil, inputs...), atomicfile.CheckTarget(checkpoint, true, inputs...))
}

func (j *job) run(ctx context.Context, examples []Example) (report *Report, err error) {
	if j.info.Kind != godwit.KindText {
		return nil, fmt.Errorf("this is a %s model, and only a text model can be trained", j.info.Kind)
	}
	if err := j.checkOutput(j.file.Paths...); err != nil {
		return nil, err
	}
	var t *trainer
	request := device.Request{Name: cmp.Or(j.Device, device.Auto), Layers: device.AsManyAsFit, Threads: j.Threads, Context: 1, Batch: func(int) int { return leastPassTokens }}
	placed, err := device.Place(ctx, j.file, request, func(backend compute.Backend) error {
		network, err := models.Load(ctx, j.file, backend)
		if err == nil && j.data == nil {
			err = j.prepareData(ctx, network.Spec(), examples)
		}
		if err == nil {
			t, err = j.newTrainer(ctx, backend, network)
		}
		return err
	})
	if err != nil {
		return nil, err
	}
	defer func() { err = errors.Join(err, placed.Backend.Close()) }()
	report = &Report{Device: placed.Description, Parameters: t.values(), Steps: j.Steps, Sequences: len(j.data.training), HeldOut: len(j.data.validation)}
	if err := t.train(ctx, report); err != nil {
		return nil, err
	}
	if err := os.Remove(CheckpointOf(j.out)); err != nil && !errors.Is(err, fs.ErrNotExist) {
		return nil, err
	}
	return report, nil
}

func (j *job) prepareData(ctx context.Context, spec models.Spec, examples []Example) error {
	if slices.ContainsFunc(spec.Layers, func(layer models.LayerState) bool { return layer.Recurrent > 0 }) {
		return errors.New("a model with recurrent layers can't be trained: they have no gradient")
	}
	if spec.Context = cmp.Or(spec.ShortContext, spec.Context); j.Context > spec.Context {
		return fmt.Errorf("a context of %d tokens is more than the model's %d", j.Context, spec.Context)
	}
	tok, err := tokenizer.New(j.file.Metadata)
	if err != nil {
		return err
	}
	e := &encoder{
		tokenizer: tok, textTokens: cmp.Or(j.Context, min(512, spec.Context)), chatTokens: cmp.Or(j.Context, min(2048, spec.Context)),
		template: sync.OnceValues(func() (*chat.Template, error) { return chat.FromMetadata(j.file.Metadata, tok) }),
	}
	groups, err := e.encode(ctx, examples)
	if err != nil {
		return err
	}
	if len(groups) == 0 {
		return errors.New("there is no data to learn from")
	}
	j.data = newDataset(groups, &j.Options)
	j.Steps = j.stepsFor(len(j.data.training))
	j.identity = j.settings()
	return nil
}
