package speech

import (
	"context"
	"slices"
	"strings"
	"sync"

	"github.com/godwit/godwit/internal/audio"
	"github.com/godwit/godwit/models/whisper"
)

const (
	// leadIn is the quiet that is left before the speech when a window skips to it.
	leadIn = audio.SampleRate * 3 / 10
	// lookBack is the end of a window without speech that the next one sees again: a word may begin there.
	lookBack = audio.SampleRate / 2
	// leastAdvance bounds the number of windows whatever the model says.
	leastAdvance = audio.SampleRate / 2
	// leastUnheard is the confidence that a segment needs where the audio seems to have no speech.
	leastUnheard = 0.7
)

// A track is one channel's progress through the audio.
type track struct {
	*call
	index    int
	samples  []float32 // from just before the window on
	margin   int       // how many of them come before it
	position int       // of the window in the audio
	spoken   int       // where the last segment ended
	language string    // once it is known
	previous []int32   // the text that prompts the next window
}

// ahead returns the samples from the window's start on.
func (t *track) ahead() []float32 { return t.samples[t.margin:] }

func (t *track) advance(samples int) {
	start := t.margin + samples
	t.position, t.margin = t.position+samples, min(start, whisper.MelMargin)
	t.samples = slices.Delete(t.samples, 0, start-t.margin)
}

// step moves the window on, and returns the segments that it passed.
func (t *track) step(ctx context.Context) ([]Segment, error) {
	length := min(len(t.ahead()), windowSamples)
	var frontEnd sync.WaitGroup // on a core that would be idle
	frontEnd.Go(func() { t.window.mel.Window(t.features, t.samples, t.margin) })
	speech := audio.FindSpeech(t.ahead()[:length])
	frontEnd.Wait()
	switch {
	case len(speech) == 0 && length < len(t.ahead()):
		t.advance(length - lookBack)
		return nil, nil
	case len(speech) == 0:
		t.advance(length)
		return nil, nil
	case speech[0].Start > latestOpening*stepSamples:
		t.advance(speech[0].Start - leadIn)
		return nil, nil
	}
	segments, done, err := t.transcribe(ctx, clip{t.ahead()[:length], speech})
	if err != nil {
		return nil, err
	}
	for i := range segments {
		t.place(&segments[i])
	}
	t.advance(min(length, max(done, leastAdvance)))
	return segments, nil
}

// transcribe returns the window's segments, with times from its start, and how many of its samples they account for.
func (t *track) transcribe(ctx context.Context, c clip) (segments []Segment, done int, err error) {
	w := t.window
	if err := w.encode(ctx, t.features); err != nil {
		return nil, 0, err
	}
	language := t.language
	if language == "" {
		if language, err = w.detectLanguage(ctx); err != nil {
			return nil, 0, err
		}
	}
	opening := w.opening(language, t.options.Translate)
	r, err := w.read(ctx, t.previous, opening, &t.options)
	if err != nil || r.silent {
		return nil, len(c.samples), err
	}
	if segments, done = w.cut(r.tokens, len(c.samples)); done < len(c.samples) {
		segments, done = c.breakAtPause(segments)
	}
	if segments = heard(segments, c); len(segments) == 0 {
		return nil, done, nil
	}
	for i := range segments {
		segments[i].Window = Figures{t.position, float64(r.temperature), r.meanLogProb(), r.compression, w.noSpeech}
	}
	t.language = language
	t.remember(segments, r.canPrompt())
	if t.options.WordTimes {
		err = w.addWords(ctx, segments, language, opening, c)
	}
	return segments, done, err
}

// heard narrows each segment to its speech. It drops those with no text, and doubtful ones with no speech.
func heard(segments []Segment, c clip) []Segment {
	kept := segments[:0]
	for _, s := range segments {
		var audible bool
		if s.Span, audible = c.trim(s.Span); strings.TrimSpace(s.Text) != "" && (audible || s.Confidence >= leastUnheard && s.End > s.Start) {
			kept = append(kept, s)
		}
	}
	return kept
}

func (t *track) remember(segments []Segment, canPrompt bool) {
	if !canPrompt {
		t.previous = nil
		return
	}
	for _, s := range segments {
		t.previous = append(t.previous, s.Tokens()...)
	}
	t.previous = slices.Delete(t.previous, 0, max(0, len(t.previous)-t.window.maxPrevious()))
}

// place moves a segment from the window's time to the audio's, and after the segment before it.
func (t *track) place(s *Segment) {
	move := func(span *audio.Span) {
		span.Start, span.End = max(t.spoken, t.position+span.Start), max(t.spoken, t.position+span.End)
	}
	move(&s.Span)
	for i := range s.Words {
		move(&s.Words[i].Span)
	}
	s.Track, s.Language, t.spoken = t.index, t.language, s.End
}
