package cli

import (
	"context"
	"errors"
	"fmt"
	"math/rand/v2"
	"slices"
	"sync"
	"time"

	"github.com/spf13/pflag"

	"github.com/godwit/godwit"
	"github.com/godwit/godwit/internal/limits"
)

var speedCommand = command{
	name: "bench speed", arguments: "MODEL",
	summary:  "Measure prompt and generation speed, sampling included",
	examples: []string{"godwit bench speed model.gguf -t 2", "godwit bench speed model.gguf -p 0 -n 64 -d 512 --streams 4 --json"},
	prepare:  prepareSpeed,
}

type speedBench struct {
	prompt, generate, depth, streams, repetitions int

	model *godwit.Model
	rng   *rand.Rand
	// firsts are unused first tokens, so that no prompt shares a prefix with an earlier one.
	firsts []int
	before godwit.DeviceUse // the latest timed run
}

func prepareSpeed(c *console, flags *pflag.FlagSet) action {
	b := &speedBench{rng: rand.New(rand.NewPCG(1, 1))}
	model := addModelFlags(c, flags)
	flags.IntVarP(&b.prompt, "n-prompt", "p", 512, "tokens in the prompt; 0 skips it")
	flags.IntVarP(&b.generate, "n-gen", "n", 128, "tokens to generate; 0 skips it")
	flags.IntVarP(&b.depth, "n-depth", "d", 0, "tokens already in the context")
	flags.IntVar(&b.streams, "streams", 1, "concurrent calls; the figures are their total")
	flags.IntVarP(&b.repetitions, "repetitions", "r", 5, "timed runs, after one to warm up; the figures are their median")
	limitsTime := flags.Duration("limits-time", 500*time.Millisecond, "how long to measure the CPU's limits afterwards; 0 skips it")
	asJSON := flags.Bool("json", false, "print one JSON object")
	return func(ctx context.Context, args []string) error {
		if _, err := model.takeName(args, 0); err != nil {
			return err
		}
		if min(b.prompt, b.generate, b.depth) < 0 || b.repetitions < 1 || b.streams < 1 || b.streams > maxStreams {
			return usagef("-p, -n and -d can't be negative, -r is at least 1, and --streams is from 1 to %d", maxStreams)
		}
		return model.use(ctx, func(m *godwit.Model) error {
			b.model = m
			result, err := b.run(ctx)
			if err != nil {
				return err
			}
			if m.DeviceUse().DeviceOps == 0 && *limitsTime > 0 {
				measured, err := limits.Measure(ctx, model.threads, *limitsTime)
				if err != nil {
					return err
				}
				result.Shares = b.shares(result, measured)
			}
			if *asJSON {
				return printJSON(c, result)
			}
			return c.printf("%s\nprompt      %5d tokens  %9.1f tokens/s\ngeneration  %5d tokens  %9.1f tokens/s\n%s%s%s",
				result.Device, b.prompt, result.PromptTPS, b.generate, result.GenerateTPS,
				result.Shares.line(), result.PerPrompt.line("a prompt"), result.PerToken.line("a generated token"))
		}, godwit.PrefixCache(0))
	}
}

const maxStreams = 1024

type speeds struct {
	Device      string  `json:"device"`
	PromptTPS   float64 `json:"prompt_tps"`
	GenerateTPS float64 `json:"generate_tps"`
	Shares      *shares `json:"shares,omitempty"` // on the CPU
	// On a GPU:
	PerPrompt *deviceWork `json:"per_prompt,omitempty"`
	PerToken  *deviceWork `json:"per_generated_token,omitempty"`
}

// shares are how near the rates come to the limits that bind them.
type shares struct {
	Int8   float64       `json:"prompt_of_int8_peak"`
	Memory float64       `json:"generate_of_bandwidth"`
	Limits limits.Limits `json:"limits"`
}

// shares counts 2 ops for each weight of the layers. The streams read the weights once, and each its own cache.
func (b *speedBench) shares(result speeds, l limits.Limits) *shares {
	const billion = 1e9
	work := b.model.Info().Work
	bytes := float64(work.WeightBytes)/float64(b.streams) + float64(work.CacheBytes)*(float64(b.depth)+float64(b.generate)/2)
	return &shares{2 * float64(work.LayerWeights) * result.PromptTPS / billion / l.Int8, bytes * result.GenerateTPS / billion / l.Memory, l}
}

func (s *shares) line() string {
	if s == nil {
		return ""
	}
	return fmt.Sprintf("the prompt reaches %.0f%% of the int8 peak (%.0f Gop/s), and generation %.0f%% of memory bandwidth (%.1f GB/s)\n",
		100*s.Int8, s.Limits.Int8, 100*s.Memory, s.Limits.Memory)
}

func (b *speedBench) run(ctx context.Context) (result speeds, err error) {
	info := b.model.Info()
	if longest := max(b.prompt, b.generate); longest >= info.ContextLength-b.depth {
		return result, fmt.Errorf("%d tokens at a depth of %d don't fit the context of %d", longest+1, b.depth, info.ContextLength)
	}
	result.Device = info.Device
	if result.PromptTPS, err = b.median(ctx, b.prompt, 1, b.prompt); err != nil {
		return result, err
	}
	result.PerPrompt = workBetween(b.before, b.model.DeviceUse(), min(b.prompt, 1)*b.streams)
	result.GenerateTPS, err = b.median(ctx, 1, b.generate, b.generate)
	result.PerToken = workBetween(b.before, b.model.DeviceUse(), b.generate*b.streams)
	return result, err
}

// median times calls that each pass counted tokens through the model, and returns tokens per second.
func (b *speedBench) median(ctx context.Context, prompt, generate, counted int) (float64, error) {
	if counted == 0 {
		return 0, nil
	}
	contexts := b.extend(make([][]int32, b.streams), b.depth)
	var rates []float64
	for range 1 + b.repetitions {
		if b.depth > 0 {
			if _, err := b.time(ctx, contexts, 1); err != nil {
				return 0, err
			}
		}
		elapsed, err := b.time(ctx, b.extend(contexts, prompt), generate)
		if err != nil {
			return 0, err
		}
		rates = append(rates, perSecond(counted*b.streams, elapsed))
	}
	rates = slices.Sorted(slices.Values(rates[1:]))
	return (rates[(len(rates)-1)/2] + rates[len(rates)/2]) / 2, nil
}

// extend returns each prompt with fresh random tokens after it.
func (b *speedBench) extend(prompts [][]int32, tokens int) (longer [][]int32) {
	vocabulary := b.model.Info().Vocabulary
	for _, prompt := range prompts {
		prompt = slices.Clone(prompt)
		if len(b.firsts) == 0 {
			b.firsts = b.rng.Perm(vocabulary)
		}
		for i := range tokens {
			prompt = append(prompt, int32((b.firsts[0]+i*b.rng.IntN(vocabulary))%vocabulary))
		}
		b.firsts, longer = b.firsts[1:], append(longer, prompt)
	}
	return longer
}

func (b *speedBench) time(ctx context.Context, prompts [][]int32, generate int) (time.Duration, error) {
	b.before = b.model.DeviceUse()
	errs, start := make([]error, len(prompts)), time.Now()
	var calls sync.WaitGroup
	for i, prompt := range prompts {
		calls.Go(func() {
			_, errs[i] = godwit.Collect(b.model.GenerateTokens(ctx, prompt, godwit.MaxTokens(generate), godwit.IgnoreEnd(), godwit.Seed(1), godwit.NoSpeculation()))
		})
	}
	calls.Wait()
	return time.Since(start), errors.Join(errs...)
}
