package godwit

import (
	"context"
	"errors"
	"io"
	"iter"

	"github.com/godwit/godwit/compute"
	"github.com/godwit/godwit/gguf"
	"github.com/godwit/godwit/internal/audio"
	"github.com/godwit/godwit/internal/speech"
	"github.com/godwit/godwit/models"
)

func (m *Model) bindSpeech(ctx context.Context, backend compute.Backend, network models.Network, meta *gguf.Metadata, settings openSettings) (err error) {
	if settings.context != 0 {
		return errors.New("a context length applies to a text model, not to a speech model")
	}
	if m.speech, err = speech.New(backend, network, meta, settings.batchFor(network.Spec().Width)); err != nil {
		return err
	}
	m.tokenizer = m.speech.Tokenizer()
	return ctx.Err()
}

// Transcribe returns what is said in audio of any length: WAV, MP3, FLAC or Ogg Opus, or with ffmpeg
// on the PATH, whatever that reads. With an error it also returns the segments before it.
func (m *Model) Transcribe(ctx context.Context, r io.Reader, options ...TranscribeOption) (*Transcript, error) {
	return CollectTranscript(m.Segments(ctx, r, options...))
}

// TranscribeSamples is Transcribe for one channel of samples from -1 to 1, with their rate in Hz.
func (m *Model) TranscribeSamples(ctx context.Context, samples []float32, rate int, options ...TranscribeOption) (*Transcript, error) {
	return CollectTranscript(m.segments(ctx, options, func(ctx context.Context, split bool) (*audio.Reader, error) {
		return audio.FromSamples(ctx, samples, rate, 1, split)
	}))
}

// Segments is Transcribe that yields each segment when the 30 s window that holds it is done, so r
// may be a live pipe. After an error there are no more. A slow reader pauses only its own call, and break ends it.
func (m *Model) Segments(ctx context.Context, r io.Reader, options ...TranscribeOption) iter.Seq2[Segment, error] {
	return m.segments(ctx, options, func(ctx context.Context, split bool) (*audio.Reader, error) {
		if r == nil {
			return nil, errors.New("there is no audio: the reader is nil")
		}
		return audio.Open(ctx, r, split)
	})
}

func (m *Model) segments(ctx context.Context, options []TranscribeOption, open func(context.Context, bool) (*audio.Reader, error)) iter.Seq2[Segment, error] {
	return func(yield func(Segment, error) bool) {
		settings := newTranscribeSettings(options)
		openAudio := func(ctx context.Context) (*audio.Reader, error) {
			reader, err := open(ctx, settings.split)
			return reader, m.blameInput(ctx, err)
		}
		err := m.blameInput(ctx, m.CheckTranscribeOptions(options...))
		if err == nil {
			err = m.speech.Transcribe(ctx, openAudio, settings.Options, func(s speech.Segment) bool { return yield(settings.segment(s), nil) })
		}
		if err != nil {
			yield(Segment{}, err)
		}
	}
}

// CheckTranscribeOptions returns the error that a transcription with these options would start with, if any.
func (m *Model) CheckTranscribeOptions(options ...TranscribeOption) error {
	err := m.checkKind(KindSpeech)
	if err == nil {
		_, _, err = m.speech.Check(newTranscribeSettings(options).Options)
	}
	return err
}

func (s *transcribeSettings) segment(from speech.Segment) Segment {
	segment := Segment{Start: seconds(from.Start), End: seconds(from.End), Text: from.Text, Language: from.Language, Confidence: from.Confidence}
	window := from.Window
	segment.Decoding = Decoding{from.Tokens(), seconds(window.Start), window.Temperature, window.MeanLogProb, window.Compression, window.NoSpeech}
	if s.split {
		segment.Channel = from.Track + 1
	}
	for _, w := range from.Words {
		segment.Words = append(segment.Words, Word{Start: seconds(w.Start), End: seconds(w.End), Text: w.Text, Confidence: w.Confidence})
	}
	return segment
}

func seconds[T int | int64](samples T) float64 { return float64(samples) / audio.SampleRate }
