package whisper

import (
	"encoding/binary"
	"encoding/json"
	"fmt"
	"math"
	"os"
	"slices"
	"testing"

	"github.com/godwit/godwit/internal/testenv"
)

// sharedValues reads count little-endian values from an offset of a shared file.
func sharedValues[T int16 | float32](t testing.TB, name string, offset, count int) []T {
	t.Helper()
	values := make([]T, count)
	file, err := os.ReadFile(testenv.Shared(t, name))
	if err == nil {
		_, err = binary.Decode(file[offset:], binary.LittleEndian, values)
	}
	if err != nil {
		t.Fatal(err)
	}
	return values
}

func melSamples(t testing.TB) (samples []float32) {
	for _, x := range sharedValues[int16](t, "audio/jfk.wav", 78, 176_000) {
		samples = append(samples, float32(x)/32768)
	}
	return samples
}

func melWindow(t testing.TB, bands int, samples []float32, start int) []float32 {
	t.Helper()
	mel, err := NewMel(bands, nil)
	if err != nil {
		t.Fatal(err)
	}
	window := make([]float32, MelFrames*bands)
	mel.Window(window, samples, start)
	return window
}

func checkMelClose(t *testing.T, what string, got, want []float32, tolerance float64) {
	t.Helper()
	var difference, size float64
	for i, w := range want {
		difference += math.Pow(float64(got[i]-w), 2)
		size += math.Pow(float64(w), 2)
	}
	if !(difference/size <= tolerance) {
		t.Errorf("%s: the normalized squared error is %.2g, over %g", what, difference/size, tolerance)
	}
}

func TestMelMatchesTransformers(t *testing.T) {
	for path, bands := range map[string]int{
		testenv.Shared(t, "reference/whisper-tiny.json"): 80,
		testenv.Shared(t, "reference/whisper-base.json"): 80,
		testenv.Testdata(t, "whisper-mel-128.json"):      128,
	} {
		var reference struct {
			Frames map[int][]float32 `json:"mel_frames"`
		}
		text, err := os.ReadFile(path)
		if err == nil {
			err = json.Unmarshal(text, &reference)
		}
		if err != nil || len(reference.Frames) == 0 {
			t.Fatalf("%s has no frames: %v", path, err)
		}
		window := melWindow(t, bands, melSamples(t), 0)
		for frame, want := range reference.Frames {
			checkMelClose(t, fmt.Sprintf("frame %d of %d bands", frame, bands), window[frame*bands:], want, 1e-8)
		}
	}
}

func TestMelFiltersAreThoseOfABinFile(t *testing.T) {
	checkMelClose(t, "the filters", slaneyFilters(80), sharedValues[float32](t, "audio/whisper-tiny-no-weights.bin", 56, 80*201), 1e-12)
}

func TestMelWindowDependsOnItsOwnSamplesAlone(t *testing.T) {
	const start = 1234 * MelHop
	samples := slices.Repeat(melSamples(t), 5)
	own := slices.Clone(samples[start-MelMargin : start+(MelFrames-1)*MelHop+MelMargin])
	samples[100], samples[len(samples)-100] = 1000, 1000 // these would raise a clamp over the whole file
	if !slices.Equal(melWindow(t, 80, samples, start), melWindow(t, 80, own, MelMargin)) {
		t.Error("a window of a long recording differs from the same samples alone")
	}
}

func TestMelOfSilence(t *testing.T) {
	checkMelClose(t, "silence", melWindow(t, 80, nil, 0), slices.Repeat([]float32{-1.5}, MelFrames*80), 1e-12)
}

func TestMelRefusesBadFilters(t *testing.T) {
	for bands, filters := range map[int][]float32{64: nil, 80: make([]float32, 80*200), 128: slices.Repeat([]float32{float32(math.NaN())}, 128*201)} {
		if _, err := NewMel(bands, filters); err == nil {
			t.Errorf("%d bands with %d weights were accepted", bands, len(filters))
		}
	}
}

func BenchmarkMel(b *testing.B) {
	samples := slices.Repeat(melSamples(b), 3)
	for _, c := range []struct{ bands, seconds int }{{80, 11}, {80, 30}, {128, 30}} {
		b.Run(fmt.Sprintf("%d bands, %d s", c.bands, c.seconds), func(b *testing.B) {
			mel, _ := NewMel(c.bands, nil)
			window := make([]float32, MelFrames*c.bands)
			for b.Loop() {
				mel.Window(window, samples[:c.seconds*16000], 0)
			}
		})
	}
}
