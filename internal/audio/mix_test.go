package audio

import (
	"math/rand/v2"
	"slices"
	"testing"
)

func interleave(channels ...[]float32) (samples []float32) {
	for i := range channels[0] {
		for _, channel := range channels {
			samples = append(samples, channel[i])
		}
	}
	return samples
}

func TestMixKeepsSpeech(t *testing.T) {
	voice := speech(t)
	silence, inverse, other := make([]float32, len(voice)), make([]float32, len(voice)), slices.Clone(voice)
	for i, x := range voice {
		inverse[i] = -x
	}
	slices.Reverse(other)
	rng := rand.New(rand.NewPCG(1, 2))
	hissing := func(x []float32) []float32 { return overlay(x, scaled(noise(rng, 11, 0), -60), 0) }
	const half, third = -6.0206, -9.5424
	rewired := slices.Concat(voice[:40000], inverse[40000:]) // in a pause
	for name, c := range map[string]struct {
		channels [][]float32
		want     []float32
		decibels float64
	}{
		"both sides":        {[][]float32{voice, voice}, voice, exact},
		"left alone":        {[][]float32{voice, silence}, scaled(voice, half), 80},
		"right alone":       {[][]float32{hissing(silence), voice}, scaled(voice, half), 40},
		"two speakers":      {[][]float32{voice, other}, scaled(overlay(voice, other, 0), half), 80},
		"opposite phase":    {[][]float32{voice, inverse}, voice, exact},
		"opposite, hissing": {[][]float32{hissing(voice), hissing(inverse)}, voice, 40},
		"opposite of six":   {[][]float32{silence, silence, voice, silence, inverse, silence}, scaled(voice, third), 80},
		"turning opposite":  {[][]float32{voice, rewired}, voice, 25},
	} {
		got := convertSamples(t, interleave(c.channels...), SampleRate, len(c.channels))
		if db := agreement(got, c.want); !(db >= c.decibels) {
			t.Errorf("%s: agrees to %.1f dB, want %.0f", name, db, c.decibels)
		}
	}
}

func TestSplitKeepsSidesApart(t *testing.T) {
	left, right := synthesize(1, SampleRate, sine(300)), synthesize(1, SampleRate, sine(500))
	got, err := drain(FromSamples(t.Context(), interleave(left, right), SampleRate, 2, true))
	if err != nil {
		t.Fatal(err)
	}
	checkTracks(t, got, [][]float32{left, right}, exact, 0)
}
