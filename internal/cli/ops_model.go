package cli

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"math"
	"math/rand/v2"

	"github.com/godwit/godwit/compute"
	"github.com/godwit/godwit/compute/computetest"
	"github.com/godwit/godwit/compute/cpu"
	"github.com/godwit/godwit/gguf"
	"github.com/godwit/godwit/internal/engine"
	"github.com/godwit/godwit/models"
)

// compareModel runs a model on the CPU, and each of its nodes on each backend.
func (b *opsBench) compareModel(ctx context.Context, args []string) (err error) {
	if _, err := b.model.takeName(args, 0); err != nil {
		return err
	}
	path, err := b.model.fetch(ctx)
	if err != nil {
		return err
	}
	file, err := gguf.Open(path, models.Formats()...)
	if err != nil {
		return err
	}
	defer func() { err = errors.Join(err, file.Close()) }()
	return b.tallyEach(func(t *tally, tested compute.Backend) error {
		reference, err := cpu.New(b.model.threads)
		if err != nil {
			return err
		}
		var printErr error
		nodes := 0
		both := computetest.Compare(reference, tested, func(d computetest.Difference) {
			nodes++
			result := newOpResult(fmt.Sprintf("node %d, %s", nodes, d.Node.Describe()), d.Err)
			if !math.IsNaN(d.Error) && !math.IsInf(d.Error, 0) {
				result.Difference = d.Error
			}
			if b.wants(string(d.Node.Op), result.Case) {
				printErr = cmp.Or(printErr, t.add(result))
			}
		})
		return errors.Join(b.runPasses(ctx, file, both), both.Close(), printErr)
	})
}

// runPasses runs the encoder if there is one, a prompt, and one more token, all on random inputs.
func (b *opsBench) runPasses(ctx context.Context, file *gguf.File, backend compute.Backend) error {
	network, err := models.Load(ctx, file, backend)
	if err != nil {
		return err
	}
	spec, rng := network.Spec(), rand.New(rand.NewPCG(1, 1))
	if b.tokens >= spec.Context {
		return fmt.Errorf("%d tokens and one more don't fit the context of %d", b.tokens, spec.Context)
	}
	runner, err := engine.NewRunner(backend, network, b.tokens)
	if err != nil {
		return err
	}
	part := engine.Part{Sequence: &engine.Sequence{}, Wanted: 1, Source: &engine.Source{}}
	if features := make([]float32, spec.Source.Frames*spec.Source.Bands); len(features) > 0 {
		for i := range features {
			features[i] = 2*rng.Float32() - 1
		}
		if err := runner.Encode(ctx, part.Source, features); err != nil {
			return err
		}
	}
	for _, count := range []int{b.tokens, 1} {
		part.Tokens = make([]int32, count)
		for i := range part.Tokens {
			part.Tokens[i] = rng.Int32N(int32(spec.Logits))
		}
		if err := runner.Forward(ctx, []engine.Part{part}); err != nil {
			return err
		}
	}
	return nil
}
