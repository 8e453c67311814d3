package audio

import (
	"bytes"
	"io"
	"log"
	"math"
	"math/rand/v2"
	"os"
	"slices"
	"strings"
	"testing"
	"testing/iotest"

	"github.com/godwit/godwit/internal/testenv"
)

var exact = math.Inf(1)

func TestCodecsAgreeWithFFmpeg(t *testing.T) {
	for _, c := range []struct {
		name, options string
		decibels      float64
	}{
		{"u8.wav", "-c:a pcm_u8 -ar 11025", exact},
		{"s16.wav", stereo + "-ar 44100", exact},
		{"s24.wav", stereo + "-c:a pcm_s24le -ar 96000", exact},
		{"s32.wav", "-c:a pcm_s32le -ac 6", exact},
		{"f64.wav", "-c:a pcm_f64le", exact},
		{"mulaw.wav", "-c:a pcm_mulaw -ar 8000", exact},
		{"alaw.wav", stereo + "-c:a pcm_alaw -ar 8000", exact},
		{"rf64.wav", "-rf64 always -write_bext 1", exact},
		{"mono.flac", "", exact},
		{"stereo24.flac", stereo + "-sample_fmt s32 -ar 44100 -compression_level 12", exact},
		{"24k.flac", stereo + "-sample_fmt s16 -ar 24000 -frame_size 300", exact},
		{"176k.flac", "-ar 176400", exact},
		{"six.flac", "-ac 6 -ar 11025", exact},
		{"joint.mp3", stereo + "-ar 44100 -b:a 128k", 60},
		{"plain.mp3", stereo + "-joint_stereo 0 -b:a 320k", 60},
		{"vbr.mp3", stereo + "-ar 32000 -q:a 4", 60},
		{"tags.mp3", "-ar 44100 -write_id3v1 1 -id3v2_version 3 -metadata title=x", 60},
		{"bare.mp3", "-ar 44100 -write_xing 0 -id3v2_version 0", 60},
		{"16k.mp3", "", 60},
		{"22k-32.mp3", "-ar 22050 -b:a 32k", 60},
		{"22k-64.mp3", stereo + "-ar 22050 -b:a 64k", 60},
		{"22k-80.mp3", stereo + "-ar 22050 -b:a 80k", 60},
		{"24k.mp3", stereo + "-ar 24000 -q:a 5", 55},
	} {
		t.Run(c.name, func(t *testing.T) {
			file := encode(t, c.options, c.name)
			want := decodeWithFFmpeg(t, file, "")
			hideFFmpeg(t)
			var logged bytes.Buffer
			log.SetOutput(&logged)
			defer log.SetOutput(os.Stderr)
			got := mustRead(t, file, true)
			checkTracks(t, got, want, c.decibels, 0)
			if logged.Len() > 0 {
				t.Errorf("a library logged %.80q", logged.String())
			}
			trickled, err := drain(Open(t.Context(), iotest.HalfReader(piped(file)), true))
			if err != nil {
				t.Fatal(err)
			}
			checkTracks(t, trickled, got, exact, 0)
		})
	}
}

func TestOpusAgreesWithLibopus(t *testing.T) {
	for name, options := range map[string]string{
		"SILK narrow":   "-ar 8000 -application voip -b:a 10k",
		"SILK wide":     "-application voip -b:a 16k -frame_duration 60",
		"hybrid":        "-ar 48000 -application voip -b:a 24k",
		"hybrid stereo": stereo + "-application voip -b:a 32k",
		"CELT":          "-ar 48000 -application lowdelay -b:a 64k -frame_duration 2.5",
		"CELT stereo":   stereo + "-b:a 128k",
		"CELT, 120 ms":  stereo + "-b:a 64k -frame_duration 120",
	} {
		t.Run(name, func(t *testing.T) {
			file := encode(t, options, "a.opus")
			want := decodeWithFFmpeg(t, file, "-c:a libopus -request_sample_fmt flt")
			hideFFmpeg(t)
			got := mustRead(t, file, true)
			if strings.HasPrefix(name, "CELT") {
				checkTracks(t, got, want, 45, opusMostFrames)
			} else { // SILK's own resampler has another phase at each output rate
				checkTracks(t, envelopes(got), envelopes(want), 30, opusMostFrames)
			}
		})
	}
}

// envelopes returns the amplitude of each track by frame and band.
func envelopes(tracks [][]float32) [][]float32 {
	all := make([][]float32, len(tracks))
	for c, track := range tracks {
		for _, frame := range measure(track) {
			for _, power := range frame {
				all[c] = append(all[c], float32(math.Sqrt(float64(power))))
			}
		}
	}
	return all
}

func TestMP3LinesUpWithItsSource(t *testing.T) {
	file := encode(t, "-ar 44100 -b:a 192k", "a.mp3")
	hideFFmpeg(t)
	checkTracks(t, mustRead(t, file, true), [][]float32{speech(t)[:3*SampleRate]}, 25, 0)
	if n := len(mustRead(t, readFile(t, testenv.Shared(t, "audio/jfk.mp3")), false)[0]); n < 11*SampleRate || n > 11*SampleRate+2000 {
		t.Errorf("11 s gave %d samples", n)
	}
}

func id3(size int) []byte {
	tag := []byte{'I', 'D', '3', 3, 0, 0, byte(size >> 21 & 127), byte(size >> 14 & 127), byte(size >> 7 & 127), byte(size & 127)}
	return append(tag, bytes.Repeat([]byte{0xff, 0xfb, 0x90, 0}, size/4)...) // a picture that looks like frames
}

func TestTagsAreNotSound(t *testing.T) {
	random := make([]byte, 5000)
	_, _ = rand.NewChaCha8([32]byte{}).Read(random)
	for _, name := range []string{"a.mp3", "a.flac"} {
		t.Run(name, func(t *testing.T) {
			file := encode(t, "-ar 44100", name)
			hideFFmpeg(t)
			tagged := slices.Concat(id3(200_000), id3(40), file, []byte("APETAGEX"), random, []byte("TAG"), make([]byte, 125))
			checkTracks(t, mustRead(t, tagged, true), mustRead(t, file, true), exact, 0)
		})
	}
}

func TestJoinedFilesAreReadWhole(t *testing.T) {
	for _, name := range []string{"a.mp3", "a.opus"} {
		t.Run(name, func(t *testing.T) {
			file := encode(t, "", name)
			hideFFmpeg(t)
			once, twice := mustRead(t, file, false)[0], mustRead(t, slices.Concat(file, file), false)[0]
			checkTracks(t, [][]float32{twice}, [][]float32{slices.Concat(once, once)}, 50, 0)
		})
	}
}

func TestMP3CapturedMidFrame(t *testing.T) {
	file := encode(t, "-ar 48000 -b:a 64k -write_xing 0", "a.mp3")
	hideFFmpeg(t)
	whole, part := mustRead(t, file, false)[0], mustRead(t, file[len(file)/3:], false)[0]
	checkTracks(t, [][]float32{part[len(part)-SampleRate:]}, [][]float32{whole[len(whole)-SampleRate:]}, 60, 0)
}

func TestMP3ThatChangesRateIsAnError(t *testing.T) {
	file := slices.Concat(encode(t, "-ar 44100", "a.mp3"), encode(t, "-ar 32000", "a.mp3"))
	_, err := drain(Open(t.Context(), piped(file), false))
	checkError(t, err, "after 3.0 s of audio: the MP3's sample rate changes from 44100 to 32000 Hz")
}

func TestCutOffRecordingsAreReadAsFarAsTheyGo(t *testing.T) {
	for _, name := range []string{"a.wav", "a.mp3", "a.flac", "a.opus"} {
		t.Run(name, func(t *testing.T) {
			file := encode(t, "", name)
			hideFFmpeg(t)
			whole, part := mustRead(t, file, false)[0], mustRead(t, file[:len(file)*4/5], false)[0]
			if len(part) < len(whole)/2 || len(part) >= len(whole) || !slices.Equal(part, whole[:len(part)]) {
				t.Errorf("four fifths of the file gave %d of %d samples, or other ones", len(part), len(whole))
			}
			if _, err := drain(Open(t.Context(), piped(file[:40]), false)); err == nil {
				t.Error("a part of the header was accepted")
			}
		})
	}
}

func TestChecksumsCatchDamage(t *testing.T) {
	for name, options := range map[string]string{"a.flac": "", "24k.flac": "-ar 24000", "a.opus": ""} {
		file := encode(t, options, name)
		file[len(file)*3/4] ^= 1
		tracks, err := drain(Open(t.Context(), piped(file), false))
		checkError(t, err, "data is damaged")
		if len(tracks[0]) < SampleRate {
			t.Errorf("%s: only %d samples came before the error", name, len(tracks[0]))
		}
	}
}

// go-mp3 indexes out of range on many of these.
func TestDamageIsNeverAPanic(t *testing.T) {
	rng, panics := rand.New(rand.NewPCG(1, 2)), 0
	for _, name := range []string{"a.mp3", "a.flac", "a.opus", "a.wav"} {
		clean := encode(t, "-t 0.5", name)
		hideFFmpeg(t)
		for range 100 {
			file := bytes.Clone(clean)
			for range 1 + rng.IntN(100) {
				file[rng.IntN(len(file))] = byte(rng.Uint32())
			}
			if _, err := drain(Open(t.Context(), bytes.NewReader(file), false)); err != nil {
				if strings.Contains(err.Error(), "internal error") {
					t.Fatal(err)
				}
				panics += strings.Count(err.Error(), "runtime error")
			}
		}
	}
	if panics == 0 {
		t.Error("no file made a library panic, so recovery went untested")
	}
}

func TestLength(t *testing.T) {
	for _, name := range []string{"a.wav", "a.mp3", "a.flac", "a.opus"} {
		r, err := Open(t.Context(), openFile(t, "wrong.ext", encode(t, "-ar 48000", name)), false)
		if err != nil {
			t.Fatal(err)
		}
		if r.Close(); r.Length() < 3*SampleRate || r.Length() > 3*SampleRate+200 {
			t.Errorf("%s: the length of 3 s is %d", name, r.Length())
		}
	}
}

// BenchmarkDecode reads 5 minutes of speech in each format.
func BenchmarkDecode(b *testing.B) {
	const cd = stereo + "-ar 44100 "
	for _, c := range [][2]string{
		{"16k.wav", ""}, {"8k.wav", "-ar 8000 -c:a pcm_mulaw"}, {"44k-stereo.wav", cd},
		{"16k.flac", ""}, {"44k-stereo.flac", cd + "-sample_fmt s16"},
		{"16k.mp3", ""}, {"44k-stereo.mp3", cd + "-compression_level 9"},
		{"voice.opus", "-application voip -b:a 16k -compression_level 0"}, {"48k-stereo.opus", stereo + "-compression_level 0"},
		{"44k-stereo.m4a", cd + "-aac_coder fast"},
	} {
		b.Run(c[0], func(b *testing.B) {
			path := runFFmpeg(b, testenv.Shared(b, "audio/jfk.wav"), "-stream_loop -1 -i INPUT -t 300 "+c[1], c[0])
			file := readFile(b, path)
			read := func(b *testing.B) {
				for b.Loop() {
					r, err := Open(b.Context(), bytes.NewReader(file), false)
					if err != nil {
						b.Skip(err)
					}
					for err == nil {
						_, err = r.Next()
					}
					if r.Close(); err != io.EOF {
						b.Fatal(err)
					}
				}
			}
			b.Run("ffmpeg on PATH", read)
			hideFFmpeg(b)
			b.Run("alone", read)
		})
	}
}
