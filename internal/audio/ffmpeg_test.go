package audio

import (
	"errors"
	"io"
	"net/http"
	"net/http/httptest"
	"os"
	"path/filepath"
	"slices"
	"testing"
)

func TestOtherFormatsGoToFFmpegOrAreNamed(t *testing.T) {
	for _, c := range []struct{ name, options, named string }{
		{"a.m4a", stereo, "MP4 or M4A"}, // its index comes last, past what ffmpeg buffers of a pipe
		{"a.caf", "-c:a alac", "CAF"},
		{"a.webm", "", "WebM"},
		{"a.ogg", "-c:a libvorbis", "Ogg Vorbis"},
		{"a.aiff", "", "AIFF"},
		{"a.aac", "", "AAC"},
		{"a.wma", "", "WMA"},
		{"a.mp2", "", "not WAV, MP3, FLAC or Ogg Opus"},
		{"a.ts", "-c:a mp3", "not WAV, MP3, FLAC or Ogg Opus"},
		{"gsm.wav", "-ar 8000 -c:a gsm_ms", "GSM in WAV"},
		{"adpcm.wav", "-c:a adpcm_ima_wav", "IMA ADPCM in WAV"},
		{"8k.mp3", "-ar 8000", "MP3 at 8000 Hz"},
		{"22k.mp3", "-ar 22050 -b:a 160k", "MP3 at 22050 Hz and 160 kbit/s"},
		{"six.opus", "-ac 6", "Opus with a channel mapping"},
	} {
		t.Run(c.name, func(t *testing.T) {
			file := encode(t, c.options, c.name)
			want := decodeWithFFmpeg(t, file, "")
			sources := []io.Reader{piped(file), openFile(t, "-i concat:a%d", file)}
			scratch := t.TempDir()
			t.Setenv("TMPDIR", scratch)
			for _, source := range sources {
				got, err := drain(Open(t.Context(), source, true))
				if err != nil {
					t.Fatal(err)
				}
				checkTracks(t, got, want, 60, SampleRate/5)
			}
			if left, _ := os.ReadDir(scratch); len(left) > 0 {
				t.Errorf("left behind: %v", left)
			}
			hideFFmpeg(t)
			_, err := Open(t.Context(), piped(file), true)
			if checkError(t, err, c.named); !errors.Is(err, ErrNeedsFFmpeg) {
				t.Errorf("got %v", err)
			}
		})
	}
}

func TestLongFilesAreTheSameWithAndWithoutFFmpeg(t *testing.T) {
	for name, decibels := range map[string]float64{"a.mp3": 60, "a.flac": exact} {
		t.Run(name, func(t *testing.T) {
			file := encode(t, "-af aloop=11:48000 -ac 2 -ar 48000", name)
			if !suitsFFmpeg(stream{channels: 2, frames: 36 * 48000}) {
				t.Fatal("the file is too short to go to ffmpeg")
			}
			got := mustRead(t, file, true)
			hideFFmpeg(t)
			checkTracks(t, got, mustRead(t, file, true), decibels, SampleRate/20) // ffmpeg keeps a piped MP3's padding
		})
	}
}

func TestWhatFFmpegCannotDecodeIsAnError(t *testing.T) {
	m4a := encode(t, "", "a.m4a")
	for name, file := range map[string][]byte{
		"a web page":    []byte("<!doctype html><title>Sign in</title>"),
		"half an M4A":   m4a[:len(m4a)/2],
		"a silent film": readFile(t, runFFmpeg(t, "color=s=16x16:d=1", "-f lavfi -i INPUT -c:v mpeg4", "a.mp4")),
		"only a header": riff(formatChunk(0x11, 1, 8000, 256, 4, 2, 0, 0xf9, 1), chunk("data", []byte{0})),
	} {
		t.Run(name, func(t *testing.T) {
			_, err := drain(Open(t.Context(), piped(file), false))
			checkError(t, err, "ffmpeg could not decode it")
		})
	}
}

// A playlist saved as audio must not bring in what it lists.
func TestPlaylistsAreNotFollowed(t *testing.T) {
	song := encode(t, "", "song.mp3")
	path := writeFile(t, "song.mp3", song)
	server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		t.Errorf("ffmpeg asked for %s", r.URL)
	}))
	defer server.Close()
	t.Chdir(filepath.Dir(path))
	hls := func(entry string) []byte {
		return []byte("#EXTM3U\n#EXT-X-TARGETDURATION:3\n#EXT-X-MEDIA-SEQUENCE:0\n#EXTINF:3,\n" + entry + "\n#EXT-X-ENDLIST\n")
	}
	for _, list := range [][]byte{hls(path), hls(server.URL + "/song.mp3"), []byte("ffconcat version 1.0\nfile song.mp3\n")} {
		for _, file := range [][]byte{list, slices.Concat([]byte("\x00\x00\x00\x08ftyp"), list)} {
			_, err := drain(Open(t.Context(), openFile(t, "list.m3u8", file), false))
			checkError(t, err, "ffmpeg could not decode it")
		}
	}
}
