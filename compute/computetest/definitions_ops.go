package computetest

import (
	"cmp"
	"maps"
	"math"
	"slices"

	"github.com/x448/float16"

	"github.com/godwit/godwit/compute"
	"github.com/godwit/godwit/quant"
)

// The definitions of the ops that inference doesn't use.
func init() {
	maps.Copy(definitions, map[compute.Op]definition{
		compute.OpAbs:           function(math.Abs),
		compute.OpSqrt:          function(math.Sqrt),
		compute.OpLog:           function(math.Log),
		compute.OpExp:           function(math.Exp),
		compute.OpSin:           function(math.Sin),
		compute.OpCos:           function(math.Cos),
		compute.OpTanh:          function(math.Tanh),
		compute.OpSigmoid:       function(sigmoid),
		compute.OpReLU:          function(func(a float64) float64 { return max(a, 0) }),
		compute.OpGELUQuick:     function(func(a float64) float64 { return a * sigmoid(1.702*a) }),
		compute.OpNotFinite:     function(func(a float64) float64 { return choose(math.IsNaN(a) || math.IsInf(a, 0), 1, 0) }),
		compute.OpLeakyReLU:     elementwise(func(a, slope float64) float64 { return choose(a > 0, a, a*slope) }),
		compute.OpWherePositive: elementwise(func(a, condition float64) float64 { return choose(condition > 0, a, 0) }),
		compute.OpSiLUBack:      slopeOf(silu),
		compute.OpGELUBack:      slopeOf(geluTanh),
		compute.OpGELUExactBack: slopeOf(gelu),
		compute.OpClamp: func(r *reference, n *compute.Tensor, index []int) float64 {
			return min(max(r.at(n.Inputs[0], index...), float64(n.Low)), float64(n.High))
		},
		compute.OpCast: func(r *reference, n *compute.Tensor, index []int) float64 {
			return r.convert(n.Type, r.at(n.Inputs[0], index...))
		},
		compute.OpRange: func(_ *reference, n *compute.Tensor, index []int) float64 {
			return float64(n.Low) + float64(n.Factor)*float64(append(index, 0)[0])
		},
		compute.OpSum:        reduction(sum),
		compute.OpSumSquares: reduction(func(x []float64) float64 { return dot(x, x) }),
		compute.OpMax:        reduction(func(x []float64) float64 { return slices.Max(append(x, math.Inf(-1))) }),
		compute.OpMaxBack: func(r *reference, n *compute.Tensor, index []int) float64 {
			x := r.along(n.Inputs[0], n.Axis, index)
			return choose(slices.Index(x, slices.Max(x)) == index[n.Axis], r.at(n.Inputs[2], index...), 0)
		},
		compute.OpDiagMask: func(r *reference, n *compute.Tensor, index []int) float64 {
			return choose(index[len(index)-1] > index[len(index)-2]+n.Offsets[0], float64(n.Low), r.at(n.Inputs[0], index...))
		},
		compute.OpConcat:              placed,
		compute.OpAcc:                 placed,
		compute.OpSetRows:             scattered,
		compute.OpAddRows:             scattered,
		compute.OpOutProd:             outProd,
		compute.OpMatMulID:            matmulID,
		compute.OpIm2Col2D:            im2col,
		compute.OpCol2Im:              col2im,
		compute.OpTopK:                byRow(topK),
		compute.OpMaskedSoftmax:       byRow(maskedSoftmax),
		compute.OpSoftmaxBack:         byRow(softmaxBack),
		compute.OpRMSNormBack:         byRow(normBack),
		compute.OpLayerNormBack:       byRow(normBack),
		compute.OpCrossEntropy:        crossEntropy,
		compute.OpCrossEntropyBack:    byRow(crossEntropyBack),
		compute.OpCausalAttention:     byRow(causalAttention),
		compute.OpMutualAttention:     byRow(causalAttention),
		compute.OpCausalAttentionBack: causalAttentionBack,
	})
}

func function(f func(float64) float64) definition {
	return elementwise(func(a, _ float64) float64 { return f(a) })
}

func sigmoid(a float64) float64 { return 1 / (1 + math.Exp(-a)) }

func choose(condition bool, then, otherwise float64) float64 {
	if condition {
		return then
	}
	return otherwise
}

func slopeOf(f func(float64) float64) definition {
	return elementwise(func(a, g float64) float64 {
		step := 1e-6 * max(1, math.Abs(a))
		return g * (f(a+step) - f(a-step)) / (2 * step)
	})
}

func sum(x []float64) (total float64) {
	for _, v := range x {
		total += v
	}
	return total
}

// byRow defines an op a row at a time.
func byRow(row func(r *reference, n *compute.Tensor, index []int) []float64) definition {
	return func(r *reference, n *compute.Tensor, index []int) float64 {
		if index[len(index)-1] == 0 {
			copy(r.storage[n][r.offset(n, index):][:r.size(n, -1)], row(r, n, index))
		}
		return r.at(n, index...)
	}
}

// along returns the values of t along an axis, through an index.
func (r *reference) along(t *compute.Tensor, axis int, index []int) (values []float64) {
	index = slices.Clone(index)
	for index[axis] = 0; index[axis] < r.size(t, axis); index[axis]++ {
		values = append(values, r.at(t, index...))
	}
	return values
}

func reduction(f func([]float64) float64) definition {
	return func(r *reference, n *compute.Tensor, index []int) float64 {
		return f(r.along(n.Inputs[0], n.Axis, index))
	}
}

// convert rounds x to a type. Finite differences see through the rounding of floats, as gradients do.
func (r *reference) convert(t quant.Type, x float64) float64 {
	switch {
	case t == quant.I32:
		return choose(math.IsNaN(x), 0, min(max(math.Trunc(x), math.MinInt32), math.MaxInt32))
	case r.loss != nil:
	case t == quant.F16:
		return float64(float16.Fromfloat32(float32(x)).Float32())
	case t == quant.BF16:
		fraction, exponent := math.Frexp(x)
		return math.Ldexp(math.RoundToEven(fraction*256), exponent-8)
	}
	return x
}

func (r *reference) set(t *compute.Tensor, index []int, x float64) {
	r.storage[t.Storage][r.offset(t, index)] = r.convert(t.Type, x)
}

func (r *reference) adamW(n *compute.Tensor) {
	w, m, v, f := n.Inputs[0], n.Inputs[1], n.Inputs[2], r.row(n.Inputs[4], 0)
	if f[compute.AdamSkip] != 0 {
		return
	}
	r.eachIndex(n, func(i []int) {
		g := r.at(n.Inputs[3], i...) * f[compute.AdamGradientFactor]
		r.set(m, i, (1-f[compute.AdamMeanRate])*r.at(m, i...)+f[compute.AdamMeanRate]*g)
		r.set(v, i, (1-f[compute.AdamSquareRate])*r.at(v, i...)+f[compute.AdamSquareRate]*g*g)
		change := f[compute.AdamStepSize] * r.at(m, i...) / (math.Sqrt(r.at(v, i...))*f[compute.AdamRootFactor] + f[compute.AdamEpsilon])
		r.set(w, i, (r.at(w, i...)*f[compute.AdamKeptBefore]-change)*(1-f[compute.AdamDecayAfter]))
	})
}

func placed(r *reference, n *compute.Tensor, index []int) float64 {
	own := slices.Clone(index)
	for axis := range own {
		if own[axis] -= n.Offsets[axis]; own[axis] < 0 || own[axis] >= r.size(n.Inputs[1], axis) {
			return r.at(n.Inputs[0], index...)
		}
	}
	if n.Op == compute.OpConcat {
		return r.at(n.Inputs[1], own...)
	}
	return r.at(n.Inputs[0], index...) + r.at(n.Inputs[1], own...)
}

func scattered(r *reference, n *compute.Tensor, index []int) float64 {
	value := r.at(n.Inputs[0], index...)
	for i := range r.size(n.Inputs[1], 0) {
		if int(r.at(n.Inputs[1], i)) == index[0] {
			value = choose(n.Op == compute.OpAddRows, value, 0) + r.at(n.Inputs[2], append([]int{i}, index[1:]...)...)
		}
	}
	return value
}

func outProd(r *reference, n *compute.Tensor, index []int) float64 {
	columnOf := func(t *compute.Tensor, column int) []float64 {
		own := r.matrixOf(t, n, index)
		own[len(own)-1] = column
		values, stride := make([]float64, r.size(t, -2)), t.Strides[len(own)-2]
		for i, stored := 0, r.storage[t.Storage][r.offset(t, own):]; i < len(values); i++ {
			values[i] = stored[i*stride]
		}
		return values
	}
	value := dot(columnOf(n.Inputs[0], index[len(index)-2]), columnOf(n.Inputs[1], index[len(index)-1]))
	if len(n.Inputs) > 2 {
		value += r.at(n.Inputs[2], index...)
	}
	return value
}

func matmulID(r *reference, n *compute.Tensor, index []int) float64 {
	return dot(r.row(n.Inputs[0], index...), r.row(n.Inputs[1], int(r.at(n.Inputs[2], index[:2]...)), index[2], 0))
}

// pixelOf returns the index in the images of one in their patches, and whether it is inside them.
func pixelOf(w compute.Window, images *compute.Tensor, index []int) ([]int, bool) {
	y := index[1]*w.Stride[0] + index[3]/w.Size[1]*w.Dilation[0] - w.Padding[0]
	x := index[2]*w.Stride[1] + index[3]%w.Size[1]*w.Dilation[1] - w.Padding[1]
	return []int{index[0], y, x, index[4]}, y >= 0 && y < int(images.Shape[1]) && x >= 0 && x < int(images.Shape[2])
}

func im2col(r *reference, n *compute.Tensor, index []int) float64 {
	if pixel, inside := pixelOf(n.Window, n.Inputs[0], index); inside {
		return r.at(n.Inputs[0], pixel...)
	}
	return float64(n.Low)
}

func col2im(r *reference, n *compute.Tensor, index []int) float64 {
	if slices.Max(index) == 0 { // all is filled with the first value
		r.eachIndex(n.Inputs[0], func(patch []int) {
			if pixel, inside := pixelOf(n.Window, n, patch); inside {
				r.storage[n][r.offset(n, pixel)] += r.at(n.Inputs[0], patch...)
			}
		})
	}
	return r.at(n, index...)
}

func topK(r *reference, n *compute.Tensor, index []int) (order []float64) {
	x := r.row(n.Inputs[0], index...)
	for i := range x {
		order = append(order, float64(i))
	}
	slices.SortStableFunc(order, func(i, j float64) int {
		if n.Ascending {
			i, j = j, i
		}
		return cmp.Compare(-x[int(i)], -x[int(j)]) // NaN comes first
	})
	return order
}

func maskedSoftmax(r *reference, n *compute.Tensor, index []int) []float64 {
	x := r.row(n.Inputs[0], index...)
	for i, mask := range r.row(n.Inputs[1], index...) {
		x[i] = x[i]*float64(n.Factor) + mask*r.at(n.Inputs[2], index...)
	}
	return softmax(x)
}

// throughSoftmax multiplies g by the Jacobian of a softmax whose result is y, and by a factor.
func throughSoftmax(y, g []float64, factor float32) []float64 {
	mean := dot(y, g)
	for i := range g {
		g[i] = y[i] * (g[i] - mean) * float64(factor)
	}
	return g
}

func softmaxBack(r *reference, n *compute.Tensor, index []int) []float64 {
	return throughSoftmax(r.row(n.Inputs[0], index...), r.row(n.Inputs[1], index...), n.Factor)
}

func normBack(r *reference, n *compute.Tensor, index []int) []float64 {
	x, g := r.row(n.Inputs[0], index...), r.row(n.Inputs[1], index...)
	count, centres := float64(len(x)), choose(n.Op == compute.OpLayerNormBack, 1, 0)
	mean := centres * sum(x) / count
	for i := range x {
		if x[i] -= mean; len(n.Inputs) > 2 {
			g[i] *= r.at(n.Inputs[2], i)
		}
	}
	variance, shift, overlap := dot(x, x)/count+float64(n.Epsilon), centres*sum(g)/count, dot(g, x)/count
	for i := range g {
		g[i] = (g[i] - shift - x[i]*overlap/variance) / math.Sqrt(variance)
	}
	return g
}

func crossEntropy(r *reference, n *compute.Tensor, index []int) float64 {
	if target := int(r.at(n.Inputs[1], index...)); target >= 0 {
		return -math.Log(softmax(r.row(n.Inputs[0], index[0], 0))[target])
	}
	return 0
}

func crossEntropyBack(r *reference, n *compute.Tensor, index []int) []float64 {
	p, target := softmax(r.row(n.Inputs[0], index...)), int(r.at(n.Inputs[1], index[0]))
	for i := range p {
		p[i] = choose(target < 0, 0, (p[i]-choose(i == target, 1, 0))*r.at(n.Inputs[2], index[0]))
	}
	return p
}

// seen returns the weights that a query gives its keys, from the first of them on, and its keys and values.
func (r *reference) seen(n *compute.Tensor, token, head int) (weights []float64, keys, values [][]float64) {
	query, shared := r.row(n.Inputs[0], token, head, 0), head*r.size(n.Inputs[1], 1)/r.size(n.Inputs[0], 1)
	for key := token - int(r.at(n.Inputs[3], token)); key <= token || n.Op == compute.OpMutualAttention && key < r.size(n, 0) && r.at(n.Inputs[3], key) > 0; key++ {
		keys, values = append(keys, r.row(n.Inputs[1], key, shared, 0)), append(values, r.row(n.Inputs[2], key, shared, 0))
		weights = append(weights, dot(query, keys[len(keys)-1])*float64(n.Factor))
	}
	return softmax(weights), keys, values
}

func addScaled(dst, x []float64, factor float64) {
	for i, v := range x {
		dst[i] += factor * v
	}
}

func causalAttention(r *reference, n *compute.Tensor, index []int) []float64 {
	weights, _, values := r.seen(n, index[0], index[1])
	mixed := make([]float64, r.size(n, -1))
	for i, weight := range weights {
		addScaled(mixed, values[i], weight)
	}
	return mixed
}

func causalAttentionBack(r *reference, n *compute.Tensor, index []int) float64 {
	if slices.Max(index) > 0 { // all was filled with the first value
		return r.at(n, index...)
	}
	r.eachIndex(n.Inputs[0], func(query []int) {
		if query[2] > 0 {
			return
		}
		part := func(token, kind int) []float64 { return r.storage[n][r.offset(n, []int{token, kind, query[1], 0}):] }
		weights, keys, values := r.seen(n, query[0], query[1])
		g, changes := r.row(n.Inputs[4], query...), []float64(nil)
		for _, value := range values {
			changes = append(changes, dot(g, value))
		}
		for i, change := range throughSoftmax(weights, changes, n.Factor) {
			key := query[0] - len(keys) + 1 + i
			addScaled(part(query[0], 0), keys[i], change)
			addScaled(part(key, 1), r.row(n.Inputs[0], query...), change)
			addScaled(part(key, 2), g, weights[i])
		}
	})
	return r.at(n, index...)
}
