package speech

import (
	"math"
	"math/rand/v2"
	"slices"

	"github.com/godwit/godwit/internal/kernel"
	"github.com/godwit/godwit/models/whisper"
	"github.com/godwit/godwit/sampler"
)

// latestOpening is the latest that a window's first segment may start: 1 s, in timestamps.
const latestOpening = 50

var banned = float32(math.Inf(-1))

// choices are the tokens that may come next: a run of ids, in which some logits are -Inf.
type choices struct {
	first  int32
	logits []float32
}

// allow applies the rules for what may follow a window's tokens so far. It overwrites banned logits.
// A segment is a timestamp, text, and a later timestamp; the next starts no earlier.
func allow(v *whisper.Vocabulary, logits []float32, sofar []sampler.LogProb) choices {
	if len(sofar) == 0 {
		return choices{v.FirstTime, logits[v.FirstTime:][:latestOpening+1]}
	}
	isTime := func(back int) bool { return back > len(sofar) || sofar[len(sofar)-back].ID >= v.FirstTime }
	first, earliest := int32(0), v.FirstTime
	for _, token := range slices.Backward(sofar) {
		if token.ID >= v.FirstTime {
			earliest = token.ID + 1
			break
		}
	}
	for _, id := range v.NonSpeech {
		logits[id] = banned
	}
	end := v.FirstTime + whisper.Timestamps
	switch {
	case isTime(1) && !isTime(2): // a segment has ended
		first, earliest = v.End, earliest-1
	case isTime(1) || earliest == end:
		return choices{0, logits[:v.End+1]}
	}
	for id := v.End + 1; id < earliest; id++ {
		logits[id] = banned
	}
	return choices{first, logits[first:end]}
}

// top returns the n likeliest choices. If the timestamps together are likelier than any other token, only they are left.
func (c *choices) top(v *whisper.Vocabulary, n int) ([]sampler.LogProb, error) {
	top, err := sampler.TopLogProbs(c.logits, n)
	if err != nil {
		return nil, err
	}
	if start := int(v.FirstTime - c.first); start > 0 && start < len(c.logits) {
		times, best := c.logits[start:], top[0].ID
		if int(best) >= start || kernel.Default().Exp(nil, times, -c.logits[best]) > 1 {
			*c = choices{v.FirstTime, times}
			return c.top(v, n)
		}
	}
	for i := range top {
		top[i].ID += c.first
	}
	return top, nil
}

// draw samples at a temperature, given the likeliest choice. The log-probability is that at temperature 1.
func (c choices) draw(best sampler.LogProb, temperature float32, random *rand.Rand, scratch []float32) sampler.LogProb {
	const blockSize = 256
	k, weights, largest := kernel.Default(), scratch[:len(c.logits)], c.logits[best.ID-c.first]
	k.Affine(weights, c.logits, -largest, 1/temperature)
	left := random.Float32() * k.Exp(weights, weights, 0)
	for start := 0; start < len(weights); start += blockSize {
		block := weights[start:min(len(weights), start+blockSize)]
		if sum := k.Sum(block); sum <= left {
			left -= sum
			continue
		}
		for i, weight := range block {
			if left -= weight; left < 0 && c.logits[start+i] != banned {
				return sampler.LogProb{ID: c.first + int32(start+i), LogProb: best.LogProb + (c.logits[start+i] - largest)}
			}
		}
	}
	return best // rounding left a crumb
}
