package sampler

import "math"

// cutTopK applies top-p and min-p to the candidates, which are in order.
func (s *Sampler) cutTopK() {
	c := s.candidates
	best, mass := c[0].logit, math.Inf(1)
	if s.config.TopP < 1 {
		mass = float64(float64(s.config.TopP) * weigh(c, best, 1))
	}
	floor := floorAt(best, float64(s.config.MinP))
	kept := 0
	for ; kept < len(c) && mass > 0 && c[kept].logit >= floor; kept++ {
		mass -= c[kept].weight
	}
	s.candidates = c[:kept]
}

// cutVocabulary applies top-p and min-p to the whole vocabulary. It gathers
// only the tokens near the best, and widens the search until it has enough.
func (s *Sampler) cutVocabulary(logits []float32, best float32) {
	floor := floorAt(best, float64(s.config.MinP))
	if s.config.TopP == 1 {
		s.candidates = atLeast(s.candidates, logits, floor)
		return
	}
	total := float64(sumExp(logits, best))
	mass := float64(float64(s.config.TopP) * total)
	// All tokens below this share of the best sum to less than top-p leaves out.
	floor = max(floor, floorAt(best, (total-mass)/float64(len(logits))))
	for gap := float32(4); ; gap += 4 {
		s.candidates = atLeast(s.candidates, logits, max(best-gap, floor))
		if weigh(s.candidates, best, 1) >= mass || best-gap <= floor {
			break
		}
	}
	s.candidates = nucleus(s.candidates, mass)
}

// floorAt returns the logit of a token that is share times as likely as the best.
func floorAt(best float32, share float64) float32 {
	return best + float32(math.Log(min(share, 1)))
}
