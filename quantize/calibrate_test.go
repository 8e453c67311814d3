package quantize_test

import (
	"bytes"
	"context"
	"errors"
	"math"
	"path/filepath"
	"slices"
	"testing"

	"github.com/godwit/godwit"
	"github.com/godwit/godwit/internal/testenv"
	"github.com/godwit/godwit/quantize"
)

func calibrated(tokens int, text string) quantize.Options {
	return quantize.Options{Calibrate: &quantize.Calibration{Tokens: tokens, Text: text}}
}

// divergenceOf measures files as a user would, apart from the calibration's own measurement.
func divergenceOf(t *testing.T, path, source, text string) float64 {
	t.Helper()
	open := func(path string) *godwit.Model {
		model, err := godwit.Open(t.Context(), path)
		must(t, err)
		t.Cleanup(func() { must(t, model.Close()) })
		return model
	}
	score, err := open(path).Score(t.Context(), text, godwit.ScoreOptions{ChunkTokens: 256, Chunks: 6, Base: open(source)})
	must(t, err)
	return score.KLDivergence
}

func wikitext(t *testing.T) string {
	return string(readFile(t, testenv.Shared(t, "text/wikitext-2-valid.txt")))
}

// These have a tied and a separate head, biases, and a matrix whose rows fit no block.
func TestCalibrationLowersTheDivergence(t *testing.T) {
	text := wikitext(t)
	for _, name := range []string{"tiny-gpt2", "tiny-llama", "tiny-llama3", "tiny-yarn"} {
		model := testenv.Testdata(t, name)
		source, _ := quantized(t, model, "F32", quantize.Options{})
		plain, _ := quantized(t, model, "Q4_0", quantize.Options{Pure: true})
		limit := 0.9 * divergenceOf(t, plain, source, text[:10000])
		for kind, options := range map[string]quantize.Options{"its own": calibrated(8192, ""), "a given": calibrated(8192, text[10000:])} {
			options.Pure = true
			out, report := quantized(t, model, "Q4_0", options)
			got := divergenceOf(t, out, source, text[:10000])
			if !(got < limit) {
				t.Errorf("%s on %s text: the divergence is %g, want under %g", name, kind, got, limit)
			}
			if d := report.Divergence; d.Tokens < 1024 || kind == "a given" && !(math.Abs(d.KL/got-1) < 0.3) {
				t.Errorf("%s on %s text: it reports %+v, and the divergence is %g", name, kind, d, got)
			}
			if left := namesIn(t, filepath.Dir(out)); len(left) != 1 || int64(len(readFile(t, out))) != report.Size {
				t.Errorf("%s: it left %v, and reports %d bytes", name, left, report.Size)
			}
		}
	}
}

func TestCalibratedRealModel(t *testing.T) {
	if testing.Short() {
		t.Skip("it calibrates a real model")
	}
	model, text := testenv.Checkpoint(t, "HuggingFaceTB/SmolLM2-135M-Instruct"), wikitext(t)[:20000]
	source, _ := quantized(t, model, "BF16", quantize.Options{})
	out, _ := quantized(t, model, "Q4_0", calibrated(2048, ""))
	// Even a twelfth of the usual text must beat llama-quantize with an imatrix, which gives 0.13.
	if got := divergenceOf(t, out, source, text); !(got < 0.13) {
		t.Errorf("the divergence is %g", got)
	} else {
		t.Log(got)
	}
}

func TestCalibrationRepeatsAtAnyThreadCount(t *testing.T) {
	var files [][]byte
	for _, threads := range []int{1, 3} {
		options := calibrated(1100, "")
		options.Threads = threads
		out, _ := quantized(t, testenv.Testdata(t, "tiny-llama"), "Q5_K_M", options)
		files = append(files, readFile(t, out))
	}
	if !bytes.Equal(files[0], files[1]) {
		t.Error("the files differ")
	}
}

func TestCalibrationRefusals(t *testing.T) {
	model := testenv.Testdata(t, "tiny-llama")
	_ = wantRefusal(t, model, "Q4_0", calibrated(0, "Too short."), "needs at least 1024")
	_ = wantRefusal(t, model, "Q4_0", calibrated(-1, ""), "can't calibrate on -1 tokens")
	_ = wantRefusal(t, model, "F16", calibrated(0, ""), "nothing to calibrate")
	_ = wantRefusal(t, testenv.Testdata(t, "tiny-whisper"), "Q4_0", calibrated(0, ""), "calibration runs the model")
	unknown := smallModel
	unknown.architecture = "mamba"
	_ = wantRefusal(t, unknown.write(t), "Q4_0", calibrated(0, ""), `"mamba" is not supported`)
}

func TestCancellingCalibrationInEveryStage(t *testing.T) {
	model, options := testenv.Testdata(t, "tiny-llama"), calibrated(1024, "")
	var reports []quantize.Progress
	options.Force, options.Progress = true, func(p quantize.Progress) { reports = append(reports, p) }
	quantized(t, model, "Q4_0", options)
	stages := map[string]bool{}
	for i, p := range reports {
		isLast := i+1 == len(reports) || reports[i+1].Stage != p.Stage
		if stages[p.Stage] = true; isLast && p.Done != p.Total {
			t.Errorf("a stage ends with %+v", p)
		}
		if i > 0 && reports[i-1].Stage == p.Stage && !slices.Contains([]string{"fit head", "calibrate"}, p.Stage) {
			continue
		}
		ctx, cancel := context.WithCancel(t.Context())
		calls := 0
		options.Progress = func(quantize.Progress) {
			if calls++; calls > i {
				cancel()
			}
		}
		out, checkUntouched := oldOutput(t, "out.gguf")
		if _, err := quantize.File(ctx, model, out, "Q4_0", options); !errors.Is(err, context.Canceled) {
			t.Errorf("cancelling at %+v gave %v", p, err)
		}
		cancel()
		checkUntouched()
	}
	if len(stages) != 5 {
		t.Errorf("the stages are %v", stages)
	}
}
