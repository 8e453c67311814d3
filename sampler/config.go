package sampler

import (
	"errors"
	"fmt"
	"math"

	"github.com/godwit/godwit/gguf"
)

// Config sets the steps of the chain, which run in the order of its fields.
// Start from [Default] or [FromMetadata]: a zero field means zero, not unset.
type Config struct {
	LogitBias map[int32]float32 // added to a token's logit; -Inf bans it
	Banned    []int32           // never sampled

	PenaltyLastN     int     // how many of the latest tokens are penalized; -1 is all
	RepeatPenalty    float32 // divides a positive logit, multiplies a negative one; 1 is off
	FrequencyPenalty float32 // subtracted once per occurrence
	PresencePenalty  float32 // subtracted once

	TopK        int     // keep this many tokens; 0 is off
	TopP        float32 // keep the fewest whose probabilities sum to this; 1 is off
	MinP        float32 // keep those at least this share as likely as the best; 0 is off
	Temperature float32 // divides the logits that are left; 0 is greedy

	Seed *uint64 // nil gives each Sampler a random seed
}

// Default returns llama.cpp's defaults.
func Default() Config {
	return Config{PenaltyLastN: 64, RepeatPenalty: 1, TopK: 40, TopP: 0.95, MinP: 0.05, Temperature: 0.8}
}

// FromMetadata returns [Default], changed by a model's general.sampling keys.
func FromMetadata(meta *gguf.Metadata) (Config, error) {
	c := Default()
	err := errors.Join(
		readKey(meta.Int, "penalty_last_n", &c.PenaltyLastN),
		readKey(meta.Float, "penalty_repeat", &c.RepeatPenalty),
		readKey(meta.Int, "top_k", &c.TopK),
		readKey(meta.Float, "top_p", &c.TopP),
		readKey(meta.Float, "min_p", &c.MinP),
		readKey(meta.Float, "temp", &c.Temperature),
	)
	// Files written for llama.cpp may turn a step off with any value past its range.
	c.TopK, c.TopP, c.MinP, c.Temperature = max(c.TopK, 0), min(c.TopP, 1), max(c.MinP, 0), max(c.Temperature, 0)
	if err == nil {
		err = c.Validate()
	}
	if err != nil {
		return Config{}, fmt.Errorf("the model's general.sampling keys: %w", err)
	}
	return c, nil
}

func readKey[Stored int64 | float64, Field int | float32](get func(string) (Stored, error), name string, field *Field) error {
	value, err := get("general.sampling." + name)
	if errors.Is(err, gguf.ErrNoKey) {
		return nil
	}
	*field = Field(value)
	return err
}

// Validate names the first setting that is out of its range.
func (c Config) Validate() error {
	switch { // each test fails for NaN
	case c.PenaltyLastN < -1:
		return fmt.Errorf("penalty window is %d; want a count of tokens, or -1 for all", c.PenaltyLastN)
	case !finite(c.RepeatPenalty) || c.RepeatPenalty <= 0:
		return fmt.Errorf("repeat penalty is %v; want a number above 0 (1 is off)", c.RepeatPenalty)
	case !finite(c.FrequencyPenalty):
		return fmt.Errorf("frequency penalty is %v; want a finite number", c.FrequencyPenalty)
	case !finite(c.PresencePenalty):
		return fmt.Errorf("presence penalty is %v; want a finite number", c.PresencePenalty)
	case c.TopK < 0:
		return fmt.Errorf("top-k is %d; want 0 (off) or more", c.TopK)
	case !probability(c.TopP):
		return fmt.Errorf("top-p is %v; want 0 to 1 (off)", c.TopP)
	case !probability(c.MinP):
		return fmt.Errorf("min-p is %v; want 0 (off) to 1", c.MinP)
	case !finite(c.Temperature) || c.Temperature < 0:
		return fmt.Errorf("temperature is %v; want 0 (greedy) or more", c.Temperature)
	}
	for id, bias := range c.LogitBias {
		if !usable(bias) {
			return fmt.Errorf("logit bias of token %d is %v; want a finite number or -Inf", id, bias)
		}
	}
	return nil
}

var negativeInf = float32(math.Inf(-1))

// usable is false for NaN and +Inf.
func usable(x float32) bool      { return x <= math.MaxFloat32 }
func finite(x float32) bool      { return usable(x) && x != negativeInf }
func probability(x float32) bool { return x >= 0 && x <= 1 }
