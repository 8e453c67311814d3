package speech

import (
	"cmp"
	"math/rand/v2"
	"slices"

	"github.com/godwit/godwit/internal/engine"
	"github.com/godwit/godwit/sampler"
)

// A hypothesis is one reading of a window.
type hypothesis struct {
	tokens  []sampler.LogProb // without the end token
	cutOff  bool              // by the limit on tokens
	logProb float64           // of them all, the end token too
}

// A beam is a hypothesis that goes on. Its sequence lacks its last token.
type beam struct {
	hypothesis
	sequence *engine.Sequence
}

// A candidate is a beam with one more token.
type candidate struct {
	parent  int
	token   sampler.LogProb
	logProb float64
}

// A search reads one window once. At temperature 0 it is a beam search, which at width 1 is greedy.
// Above, it draws that many samples. Its methods need the engine's turn.
type search struct {
	*window
	width       int
	temperature float32
	random      *rand.Rand
	previous    []int32 // the text in the prompt

	live     []beam
	finished []hypothesis
	err      error

	candidates []candidate
	pending    []int32 // for the next pass: each beam's last token, and then any guesses
	scratch    []float32
}

// begin takes the first step, from the logits after the prompt.
func (s *search) begin() {
	beams := 1
	if s.temperature > 0 {
		beams, s.scratch = s.width, make([]float32, s.spec.Logits)
	}
	for range beams {
		s.live = append(s.live, beam{sequence: s.runner.Fork(&s.prompt)})
	}
	s.advance(func(int) ([]float32, error) { return s.promptLogits, nil })
}

// plan sets the tokens of the next pass, and returns their number.
func (s *search) plan() int {
	s.pending = s.pending[:0]
	for _, b := range s.live {
		s.pending = append(s.pending, b.tokens[len(b.tokens)-1].ID)
	}
	if s.width == 1 && len(s.live) == 1 {
		guesses := guess(s.vocabulary, s.previous, s.live[0].tokens)
		s.pending = append(s.pending, guesses[:min(len(guesses), s.spec.Context-1-s.live[0].sequence.Len())]...)
	}
	return len(s.pending)
}

func (s *search) appendParts(parts []engine.Part) []engine.Part {
	for i, b := range s.live {
		each := len(s.pending) / len(s.live)
		parts = append(parts, engine.Part{Sequence: b.sequence, Tokens: s.pending[i:][:each], Wanted: each, Source: &s.source})
	}
	return parts
}

// take advances by a pass's logits, which start at a row, and on through the guesses that prove right.
func (s *search) take(row int) {
	guesses := s.pending[len(s.live):]
	for i := 0; len(s.live) > 0; i++ {
		if s.advance(func(beam int) ([]float32, error) { return s.runner.Logits(row + i + beam) }); len(guesses) == 0 || len(s.live) == 0 {
			return
		}
		if b := &s.live[0]; i == len(guesses) || b.tokens[len(b.tokens)-1].ID != guesses[i] {
			s.runner.Rewind(b.sequence, s.length(b))
			return
		}
	}
}

// length returns the tokens that a beam's sequence should have.
func (s *search) length(b *beam) int { return s.prompt.Len() + len(b.tokens) - 1 }

// advance adds a token to the live beams.
func (s *search) advance(logitsOf func(beam int) ([]float32, error)) {
	s.candidates = s.candidates[:0]
	for i := range s.live {
		logits, err := logitsOf(i)
		if err == nil {
			err = s.propose(i, logits)
		}
		if err != nil {
			s.end(err)
			return
		}
	}
	s.branch(s.choose())
	atLimit := len(s.live) > 0 && (len(s.live[0].tokens) == s.spec.Context/2 || s.length(&s.live[0]) == s.spec.Context)
	for i := 0; atLimit && i < len(s.live) && len(s.finished) < s.width; i++ {
		s.live[i].cutOff = true
		s.finished = append(s.finished, s.live[i].hypothesis)
	}
	if atLimit || len(s.finished) == s.width {
		s.end(nil)
	}
}

// propose lists the ways in which a beam may go on.
func (s *search) propose(parent int, logits []float32) error {
	b, wanted := &s.live[parent], s.width+1 // one of them may be the end
	if s.temperature > 0 || s.width == 1 {
		wanted = 1
	}
	allowed := allow(s.vocabulary, logits, b.tokens)
	tokens, err := allowed.top(s.vocabulary, wanted)
	if err != nil {
		return err
	}
	if s.temperature > 0 {
		tokens[0] = allowed.draw(tokens[0], s.temperature, s.random, s.scratch)
	}
	for _, token := range tokens {
		s.candidates = append(s.candidates, candidate{parent, token, b.logProb + float64(token.LogProb)})
	}
	return nil
}

// choose returns the likeliest candidates that go on. Those that end and outrank one of them are finished.
func (s *search) choose() []candidate {
	slices.SortStableFunc(s.candidates, func(a, b candidate) int { return cmp.Compare(b.logProb, a.logProb) })
	chosen := s.candidates[:0]
	for _, c := range s.candidates {
		switch {
		case len(chosen) == s.width:
			return chosen
		case c.token.ID != s.vocabulary.End:
			chosen = append(chosen, c)
		case len(s.finished) < s.width:
			s.finished = append(s.finished, hypothesis{tokens: slices.Clone(s.live[c.parent].tokens), logProb: c.logProb})
		}
	}
	return chosen
}

// branch makes the chosen the live beams. A beam's last child takes over its sequence, so only its others cost a copy.
func (s *search) branch(chosen []candidate) {
	next := make([]beam, len(chosen))
	for i, c := range chosen {
		parent := &s.live[c.parent]
		if slices.ContainsFunc(chosen[i+1:], func(later candidate) bool { return later.parent == c.parent }) {
			next[i] = beam{hypothesis{tokens: slices.Clone(parent.tokens)}, s.runner.Fork(parent.sequence)}
		} else {
			next[i], parent.sequence = *parent, nil
		}
		next[i].tokens, next[i].logProb = append(next[i].tokens, c.token), c.logProb
	}
	s.end(nil)
	s.live = next
}

// end releases the live beams.
func (s *search) end(err error) {
	for _, b := range s.live {
		if b.sequence != nil {
			s.runner.Release(b.sequence)
		}
	}
	s.live, s.err = nil, cmp.Or(s.err, err)
}

// best returns the finished hypothesis that is likeliest for its length.
func (s *search) best() hypothesis {
	score := func(h hypothesis) float64 { return h.logProb / float64(len(h.tokens)) }
	return slices.MaxFunc(s.finished, func(a, b hypothesis) int { return cmp.Compare(score(a), score(b)) })
}
