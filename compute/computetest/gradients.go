package computetest

import (
	"github.com/godwit/godwit/compute"
	"github.com/godwit/godwit/quant"
)

// parameter returns F32 values from -1 to 1 that a gradient case differentiates by.
func (b *builder) parameter(shape ...compute.Dim) tensor {
	return b.typedParameter(quant.F32, shape...)
}

func (b *builder) typedParameter(t quant.Type, shape ...compute.Dim) tensor {
	p := b.typed(t, shape...)
	b.parameters = append(b.parameters, p)
	return p
}

// differentiate returns the parameters' gradients in one row. The loss gives each value of the result
// a random weight: a plain sum would hide a gradient that lands in the wrong place.
func (b *builder) differentiate(result tensor) tensor {
	b.result, b.loss = result, result.Mul(b.floats(result.Shape...)).Sum()
	gradients := compute.Gradients(b.loss, b.parameters...)
	for i, g := range gradients {
		gradients[i] = g.Reshape(compute.Dim(b.count(g.Shape)))
	}
	return gradients[0].Concat(0, gradients[1:]...).Copy()
}

// finiteDifferences returns what differentiate must give. It takes them from the reference's forward
// pass alone, where float64 allows a step too small to cross a kink.
func (b *builder) finiteDifferences(sizes []int) (slopes []float64) {
	const step = 1e-6
	for _, p := range b.parameters {
		values := b.values[p.Buffer]
		for i, value := range values {
			lossAt := func(x float64) float64 {
				values[i] = x
				return newReference(b, sizes).packed(b.loss)[0]
			}
			slopes = append(slopes, (lossAt(value+step)-lossAt(value-step))/(2*step))
			values[i] = value
		}
	}
	return slopes
}

// GradientCases returns a case for every rule of [compute.Gradients]. [Case.Check] compares the
// backend's gradients with finite differences.
func GradientCases() (cases []Case) {
	for _, c := range forwardCases() {
		cases = append(cases, Case{c.Name, c.Tolerance, func(b *builder) tensor { return b.differentiate(c.build(b)) }})
	}
	return cases
}
