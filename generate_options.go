package godwit

import (
	"cmp"
	"fmt"
	"maps"
	"math"

	"github.com/godwit/godwit/internal/chat"
	"github.com/godwit/godwit/sampler"
)

// A GenerateOption adjusts one generation. Sampling defaults to what the model's file asks for,
// and then to llama.cpp's values.
type GenerateOption func(*generateSettings)

type generateSettings struct {
	sampling                 sampler.Config
	maxTokens, logProbs      int
	stops                    []string
	ignoreEnd, noSpeculation bool

	plan       chat.Plan
	answerName string // for errors
	isJSON     bool
	offered    []Tool
	callable   []string
	thinking   *bool
	err        error
}

func (m *Model) newGenerateSettings(options []GenerateOption) (*generateSettings, error) {
	s := &generateSettings{sampling: m.sampling, maxTokens: math.MaxInt, answerName: "the tools"}
	for _, option := range options {
		option(s)
	}
	if err := cmp.Or(s.err, s.chooseTools()); err != nil {
		return nil, err
	}
	if s.maxTokens < 0 || s.logProbs < 0 {
		return nil, fmt.Errorf("the numbers of tokens (%d) and log-probabilities (%d) can't be negative", s.maxTokens, s.logProbs)
	}
	s.sampling.Banned = append([]int32{}, m.tokenizer.Suppressed()...)
	for id := int32(0); s.ignoreEnd && int(id) < m.tokenizer.Size(); id++ {
		if m.tokenizer.IsEnd(id) {
			s.sampling.Banned = append(s.sampling.Banned, id)
		}
	}
	return s, nil
}

// MaxTokens limits the tokens generated. By default only the context does.
func MaxTokens(n int) GenerateOption { return func(s *generateSettings) { s.maxTokens = n } }

// Stop ends the text before the first of these strings.
func Stop(texts ...string) GenerateOption {
	return func(s *generateSettings) { s.stops = append(s.stops, texts...) }
}

// IgnoreEnd bans the tokens that end a text or a turn.
func IgnoreEnd() GenerateOption { return func(s *generateSettings) { s.ignoreEnd = true } }

// NoSpeculation stops passes on the CPU from also running guesses at the next tokens, which they take from
// where the text repeats itself. Only the speed changes.
func NoSpeculation() GenerateOption { return func(s *generateSettings) { s.noSpeculation = true } }

// LogProbs asks for the n likeliest tokens at each step, as the model gives them before any sampling.
func LogProbs(n int) GenerateOption { return func(s *generateSettings) { s.logProbs = n } }

// Seed makes sampling repeatable. By default each call has a random seed.
func Seed(seed uint64) GenerateOption { return func(s *generateSettings) { s.sampling.Seed = &seed } }

// Temperature divides the logits that are left after the cuts. 0 always takes the likeliest token.
func Temperature(t float32) GenerateOption {
	return func(s *generateSettings) { s.sampling.Temperature = t }
}

// TopK keeps the k likeliest tokens. 0 keeps all.
func TopK(k int) GenerateOption { return func(s *generateSettings) { s.sampling.TopK = k } }

// TopP keeps the fewest tokens whose probabilities sum to p. 1 keeps all.
func TopP(p float32) GenerateOption { return func(s *generateSettings) { s.sampling.TopP = p } }

// MinP keeps the tokens that are at least p times as likely as the likeliest. 0 keeps all.
func MinP(p float32) GenerateOption { return func(s *generateSettings) { s.sampling.MinP = p } }

// RepeatPenalty divides the positive logits of recent tokens, and multiplies the negative ones. 1 is off.
func RepeatPenalty(factor float32) GenerateOption {
	return func(s *generateSettings) { s.sampling.RepeatPenalty = factor }
}

// FrequencyPenalty is taken from a recent token's logit for each time that it occurred.
func FrequencyPenalty(amount float32) GenerateOption {
	return func(s *generateSettings) { s.sampling.FrequencyPenalty = amount }
}

// PresencePenalty is taken once from a recent token's logit.
func PresencePenalty(amount float32) GenerateOption {
	return func(s *generateSettings) { s.sampling.PresencePenalty = amount }
}

// PenaltyWindow sets how many of the latest tokens are recent. -1 is all.
func PenaltyWindow(tokens int) GenerateOption {
	return func(s *generateSettings) { s.sampling.PenaltyLastN = tokens }
}

// LogitBias adds to the logits of some tokens. -Inf bans one.
func LogitBias(bias map[int32]float32) GenerateOption {
	bias = maps.Clone(bias)
	return func(s *generateSettings) { s.sampling.LogitBias = bias }
}
