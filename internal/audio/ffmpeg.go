package audio

import (
	"bytes"
	"cmp"
	"errors"
	"fmt"
	"io"
	"os"
	"os/exec"
	"runtime"
	"slices"
	"strings"
	"sync"
	"time"

	"github.com/godwit/godwit/internal/fault"
)

// ErrNeedsFFmpeg is wrapped by the error for a format that only ffmpeg decodes, when there is none.
var ErrNeedsFFmpeg = errors.New("decoding it needs ffmpeg, which is not on PATH")

// demuxers are the formats that ffmpeg may find in a stream. Playlists (hls, concat, dash)
// and all others that name further files or URLs are left out.
const demuxers = "aac,ac3,aiff,amr,amrnb,amrwb,asf,au,dsf,dss,dts,eac3,flac,flv,gsm,ircam,loas,matroska,mov,mp3,mpc,mpc8," +
	"mpeg,mpegts,mxf,nistsphere,nut,ogg,oma,qcp,rm,shn,sox,tak,truehd,tta,voc,w64,wav,wv"

// suitsFFmpeg reports whether ffmpeg is there, and the stream so long that its faster
// MP3 and FLAC decoders repay starting it.
func suitsFFmpeg(s stream) bool {
	if s.frames*int64(s.channels) < 3<<20 {
		return false
	}
	_, err := exec.LookPath("ffmpeg")
	return err == nil
}

// openLongFFmpeg has ffmpeg decode a stream whose header is known, and keeps its length.
func openLongFFmpeg(in *input, known stream, format string) (stream, error) {
	s, err := openFFmpeg(in, in, format)
	s.frames = known.frames
	return s, err
}

// openFFmpeg streams data through ffmpeg. The description completes "the audio is ...".
func openFFmpeg(in *input, data io.Reader, description string) (stream, error) {
	f, err := newFFmpeg(in, description, "-protocol_whitelist", "pipe", "-format_whitelist", demuxers, "-i", "pipe:0")
	if err != nil {
		return stream{}, err
	}
	stdin, err := f.command.StdinPipe()
	if err != nil {
		return stream{}, err
	}
	var feeding sync.WaitGroup
	in.cleanups = append(in.cleanups, feeding.Wait)
	feeding.Go(func() {
		// A failed read comes back from input.close, and a failed write means that ffmpeg has ended.
		_ = fault.Guard(func() error { _, err := io.Copy(stdin, data); return err })
		_ = stdin.Close()
	})
	return f.start(in)
}

// openSeekingFFmpeg gives ffmpeg a file, for a format whose index may come last.
func openSeekingFFmpeg(in *input, description, demuxer string) (stream, error) {
	f, err := newFFmpeg(in, description, "-protocol_whitelist", "file", "-f", demuxer, "-i", "file:/dev/stdin")
	if err != nil {
		return stream{}, err
	}
	file := in.file
	if file == nil || runtime.GOOS == "windows" && !hasItsName(file) {
		file, err = in.spool(in)
	} else {
		_, err = file.Seek(0, io.SeekStart)
	}
	if err != nil {
		return stream{}, err
	}
	f.command.Stdin = file
	if runtime.GOOS == "windows" { // it has no /dev/stdin
		f.command.Args[slices.Index(f.command.Args, "-i")+1] = "file:" + file.Name()
	}
	return f.start(in)
}

// hasItsName reports whether opening the file's name would give the same file.
func hasItsName(file *os.File) bool {
	opened, err := file.Stat()
	named, nameErr := os.Stat(file.Name())
	return err == nil && nameErr == nil && os.SameFile(opened, named)
}

// An ffmpeg is a process that writes the first audio stream of its input as float WAV, at its own rate.
type ffmpeg struct {
	command     *exec.Cmd
	description string
	messages    firstBytes
}

func newFFmpeg(in *input, description string, inputArgs ...string) (*ffmpeg, error) {
	path, err := exec.LookPath("ffmpeg")
	if err != nil {
		return nil, fmt.Errorf("the audio is %s: %w", description, ErrNeedsFFmpeg)
	}
	args := slices.Concat([]string{"-nostdin", "-loglevel", "error", "-threads", "1"}, inputArgs,
		[]string{"-map", "0:a:0", "-map_metadata", "-1", "-c:a", "pcm_f32le", "-f", "wav", "pipe:1"})
	f := &ffmpeg{command: exec.CommandContext(in.ctx, path, args...), description: description}
	f.command.Stderr, f.command.WaitDelay = &f.messages, time.Second
	return f, nil
}

func (f *ffmpeg) start(in *input) (stream, error) {
	stdout, err := f.command.StdoutPipe()
	if err == nil {
		err = f.command.Start()
	}
	if err != nil {
		return stream{}, fmt.Errorf("starting ffmpeg: %w", err)
	}
	wait := sync.OnceValue(f.command.Wait)
	output := newInput(in.ctx, stdout)
	in.cleanups = append(in.cleanups, func() { _, _ = output.close(), wait() })
	if len(output.peek(1)) == 0 {
		return stream{}, f.failure(cmp.Or(wait(), ErrNoSamples))
	}
	s, err := openWAV(output)
	if err != nil {
		return s, err
	}
	read, empty := s.read, true
	s.read = func() ([]float32, error) {
		samples, err := read()
		if empty = empty && len(samples) == 0; err != io.EOF {
			return samples, err
		}
		if err := wait(); err != nil || empty {
			return nil, f.failure(cmp.Or(err, ErrNoSamples))
		}
		return nil, io.EOF
	}
	return s, nil
}

// failure is called after the process has ended.
func (f *ffmpeg) failure(cause error) error {
	message, _, _ := strings.Cut(string(bytes.TrimSpace(f.messages)), "\n")
	return fmt.Errorf("the audio is %s, and ffmpeg could not decode it: %w (%q)", f.description, cause, strings.TrimSpace(message))
}

// firstBytes keeps the start of what is written to it.
type firstBytes []byte

func (b *firstBytes) Write(p []byte) (int, error) {
	*b = append(*b, p[:min(len(p), 1024-len(*b))]...)
	return len(p), nil
}
