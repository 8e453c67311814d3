package computetest

import (
	"fmt"
	"math"
	"slices"

	"github.com/godwit/godwit/compute"
)

// stateCases run an op twice, so that the second result shows what the first left in the slots.
func stateCases() (cases []Case) {
	twice := func(name string, size compute.Dim, op func(b *builder, s compute.State, tokens compute.Dim) tensor) {
		cases = append(cases, Case{name, float, func(b *builder) tensor {
			slots := b.floats(5, 3+size)
			run := func(reads, writes []int) tensor {
				tokens := compute.Dim(len(reads))
				row := func(values []int) tensor { return b.ints(tokens, func(i int) int { return values[i] }) }
				return op(b, compute.State{Slots: slots, Reads: row(reads), Writes: row(writes)}.After(3), tokens)
			}
			// A long sequence leaves a snapshot in slot 0 and ends in 1. A short one ends in 2.
			first := run(slices.Concat([]int{-1, 0}, slices.Repeat([]int{1}, 35), []int{-1}), slices.Concat([]int{0}, slices.Repeat([]int{1}, 36), []int{2}))
			// Two go on from the snapshot, and the others in place.
			return first.Concat(0, run([]int{0, 3, 1, 0, 2, 2}, []int{3, 3, 1, 4, 2, 2}))
		}})
	}
	for _, c := range [][2]compute.Dim{{4, 1100}, {2, 7}} {
		twice(fmt.Sprintf("%s/%d taps on %d channels", compute.OpStateConv, c[0], c[1]), (c[0]-1)*c[1], func(b *builder, s compute.State, tokens compute.Dim) tensor {
			return s.Conv(b.floats(tokens, c[1]+2).Slice(1, 1, int(c[1])+1), b.floats(c[0], c[1]))
		})
	}
	for _, c := range [][4]compute.Dim{{1, 2, 128, 128}, {2, 6, 10, 70}} {
		keyHeads, heads, keyDim, valueDim := c[0], c[1], c[2], c[3]
		name := fmt.Sprintf("%s/%d heads on %d, %d by %d", compute.OpDeltaRule, heads, keyHeads, keyDim, valueDim)
		twice(name, heads*keyDim*valueDim, func(b *builder, s compute.State, tokens compute.Dim) tensor {
			qk, n := b.floats(tokens, 2*keyHeads, keyDim), int(keyHeads)
			return s.DeltaRule(qk.Slice(1, 0, n), qk.Slice(1, n, 2*n), b.floats(tokens, heads, valueDim),
				b.floats(tokens, heads).Scale(3), b.floats(tokens, heads), b.floats(heads).Abs().Neg(), 0.1)
		})
	}
	return cases
}

// scan evaluates an op on a recurrent state, a token at a time.
func (r *reference) scan(n *compute.Tensor) {
	r.storage[n] = make([]float64, r.count(n.Shape))
	slot := func(which *compute.Tensor, token int) []float64 {
		size := r.size(n.Inputs[0], 1)
		if r.at(which, token) < 0 {
			return make([]float64, size)
		}
		return r.storage[n.Inputs[0]][int(r.at(which, token))*size:][n.Offsets[0]:size]
	}
	for token := range r.size(n, 0) {
		state, out := slices.Clone(slot(n.Inputs[1], token)), r.storage[n][token*n.Strides[0]:]
		if n.Op == compute.OpStateConv {
			state = r.convolve(n, token, state, out)
		} else {
			state = r.applyDelta(n, token, state, out)
		}
		copy(slot(n.Inputs[2], token), state)
	}
}

func (r *reference) convolve(n *compute.Tensor, token int, state, out []float64) (next []float64) {
	taps, channels := n.Inputs[4], r.size(n, 1)
	rows := append(state[:(r.size(taps, 0)-1)*channels], r.row(n.Inputs[3], token, 0)...)
	for i, x := range rows {
		out[i%channels] += x * r.at(taps, i/channels, i%channels)
	}
	return rows[channels:]
}

func (r *reference) applyDelta(n *compute.Tensor, token int, state, out []float64) (next []float64) {
	heads, keyDim, valueDim := r.size(n, 1), r.size(n.Inputs[4], 2), r.size(n, 2)
	for head := range heads {
		unit := func(t *compute.Tensor) []float64 {
			x, scaled := r.row(t, token, head%r.size(t, 1), 0), make([]float64, keyDim)
			addScaled(scaled, x, 1/math.Sqrt(dot(x, x)+float64(n.Epsilon)))
			return scaled
		}
		q, k := unit(n.Inputs[3]), unit(n.Inputs[4])
		decay := math.Exp(r.at(n.Inputs[8], head) * math.Log1p(math.Exp(r.at(n.Inputs[6], token, head))))
		for i, v := range r.row(n.Inputs[5], token, head, 0) {
			column := state[(head*valueDim+i)*keyDim:][:keyDim]
			addScaled(column, column, decay-1)
			addScaled(column, k, sigmoid(r.at(n.Inputs[7], token, head))*(v-dot(k, column)))
			out[head*valueDim+i] = dot(q, column) / math.Sqrt(float64(keyDim))
		}
	}
	return state[:heads*keyDim*valueDim]
}
