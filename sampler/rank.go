package sampler

import (
	"math"
	"slices"
)

type candidate struct {
	id     int32
	logit  float32
	weight float64 // a probability, not normalized
}

func (c candidate) outranks(other candidate) bool {
	return c.logit > other.logit || c.logit == other.logit && c.id < other.id
}

func sortByRank(candidates []candidate) {
	slices.SortFunc(candidates, func(a, b candidate) int {
		if a.outranks(b) {
			return -1
		}
		return 1 // no two are equal
	})
}

// topK returns, in buffer, the k best tokens in order, without those at -Inf.
// The vector scan stops only at a logit that beats the k-th best so far: about
// k·ln(n/k) times. It stops at NaN and +Inf too, so it checks every logit.
func topK(buffer []candidate, logits []float32, k int) ([]candidate, error) {
	heap := buffer[:0] // once full, the worst is at its root
	threshold := negativeInf
	for i := firstAbove(logits, threshold); i < len(logits); i += 1 + firstAbove(logits[i+1:], threshold) {
		c := candidate{id: int32(i), logit: logits[i]}
		if !usable(c.logit) {
			return heap, &LogitError{c.id, c.logit}
		}
		if len(heap) == k {
			siftDown(heap, 0, c)
		} else if heap = append(heap, c); len(heap) < k {
			continue
		} else {
			for parent := k/2 - 1; parent >= 0; parent-- {
				siftDown(heap, parent, heap[parent])
			}
		}
		threshold = heap[0].logit
	}
	if len(heap) == 0 {
		return heap, ErrNothingAllowed
	}
	sortByRank(heap)
	return heap, nil
}

// siftDown puts c in place of heap[i], or below it.
func siftDown(heap []candidate, i int, c candidate) {
	for child := 2*i + 1; child < len(heap); child = 2*i + 1 {
		if child+1 < len(heap) && heap[child].outranks(heap[child+1]) {
			child++
		}
		if heap[child].outranks(c) {
			break
		}
		heap[i], i = heap[child], child
	}
	heap[i] = c
}

// atLeast returns, in buffer, the tokens with a finite logit of floor or more.
func atLeast(buffer []candidate, logits []float32, floor float32) []candidate {
	found := buffer[:0]
	below := math.Nextafter32(floor, negativeInf)
	for i := firstAbove(logits, below); i < len(logits); i += 1 + firstAbove(logits[i+1:], below) {
		found = append(found, candidate{id: int32(i), logit: logits[i]})
	}
	return found
}

// nucleus returns the fewest best candidates whose weights reach mass, which
// is above 0. It is a quickselect: linear time, and no order in the result.
func nucleus(c []candidate, mass float64) []candidate {
	in, out := 0, len(c) // c[:in] is kept, c[out:] is not
	for in < out && mass > 0 {
		middle, last := (in+out)/2, out-1
		c[middle], c[last] = c[last], c[middle]
		pivot, better := in, 0.0
		for i := in; i < last; i++ {
			if c[i].outranks(c[last]) {
				better += c[i].weight
				c[i], c[pivot] = c[pivot], c[i]
				pivot++
			}
		}
		c[pivot], c[last] = c[last], c[pivot]
		if better >= mass {
			out = pivot
		} else {
			in, mass = pivot+1, mass-better-c[pivot].weight
		}
	}
	return c[:in]
}
