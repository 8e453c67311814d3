package godwit

import (
	"bytes"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"math"
	"strings"
	"time"

	"github.com/godwit/godwit/internal/subtitle"
)

// A TranscriptFormat is a way to write a transcript, named by its file extension.
type TranscriptFormat string

// The formats. A subtitle has at most two lines of 42 characters, and lasts at most 7 seconds.
const (
	FormatText TranscriptFormat = "txt"
	FormatSRT  TranscriptFormat = "srt"
	FormatVTT  TranscriptFormat = "vtt"
	FormatJSON TranscriptFormat = "json"
)

// A TranscriptWriter writes segments as they come. Its output is that of the whole [Transcript]'s writers.
type TranscriptWriter struct {
	out     io.Writer
	format  TranscriptFormat
	pending bytes.Buffer
	written int     // subtitles, or JSON segments
	summary summary // for JSON
	started bool
	err     error
}

// NewTranscriptWriter returns a writer to w. Call Close after the last segment.
func NewTranscriptWriter(w io.Writer, format TranscriptFormat) (*TranscriptWriter, error) {
	switch known := TranscriptFormat(strings.ToLower(string(format))); known {
	case FormatText, FormatSRT, FormatVTT, FormatJSON:
		return &TranscriptWriter{out: w, format: known}, nil
	}
	return nil, fmt.Errorf("transcript format %q is unknown (known: txt, srt, vtt, json)", format)
}

// Write passes a segment on in one write. Segments should come in the order of their starts.
func (w *TranscriptWriter) Write(segment Segment) error {
	if err := w.start(); err != nil {
		return err
	}
	switch w.format {
	case FormatText:
		if text := subtitle.OneLine(segment.Text); text != "" {
			fmt.Fprintln(&w.pending, channelLabel(segment.Channel)+text)
		}
	case FormatJSON:
		w.addJSON(segment)
	default:
		w.addSubtitles(segment)
	}
	return w.flush()
}

// Close ends the output. It doesn't close the underlying writer.
func (w *TranscriptWriter) Close() error { return w.finish(w.summary.transcript(nil)) }

func (w *TranscriptWriter) finish(whole *Transcript) error {
	if err := w.start(); err != nil {
		return err
	}
	if w.format == FormatJSON {
		fields := w.encode(struct {
			*Transcript
			Segments []Segment `json:"segments,omitempty"` // hides those already written
		}{Transcript: whole})
		fmt.Fprintf(&w.pending, "],%s\n", bytes.TrimPrefix(fields, []byte("{")))
	}
	if err := w.flush(); err != nil {
		return err
	}
	w.err = errors.New("the transcript writer is closed")
	return nil
}

func (w *TranscriptWriter) start() error {
	if !w.started {
		w.pending.WriteString(map[TranscriptFormat]string{FormatVTT: "WEBVTT\n\n", FormatJSON: `{"segments":[`}[w.format])
		w.started = true
	}
	return w.err
}

func (w *TranscriptWriter) flush() error {
	if w.err == nil {
		_, w.err = w.pending.WriteTo(w.out)
	}
	return w.err
}

func (w *TranscriptWriter) addJSON(segment Segment) {
	if w.written++; w.written > 1 {
		w.pending.WriteByte(',')
	}
	if segment.Words == nil {
		segment.Words = []Word{}
	}
	w.summary.add(segment)
	w.pending.Write(w.encode(segment))
}

func (w *TranscriptWriter) encode(value any) []byte {
	var line bytes.Buffer
	encoder := json.NewEncoder(&line)
	encoder.SetEscapeHTML(false)
	w.err = encoder.Encode(value)
	return bytes.TrimSpace(line.Bytes())
}

func (w *TranscriptWriter) addSubtitles(segment Segment) {
	phrases := []subtitle.Phrase{{Start: duration(segment.Start), End: duration(segment.End), Text: segment.Text}}
	var spoken strings.Builder
	var words []subtitle.Phrase
	for _, word := range segment.Words {
		spoken.WriteString(word.Text)
		words = append(words, subtitle.Phrase{Start: duration(word.Start), End: duration(word.End), Text: word.Text})
	}
	if subtitle.OneLine(spoken.String()) == subtitle.OneLine(segment.Text) { // else the caller has edited the text
		phrases = words
	}
	for _, cue := range subtitle.Cues(phrases, channelLabel(segment.Channel)) {
		if w.written++; w.format == FormatSRT {
			w.pending.WriteString(cue.SRT(w.written))
		} else {
			w.pending.WriteString(cue.VTT())
		}
	}
}

func duration(seconds float64) time.Duration {
	if !(seconds > 0) {
		return 0
	}
	return time.Duration(math.Round(min(seconds, 1e9)*1000)) * time.Millisecond
}

func channelLabel(channel int) string {
	if channel == 0 {
		return ""
	}
	return fmt.Sprintf("[%d] ", channel)
}
