package cli

import (
	"strconv"
	"strings"

	"github.com/spf13/pflag"

	"github.com/godwit/godwit"
	"github.com/godwit/godwit/sampler"
)

// samplingFlags become options only when given, so that a model's own defaults hold.
type samplingFlags struct {
	flags                    *pflag.FlagSet
	config                   sampler.Config
	maxTokens, logProbs      int
	seed                     int64
	stops, biases            []string
	ignoreEnd, noSpeculation bool
}

func addSamplingFlags(flags *pflag.FlagSet) *samplingFlags {
	s := &samplingFlags{flags: flags, config: sampler.Default()}
	c := &s.config
	flags.IntVarP(&s.maxTokens, "n-predict", "n", -1, "the most tokens to generate; -1 leaves it to the context")
	flags.Int64VarP(&s.seed, "seed", "s", -1, "the seed for sampling; -1 is random")
	flags.Float32Var(&c.Temperature, "temp", c.Temperature, "temperature; 0 is greedy. For this and the next 5, a model may have its own default")
	flags.IntVar(&c.TopK, "top-k", c.TopK, "keep this many tokens; 0 keeps all")
	flags.Float32Var(&c.TopP, "top-p", c.TopP, "keep the fewest tokens whose probabilities sum to this")
	flags.Float32Var(&c.MinP, "min-p", c.MinP, "keep tokens at least this share as likely as the best")
	flags.Float32Var(&c.RepeatPenalty, "repeat-penalty", c.RepeatPenalty, "divide the logits of recent tokens by this")
	flags.IntVar(&c.PenaltyLastN, "repeat-last-n", c.PenaltyLastN, "how many tokens are recent; -1 is all")
	flags.Float32Var(&c.FrequencyPenalty, "frequency-penalty", 0, "take this from a recent token's logit for each occurrence")
	flags.Float32Var(&c.PresencePenalty, "presence-penalty", 0, "take this once from a recent token's logit")
	flags.StringArrayVar(&s.biases, "logit-bias", nil, "`ID+BIAS` or ID-BIAS, such as 15043-inf; may be repeated")
	flags.StringArrayVar(&s.stops, "stop", nil, "end before this `text`; may be repeated")
	flags.BoolVar(&s.ignoreEnd, "ignore-eos", false, "never sample a token that ends the text")
	flags.BoolVar(&s.noSpeculation, "no-speculation", false, "don't guess tokens where the text repeats; only the speed changes")
	flags.IntVar(&s.logProbs, "logprobs", 0, "with --json, list the `N` likeliest tokens at each step")
	return s
}

func (s *samplingFlags) options() ([]godwit.GenerateOption, error) {
	c := &s.config
	c.LogitBias = map[int32]float32{}
	for _, bias := range s.biases {
		sign := max(0, strings.IndexAny(bias, "+-"))
		id, idErr := strconv.ParseInt(bias[:sign], 10, 32)
		amount, amountErr := strconv.ParseFloat(bias[sign:], 32)
		if idErr != nil || amountErr != nil {
			return nil, usagef("--logit-bias %q is not ID+BIAS or ID-BIAS", bias)
		}
		c.LogitBias[int32(id)] += float32(amount)
	}
	if err := c.Validate(); err != nil {
		return nil, usageError{err}
	}
	if s.maxTokens < -1 || s.seed < -1 || s.logProbs < 0 {
		return nil, usagef("-n and --seed must be at least -1, and --logprobs at least 0")
	}
	options := []godwit.GenerateOption{godwit.Stop(s.stops...), godwit.LogProbs(s.logProbs), godwit.LogitBias(c.LogitBias)}
	for _, o := range []struct {
		given  bool
		option godwit.GenerateOption
	}{
		{s.maxTokens >= 0, godwit.MaxTokens(s.maxTokens)},
		{s.seed >= 0, godwit.Seed(uint64(s.seed))},
		{s.ignoreEnd, godwit.IgnoreEnd()},
		{s.noSpeculation, godwit.NoSpeculation()},
		{s.flags.Changed("temp"), godwit.Temperature(c.Temperature)},
		{s.flags.Changed("top-k"), godwit.TopK(c.TopK)},
		{s.flags.Changed("top-p"), godwit.TopP(c.TopP)},
		{s.flags.Changed("min-p"), godwit.MinP(c.MinP)},
		{s.flags.Changed("repeat-penalty"), godwit.RepeatPenalty(c.RepeatPenalty)},
		{s.flags.Changed("repeat-last-n"), godwit.PenaltyWindow(c.PenaltyLastN)},
		{s.flags.Changed("frequency-penalty"), godwit.FrequencyPenalty(c.FrequencyPenalty)},
		{s.flags.Changed("presence-penalty"), godwit.PresencePenalty(c.PresencePenalty)},
	} {
		if o.given {
			options = append(options, o.option)
		}
	}
	return options, nil
}
