// Package optim trains the variables of a compute graph with AdamW. A step is ops of that graph, with
// its clipping, schedule and count, so a program takes one each time that it runs, on any backend.
package optim

import (
	"errors"
	"fmt"
	"math"
	"slices"

	"github.com/godwit/godwit/compute"
	"github.com/godwit/godwit/quant"
)

// A Form is one of the updates that go by the name of AdamW. All have
//
//	m = β1·m + (1 - β1)·g
//	v = β2·v + (1 - β2)·g²
type Form int

const (
	// PyTorch is also ggml's form: w = w·(1 - lr·wd) - lr·m̂/(√v̂ + ε), with m̂ = m/(1 - β1^t) and v̂ = v/(1 - β2^t).
	PyTorch Form = iota
	// Transformers is also MIOpen's form: w = (w - step·m/(√v + ε))·(1 - lr·wd), with step = lr·√(1 - β2^t)/(1 - β1^t).
	Transformers
	// TransformersUncorrected is that form without correct_bias: step = lr.
	TransformersUncorrected
)

// Config is the hyperparameters. Start from [Defaults].
type Config struct {
	LearningRate, Beta1, Beta2, Epsilon, WeightDecay float64

	Form     Form
	Schedule Schedule
	// MaxNorm, unless it is 0, scales the gradients down to that length, taken all together.
	// A step whose gradients are not finite is then skipped.
	MaxNorm float64
	// Decays says which parameters have weight decay. Nil means all.
	Decays func(parameter *compute.Tensor) bool
}

// Defaults returns those of torch.optim.AdamW.
func Defaults() Config {
	return Config{LearningRate: 1e-3, Beta1: 0.9, Beta2: 0.999, Epsilon: 1e-8, WeightDecay: 0.01}
}

// Check returns an error that names each hyperparameter that is out of range.
func (c Config) Check() (err error) {
	require := func(ok bool, name string, value float64, wanted string) {
		if !ok || math.Abs(value) > math.MaxFloat32 {
			err = errors.Join(err, fmt.Errorf("%s is %v, and must be %s", name, value, wanted))
		}
	}
	require(c.LearningRate >= 0, "LearningRate", c.LearningRate, "finite and not negative")
	require(c.Beta1 >= 0 && c.Beta1 < 1, "Beta1", c.Beta1, "at least 0 and below 1")
	require(c.Beta2 >= 0 && c.Beta2 < 1, "Beta2", c.Beta2, "at least 0 and below 1")
	require(c.Epsilon >= 1e-37, "Epsilon", c.Epsilon, "finite and positive as an F32")
	require(c.WeightDecay >= 0, "WeightDecay", c.WeightDecay, "finite and not negative")
	require(c.MaxNorm >= 0, "MaxNorm", c.MaxNorm, "finite and not negative")
	require(c.Form >= PyTorch && c.Form <= TransformersUncorrected, "Form", float64(c.Form), "one of this package's")
	s := c.Schedule
	require(s.Warmup >= 0, "Schedule.Warmup", float64(s.Warmup), "at least 0")
	require(s.Steps == 0 || s.Steps >= s.Warmup, "Schedule.Steps", float64(s.Steps), "0, or at least the warm-up")
	require(s.Floor >= 0 && s.Floor <= 1, "Schedule.Floor", s.Floor, "from 0 to 1")
	return err
}

// AdamW has the moments of some parameters, and the count of their steps. They are F32, in buffers of a backend.
type AdamW struct {
	state
	config     Config
	parameters []*compute.Tensor
	steps      *compute.Tensor
	m, v       []*compute.Tensor
}

// NewAdamW returns an optimizer of parameters: F32, F16 or BF16 variables of one graph, in the backend's buffers.
func NewAdamW(backend compute.Backend, config Config, parameters ...*compute.Tensor) (*AdamW, error) {
	if err := errors.Join(config.Check(), checkParameters(parameters)); err != nil {
		return nil, err
	}
	o := &AdamW{config: config, parameters: slices.Clone(parameters)}
	g := parameters[0].Graph
	o.steps = o.add(g, backend, "steps")
	for _, p := range parameters {
		o.m, o.v = append(o.m, o.add(g, backend, p.Name+".m", p.Shape...)), append(o.v, o.add(g, backend, p.Name+".v", p.Shape...))
	}
	if err := g.Err(); err != nil {
		return nil, errors.Join(err, o.Close())
	}
	return o, nil
}

// Scaling has a step's inputs for mixed precision. Each is one F32, or nil.
type Scaling struct {
	// GradScale is what the loss was multiplied by. The gradients are divided by it.
	GradScale *compute.Tensor
	// FoundInf, unless it is 0, makes the step change nothing, not even the count. See [FoundInf].
	FoundInf *compute.Tensor
}

// An Update is the ops of a step.
type Update struct {
	// Writes must all be outputs of the program that takes the step.
	Writes []*compute.Tensor
	// These can be outputs too, to be read. The norm is that of the unscaled gradients, before clipping.
	LearningRate, GradientNorm *compute.Tensor
}

// Step builds the update for a gradient of each parameter, of its shape and of any float type.
// Build it after all else that reads the parameters.
func (o *AdamW) Step(gradients []*compute.Tensor, scaling Scaling) (Update, error) {
	if err := checkGradients(o.parameters, gradients); err != nil {
		return Update{}, err
	}
	g, c := o.steps.Graph, o.config
	one, skip := g.Constant(1), g.Constant(0)
	factor := one
	for _, given := range []*compute.Tensor{scaling.GradScale, scaling.FoundInf} {
		if given != nil && (given.Type != quant.F32 || given.Bytes() != 4) {
			return Update{}, fmt.Errorf("GradScale and FoundInf must be one F32, not %s", given)
		}
	}
	if scaling.GradScale != nil {
		factor = one.Div(scaling.GradScale.Reshape())
	}
	if found := scaling.FoundInf; found != nil {
		skip = found.Reshape().Abs()
	}
	u := Update{LearningRate: c.Schedule.factor(o.steps).Scale(float32(c.LearningRate)), GradientNorm: norm(gradients).Mul(factor)}
	if c.MaxNorm > 0 { // as torch.nn.utils.clip_grad_norm_
		factor = factor.Mul(g.Constant(float32(c.MaxNorm)).Div(u.GradientNorm.Shift(1e-6)).Clamp(0, 1))
		skip = skip.Add(u.GradientNorm.NotFinite())
	}
	skip = one.WherePositive(skip.Add(skip.NotFinite()).Abs())

	next := o.steps.Add(one)
	decaying := c.factors(next, u.LearningRate, factor, skip)
	c.WeightDecay = 0
	plain := c.factors(next, u.LearningRate, factor, skip)
	for i, p := range o.parameters {
		factors := decaying
		if c.Decays != nil && !c.Decays(p) {
			factors = plain
		}
		u.Writes = append(u.Writes, p.AdamW(o.m[i], o.v[i], gradients[i], factors))
	}
	u.Writes = append(u.Writes, o.steps.Assign(next.Sub(skip)))
	return u, g.Err()
}

// factors returns those of [compute.Tensor.AdamW] for step t, which counts from 1.
func (c Config) factors(t, rate, gradientFactor, skip *compute.Tensor) *compute.Tensor {
	g := t.Graph
	one, decay := g.Constant(1), rate.Scale(float32(c.WeightDecay))
	all := [compute.AdamFactors]*compute.Tensor{
		compute.AdamSkip: skip, compute.AdamGradientFactor: gradientFactor, compute.AdamEpsilon: g.Constant(float32(c.Epsilon)),
		compute.AdamMeanRate: g.Constant(float32(1 - c.Beta1)), compute.AdamSquareRate: g.Constant(float32(1 - c.Beta2)),
		compute.AdamKeptBefore: one, compute.AdamStepSize: rate, compute.AdamRootFactor: one, compute.AdamDecayAfter: decay,
	}
	corrected, root := rate.Div(correction(c.Beta1, t)), correction(c.Beta2, t).Sqrt()
	switch c.Form {
	case PyTorch:
		all[compute.AdamKeptBefore], all[compute.AdamDecayAfter] = one.Sub(decay), g.Constant(0)
		all[compute.AdamStepSize], all[compute.AdamRootFactor] = corrected, one.Div(root)
	case Transformers:
		all[compute.AdamStepSize] = corrected.Mul(root)
	}
	for i := range all {
		all[i] = all[i].Reshape(1)
	}
	return all[0].Concat(0, all[1:]...)
}

// correction returns 1 - β^t. In F32 that difference would lose half its digits, so it is written
// as 2h/(1 + h), with h = tanh(-t·ln β / 2).
func correction(beta float64, t *compute.Tensor) *compute.Tensor {
	h := t.Scale(float32(min(-math.Log(beta)/2, 20))).Tanh()
	return h.Scale(2).Div(h.Shift(1))
}

// Steps returns how many steps have been taken, without those that were skipped. It stops at 2^24.
func (o *AdamW) Steps() (int, error) {
	steps, err := o.steps.At()
	return int(steps), err
}
