package sampler

import "math"

// weigh sets the weights, with 1 for a logit of best, and returns their sum.
func weigh(candidates []candidate, best, temperature float32) (total float64) {
	for i := range candidates {
		c := &candidates[i]
		c.weight = math.Exp((float64(c.logit) - float64(best)) / float64(temperature))
		total += c.weight
	}
	return total
}

// draw picks a candidate in proportion to its weight.
func (s *Sampler) draw(candidates []candidate) int32 {
	total := 0.0
	for _, c := range candidates {
		total += c.weight
	}
	// The share is in (0, 1], so a weight of 0 is never drawn.
	target := float64(s.random.Uint64()>>11+1) / (1 << 53) * total
	i, sum := 0, candidates[0].weight
	for sum < target {
		i++
		sum += candidates[i].weight
	}
	return candidates[i].id
}

// drawUncut draws from the whole vocabulary: first a block of tokens, weighed
// by the vector kernel, and then a token of that block.
func (s *Sampler) drawUncut(logits []float32, best float32) int32 {
	const blockSize = 256
	if temperature := s.config.Temperature; temperature != 1 {
		scaled := append(s.scratch[:0], logits...)
		for i, logit := range scaled {
			scaled[i] = (logit - best) / temperature
		}
		s.scratch, logits, best = scaled, scaled, 0
	}
	block := func(start int32) []float32 { return logits[start:min(int(start)+blockSize, len(logits))] }
	s.blocks = s.blocks[:0]
	for start := int32(0); int(start) < len(logits); start += blockSize {
		s.blocks = append(s.blocks, candidate{id: start, weight: float64(sumExp(block(start), best))})
	}
	start := s.draw(s.blocks)
	s.candidates = atLeast(s.candidates, block(start), negativeInf)
	weigh(s.candidates, best, 1)
	return start + s.draw(s.candidates)
}
