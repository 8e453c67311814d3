package cpu

import (
	"math"
	"slices"

	"github.com/godwit/godwit/compute"
)

// rank orders floats as unsigned integers: both zeros alike, and any NaN on top.
func rank(x float32) uint32 {
	switch bits := math.Float32bits(x); {
	case x != x:
		return math.MaxUint32
	case x < 0:
		return ^bits
	default:
		return bits | 1<<31
	}
}

func buildTopK(p *program, node *compute.Tensor, out *operand, in []*operand) step {
	x := in[0]
	sortRow := func(w *worker, row int) {
		dst, values := reinterpret[int32](out.row(row)), x.row(row)
		if fewLargest := !node.Ascending && len(dst) <= 128 && 8*len(dst) <= len(values); fewLargest {
			p.pickLargest(dst, values)
			return
		}
		w.keys = slices.Grow(w.keys[:0], 2*len(values))[:2*len(values)]
		keys, flip := w.keys[:len(values)], uint32(math.MaxUint32)
		if node.Ascending {
			flip = 0
		}
		for i, v := range values {
			keys[i] = uint64(rank(v)^flip)<<32 | uint64(i)
		}
		sortByHighWord(keys, w.keys[len(values):])
		for i := range dst {
			dst[i] = int32(keys[i])
		}
	}
	return func() error {
		if out.data == nil {
			return nil
		}
		return p.each(out.rows(), x.columns(), sortRow)
	}
}

// pickLargest skips, a vector at a time, all that can't displace the last of the best so far.
func (p *program) pickLargest(best []int32, values []float32) {
	for i, last := 0, len(best)-1; i < len(values); i++ {
		if i > last {
			limit := values[best[last]]
			if i += p.kernels.FirstAbove(values[i:], limit); i == len(values) || limit != limit {
				return
			}
		}
		place, own := min(i, last), rank(values[i])
		for ; place > 0 && rank(values[best[place-1]]) < own; place-- {
			best[place] = best[place-1]
		}
		best[place] = int32(i)
	}
}

// sortByHighWord is a stable radix sort, for keys whose low words are in order.
func sortByHighWord(keys, spare []uint64) {
	if len(keys) < 64 {
		slices.Sort(keys)
		return
	}
	var starts [4][256]int32
	for _, key := range keys {
		for pass := range starts {
			starts[pass][byte(key>>(32+8*pass))]++
		}
	}
	for pass := range starts {
		next, total, shift := &starts[pass], int32(0), (32+8*pass)&63
		for digit, count := range next {
			next[digit], total = total, total+count
		}
		for _, key := range keys {
			digit := byte(key >> shift)
			spare[next[digit]] = key
			next[digit]++
		}
		keys, spare = spare, keys
	}
}
