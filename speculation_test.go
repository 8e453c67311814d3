package godwit_test

import (
	"reflect"
	"strings"
	"testing"

	"github.com/godwit/godwit"
	"github.com/godwit/godwit/internal/testenv"
)

func TestSpeculationChangesNoToken(t *testing.T) {
	for _, name := range testenv.TinyTextModels {
		for how, sampling := range map[string][]godwit.GenerateOption{
			"greedy":    {godwit.Temperature(0)},
			"sampled":   {godwit.Seed(3), godwit.TopK(2), godwit.Temperature(0.3)},
			"penalized": {godwit.Seed(4), godwit.TopK(2), godwit.RepeatPenalty(1.05)},
		} {
			t.Run(name+"/"+how, func(t *testing.T) { checkSpeculation(t, openTiny(t, name), sampling...) })
		}
	}
}

// checkSpeculation runs to the end of the context or 150 tokens, of which only three can be chosen.
func checkSpeculation(t *testing.T, model *godwit.Model, options ...godwit.GenerateOption) {
	t.Helper()
	prompt := strings.Repeat("abc ", 3)
	options = append(options, godwit.MaxTokens(150), godwit.LogProbs(3), godwit.IgnoreEnd(), godwit.LogitBias(map[int32]float32{70: 50, 71: 50, 72: 50}))
	got, want := generate(t, model, prompt, options...), generate(t, model, prompt, append(options, godwit.NoSpeculation())...)
	if got.Guesses.Right == 0 || got.Guesses.Right > got.Guesses.Tried || want.Guesses.Tried > 0 {
		t.Errorf("the guesses are %+v with speculation, and %+v without", got.Guesses, want.Guesses)
	}
	if !reflect.DeepEqual(got.LogProbs, want.LogProbs) || !reflect.DeepEqual(got.Tokens, want.Tokens) || got.Finish != want.Finish {
		t.Errorf("got %v, and without speculation %v", got.Tokens, want.Tokens)
	}
}
