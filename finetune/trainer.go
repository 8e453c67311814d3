package finetune

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"math"
	"slices"

	"github.com/godwit/godwit/compute"
	"github.com/godwit/godwit/compute/optim"
	"github.com/godwit/godwit/models"
	"github.com/godwit/godwit/quant"
)

// leastPassTokens is what short sequences are packed to. More would take memory and gain no speed.
const leastPassTokens = 256

// A trainer is a job's graph on a backend: one program measures the loss of a pass, one also adds
// up its gradients, and one takes a step with them.
type trainer struct {
	*job
	backend    compute.Backend
	parameters []*compute.Tensor
	optimizer  *optim.AdamW
	err        error // the first, while the graph is built

	passTokens                         int
	tokens, positions, wanted, targets input
	loss, targetCount                  *compute.Tensor
	measure, accumulate, update        compute.Program
}

// An input is a row of I32 that each pass writes.
type input struct {
	variable *compute.Tensor
	values   []int32
}

func (j *job) newTrainer(ctx context.Context, backend compute.Backend, network models.Network) (*trainer, error) {
	t, g := &trainer{job: j, backend: backend, passTokens: max(leastPassTokens, j.data.longest())}, &compute.Graph{}
	tokens, wanted := g.Symbol("tokens", t.passTokens), g.Symbol("wanted", t.passTokens)
	bind := func(in *input, name string, length compute.Dim) *compute.Tensor {
		in.variable = g.Variable(name, t.newZeros(name, compute.Dim(t.passTokens)).Buffer, quant.I32, length)
		return in.variable
	}
	pass := &models.Pass{
		Graph: g, Training: true, Caches: make([]compute.Cache, len(network.Spec().Layers)),
		Tokens: bind(&t.tokens, "tokens", tokens), Wanted: bind(&t.wanted, "wanted", wanted),
		Paging: compute.Paging{Positions: bind(&t.positions, "positions", tokens)},
	}
	var logits *compute.Tensor
	if t.Full {
		logits = t.withCopies(ctx, pass, network)
	} else {
		logits = t.withAdapter(pass, network)
	}
	t.loss = logits.CrossEntropy(bind(&t.targets, "targets", wanted)).Sum()
	t.targetCount = compute.Upload[float32](g, backend, "target count", nil)
	if t.err != nil {
		return nil, t.err
	}
	return t, t.compile()
}

func (t *trainer) compile() error {
	config := optim.Defaults()
	config.LearningRate, config.WeightDecay, config.MaxNorm = t.LearningRate, t.WeightDecay, 1
	config.Schedule = optim.Schedule{Warmup: min(100, t.Steps/10), Steps: t.Steps, Floor: 0.1}
	config.Decays = func(p *compute.Tensor) bool { return len(p.Shape) > 1 }
	sums, err := optim.NewAccumulator(t.backend, t.parameters...)
	if err != nil {
		return err
	}
	adds, err := sums.Add(compute.Gradients(t.loss, t.parameters...))
	if err != nil {
		return err
	}
	if t.optimizer, err = optim.NewAdamW(t.backend, config, t.parameters...); err != nil {
		return err
	}
	step, err := t.optimizer.Step(sums.Sums(), optim.Scaling{GradScale: t.targetCount})
	if err != nil {
		return err
	}
	var errs [3]error
	t.measure, errs[0] = t.backend.Compile(t.loss)
	t.accumulate, errs[1] = t.backend.Compile(append(adds, t.loss)...)
	t.update, errs[2] = t.backend.Compile(slices.Concat(step.Writes, sums.Clear())...)
	return cmp.Or(errs[:]...)
}

// step trains on a batch, and returns its loss before. Unless it succeeds, the parameters and the optimizer are as they were.
func (t *trainer) step(ctx context.Context, batch []sequence) (float64, error) {
	loss, targets, err := t.run(ctx, t.accumulate, batch)
	if err == nil {
		err = t.targetCount.Set(float64(targets))
	}
	if err != nil {
		return 0, err
	}
	return loss, t.update.Run(context.WithoutCancel(ctx), 0, 0)
}

// run takes sequences through a program, as many in a pass as fit, and returns the mean loss of their targets.
func (t *trainer) run(ctx context.Context, program compute.Program, sequences []sequence) (loss float64, targets int, err error) {
	for len(sequences) > 0 {
		if sequences, err = t.fillPass(sequences); err != nil {
			return 0, 0, err
		}
		if err := program.Run(ctx, len(t.tokens.values), len(t.wanted.values)); err != nil {
			return 0, 0, err
		}
		sum := make([]float32, 1)
		if err := program.Read(t.loss, 0, compute.Bytes(sum)); err != nil {
			return 0, 0, err
		}
		loss, targets = loss+float64(sum[0]), targets+len(t.wanted.values)
	}
	if !(loss <= math.MaxFloat32) {
		return 0, 0, fmt.Errorf("the loss is %g: the learning rate is too high, or the model has such weights", loss)
	}
	return loss / float64(targets), targets, nil
}

// fillPass writes the inputs for the first sequences, and returns the rest.
func (t *trainer) fillPass(sequences []sequence) (rest []sequence, err error) {
	inputs := []*input{&t.tokens, &t.positions, &t.wanted, &t.targets}
	for _, in := range inputs {
		in.values = in.values[:0]
	}
	for rest = sequences; len(rest) > 0 && len(t.tokens.values)+rest[0].inputs() <= t.passTokens; rest = rest[1:] {
		s := rest[0]
		for position, token := range s.tokens[:s.inputs()] {
			if s.learnt[position+1] {
				t.wanted.values, t.targets.values = append(t.wanted.values, int32(len(t.tokens.values))), append(t.targets.values, s.tokens[position+1])
			}
			t.tokens.values, t.positions.values = append(t.tokens.values, token), append(t.positions.values, int32(position))
		}
	}
	for _, in := range inputs {
		err = errors.Join(err, in.variable.Buffer.Write(0, compute.Bytes(in.values)))
	}
	return rest, err
}
