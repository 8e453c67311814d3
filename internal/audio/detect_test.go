package audio

import (
	"fmt"
	"math"
	"math/rand/v2"
	"slices"
	"testing"
)

// noise has a power of 1. A memory of 0 makes it white, and one near 1 a rumble.
func noise(rng *rand.Rand, seconds, memory float64) []float32 {
	last := 0.0
	return synthesize(seconds, SampleRate, func(float64) float64 {
		last = memory*last + math.Sqrt(1-memory*memory)*rng.NormFloat64()
		return last
	})
}

func scaled(samples []float32, decibels float64) []float32 {
	out, gain := make([]float32, len(samples)), float32(math.Pow(10, decibels/20))
	for i, x := range samples {
		out[i] = x * gain
	}
	return out
}

// overlay adds sound to a copy of base, from a sample on.
func overlay(base, sound []float32, at int) []float32 {
	out := slices.Clone(base)
	for i, x := range sound {
		out[at+i] += x
	}
	return out
}

// ring switches tones on and off for the given seconds in turn.
func ring(hertz []float64, cadence ...float64) func(t float64) float64 {
	period := 0.0
	for _, seconds := range cadence {
		period += seconds
	}
	return func(t float64) (sum float64) {
		phase, on := math.Mod(t, period), true
		for i := 0; i < len(cadence) && phase >= cadence[i]; i++ {
			phase, on = phase-cadence[i], !on
		}
		for i := 0; on && i < len(hertz); i++ {
			sum += 0.2 * sine(hertz[i])(t)
		}
		return sum
	}
}

var tones = map[string]func(t float64) float64{
	"American ring":  ring([]float64{440, 480}, 2, 4),
	"British ring":   ring([]float64{400, 450}, 0.4, 0.2, 0.4, 2),
	"European ring":  ring([]float64{425}, 1, 4),
	"Japanese ring":  ring([]float64{384, 400, 400, 416}, 1, 2),
	"Australian":     ring([]float64{400, 425, 450}, 0.4, 0.2, 0.4, 2),
	"busy":           ring([]float64{480, 620}, 0.5, 0.5),
	"reorder":        ring([]float64{480, 620}, 0.25, 0.25),
	"dial tone":      ring([]float64{350, 440}, 1, 0),
	"voicemail beep": ring([]float64{1000}, 0.5, 7),
	"mains hum":      ring([]float64{50, 150, 250, 350}, 1, 0),
}

func TestTonesAreNotSpeech(t *testing.T) {
	hiss := noise(rand.New(rand.NewPCG(1, 2)), 60, 0)
	for name, wave := range tones {
		clean := synthesize(60, SampleRate, wave)
		for variant, samples := range map[string][]float32{
			"clean": clean, "faint": scaled(clean, -40), "in faint noise": overlay(clean, scaled(hiss, -60), 0), "in noise": overlay(clean, scaled(hiss, -35), 0),
		} {
			if spans := FindSpeech(samples); len(spans) > 0 {
				t.Errorf("%s, %s: %d spans, the first %v", name, variant, len(spans), spans[0])
			}
		}
		for cut := 0; cut < 3*SampleRate; cut += SampleRate / 7 {
			if spans := FindSpeech(clean[cut:][:6*SampleRate]); len(spans) > 0 {
				t.Errorf("%s, from sample %d: found %v", name, cut, spans)
			}
		}
	}
}

func TestCodedRingingIsNotSpeech(t *testing.T) {
	var rings []float32
	for _, name := range []string{"American ring", "British ring", "European ring"} {
		rings = append(rings, synthesize(12, SampleRate, tones[name])...)
	}
	source := writeFile(t, "ring.wav", floatWAV(rings, SampleRate, 1))
	for name, options := range map[string]string{
		"mulaw.wav": "-ar 8000 -c:a pcm_mulaw", "alaw.wav": "-ar 8000 -c:a pcm_alaw", "u8.wav": "-c:a pcm_u8",
		"a.mp3": "-b:a 32k", "a.opus": "-b:a 16k", "a.m4a": "",
	} {
		if spans := FindSpeech(mustRead(t, readFile(t, runFFmpeg(t, source, "-i INPUT "+options, name)), false)[0]); len(spans) > 0 {
			t.Errorf("%s: %d spans, the first %v", name, len(spans), spans[0])
		}
	}
}

func TestSilenceAndNoiseAreNotSpeech(t *testing.T) {
	rng := rand.New(rand.NewPCG(1, 2))
	silence := make([]float32, 60*SampleRate)
	for name, samples := range map[string][]float32{
		"nothing":       nil,
		"one sample":    {0},
		"silence":       silence,
		"offset":        synthesize(60, SampleRate, func(float64) float64 { return 0.1 }),
		"dither":        scaled(noise(rng, 60, 0), -96),
		"faint hiss":    scaled(noise(rng, 60, 0), -60),
		"loud hiss":     scaled(noise(rng, 60, 0), -15),
		"rumble":        scaled(noise(rng, 60, 0.95), -40),
		"a fan":         overlay(silence, scaled(noise(rng, 20, 0.8), -40), 9*SampleRate),
		"a line clicks": overlay(silence, []float32{1, -1, 0.5}, 9*SampleRate),
	} {
		if spans := FindSpeech(samples); len(spans) > 0 {
			t.Errorf("%s: %d spans, the first %v", name, len(spans), spans[0])
		}
	}
}

// checkCovers wants every loud frame of the clean speech, which was put at a sample, within a span.
func checkCovers(t *testing.T, what string, spans []Span, clean []float32, at int, share float64) {
	t.Helper()
	loud, covered, mean := 0, 0, power(clean)
	for i := 0; i+160 <= len(clean); i += 160 {
		if power(clean[i:i+160]) > mean/4 {
			if loud++; slices.ContainsFunc(spans, func(s Span) bool { return s.Start <= at+i && at+i < s.End }) {
				covered++
			}
		}
	}
	if float64(covered) < share*float64(loud) {
		t.Errorf("%s: %d of %d loud frames are in %v", what, covered, loud, spans)
	}
}

func TestSpeechIsKeptAtAnyLevel(t *testing.T) {
	clean := speech(t)
	for decibels := 10.0; decibels >= -60; decibels -= 10 {
		samples := scaled(clean, decibels)
		for i, x := range samples {
			samples[i] = float32(min(max(math.Round(float64(x)*32768), -32768), 32767) / 32768)
		}
		checkCovers(t, fmt.Sprint(decibels, " dB"), FindSpeech(samples), clean, 0, 0.99)
	}
}

func TestSpeechIsKeptInNoiseAndOverTones(t *testing.T) {
	clean, rng := speech(t), rand.New(rand.NewPCG(1, 2))
	loudness := 10 * math.Log10(power(clean))
	backgrounds := map[string][]float32{"hiss": scaled(noise(rng, 20, 0), loudness), "rumble": scaled(noise(rng, 20, 0.95), loudness)}
	for name, wave := range tones {
		backgrounds[name] = synthesize(20, SampleRate, wave)
	}
	for name, background := range backgrounds {
		checkCovers(t, name, FindSpeech(overlay(background, clean, 4*SampleRate)), clean, 4*SampleRate, 0.95)
	}
}

func TestHalfASecondOfSpeechIsKept(t *testing.T) {
	clean := speech(t)
	hiss := scaled(noise(rand.New(rand.NewPCG(1, 2)), 6, 0), -60)
	for from := 0; from+SampleRate/2 <= len(clean); from += SampleRate / 10 {
		word := clean[from:][:SampleRate/2]
		if power(word) < power(clean)/4 {
			continue
		}
		for name, samples := range map[string][]float32{"alone": word, "in a pause": overlay(hiss, scaled(word, -20), 3*SampleRate)} {
			if len(FindSpeech(samples)) == 0 {
				t.Errorf("half a second from sample %d, %s, is lost", from, name)
			}
		}
	}
}

func TestFirstSpanStartsWithTheSpeech(t *testing.T) {
	const firstWord = 0.32 // seconds into the recording
	spans := FindSpeech(slices.Concat(synthesize(36, SampleRate, tones["American ring"]), speech(t)))
	if len(spans) == 0 {
		t.Fatal("no speech")
	}
	if start := float64(spans[0].Start)/SampleRate - 36; start < firstWord-0.35 || start > firstWord {
		t.Errorf("speech starts %.2f s after the ringing, want about %.2f", start, firstWord)
	}
	for i, span := range spans {
		if span.Start >= span.End || span.End > 47*SampleRate || i > 0 && span.Start < spans[i-1].End {
			t.Errorf("spans are out of order: %v", spans)
		}
	}
}

func BenchmarkFindSpeech(b *testing.B) {
	window := slices.Repeat(speech(b), 3)[:30*SampleRate]
	for b.Loop() {
		FindSpeech(window)
	}
}
