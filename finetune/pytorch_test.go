package finetune

import (
	"encoding/json"
	"math"
	"strings"
	"testing"

	"github.com/godwit/godwit"
	"github.com/godwit/godwit/compute"
	"github.com/godwit/godwit/compute/cpu"
	"github.com/godwit/godwit/gguf"
	"github.com/godwit/godwit/internal/testenv"
	"github.com/godwit/godwit/models"
)

// recordedOptions are those of testdata/record.py.
func recordedOptions(rate float64) Options {
	return Options{Steps: 20, Batch: 2, Context: 64, InOrder: true, Validation: new(0.0), LearningRate: rate, WeightDecay: 0.1}
}

func wantCurve(t *testing.T, name string, got []float64, tolerance float64) {
	t.Helper()
	var curves map[string][]float64
	check(t, json.Unmarshal(readFile(t, "testdata/curves.json"), &curves))
	worst := 0.0
	for i, want := range curves[name] {
		worst = max(worst, math.Abs(got[i]/want-1))
	}
	if t.Logf("the largest difference is %.2g", worst); !(worst <= tolerance) || len(curves[name]) != len(got) {
		t.Errorf("got %.5f, want %v", got, curves[name])
	}
}

func trainFully(t *testing.T, model string, examples []Example, rate float64) (out string, losses []float64) {
	options, out := recordedOptions(rate), newOutput(t)
	options.Full, options.Fetch = true, []godwit.OpenOption{godwit.CacheDir(t.TempDir())}
	options.OnStep = func(s Step) { losses = append(losses, s.Loss) }
	_, err := Train(t.Context(), model, out, examples, options)
	check(t, err)
	return out, losses
}

var tinyModels = []string{"tiny-gpt2", "tiny-llama", "tiny-yarn"}

func TestFullTrainingFollowsPyTorch(t *testing.T) {
	for _, name := range tinyModels {
		t.Run(name, func(t *testing.T) {
			out, losses := trainFully(t, testenv.Testdata(t, name), fable(), 2e-3)
			wantCurve(t, name, losses, 1e-3)
			model, err := godwit.Open(t.Context(), out)
			check(t, err)
			score, err := model.Score(t.Context(), fable()[0].Text, godwit.ScoreOptions{ChunkTokens: 64})
			check(t, model.Close())
			if check(t, err); !(math.Log(score.Perplexity) < 1.2*losses[19]) {
				t.Errorf("the file has a loss of %g, and training ended at %g", math.Log(score.Perplexity), losses[19])
			}
		})
	}
}

func TestFullTrainingOfGPT2FollowsPyTorch(t *testing.T) {
	if testing.Short() {
		t.Skip("it trains a real model")
	}
	text := readFile(t, testenv.Shared(t, "text/wikitext-2-valid.txt"))[:20000]
	_, losses := trainFully(t, testenv.Checkpoint(t, "openai-community/gpt2"), []Example{{Text: string(text)}}, 5e-5)
	wantCurve(t, "gpt2", losses, 1e-3)
}

func TestAdaptersFollowPEFT(t *testing.T) {
	for _, name := range tinyModels {
		for fileType, tolerance := range map[string]float64{"F32": 1e-3, "Q8_0": 0.05} {
			t.Run(name+"/"+fileType, func(t *testing.T) {
				trainer := trainerFromRecordedStart(t, tiny(t, name, fileType))
				var losses []float64
				for done := range trainer.Steps {
					step, err := trainer.timedStep(t.Context(), done)
					check(t, err)
					losses = append(losses, step.Loss)
				}
				wantCurve(t, name+" adapter", losses, tolerance)
			})
		}
	}
}

func trainerFromRecordedStart(t *testing.T, path string) *trainer {
	options, err := recordedOptions(5e-3).withDefaults()
	check(t, err)
	j := &job{Options: options}
	j.file, err = gguf.Open(path)
	check(t, err)
	backend, err := cpu.New(0)
	check(t, err)
	t.Cleanup(func() {
		check(t, backend.Close())
		check(t, j.file.Close())
	})
	network, err := models.Load(t.Context(), j.file, backend)
	check(t, err)
	check(t, j.prepareData(t.Context(), network.Spec(), fable()))
	trainer, err := j.newTrainer(t.Context(), backend, network)
	check(t, err)
	for _, p := range trainer.parameters {
		values := make([]float32, p.Bytes()/4)
		for i := 0; i < len(values) && strings.HasSuffix(p.Name, models.AdapterSuffixA); i++ {
			values[i] = float32(math.Sin(float64(i*i)) / 8)
		}
		check(t, p.Buffer.Write(0, compute.Bytes(values)))
	}
	return trainer
}
