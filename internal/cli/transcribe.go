package cli

import (
	"bytes"
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"path/filepath"
	"strings"
	"time"

	"github.com/spf13/pflag"

	"github.com/godwit/godwit"
	"github.com/godwit/godwit/internal/atomicfile"
)

type speechFlags struct {
	language, format, output                       string
	beams                                          int
	translate, noFallback, split, wordTimes, force bool
}

func addSpeechFlags(flags *pflag.FlagSet) *speechFlags {
	s := &speechFlags{}
	flags.StringVarP(&s.language, "language", "l", "auto", "what is spoken, such as en or Spanish")
	flags.BoolVar(&s.translate, "translate", false, "give the text in English")
	flags.IntVar(&s.beams, "beam-size", godwit.DefaultBeamSize, "how many readings to follow; 1 is greedy and fastest")
	flags.BoolVar(&s.noFallback, "no-fallback", false, "don't retry a window whose text loops or is unlikely")
	flags.BoolVar(&s.split, "split-channels", false, "transcribe each channel apart")
	flags.BoolVar(&s.wordTimes, "word-times", false, "time each word, in JSON; subtitles always use word times")
	flags.StringVar(&s.format, "format", "", "txt, srt, vtt or json (default: by the extension of -o, or else txt)")
	flags.StringVarP(&s.output, "output", "o", "", "write to this file, or to a file for each AUDIO in this folder")
	flags.BoolVar(&s.force, "force", false, "replace an output that exists")
	return s
}

func isFormat(name string) error {
	_, err := godwit.NewTranscriptWriter(io.Discard, godwit.TranscriptFormat(name))
	return err
}

// check settles the format.
func (s *speechFlags) check(json bool) error {
	s.format = strings.ToLower(s.format)
	switch extension := strings.ToLower(strings.TrimPrefix(filepath.Ext(s.output), ".")); {
	case json && cmp.Or(s.format, "json") != "json":
		return usagef("--json and --format %s ask for different outputs", s.format)
	case json || s.format == "" && s.wordTimes && isFormat(extension) != nil:
		s.format = "json"
	case s.format == "" && isFormat(extension) == nil:
		s.format = extension
	}
	s.format = cmp.Or(s.format, "txt")
	if err := isFormat(s.format); err != nil {
		return usageError{err}
	}
	if s.wordTimes && s.format == "txt" {
		return usagef("--word-times needs --format json, srt or vtt")
	}
	return nil
}

func (s *speechFlags) isSubtitles() bool { return s.format == "srt" || s.format == "vtt" }

func (s *speechFlags) options(prompt string) []godwit.TranscribeOption {
	options := []godwit.TranscribeOption{godwit.Language(s.language), godwit.BeamSize(s.beams), godwit.InitialPrompt(prompt)}
	add := func(given bool, option godwit.TranscribeOption) {
		if given {
			options = append(options, option)
		}
	}
	add(s.translate, godwit.Translate())
	add(s.noFallback, godwit.NoFallback())
	add(s.split, godwit.SplitChannels())
	add(s.wordTimes || s.isSubtitles(), godwit.WordTimes())
	return options
}

// A transcriber is a run of a speech model.
type transcriber struct {
	*runner
	loaded  *godwit.Model
	options []godwit.TranscribeOption
	several bool
}

// transcribe goes on after an input that fails, and fails at the end.
func (r *runner) transcribe(ctx context.Context, model *godwit.Model, inputs []string) error {
	if err := r.refuseOtherKinds(godwit.KindSpeech); err != nil {
		return err
	}
	if r.file != "" {
		inputs = append([]string{r.file}, inputs...)
	}
	if len(inputs) == 0 && r.stdinIsTerminal {
		return usagef("no audio given; name its files, or - for stdin")
	} else if len(inputs) == 0 {
		inputs = []string{"-"}
	}
	t := &transcriber{r, model, r.speech.options(r.prompt), len(inputs) > 1}
	if err := model.CheckTranscribeOptions(t.options...); err != nil {
		return usageError{err}
	}
	destinations, err := r.speech.destinations(inputs, r.model.name)
	if err != nil {
		return err
	}
	var failures []error
	for _, d := range destinations {
		write := func(out io.Writer) error { return t.writeAll(ctx, out, d.inputs, &failures) }
		if d.path == "" {
			err = write(r.stdout)
		} else {
			err = atomicfile.Write(ctx, d.path, write)
		}
		if err != nil && err != errNoTranscript {
			return errors.Join(append(failures, err)...)
		}
	}
	return errors.Join(failures...)
}

var errNoTranscript = errors.New("every input failed")

// writeAll adds the inputs that fail to failures.
func (t *transcriber) writeAll(ctx context.Context, out io.Writer, inputs []string, failures *[]error) error {
	result := errNoTranscript
	for i, input := range inputs {
		var err error
		if len(inputs) > 1 && t.speech.format == "txt" {
			_, err = fmt.Fprintf(out, "%s==> %s <==\n", "\n"[:min(i, 1)], input)
		}
		if t.speech.format == "json" {
			err = t.writeJSON(ctx, out, input)
		} else if err == nil {
			err = t.write(ctx, out, input)
		}
		if ctx.Err() != nil {
			return ctx.Err()
		} else if err != nil {
			*failures = append(*failures, fmt.Errorf("%s: %w", input, err))
		} else {
			result = nil
		}
	}
	return result
}

// writeJSON writes one whole line that names the input. Among several inputs, one that fails has a line with its error.
func (t *transcriber) writeJSON(ctx context.Context, out io.Writer, input string) error {
	var transcript, head bytes.Buffer
	fields := struct {
		File  string `json:"file"`
		Error string `json:"error,omitempty"`
	}{File: input}
	if err := t.write(ctx, &transcript, input); err != nil {
		if fields.Error = err.Error(); t.several && ctx.Err() == nil {
			err = errors.Join(err, printJSON(&console{stdout: out}, fields))
		}
		return err
	}
	if err := printJSON(&console{stdout: &head}, fields); err != nil {
		return err
	}
	_, err := fmt.Fprintf(out, "%s,%s", bytes.TrimSuffix(head.Bytes(), []byte("}\n")), bytes.TrimPrefix(transcript.Bytes(), []byte("{")))
	return err
}

// longAudio is the seconds from which there is a progress bar.
const longAudio = 60

// write streams one input's transcript.
func (t *transcriber) write(ctx context.Context, out io.Writer, input string) error {
	audio := t.stdin
	if input != "-" {
		file, err := os.Open(input)
		if err != nil {
			return errors.Unwrap(err) // the caller names the file
		}
		defer file.Close() //nolint:errcheck // only read
		audio = file
	}
	writer, err := godwit.NewTranscriptWriter(out, godwit.TranscriptFormat(t.speech.format))
	if err != nil {
		return err
	}
	start, bar, length, heard := time.Now(), &progress{console: t.console}, 0.0, "no speech"
	defer bar.finish()
	report := godwit.OnTranscribed(func(done, total float64) {
		if length = done; t.showsProgress && total >= longAudio {
			bar.update("seconds of "+filepath.Base(input), int64(min(done, total)), int64(total), false)
		}
	})
	for segment, err := range t.loaded.Segments(ctx, audio, append(t.options, report)...) {
		if bar.clear(); err == nil {
			heard, err = "language "+segment.Language, writer.Write(segment)
		}
		if err != nil {
			return err
		}
	}
	if bar.finish(); t.speech.format != "json" {
		t.notef("[%.1f s of audio in %.2f s; %s]\n", length, time.Since(start).Seconds(), heard)
	}
	return writer.Close()
}
