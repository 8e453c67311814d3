package sampler

import (
	"fmt"
	"math"
)

type bias struct {
	id    int32
	value float32
}

// adjust applies the biases, penalties and mask to a copy of logits. With none
// to apply, it returns logits itself.
func (s *Sampler) adjust(logits []float32, history []int32, mask Mask) ([]float32, error) {
	penalized := s.penalized(history)
	if len(s.biases) == 0 && len(penalized) == 0 && mask == nil {
		return logits, nil
	}
	// A mask must not hide a broken model.
	if i := firstAbove(logits, math.MaxFloat32); i < len(logits) {
		return nil, &LogitError{int32(i), logits[i]}
	}
	s.scratch = append(s.scratch[:0], logits...)
	for _, b := range s.biases {
		s.scratch[b.id] += b.value
	}
	if err := s.penalize(s.scratch, penalized); err != nil {
		return nil, err
	}
	if mask != nil {
		mask.apply(s.scratch)
	}
	return s.scratch, nil
}

// penalized returns the part of history that the penalties count.
func (s *Sampler) penalized(history []int32) []int32 {
	c := &s.config
	switch {
	case c.RepeatPenalty == 1 && c.FrequencyPenalty == 0 && c.PresencePenalty == 0:
		return nil
	case c.PenaltyLastN < 0:
		return history
	}
	return history[max(len(history)-c.PenaltyLastN, 0):]
}

func (s *Sampler) penalize(logits []float32, tokens []int32) error {
	if s.counts == nil && len(tokens) > 0 {
		s.counts = make([]int32, s.vocabSize)
	}
	for _, id := range tokens {
		if err := checkID(id, s.vocabSize); err != nil {
			clear(s.counts)
			return fmt.Errorf("history: %w", err)
		}
		s.counts[id]++
	}
	c := &s.config
	for _, id := range tokens {
		if s.counts[id] == 0 {
			continue // done at its first occurrence
		}
		logit := logits[id]
		if logit > 0 {
			logit /= c.RepeatPenalty
		} else {
			logit = float32(logit * c.RepeatPenalty)
		}
		logits[id] = logit - (float32(float32(s.counts[id])*c.FrequencyPenalty) + c.PresencePenalty)
		s.counts[id] = 0
	}
	return nil
}
