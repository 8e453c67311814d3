package finetune

import (
	"cmp"
	"errors"
	"fmt"
	"math"
	"time"

	"github.com/godwit/godwit"
)

// ErrOptions is wrapped by the error for an option that is wrong whatever the model.
var ErrOptions = errors.New("bad options")

// Options adjust [Train]. The zero value trains an adapter, and suits a hundred examples.
type Options struct {
	// Full trains every weight of a float model, and writes a whole model in F32.
	Full bool
	// Rank is the adapter's, 8 by default. Its update is scaled by Alpha/Rank, 2 by default.
	Rank  int
	Alpha float32

	// Steps is by default 3 passes over the data, or for little data up to 10, to make 50 steps.
	Steps int
	// Batch is the sequences in a step, 4 by default. It costs no memory.
	Batch int
	// Context is the most tokens in a sequence. By default text is cut into pieces of 512, and a chat may have 2,048.
	Context int
	// LearningRate is the peak, by default 1e-3 for an adapter and 5e-5 for Full. It is reached after a tenth of
	// the steps, or 100, and falls to a tenth along a cosine. Gradients are clipped to a norm of 1.
	LearningRate float64
	WeightDecay  float64
	// Validation is the share of the data that is held out, up to 64 examples or pieces of text. Unset, it is 0.1.
	Validation *float64
	// Seed sets the adapter's first values and the order of the data. With InOrder the data is not shuffled.
	Seed    uint64
	InOrder bool

	// Resume goes on from the checkpoint beside the output, if there is one. Force replaces an output and a checkpoint.
	Resume, Force bool
	// SaveEvery is the time between checkpoints, a minute by default. A cancelled run saves one too.
	SaveEvery time.Duration

	// Threads and Device are as in [godwit.Threads] and [godwit.Device].
	Threads int
	Device  string
	// Fetch is for finding the model, as with [godwit.Type] and [godwit.OnProgress].
	Fetch []godwit.OpenOption
	// OnStep is called after each step, on the caller's goroutine.
	OnStep func(Step)
}

const (
	maxRank          = 1024
	maxBatchAndSteps = 1 << 24
)

func (o Options) withDefaults() (Options, error) {
	isRate := func(x float64) bool { return x >= 0 && x <= math.MaxFloat32 }
	var err error
	switch o.Validation = cmp.Or(o.Validation, new(0.1)); {
	case o.Full && (o.Rank != 0 || o.Alpha != 0):
		err = errors.New("full training has no rank or alpha")
	case o.Rank < 0 || o.Rank > maxRank:
		err = fmt.Errorf("the rank is %d, outside 1 to %d", o.Rank, maxRank)
	case min(o.Steps, o.Batch) < 0 || max(o.Steps, o.Batch) > maxBatchAndSteps:
		err = fmt.Errorf("the steps and the batch must be from 1 to %d", maxBatchAndSteps)
	case o.Context < 0 || o.SaveEvery < 0:
		err = errors.New("the context and the time between checkpoints can't be negative")
	case !isRate(o.LearningRate) || !isRate(o.WeightDecay) || !isRate(float64(o.Alpha)):
		err = errors.New("the learning rate, weight decay and alpha must be finite, and can't be negative")
	case !(*o.Validation >= 0 && *o.Validation < 1):
		err = fmt.Errorf("the validation share is %g; it must be at least 0 and under 1", *o.Validation)
	}
	if err != nil {
		return o, fmt.Errorf("%w: %w", ErrOptions, err)
	}
	if o.Batch, o.SaveEvery = cmp.Or(o.Batch, 4), cmp.Or(o.SaveEvery, time.Minute); o.Full {
		o.LearningRate = cmp.Or(o.LearningRate, 5e-5)
		return o, nil
	}
	o.Rank, o.LearningRate = cmp.Or(o.Rank, 8), cmp.Or(o.LearningRate, 1e-3)
	o.Alpha = cmp.Or(o.Alpha, 2*float32(o.Rank))
	return o, nil
}

func (o *Options) stepsFor(sequences int) int {
	stepsOf := func(epochs int) int { return (epochs*sequences + o.Batch - 1) / o.Batch }
	return cmp.Or(o.Steps, max(stepsOf(3), min(50, stepsOf(10))))
}
