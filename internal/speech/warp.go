package speech

import (
	"context"
	"math"
	"slices"

	"github.com/godwit/godwit/internal/kernel"
)

const (
	// matchUnit is one standard deviation. Matches are integers, whose min and max take no branch.
	matchUnit = 1 << 16
	// medianReach is how many steps on each side the median filter takes in.
	medianReach = 3
)

// attentionMatch turns each head's attention logits, [tokens, positions], into how well each token
// matches each of the first steps: the sum over heads of the attention weights, standardized over
// the tokens and smoothed over time. It overwrites the logits.
func attentionMatch(ctx context.Context, heads [][]float32, tokens, steps int) ([][]int32, error) {
	match, padded := make([][]int32, tokens), make([]int32, steps+2*medianReach)
	for i := range match {
		match[i] = make([]int32, steps)
	}
	for _, head := range heads {
		if err := ctx.Err(); err != nil {
			return nil, err
		}
		weights := kernel.Rows{Data: head, Stride: len(head) / tokens}
		standardize(weights, tokens, steps)
		for i, sums := range match {
			row := weights.Row(i, steps)
			for j := range padded {
				at := max(j-medianReach, medianReach-j) // reflected at both ends
				padded[j] = int32(row[max(0, min(at, 2*(steps-1)-at))])
			}
			for j := range sums {
				sums[j] += median([7]int32(padded[j:]))
			}
		}
	}
	return match, nil
}

// standardize takes each row's softmax, and then gives each column a mean of 0 and a deviation of matchUnit.
func standardize(x kernel.Rows, rows, columns int) {
	k := kernel.Default()
	mean, spread := kernel.Rows{Data: make([]float32, columns)}, kernel.Rows{Data: make([]float32, columns)}
	for i := range rows {
		row := x.Row(i, columns)
		k.Affine(row, row, 0, 1/k.Exp(row, row, -k.Max(row)))
		k.Blend(mean.Data, row, 1, 1/float32(rows))
	}
	k.Map(kernel.Sub, x, x, mean, rows, columns)
	squares := mean
	for i := range rows {
		k.Map(kernel.Mul, squares, x.From(i, 0), x.From(i, 0), 1, columns)
		k.Blend(spread.Data, squares.Data, 1, 1/float32(rows))
	}
	for j, variance := range spread.Data {
		spread.Data[j] = float32(matchUnit / math.Sqrt(float64(variance)+1e-30))
	}
	k.Map(kernel.Mul, x, x, spread, rows, columns)
}

// median sorts the first six by a network as far as their middle pair, between which it clamps the seventh.
func median(x [7]int32) int32 {
	sort3 := func(a, b, c int32) (low, middle, high int32) {
		return min(a, b, c), max(min(a, b), min(max(a, b), c)), max(a, b, c)
	}
	a0, a1, a2 := sort3(x[0], x[1], x[2])
	b0, b1, b2 := sort3(x[3], x[4], x[5])
	third, fourth := max(min(a0, b2), min(a1, b1), min(a2, b0)), min(max(a0, b2), max(a1, b1), max(a2, b0))
	return max(third, min(fourth, x[6]))
}

// warp finds the best path through match, [tokens, steps], that never goes back in either
// (dynamic time warping). It returns the step at which the path reaches each token.
func warp(match [][]int32) (starts []int) {
	const (
		fromBoth = iota
		fromToken
		fromStep
		unreachable = math.MinInt64 / 2
	)
	steps := len(match[0])
	moves := make([]byte, len(match)*steps)
	above, sums := slices.Repeat([]int64{unreachable}, steps+1), make([]int64, steps+1) // by step+1
	above[0] = 0
	for i, row := range match {
		sums[0] = unreachable
		for j, gain := range row {
			best, move := sums[j], byte(fromStep)
			if above[j] > best && above[j] > above[j+1] {
				best, move = above[j], fromBoth
			} else if above[j+1] > best {
				best, move = above[j+1], fromToken
			}
			sums[j+1], moves[i*steps+j] = best+int64(gain), move
		}
		above, sums = sums, above
	}
	starts = make([]int, len(match))
	for i, j := len(match)-1, steps-1; i >= 0; {
		starts[i] = j
		move := moves[i*steps+j]
		if move != fromStep {
			i--
		}
		if move != fromToken {
			j--
		}
	}
	return starts
}
