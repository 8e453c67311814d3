package server

import (
	"bytes"
	"context"
	"io"
	"maps"
	"math"
	"net/http"
	"slices"
	"strconv"
	"strings"

	"github.com/godwit/godwit"
	"github.com/godwit/godwit/models/whisper"
)

// uploadInMemory is the part of an upload that is not put in a temporary file.
const uploadInMemory = 1 << 20

type transcription struct {
	model   *godwit.Model
	options []godwit.TranscribeOption
	format  string
	task    string
	stream  bool
}

func (s *Server) transcriber(translate bool) func(*http.Request) (work, error) {
	return func(r *http.Request) (work, error) {
		if err := r.ParseMultipartForm(uploadInMemory); err != nil {
			return nil, unreadable(err)
		}
		files := r.MultipartForm.File["file"]
		if len(files) != 1 || len(r.MultipartForm.File) != 1 {
			return nil, invalidf("the audio must be uploaded as the one part named file")
		}
		_, model, err := s.model(r.PostFormValue("model"), godwit.KindSpeech)
		if err != nil {
			return nil, err
		}
		t := &transcription{model: model, format: "json", task: "transcribe"}
		if translate {
			t.task, t.options = "translate", append(t.options, godwit.Translate())
		}
		if err := t.configure(r.MultipartForm.Value); err != nil {
			return nil, err
		}
		return func(ctx context.Context, w *response) error {
			audio, err := files[0].Open()
			if err != nil {
				return err
			}
			defer audio.Close() //nolint:errcheck // it was only read
			return t.run(ctx, w, audio)
		}, nil
	}
}

func (t *transcription) configure(form map[string][]string) error {
	timed := false
	for _, name := range slices.Sorted(maps.Keys(form)) {
		for _, value := range form[name] {
			var err error
			switch strings.TrimSuffix(name, "[]") + "=" + value {
			case "response_format=json", "response_format=verbose_json", "response_format=text", "response_format=srt", "response_format=vtt":
				t.format = value
			case "timestamp_granularities=word":
				timed, t.options = true, append(t.options, godwit.WordTimes())
			case "timestamp_granularities=segment":
				timed = true
			default:
				err = t.set(name, value)
			}
			if err != nil {
				return err
			}
		}
	}
	if timed && t.format != "verbose_json" || t.stream && t.format != "json" && t.format != "text" {
		return invalidf("timestamp_granularities needs the response_format verbose_json, and stream needs json or text")
	}
	return nil
}

func (t *transcription) set(name, value string) (err error) {
	number, numberErr := strconv.ParseFloat(value, 64)
	switch {
	case name == "model":
	case name == "language":
		t.options = append(t.options, godwit.Language(value))
	case name == "prompt":
		t.options = append(t.options, godwit.InitialPrompt(value))
	case name == "temperature" && numberErr == nil && number == 0: // which rises where a window fails, as OpenAI's does
	case name == "beam_size" && numberErr == nil && number == float64(int(number)):
		t.options = append(t.options, godwit.BeamSize(int(number)))
	case name == "stream":
		if t.stream, err = strconv.ParseBool(value); err != nil {
			return invalidf("stream is true or false")
		}
	default:
		return unsupported(name + "=" + strconv.Quote(value))
	}
	return nil
}

func (t *transcription) run(ctx context.Context, w *response, audio io.Reader) error {
	var duration float64
	options := append(t.options, godwit.OnTranscribed(func(done, _ float64) { duration = done }))
	transcript, err := godwit.CollectTranscript(func(yield func(godwit.Segment, error) bool) {
		for segment, err := range t.model.Segments(ctx, audio, options...) {
			if err == nil && t.stream {
				delta := segment.Text
				if !w.started {
					delta = strings.TrimLeft(delta, " ")
				}
				err = sendEvent(w, map[string]string{"type": "transcript.text.delta", "delta": delta})
			}
			if !yield(segment, err) {
				return
			}
		}
	})
	var written bytes.Buffer
	contentType := "text/plain; charset=utf-8"
	switch {
	case err != nil:
		return err
	case t.stream:
		return sendEvent(w, map[string]string{"type": "transcript.text.done", "text": transcript.Text})
	case t.format == "json":
		return sendJSON(w, map[string]string{"text": transcript.Text})
	case t.format == "verbose_json":
		return sendJSON(w, verboseOf(transcript, t.task, duration))
	case t.format == "srt":
		err = transcript.WriteSRT(&written)
	case t.format == "vtt":
		contentType, err = "text/vtt; charset=utf-8", transcript.WriteVTT(&written)
	default:
		written.WriteString(transcript.Text + "\n")
	}
	if err != nil {
		return err
	}
	return w.send(http.StatusOK, contentType, written.Bytes())
}

type verbose struct {
	Task     string    `json:"task"`
	Language string    `json:"language"`
	Duration float64   `json:"duration"`
	Text     string    `json:"text"`
	Segments []segment `json:"segments"`
	Words    []word    `json:"words,omitempty"`
}

type segment struct {
	ID          int     `json:"id"`
	Seek        int     `json:"seek"` // the window's first mel frame
	Start       float64 `json:"start"`
	End         float64 `json:"end"`
	Text        string  `json:"text"`
	Tokens      []int32 `json:"tokens"`
	Temperature float64 `json:"temperature"`
	MeanLogProb float64 `json:"avg_logprob"`
	Compression float64 `json:"compression_ratio"`
	NoSpeech    float64 `json:"no_speech_prob"`
}

type word struct {
	Word  string  `json:"word"`
	Start float64 `json:"start"`
	End   float64 `json:"end"`
}

func verboseOf(transcript *godwit.Transcript, task string, duration float64) verbose {
	const framesPerSecond = 100
	v := verbose{Task: task, Language: whisper.LanguageName(transcript.Language), Duration: duration, Text: transcript.Text, Segments: []segment{}}
	for i, s := range transcript.Segments {
		d := s.Decoding
		seek := int(math.Round(d.WindowStart * framesPerSecond))
		v.Segments = append(v.Segments, segment{i, seek, s.Start, s.End, s.Text, d.Tokens, d.Temperature, d.MeanLogProb, d.Compression, d.NoSpeech})
		for _, w := range s.Words {
			v.Words = append(v.Words, word{strings.TrimSpace(w.Text), w.Start, w.End})
		}
	}
	return v
}
