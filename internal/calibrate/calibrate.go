// Package calibrate quantizes a text model with error feedback. It runs a text through the source
// and through the model that is being quantized, a layer at a time, and rounds each matrix so that
// its outputs on that text, and not its weights, stay close to the source's.
package calibrate

import (
	"context"
	"errors"
	"fmt"
	"io"
	"slices"

	"github.com/godwit/godwit/compute/cpu"
	"github.com/godwit/godwit/internal/convert"
	"github.com/godwit/godwit/internal/fault"
	"github.com/godwit/godwit/internal/linalg"
	"github.com/godwit/godwit/models"
	"github.com/godwit/godwit/tokenizer"
)

// Options adjust [Write].
type Options struct {
	Text       string // empty: the model writes its own
	Tokens     int    // to calibrate on, at most
	Threads    int    // from 1
	ScratchDir string // for a Q8_0 copy of the model
	Progress   func(stage string, done, total int64)
}

// A Divergence is the mean KL divergence of the output from the source, on tokens that were held out.
type Divergence struct {
	KL     float64
	Tokens int
}

// A calibration is one run of Write. Its space keeps the first error, after which every step does nothing.
type calibration struct {
	Options
	*linalg.Space
	ctx        context.Context
	backend    *cpu.Backend
	draft      *draft
	network    models.Network
	vocabulary *tokenizer.Tokenizer
	text       text
	machine    *machine
	rounders   []*rounder // by worker
}

// Write writes the plan's file to w, with calibrated matrices.
func Write(ctx context.Context, w io.Writer, plan *convert.Plan, options Options) (result Divergence, err error) {
	if !slices.ContainsFunc(plan.Steps, needsRounding) {
		return result, errors.New("there is nothing to calibrate: no tensor has to be rounded to a quantized type")
	}
	c := &calibration{Options: options, ctx: ctx}
	if c.backend, err = cpu.New(options.Threads); err != nil {
		return result, err
	}
	c.Space, c.rounders = linalg.NewSpace(ctx, options.Threads), make([]*rounder, options.Threads)
	defer func() { err = errors.Join(err, c.backend.Close(), c.Close(), c.draft.close()) }()
	err = fault.Guard(func() error {
		if err := c.prepare(plan); err != nil {
			return err
		}
		if result = c.run(); c.Err() != nil {
			return c.Err()
		}
		return plan.Write(ctx, w, c.draft.supply, c.progress("quantize"))
	})
	return result, err
}

func (c *calibration) progress(stage string) func(done, total int64) {
	return func(done, total int64) { c.Progress(stage, done, total) }
}

func (c *calibration) prepare(plan *convert.Plan) (err error) {
	architecture, err := plan.Metadata.String("general.architecture")
	if err == nil {
		_, err = models.Find(architecture)
	}
	if err != nil {
		return fmt.Errorf("calibration runs the model: %w", err)
	}
	if c.vocabulary, err = tokenizer.New(plan.Metadata); err != nil {
		return err
	}
	given, err := c.encodeText()
	if err != nil {
		return err
	}
	if c.draft, err = newDraft(c.ctx, plan, c.ScratchDir, c.progress("copy")); err != nil {
		return err
	}
	if c.network, err = models.Load(c.ctx, c.draft.file, c.backend); err != nil {
		return err
	}
	if _, ok := c.network.(models.Encoder); ok {
		return fmt.Errorf("calibration runs the model on text, and a %s model takes speech", architecture)
	}
	if spec := c.network.Spec(); spec.Pooling.Kind != "" || spec.SharingLayers() > 0 || slices.ContainsFunc(plan.Steps, isExperts) {
		return errors.New("calibration doesn't take an embedding model, a mixture of experts, or layers that share their keys")
	}
	if size, rows := c.vocabulary.Size(), c.network.Spec().Logits; size > rows {
		return fmt.Errorf("the tokenizer has %d tokens, and the embedding only %d rows", size, rows)
	}
	if given != nil {
		c.text = c.cutText(given)
	} else if c.text, err = c.writeText(); err != nil {
		return err
	}
	c.machine, err = newMachine(c.backend, c.network.Spec(), c.text.length())
	return err
}

func isExperts(s convert.Step) bool { return len(s.Tensor.Shape) > 2 }

func (c *calibration) run() Divergence {
	c.roundEmbeddings()
	source := c.newStream(&sourceWeights{calibration: c}, c.text.sequences)
	rounded := c.newStream(draftWeights{c}, c.text.sequences)
	layers := len(c.network.Spec().Layers)
	for i := 0; i < layers && c.Err() == nil; i++ {
		c.Progress("calibrate", int64(i), int64(layers))
		c.roundPart(c.layer(i), source, rounded)
		rounded.advance(c.layer(i))
	}
	c.roundPart(c.head(), source, rounded)
	result := c.divergence(source, rounded, c.text.fitted)
	c.Progress("calibrate", int64(layers), int64(layers))
	return result
}

// roundPart rounds a part's matrices in the order that they run, so that each makes up for the errors
// of those before it. If the part is a layer, the source goes through it.
func (c *calibration) roundPart(p part, source, rounded *stream) {
	stages := rounded.trace(p).stages
	for i, s := range stages {
		needed := slices.DeleteFunc(slices.Clone(s.weights), c.draft.isFinal)
		if len(needed) == 0 && p.isHead {
			continue
		}
		statistics := c.observe(p, i, source, rounded)
		f := c.newFeedback(statistics, needed)
		for _, name := range needed {
			c.roundMatrix(name, f)
		}
		f.free(c.Space)
	}
}
