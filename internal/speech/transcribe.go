package speech

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"math"
	"slices"
	"strings"

	"github.com/godwit/godwit/internal/audio"
	"github.com/godwit/godwit/internal/engine"
	"github.com/godwit/godwit/models/whisper"
)

// MaxBeams is the widest beam search.
const MaxBeams = 16

// Options adjust one transcription.
type Options struct {
	Language   string // "" or "auto" detects it
	Translate  bool
	Beams      int
	NoFallback bool
	Prompt     string
	WordTimes  bool
	// Progress, if set, is given the samples that are done and those expected, or 0 if that is not known.
	Progress func(done, total int64)
}

// A call is one transcription.
type call struct {
	options  Options
	reader   *audio.Reader
	ended    error // io.EOF, or why the rest of the audio can't be read
	tracks   []*track
	window   *window
	features []float32
	waiting  []Segment // for the other tracks to pass them
}

// Transcribe gives yield each segment of the audio in order of their starts, until it returns false.
// The audio is opened with a context that also ends when the engine is closed.
func (e *Engine) Transcribe(ctx context.Context, open func(context.Context) (*audio.Reader, error), options Options, yield func(Segment) bool) error {
	ctx, cancel := context.WithCancel(ctx)
	defer cancel()
	defer context.AfterFunc(e.open, cancel)()
	err := e.open.Err()
	if err == nil {
		err = e.transcribe(ctx, open, options, yield)
	}
	if err != nil && e.open.Err() != nil {
		return engine.ErrClosed
	}
	return err
}

func (e *Engine) transcribe(ctx context.Context, open func(context.Context) (*audio.Reader, error), options Options, yield func(Segment) bool) error {
	language, prompt, err := e.Check(options)
	if err != nil {
		return err
	}
	c := &call{options: options, window: &window{Engine: e}}
	if c.reader, err = open(ctx); err != nil {
		return err
	}
	defer c.reader.Close()
	defer c.window.release()
	c.features = make([]float32, e.spec.Source.Frames*e.spec.Source.Bands)
	for i := range c.reader.Tracks() {
		c.tracks = append(c.tracks, &track{call: c, index: i, language: language, previous: slices.Clone(prompt)})
		c.tracks[i].samples = make([]float32, 0, min(c.reader.Length(), windowSamples)+audio.SampleRate)
	}
	return c.run(ctx, yield)
}

// Check refuses options that the model can't honour. It returns the language's code, if it is known, and the prompt's tokens.
func (e *Engine) Check(o Options) (language string, prompt []int32, err error) {
	known := e.vocabulary.Languages
	if language = whisper.LanguageCode(o.Language); language == "auto" {
		language = ""
	}
	switch {
	case o.Beams < 1 || o.Beams > MaxBeams:
		return "", nil, fmt.Errorf("the beam size is %d, outside 1 to %d", o.Beams, MaxBeams)
	case len(known) == 0 && (o.Translate || cmp.Or(language, "en") != "en"):
		return "", nil, errors.New("the model knows English alone, so it can't take another language or translate")
	case len(known) == 0:
		language = "en"
	case language != "" && !slices.Contains(known, language):
		return "", nil, fmt.Errorf("language %q is unknown (known: auto, %s)", o.Language, strings.Join(slices.Sorted(slices.Values(known)), ", "))
	}
	const longestToken = 64 // in bytes
	text := strings.TrimSpace(strings.TrimPrefix(o.Prompt, "\ufeff"))
	if len(text) > longestToken*e.maxPrevious() {
		return "", nil, fmt.Errorf("the prompt has %d bytes, and the model takes %d tokens", len(text), e.maxPrevious())
	}
	if text != "" {
		prompt = e.tokenizer.Encode(" " + text)
	}
	if len(prompt) > e.maxPrevious() {
		return "", nil, fmt.Errorf("the prompt has %d tokens, and the model takes %d", len(prompt), e.maxPrevious())
	}
	return language, prompt, nil
}

// run always steps the track that is furthest behind, so that no track holds much more than two windows of samples.
func (c *call) run(ctx context.Context, yield func(Segment) bool) error {
	for {
		t := slices.MinFunc(c.tracks, func(a, b *track) int { return cmp.Compare(a.position, b.position) })
		if !c.emit(t.position, yield) {
			return nil
		}
		if c.options.Progress != nil && t.position > 0 {
			c.options.Progress(int64(t.position), c.reader.Length())
		}
		if c.fill(t); ctx.Err() != nil {
			return ctx.Err()
		}
		if len(t.ahead()) == 0 {
			if !c.emit(math.MaxInt, yield) || c.ended == io.EOF {
				return nil
			}
			return c.ended
		}
		segments, err := t.step(ctx)
		if err != nil {
			return err
		}
		c.waiting = append(c.waiting, segments...)
	}
}

// fill reads until the track has a whole window, or the audio ends.
func (c *call) fill(t *track) {
	for c.ended == nil && len(t.ahead()) < windowSamples+whisper.MelMargin {
		var runs [][]float32
		runs, c.ended = c.reader.Next()
		for i, run := range runs {
			c.tracks[i].samples = append(c.tracks[i].samples, run...)
		}
	}
}

// emit yields the waiting segments that start by a position, which every track has reached.
func (c *call) emit(position int, yield func(Segment) bool) bool {
	slices.SortStableFunc(c.waiting, func(a, b Segment) int { return cmp.Compare(a.Start, b.Start) })
	for len(c.waiting) > 0 && (c.waiting[0].Start <= position || len(c.tracks) == 1) {
		next := c.waiting[0]
		if c.waiting = c.waiting[1:]; !yield(next) {
			return false
		}
	}
	return true
}
