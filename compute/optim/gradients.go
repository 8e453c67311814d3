package optim

import (
	"errors"
	"fmt"
	"slices"

	"github.com/godwit/godwit/compute"
	"github.com/godwit/godwit/quant"
)

func isFloat(t *compute.Tensor) bool {
	return t.Type == quant.F32 || t.Type == quant.F16 || t.Type == quant.BF16
}

func checkParameters(parameters []*compute.Tensor) error {
	if len(parameters) == 0 || slices.Contains(parameters, nil) {
		return errors.New("there is no parameter, or one is nil")
	}
	for i, p := range parameters {
		switch {
		case p.Graph != parameters[0].Graph:
			return fmt.Errorf("the parameter %s is from another graph", p)
		case p.Op != compute.OpVariable || !isFloat(p) || slices.ContainsFunc(p.Shape, compute.Dim.IsSymbol):
			return fmt.Errorf("the parameter %s is not an F32, F16 or BF16 variable of fixed size", p)
		case slices.Contains(parameters[:i], p):
			return fmt.Errorf("the parameter %s is given twice", p)
		}
	}
	return nil
}

func checkGradients(parameters, gradients []*compute.Tensor) error {
	if err := parameters[0].Graph.Err(); err != nil {
		return err
	}
	if len(gradients) != len(parameters) || slices.Contains(gradients, nil) {
		return fmt.Errorf("each of the %d parameters needs a gradient that is not nil, and there are %d", len(parameters), len(gradients))
	}
	for i, p := range parameters {
		if g := gradients[i]; g.Graph != p.Graph || !isFloat(g) || !slices.Equal(g.Shape, p.Shape) {
			return fmt.Errorf("the gradient of %s is %s, and must be floats of the same shape and graph", p, g)
		}
	}
	return nil
}

// norm returns the length of all the gradients together.
func norm(gradients []*compute.Tensor) *compute.Tensor {
	squares := make([]*compute.Tensor, len(gradients))
	for i, g := range gradients {
		squares[i] = g.Cast(quant.F32).SumSquares().Reshape(1)
	}
	return squares[0].Concat(0, squares[1:]...).Sum().Sqrt()
}

// FoundInf returns 1 if the sum of the squares of some gradients is not finite, and else 0. It returns nil for none.
func FoundInf(gradients []*compute.Tensor) *compute.Tensor {
	if len(gradients) == 0 {
		return nil
	}
	return norm(gradients).NotFinite()
}

// An Accumulator sums gradients over several runs, so that a step's batch need not fit in memory at once.
// One program has the result of Add as its outputs. Another takes a step with Sums, and has the result of Clear too.
type Accumulator struct {
	state
	parameters []*compute.Tensor
}

// NewAccumulator returns sums of zero for the gradients of parameters.
func NewAccumulator(backend compute.Backend, parameters ...*compute.Tensor) (*Accumulator, error) {
	if err := checkParameters(parameters); err != nil {
		return nil, err
	}
	a, g := &Accumulator{parameters: slices.Clone(parameters)}, parameters[0].Graph
	for _, p := range parameters {
		a.add(g, backend, p.Name+".gradient", p.Shape...)
	}
	if err := g.Err(); err != nil {
		return nil, errors.Join(err, a.Close())
	}
	return a, nil
}

// Add builds the writes that add a gradient of each parameter to its sum.
func (a *Accumulator) Add(gradients []*compute.Tensor) (writes []*compute.Tensor, err error) {
	if err := checkGradients(a.parameters, gradients); err != nil {
		return nil, err
	}
	for i, sum := range a.variables {
		writes = append(writes, sum.Assign(sum.Add(gradients[i].Cast(quant.F32))))
	}
	return writes, nil
}

// Sums returns the F32 variables that hold the sums. For their mean, give the count as [Scaling.GradScale].
func (a *Accumulator) Sums() []*compute.Tensor { return slices.Clone(a.variables) }

// Clear builds the writes that set the sums to zero. Call it after [AdamW.Step].
func (a *Accumulator) Clear() (writes []*compute.Tensor) {
	zero := a.parameters[0].Graph.Constant(0)
	for _, sum := range a.variables {
		writes = append(writes, sum.Assign(zero))
	}
	return writes
}
