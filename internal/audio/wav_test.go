package audio

import (
	"bytes"
	"encoding/binary"
	"errors"
	"io"
	"math"
	"slices"
	"strings"
	"testing"
	"testing/iotest"
)

func chunk(name string, body []byte) []byte {
	return slices.Concat(sized(name, uint32(len(body))), body, make([]byte, len(body)%2))
}

func sized(name string, size uint32) []byte { return le.AppendUint32([]byte(name), size) }

func riff(chunks ...[]byte) []byte {
	return chunk("RIFF", append([]byte("WAVE"), slices.Concat(chunks...)...))
}

func formatChunk(tag, channels, rate, frameBytes, bits int, extension ...byte) []byte {
	body, _ := binary.Append(nil, le, struct {
		Tag, Channels    uint16
		Rate, ByteRate   uint32
		FrameBytes, Bits uint16
	}{uint16(tag), uint16(channels), uint32(rate), uint32(rate * frameBytes), uint16(frameBytes), uint16(bits)})
	return chunk("fmt ", append(body, extension...))
}

func floatWAV(samples []float32, rate, channels int) []byte {
	data, _ := binary.Append(nil, le, samples)
	return riff(formatChunk(wavFloat, channels, rate, 4*channels, 32), chunk("data", data))
}

var (
	mono16    = formatChunk(wavInteger, 1, SampleRate, 2, 16)
	threeInts = []byte{0, 0x40, 0, 0x80, 0, 0x20}
	three     = []float32{0.5, -1, 0.25}
)

// wavLayouts all hold the samples in three.
func wavLayouts() map[string][]byte {
	data, list := chunk("data", threeInts), chunk("LIST", []byte("INFOodd"))
	unsized := func(riffSize, dataSize uint32) []byte {
		return slices.Concat(sized("RIFF", riffSize), []byte("WAVE"), mono16, sized("data", dataSize), threeInts)
	}
	rf64 := func(size uint64, rest []byte) []byte {
		sizes := chunk("ds64", append(le.AppendUint64(make([]byte, 8), size), make([]byte, 12)...))
		return slices.Concat([]byte("RF64\xff\xff\xff\xffWAVE"), sizes, mono16, sized("data", 1<<32-1), threeInts, rest)
	}
	extension := []byte("\x16\x00\x10\x00\x04\x00\x00\x00\x01\x00\x00\x00\x00\x00\x10\x00\x80\x00\x00\xaa\x00\x38\x9b\x71")
	return map[string][]byte{
		"plain":            riff(mono16, data),
		"chunks around":    riff(list, mono16, list, data, list),
		"data first":       riff(data, list, mono16),
		"no padding":       riff(mono16, list[:len(list)-1], data),
		"extensible":       riff(formatChunk(wavExtensible, 1, SampleRate, 2, 16, extension...), data),
		"12 bits":          riff(formatChunk(wavInteger, 1, SampleRate, 2, 12), data),
		"8 bits":           riff(formatChunk(wavInteger, 1, SampleRate, 1, 8), chunk("data", []byte{0xc0, 0, 0xa0})),
		"24 bits in 32":    riff(formatChunk(wavInteger, 1, SampleRate, 4, 24), chunk("data", []byte{3: 0x40, 7: 0x80, 11: 0x20})),
		"wrong frame size": riff(formatChunk(wavInteger, 1, SampleRate, 0, 16), data),
		"float":            floatWAV(three, SampleRate, 1),
		"half a sample":    riff(mono16, chunk("data", append(bytes.Clone(threeInts), 7))),
		"ffmpeg's pipe":    unsized(1<<32-1, 1<<32-1),
		"sox's pipe":       unsized(0x7ffff024, 0x7ffff000),
		"arecord's pipe":   unsized(0x80000024, 0x80000000),
		"sizes of zero":    unsized(0, 0),
		"never finished":   unsized(36, 0),
		"RF64":             rf64(6, list),
		"piped RF64":       rf64(0, nil),
		"after an ID3 tag": slices.Concat(id3(100), riff(mono16, data)),
	}
}

func TestWAVLayouts(t *testing.T) {
	hideFFmpeg(t)
	for name, file := range wavLayouts() {
		for _, source := range []io.Reader{bytes.NewReader(file), iotest.OneByteReader(piped(file)), iotest.DataErrReader(piped(file))} {
			if tracks, err := drain(Open(t.Context(), source, false)); err != nil || !slices.Equal(tracks[0], three) {
				t.Errorf("%s: got %v, %v", name, tracks, err)
			}
		}
	}
}

func TestBadWAVsAreNamed(t *testing.T) {
	hideFFmpeg(t)
	data := chunk("data", threeInts)
	for want, file := range map[string][]byte{
		"is empty":                   nil,
		"cut off before its samples": riff(mono16),
		"format chunk has 4 bytes":   riff(chunk("fmt ", make([]byte, 4)), data),
		"no format chunk":            riff(sized("data", 1<<32-1), threeInts),
		"0 channels":                 riff(formatChunk(wavInteger, 0, 8000, 2, 16), data),
		"sample rate of 1 Hz":        riff(formatChunk(wavInteger, 1, 1, 2, 16), data),
		"codec 0x1234":               riff(formatChunk(0x1234, 1, 8000, 2, 16), data),
		"has no samples":             riff(mono16, chunk("data", nil), chunk("LIST", []byte("INFO"))),
		"NaN":                        floatWAV([]float32{0, float32(math.NaN())}, 8000, 1),
	} {
		_, err := drain(Open(t.Context(), piped(file), false))
		checkError(t, err, want)
	}
	if _, err := drain(Open(t.Context(), piped(riff(mono16, chunk("data", nil))), false)); !errors.Is(err, ErrNoSamples) {
		t.Errorf("got %v", err)
	}
}

// FuzzOpen covers our own parsers: WAV, tags, MP3 framing and FLAC's headers.
func FuzzOpen(f *testing.F) {
	for _, file := range wavLayouts() {
		f.Add(file)
	}
	f.Add(riff(formatChunk(wavMuLaw, 2, 11025, 2, 8), chunk("data", threeInts)))
	if ffmpegErr == nil {
		for _, name := range []string{"a.mp3", "a.flac", "a.opus"} {
			for _, rate := range []string{"24000", "48000"} {
				f.Add(readFile(f, runFFmpeg(f, "sine=d=0.06", "-f lavfi -i INPUT -metadata_header_padding 0 -ar "+rate, name)))
			}
		}
	}
	hideFFmpeg(f)
	f.Fuzz(func(t *testing.T, file []byte) {
		tracks, err := drain(Open(t.Context(), bytes.NewReader(file), false))
		switch {
		case err != nil && strings.Contains(err.Error(), "internal error"):
			t.Fatal(err)
		case err == nil && (len(tracks[0]) == 0 || !(power(tracks[0]) < math.MaxFloat32)):
			t.Fatalf("%d samples of power %g", len(tracks[0]), power(tracks[0]))
		}
	})
}
