package testenv

import (
	"encoding/binary"
	"math"
)

// WhisperFeatures returns the mel frames, [3000, 128], for which testdata/tiny-whisper.json was recorded.
func WhisperFeatures() []float32 {
	const frames, bands = 3000, 128
	features := make([]float32, frames*bands)
	for i := range features {
		frame, band := i/bands, i%bands
		features[i] = float32(math.Sin(float64(frame*(band+1))/997 + float64(band*band)))
	}
	return features
}

// Babble returns 16 kHz samples that rise and fall as syllables do, with a wandering pitch.
func Babble(seconds float64) []float32 {
	samples := make([]float32, int(seconds*16000))
	for i := range samples {
		t := float64(i) / 16000
		phase := 2 * math.Pi * (150*t + 4*math.Sin(1.3*t))
		loudness := max(0, math.Sin(2*math.Pi*3*t))
		samples[i] = float32(0.2 * loudness * math.Sin(phase+3*math.Sin(2*phase)))
	}
	return samples
}

// WAV returns a 16 kHz file of 32-bit floats, as long as its first channel. Shorter ones end in silence.
func WAV(channels ...[]float32) []byte {
	frames, count := len(channels[0]), uint32(len(channels))
	words := func(file []byte, values ...uint32) []byte {
		for _, v := range values {
			file = binary.LittleEndian.AppendUint32(file, v)
		}
		return file
	}
	const ieeeFloat = 3
	size := 4 * count * uint32(frames)
	file := words([]byte("RIFF"), 36+size)
	file = words(append(file, "WAVEfmt "...), 16, count<<16|ieeeFloat, 16000, 16000*4*count, 32<<16|4*count)
	file = words(append(file, "data"...), size)
	for i := range frames {
		for _, channel := range channels {
			var sample float32
			if i < len(channel) {
				sample = channel[i]
			}
			file = words(file, math.Float32bits(sample))
		}
	}
	return file
}
