package calibrate

import (
	"math"
	"slices"

	"github.com/godwit/godwit/internal/kernel"
	"github.com/godwit/godwit/internal/linalg"
)

// statistics are sums over tokens, of a stage's input Y in the rounded model and of the drift D:
// the source's probe less the rounded model's.
type statistics struct {
	gram   linalg.Matrix   // YᵀY
	drifts []linalg.Matrix // YᵀD, of the even and of the odd sequences; or none
	ofSum  bool            // the probe is the residual stream, and not the input
	tokens int
}

// firstTokenWeight is above 1 because every other token attends to the first.
const firstTokenWeight = 4

// observe gathers the statistics of a part's stage.
func (c *calibration) observe(p part, index int, source, rounded *stream) statistics {
	want, got := source.newObserver(p, index, true), rounded.newObserver(p, index, false)
	length, inputs, probes := c.machine.length, int(got.input.Shape[1]), int(got.probe().Shape[1])
	s := statistics{c.NewUpper(inputs), []linalg.Matrix{c.New(inputs, probes), c.New(inputs, probes)}, got.sum != nil, c.text.fitted * length}
	y, d, weights := c.New(length, inputs), c.New(length, probes), slices.Repeat([]float32{1}, length)
	for i := 0; i < c.text.fitted && want.observe(i) && got.observe(i); i++ {
		drift := want.read(want.probe())
		if weights[0] = 1; s.ofSum {
			c.weighTokens(weights, source.x.staged, drift)
		}
		weights[0] *= firstTokenWeight
		rows := kernel.Rows{Data: drift}
		c.Kernels.Map(kernel.Sub, rows, rows, kernel.Rows{Data: got.read(got.probe())}, 1, len(drift))
		c.Load(y, got.read(got.input), weights)
		c.Load(d, drift, weights)
		c.AddProduct(s.gram, y, y)
		c.AddProduct(s.drifts[i%2], y, d)
	}
	want.finish()
	got.finish()
	c.Free(y, d)
	return s
}

// weighTokens divides each token by the size of its residual stream, as the next norm will. Otherwise
// the first token, whose values can be a thousand times the others', would be all that counts.
func (c *calibration) weighTokens(weights, before, after []float32) {
	width := len(after) / len(weights)
	for t := range weights {
		energy := max(c.Kernels.SumSquares(before[t*width:][:width], 0), c.Kernels.SumSquares(after[t*width:][:width], 0))
		weights[t] = float32(1 / math.Sqrt(float64(energy)/float64(width)+1e-12))
	}
}
