package computetest

import (
	"math"
	"slices"

	"github.com/godwit/godwit/compute"
)

var definitions = map[compute.Op]definition{
	compute.OpAdd:       elementwise(func(a, b float64) float64 { return a + b }),
	compute.OpSub:       elementwise(func(a, b float64) float64 { return a - b }),
	compute.OpMul:       elementwise(func(a, b float64) float64 { return a * b }),
	compute.OpDiv:       elementwise(func(a, b float64) float64 { return a / b }),
	compute.OpCopy:      elementwise(func(a, _ float64) float64 { return a }),
	compute.OpSiLU:      function(silu),
	compute.OpSwiGLU:    elementwise(func(a, b float64) float64 { return silu(a) * b }),
	compute.OpGELU:      function(geluTanh),
	compute.OpGELUExact: function(gelu),
	compute.OpIm2Col: func(r *reference, n *compute.Tensor, index []int) float64 {
		if step := index[0]*n.Stride + index[2] - r.size(n, 2)/2; step >= 0 && step < r.size(n.Inputs[0], 0) {
			return r.at(n.Inputs[0], step, index[1])
		}
		return 0
	},
	compute.OpScale: func(r *reference, n *compute.Tensor, index []int) float64 {
		return r.at(n.Inputs[0], index...) * float64(n.Factor)
	},
	compute.OpRows: func(r *reference, n *compute.Tensor, index []int) float64 {
		return r.at(n.Inputs[0], append([]int{int(r.at(n.Inputs[1], index[0]))}, index[1:]...)...)
	},
	compute.OpSoftmax: func(r *reference, n *compute.Tensor, index []int) float64 {
		return softmax(r.row(n.Inputs[0], index...))[index[len(index)-1]]
	},
	compute.OpRMSNorm:   norm,
	compute.OpLayerNorm: norm,
	compute.OpMatMul:    matmul,
	compute.OpRotations: rotation,
	compute.OpRotate:    rotate,
	compute.OpAttention: attention,
}

func silu(a float64) float64 { return a * sigmoid(a) }
func gelu(a float64) float64 { return a / 2 * math.Erfc(-a/math.Sqrt2) }

func geluTanh(a float64) float64 {
	return a / 2 * (1 + math.Tanh(math.Sqrt(2/math.Pi)*(a+0.044715*a*a*a)))
}

func elementwise(f func(a, b float64) float64) definition {
	return func(r *reference, n *compute.Tensor, index []int) float64 {
		return f(r.at(n.Inputs[0], index...), r.at(n.Inputs[len(n.Inputs)-1], index...))
	}
}

func dot(a, b []float64) (sum float64) {
	for i := range a {
		sum += a[i] * b[i]
	}
	return sum
}

func softmax(x []float64) []float64 {
	largest, sum := slices.Max(x), 0.0
	for i := range x {
		x[i] = math.Exp(x[i] - largest)
		sum += x[i]
	}
	for i := range x {
		x[i] /= sum
	}
	return x
}

func norm(r *reference, n *compute.Tensor, index []int) float64 {
	row := r.row(n.Inputs[0], index...)
	var mean float64
	if n.Op == compute.OpLayerNorm {
		mean = dot(row, slices.Repeat([]float64{1}, len(row))) / float64(len(row))
	}
	y := (r.at(n.Inputs[0], index...) - mean) / math.Sqrt(dot(row, row)/float64(len(row))-mean*mean+float64(n.Epsilon))
	if len(n.Inputs) > 1 {
		y *= r.at(n.Inputs[1], index...)
	}
	if len(n.Inputs) > 2 {
		y += r.at(n.Inputs[2], index...)
	}
	return y
}

// matrixOf returns where an operand of the product n has the matrix for an index of n.
func (r *reference) matrixOf(t, n *compute.Tensor, index []int) []int {
	own := make([]int, len(t.Shape))
	for axis := -len(own); axis < -2; axis++ {
		own[len(own)+axis] = index[len(index)+axis] * r.size(t, axis) / r.size(n, axis)
	}
	return own
}

func matmul(r *reference, n *compute.Tensor, index []int) float64 {
	rowOf := func(t *compute.Tensor, row int) []float64 {
		own := r.matrixOf(t, n, index)
		own[len(own)-2] = row
		return r.row(t, own...)
	}
	return dot(rowOf(n.Inputs[0], index[len(index)-2]), rowOf(n.Inputs[1], index[len(index)-1]))
}

// pairOf returns the pair that value i of a head is in, which of its two values it is, and where the other is.
func pairOf(n *compute.Tensor, i int) (pair, side, other int) {
	switch {
	case n.Stride == 1:
		return i / 2, i % 2, i ^ 1
	case i < 2*n.Stride:
		return i % n.Stride, i / n.Stride, (i + n.Stride) % (2 * n.Stride)
	}
	return i, 0, i
}

func rotation(r *reference, n *compute.Tensor, index []int) float64 {
	token, isSine := index[0], index[1] == 1
	pair, side, _ := pairOf(n, index[2])
	turn := complex(1, 0)
	if pair < r.size(n.Inputs[1], 0) {
		sin, cos := math.Sincos(r.at(n.Inputs[0], token) * r.at(n.Inputs[1], pair))
		turn = complex(cos*float64(n.Factor), sin*float64(n.Factor))
	}
	if !isSine {
		return real(turn)
	}
	return imag(turn) * float64(side*2-1)
}

func rotate(r *reference, n *compute.Tensor, index []int) float64 {
	_, side, other := pairOf(n, index[2])
	token, head, first, second := index[0], index[1], min(index[2], other), max(index[2], other)
	x, table := n.Inputs[0], n.Inputs[1]
	turned := complex(r.at(x, token, head, first), r.at(x, token, head, second)) * complex(r.at(table, token, 0, first), r.at(table, token, 1, second))
	return []float64{real(turned), imag(turned)}[side]
}

// cached returns a head's key (kind 0) or value (1) at a position of a token's sequence, padded.
func (r *reference) cached(n *compute.Tensor, token, position, kind, head int) []float64 {
	cache, tables, pages := n.Inputs[0], n.Inputs[2], n.Inputs[3]
	page, size := r.at(pages, int(r.at(tables, token))+position/compute.PageTokens), r.size(cache, -1)/compute.PageTokens
	return r.storage[cache.Storage][r.offset(cache, []int{int(page), kind, head, position % compute.PageTokens * size}):][:size]
}

func (r *reference) storeKV(n *compute.Tensor) {
	for kind, t := range n.Inputs[4:] {
		r.eachIndex(t, func(index []int) {
			r.cached(n, index[0], int(r.at(n.Inputs[1], index[0])), kind, index[1])[index[2]] = r.at(t, index...)
		})
	}
}

func attention(r *reference, n *compute.Tensor, index []int) float64 {
	token, head := index[0], index[1]*r.size(n.Inputs[0], 2)/r.size(n, 1)
	if index[2] > 0 { // the row was filled with its first value
		return r.at(n, index...)
	}
	query, scores := r.row(n.Inputs[4], index...), make([]float64, int(r.at(n.Inputs[1], token))+1)
	for position := range scores {
		scores[position] = dot(query, r.cached(n, token, position, 0, head)) * float64(n.Factor)
		if n.Reach > 0 && len(scores)-position > n.Reach {
			scores[position] = math.Inf(-1)
		}
	}
	row := r.storage[n][r.offset(n, index):][:len(query)]
	for position, weight := range softmax(scores) {
		for i, v := range r.cached(n, token, position, 1, head)[:len(row)] {
			row[i] += weight * v
		}
	}
	return row[0]
}
