package audio

import (
	"bytes"
	"errors"
	"fmt"
	"io"
)

// signatures name the formats that only ffmpeg decodes.
var signatures = []struct {
	offset      int
	magic, name string
	demuxer     string // for a format that ffmpeg must be able to seek in
}{
	{4, "ftyp", "MP4 or M4A", "mov"},
	{4, "moov", "QuickTime", "mov"},
	{4, "mdat", "QuickTime", "mov"},
	{4, "wide", "QuickTime", "mov"},
	{0, "caff", "CAF", "caf"},
	{8, "AVI ", "AVI", "avi"},
	{0, "MAC ", "Monkey's Audio", "ape"},
	{0, "\x1a\x45\xdf\xa3", "WebM or Matroska", ""},
	{28, "\x01vorbis", "Ogg Vorbis", ""},
	{0, "OggS", "Ogg with a codec other than Opus", ""},
	{8, "AIF", "AIFF", ""},
	{0, "RIFX", "big-endian WAV", ""},
	{0, "riff", "Wave64", ""},
	{0, ".snd", "Sun AU", ""},
	{0, "#!AMR", "AMR", ""},
	{0, "\x30\x26\xb2\x75", "WMA", ""},
	{0, "\x00\x00\x01\xba", "MPEG video", ""},
	{0, "FLV", "Flash video", ""},
	{0, "\xff\xf1", "AAC", ""},
	{0, "\xff\xf9", "AAC", ""},
}

// openAny picks a decoder by the first bytes.
func openAny(in *input) (stream, error) {
	if len(in.peek(1)) == 0 {
		return stream{}, errors.New("the audio is empty")
	}
	skipID3(in)
	head := in.peek(36)
	has := func(offset int, magic string) bool {
		return len(head) > offset && bytes.HasPrefix(head[offset:], []byte(magic))
	}
	switch {
	case has(8, "WAVE") && (has(0, "RIFF") || has(0, "RF64") || has(0, "BW64")):
		return openWAV(in)
	case has(0, "fLaC"):
		return openFLAC(in)
	case has(0, "OggS") && has(28, "OpusHead"):
		return openOpus(in)
	}
	for _, s := range signatures {
		if has(s.offset, s.magic) {
			if s.demuxer != "" {
				return openSeekingFFmpeg(in, s.name, s.demuxer)
			}
			return openFFmpeg(in, in, s.name)
		}
	}
	if findMP3(in) {
		return openMP3(in)
	}
	return openFFmpeg(in, in, "not WAV, MP3, FLAC or Ogg Opus")
}

// skipID3 passes over ID3v2 tags, which taggers put before any format.
func skipID3(in *input) {
	for {
		tag := in.peek(10)
		if len(tag) < 10 || string(tag[:3]) != "ID3" || tag[3] > 4 || tag[6]|tag[7]|tag[8]|tag[9] > 0x7f {
			return
		}
		size := 10 + (int64(tag[6])<<21 | int64(tag[7])<<14 | int64(tag[8])<<7 | int64(tag[9]))
		if tag[5]&0x10 != 0 {
			size += 10 // a footer
		}
		in.skip(size)
		in.size = max(in.size-size, 0)
		in.file = nil
	}
}

// decodeSafely runs a library's decoder, and names its errors and panics as damage.
// A recording that is cut off ends there, with io.EOF.
func decodeSafely(format string, decode func() error) (err error) {
	defer func() {
		if cause := recover(); cause != nil {
			err = fmt.Errorf("%v", cause)
		}
		if errors.Is(err, io.EOF) || errors.Is(err, io.ErrUnexpectedEOF) {
			err = io.EOF
		} else if err != nil {
			err = fmt.Errorf("the %s data is damaged: %w", format, err)
		}
	}()
	return decode()
}

// headerError makes an error of an end within a header.
func headerError(format string, err error) error {
	if err == io.EOF || err == io.ErrUnexpectedEOF {
		return fmt.Errorf("the %s file is cut off before its samples", format)
	}
	return err
}
