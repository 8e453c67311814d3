package sampler

import "math/bits"

// A Mask is a set of allowed tokens: id is bit id%64 of word id/64. A nil Mask
// allows every token, and any other none past its end.
type Mask []uint64

// NewMask returns a mask that allows no token yet.
func NewMask(vocabSize int) Mask { return make(Mask, (vocabSize+63)/64) }

// Allow adds a token. An id outside the mask is ignored.
func (m Mask) Allow(id int32) {
	if word := uint(id) / 64; word < uint(len(m)) {
		m[word] |= 1 << (id % 64)
	}
}

var forbiddenRun = func() (run [64]float32) {
	for i := range run {
		run[i] = negativeInf
	}
	return run
}()

// apply sets the logits of the other tokens to -Inf. A grammar's masks are
// mostly whole words of zeros or ones, which need no work per token.
func (m Mask) apply(logits []float32) {
	for word := 0; word*64 < len(logits); word++ {
		run := logits[word*64 : min(word*64+64, len(logits))]
		if word >= len(m) || m[word] == 0 {
			copy(run, forbiddenRun[:])
			continue
		}
		for forbidden := ^m[word]; bits.TrailingZeros64(forbidden) < len(run); forbidden &= forbidden - 1 {
			run[bits.TrailingZeros64(forbidden)] = negativeInf
		}
	}
}
