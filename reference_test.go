package godwit_test

import (
	"cmp"
	"math"
	"os"
	"slices"
	"testing"

	"github.com/godwit/godwit"
	"github.com/godwit/godwit/internal/kernel"
	"github.com/godwit/godwit/internal/testenv"
	"github.com/godwit/godwit/sampler"
)

type tinyReference struct {
	Prompt     string
	PromptIDs  []int32 `json:"prompt_ids"`
	Positions  []int
	Logits     [][]float64
	GreedyIDs  []int32 `json:"greedy_ids"`
	GreedyText string  `json:"greedy_text"`
}

// In Q8_0 a router may choose another expert, and a recurrent state gathers errors.
var roundedTolerances = map[string]float64{"tiny-qwen3moe": 2e-2, "tiny-qwen35": 2e-2}

func TestTinyModelsMatchTransformers(t *testing.T) {
	for _, set := range kernel.Supported() {
		for _, name := range testenv.TinyTextModels {
			t.Run(set.Name+"/"+name, func(t *testing.T) {
				t.Setenv("GODWIT_ISA", set.Name)
				want := readJSON[tinyReference](t, testenv.Testdata(t, name+".json"))
				model := openTiny(t, name, godwit.Unrounded())
				got := generate(t, model, want.Prompt, godwit.Temperature(0), godwit.MaxTokens(len(want.GreedyIDs)))
				if !slices.Equal(got.Prompt, want.PromptIDs) || !slices.Equal(got.Tokens, want.GreedyIDs) || got.Text != want.GreedyText {
					t.Errorf("got %v then %v, %q; want %v then %v, %q", got.Prompt, got.Tokens, got.Text, want.PromptIDs, want.GreedyIDs, want.GreedyText)
				}
				checkLogits(t, model, want, 1e-5) // the cache has 16 bits
				checkLogits(t, openTiny(t, name), want, cmp.Or(roundedTolerances[name], 5e-3))
			})
		}
	}
}

func checkLogits(t *testing.T, model *godwit.Model, want tinyReference, tolerance float64) {
	t.Helper()
	rows := allLogits(t, model, want.PromptIDs, 0)
	var wrong, total float64
	for i, position := range want.Positions {
		for id, got := range rows[position] {
			logit := want.Logits[i][id]
			wrong, total = wrong+(float64(got)-logit)*(float64(got)-logit), total+logit*logit
		}
	}
	if !(wrong/total <= tolerance) {
		t.Errorf("the normalized squared error is %.2g, over %g", wrong/total, tolerance)
	}
}

type realReference struct {
	Model string
	Cases []struct {
		Prompt       string
		Chat         bool
		PromptTokens []int32 `json:"prompt_tokens"`
		Tokens       []int32
		LogProbs     [][]godwit.LogProb
	}
}

func TestRealModelsMatchTransformers(t *testing.T) {
	for _, name := range []string{"gpt2", "smollm2-135m-instruct"} {
		t.Run(name, func(t *testing.T) {
			reference := readJSON[realReference](t, testenv.Shared(t, "reference/"+name+".json"))
			model := open(t, testenv.Checkpoint(t, reference.Model), godwit.Type("f16"))
			worst := 0.0
			for i, c := range reference.Cases {
				pieces := model.Generate(t.Context(), c.Prompt, godwit.MaxTokens(0))
				if c.Chat {
					pieces = model.Chat(t.Context(), []godwit.Message{{Role: "user", Content: c.Prompt}}, godwit.MaxTokens(0))
				}
				if got, err := godwit.Collect(pieces); err != nil || !slices.Equal(got.Prompt, c.PromptTokens) {
					t.Errorf("case %d: the prompt is %v, %v; want %v", i, got.Prompt, err, c.PromptTokens)
				}
				rows := allLogits(t, model, slices.Concat(c.PromptTokens, c.Tokens), len(c.PromptTokens)-1)
				for step, likeliest := range c.LogProbs {
					for _, want := range likeliest {
						got, err := sampler.LogProbOf(rows[step], want.ID)
						check(t, err)
						worst = max(worst, math.Abs(float64(got-want.LogProb)))
					}
				}
			}
			if t.Logf("the largest error in a log-probability is %.4f", worst); !(worst <= 0.05) {
				t.Error("that is over 0.05")
			}
		})
	}
}

// llama-perplexity gives these for the same files.
func TestScoreMatchesLlamaPerplexity(t *testing.T) {
	text, err := os.ReadFile(testenv.Shared(t, "text/wikitext-2-valid.txt"))
	check(t, err)
	checkpoint := testenv.Checkpoint(t, "HuggingFaceTB/SmolLM2-135M-Instruct")
	options := godwit.ScoreOptions{Chunks: 4, Base: open(t, checkpoint, godwit.Type("F16"))}
	exact, err := options.Base.Score(t.Context(), string(text), godwit.ScoreOptions{Chunks: 4})
	if check(t, err); !(math.Abs(exact.Perplexity/12.4182-1) < 0.001) {
		t.Errorf("got %+v at F16, want a perplexity of 12.4182", exact)
	}
	// Each program's rounding of activations moves Q8_0's perplexity at random, by about 0.3% on so few tokens.
	score, err := open(t, checkpoint).Score(t.Context(), string(text), options)
	check(t, err)
	const perplexity, divergence = 12.500200, 0.003692
	if score.Tokens != 4*255 || !(math.Abs(score.Perplexity/perplexity-1) < 0.01) || !(score.KLDivergence > divergence/2 && score.KLDivergence < divergence*1.02) {
		t.Errorf("got %+v, want a perplexity of %v and a divergence a little under %v", score, perplexity, divergence)
	}
}

func TestARealModelHasTheSameBitsAtAnyThreadsAndBatch(t *testing.T) {
	checkpoint := testenv.Checkpoint(t, "HuggingFaceTB/SmolLM2-135M-Instruct")
	tokens := make([]int32, 530)
	for i := range tokens {
		tokens[i] = int32(i * i % 49000)
	}
	var want [][]float32
	for _, c := range [][2]int{{1, 512}, {2, 1}, {3, 7}, {7, 512}} {
		model := open(t, checkpoint, godwit.Threads(c[0]), godwit.BatchSize(c[1]))
		for _, cache := range []string{"cold", "reused"} {
			got := allLogits(t, model, tokens, 505)
			if want == nil {
				want = got
			}
			if !slices.EqualFunc(got, want, slices.Equal) {
				t.Errorf("%d threads, batches of %d and a %s cache give other logits", c[0], c[1], cache)
			}
		}
	}
}
