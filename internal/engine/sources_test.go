package engine

import (
	"bytes"
	"encoding/json"
	"io"
	"math"
	"os"
	"testing"

	"github.com/godwit/godwit/compute"
	"github.com/godwit/godwit/gguf"
	"github.com/godwit/godwit/internal/audio"
	"github.com/godwit/godwit/internal/convert"
	"github.com/godwit/godwit/internal/testenv"
	"github.com/godwit/godwit/models/whisper"
)

// checkEncoderRows compares the encoder's output with the rows recorded in a JSON file.
func checkEncoderRows(t *testing.T, file *gguf.File, features []float32, reference string, tolerance float64) {
	var want struct {
		Rows map[int][]float64 `json:"encoder_rows"`
	}
	data, err := os.ReadFile(reference)
	check(t, err)
	check(t, json.Unmarshal(data, &want))
	r := newTestRunner(t, file, 0)
	check(t, r.Encode(t.Context(), &Source{}, features))
	var wrong, total float64
	for position, row := range want.Rows {
		got := make([]float32, len(row))
		check(t, r.sources.encoder.Read(r.sources.encoded, 4*position*r.spec.Width, compute.Bytes(got)))
		for i, v := range row {
			wrong, total = wrong+math.Pow(float64(got[i])-v, 2), total+v*v
		}
	}
	if t.Logf("the normalized squared error is %.2g", wrong/total); !(wrong/total <= tolerance) {
		t.Errorf("that is over %g", tolerance)
	}
}

func TestTinyEncoderMatchesOpenAI(t *testing.T) {
	checkEncoderRows(t, tinyModel(t, "tiny-whisper", convert.F32), testenv.WhisperFeatures(), testenv.Testdata(t, "tiny-whisper.json"), 1e-4)
}

func TestRealEncodersMatchTransformers(t *testing.T) {
	clip, err := os.ReadFile(testenv.Shared(t, "audio/jfk.wav"))
	check(t, err)
	reader, err := audio.Open(t.Context(), bytes.NewReader(clip), false)
	check(t, err)
	defer reader.Close()
	var samples []float32
	for run, err := reader.Next(); err != io.EOF; run, err = reader.Next() {
		check(t, err)
		samples = append(samples, run[0]...)
	}
	mel, err := whisper.NewMel(80, nil)
	check(t, err)
	features := make([]float32, whisper.MelFrames*80)
	mel.Window(features, samples, 0)

	for _, name := range []string{"whisper-tiny", "whisper-base"} {
		t.Run(name, func(t *testing.T) {
			var data bytes.Buffer
			check(t, convert.Checkpoint(t.Context(), testenv.Checkpoint(t, "openai/"+name), convert.F16, &data, nil))
			file, err := gguf.FromBytes(data.Bytes())
			check(t, err)
			checkEncoderRows(t, file, features, testenv.Shared(t, "reference/"+name+".json"), 1e-4)
		})
	}
}
