// Package sampler chooses a token from a model's logits.
//
// It runs llama.cpp's default chain: logit bias, penalties, top-k, top-p, min-p,
// temperature, and a draw. The draw depends on the seed and the output position
// alone, so a token can be sampled again, or ahead of time, with the same result.
// Of equal logits, the lowest id ranks first.
package sampler

import (
	"encoding/binary"
	"errors"
	"fmt"
	"math/rand/v2"
)

// ErrNothingAllowed reports that every token is masked, banned or has a logit of -Inf.
var ErrNothingAllowed = errors.New("no token is allowed")

// A LogitError reports a logit that is NaN or +Inf.
type LogitError struct {
	ID    int32
	Value float32
}

func (e *LogitError) Error() string {
	return fmt.Sprintf("the logit of token %d is %v: the weights are damaged, or the arithmetic overflowed", e.ID, e.Value)
}

// A Sampler serves one sequence at a time. It carries only buffers from one
// token to the next.
type Sampler struct {
	config    Config
	vocabSize int
	biases    []bias
	seed      uint64
	random    rand.ChaCha8

	scratch    []float32 // [vocabSize], an editable copy of the logits
	counts     []int32   // [vocabSize], zero between calls
	candidates []candidate
	blocks     []candidate
}

// New returns a sampler of the ids below vocabSize.
func New(config Config, vocabSize int) (*Sampler, error) {
	if err := config.Validate(); err != nil {
		return nil, err
	}
	if vocabSize <= 0 {
		return nil, fmt.Errorf("cannot sample from %d tokens", vocabSize)
	}
	s := &Sampler{config: config, vocabSize: vocabSize, seed: rand.Uint64()}
	if config.Seed != nil {
		s.seed = *config.Seed
	}
	for id, value := range config.LogitBias {
		s.biases = append(s.biases, bias{id, value})
	}
	for _, id := range config.Banned {
		s.biases = append(s.biases, bias{id, negativeInf})
	}
	for _, b := range s.biases {
		if err := checkID(b.id, vocabSize); err != nil {
			return nil, fmt.Errorf("biased or banned %w", err)
		}
	}
	if config.TopK >= vocabSize {
		s.config.TopK = 0
	}
	return s, nil
}

// Sample chooses the token at an output position. history is the sequence so
// far, for the penalties, and mask holds the allowed tokens. Logits past the
// vocabulary are ignored. Sample changes none of its arguments.
func (s *Sampler) Sample(logits []float32, history []int32, position int, mask Mask) (int32, error) {
	if len(logits) < s.vocabSize {
		return 0, fmt.Errorf("got %d logits for a vocabulary of %d", len(logits), s.vocabSize)
	}
	logits, err := s.adjust(logits[:s.vocabSize], history, mask)
	if err != nil {
		return 0, err
	}
	greedy := s.config.Temperature == 0 || s.config.TopP == 0
	k := s.config.TopK
	if greedy || k == 0 {
		k = 1 // without top-k, the later steps still need the best
	}
	if s.candidates, err = topK(s.candidates, logits, k); err != nil {
		return 0, err
	}
	best := s.candidates[0]
	if greedy {
		return best.id, nil
	}

	var key [32]byte
	binary.LittleEndian.PutUint64(key[:], s.seed)
	binary.LittleEndian.PutUint64(key[8:], uint64(position))
	s.random.Seed(key)
	switch {
	case s.config.TopK > 0:
		s.cutTopK()
	case s.config.TopP < 1 || s.config.MinP > 0:
		s.cutVocabulary(logits, best.logit)
	default:
		return s.drawUncut(logits, best.logit), nil
	}
	weigh(s.candidates, best.logit, s.config.Temperature)
	return s.draw(s.candidates), nil
}

func checkID(id int32, vocabSize int) error {
	if id < 0 || int(id) >= vocabSize {
		return fmt.Errorf("token %d is outside the vocabulary of %d", id, vocabSize)
	}
	return nil
}
