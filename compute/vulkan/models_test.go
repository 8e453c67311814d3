//go:build cgo && (!darwin || vulkan)

package vulkan

import (
	"encoding/json"
	"math"
	"os"
	"slices"
	"testing"

	"github.com/godwit/godwit"
	"github.com/godwit/godwit/internal/testenv"
)

// openModel opens a tiny model. On Vulkan, the test fails if any op is left to the CPU or the validation layer speaks.
func openModel(t *testing.T, name, device string) *godwit.Model {
	testDevice(t)
	model := must(godwit.Open(t.Context(), testenv.Testdata(t, name), godwit.Unrounded(), godwit.Device(device)))
	t.Cleanup(func() {
		use := model.DeviceUse()
		if noError(t, model.Close()); device != "cpu" && (use.CPUOps != 0 || use.Dispatches == 0) {
			t.Errorf("the device did %+v", use)
		}
		if text := complaints(); text != "" {
			t.Errorf("validation: %.3000s", text)
		}
	})
	return model
}

func TestTinyModelsMatchTransformers(t *testing.T) {
	for _, name := range testenv.TinyTextModels {
		t.Run(name, func(t *testing.T) {
			var want struct {
				Prompt    string
				PromptIDs []int32 `json:"prompt_ids"`
				GreedyIDs []int32 `json:"greedy_ids"`
				Positions []int
				Logits    [][]float32
			}
			noError(t, json.Unmarshal(must(os.ReadFile(testenv.Testdata(t, name+".json"))), &want))
			model := openModel(t, name, "vulkan")
			got := must(godwit.Collect(model.Generate(t.Context(), want.Prompt, godwit.Temperature(0), godwit.MaxTokens(len(want.GreedyIDs)))))
			if !slices.Equal(got.Tokens, want.GreedyIDs) {
				t.Errorf("got %v, want %v", got.Tokens, want.GreedyIDs)
			}
			var rows [][]float32
			for row, err := range model.Logits(t.Context(), want.PromptIDs, 0) {
				rows = append(rows, must(row, err))
			}
			for i, position := range want.Positions {
				wantClose(t, rows[position], want.Logits[i], 2e-5) // the cache is F16
			}
		})
	}
}

func TestTinyBERTGivesTheCPUsVectors(t *testing.T) {
	texts := []string{"A godwit flies from Alaska.", "", "The tide goes out, and birds walk over the mud."}
	want := must(openModel(t, "tiny-bert", "cpu").Embed(t.Context(), texts))
	for i, got := range must(openModel(t, "tiny-bert", "vulkan").Embed(t.Context(), texts)) {
		wantClose(t, got.Vector, want[i].Vector, 1e-6)
	}
}

func TestTinyWhisperGivesTheCPUsWords(t *testing.T) {
	chirp := make([]float32, 16000)
	for i := range chirp {
		chirp[i] = float32(math.Sin(float64(i*i) / 5e4))
	}
	transcribe := func(device string) string {
		return must(openModel(t, "tiny-whisper", device).TranscribeSamples(t.Context(), chirp, 16000, godwit.WordTimes(), godwit.BeamSize(2), godwit.NoFallback())).Text
	}
	if got, want := transcribe("vulkan"), transcribe("cpu"); got != want || want == "" {
		t.Errorf("got %q, want %q", got, want)
	}
}

func TestAutoNeverPicksASoftwareDriver(t *testing.T) {
	testDevice(t)
	list := must(godwit.Devices())
	for _, d := range list.Devices[1:] {
		if d.Memory <= 0 || d.Kind == "software" && list.Auto == d.ID {
			t.Errorf("got %+v", list)
		}
	}
	if len(list.Devices) < 2 || (list.Auto == "cpu") != (list.Reason != "") {
		t.Errorf("got %+v", list)
	}
	_, err := New(len(list.Devices))
	wantError(t, err, "there is no Vulkan device")
}
