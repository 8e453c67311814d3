// Package speech transcribes audio of any length with a Whisper network, by OpenAI's method: a window
// of 30 s at a time, searched again at rising temperatures until its text is plausible.
package speech

import (
	"cmp"
	"context"
	"errors"
	"slices"
	"sync"

	"github.com/godwit/godwit/compute"
	"github.com/godwit/godwit/gguf"
	"github.com/godwit/godwit/internal/engine"
	"github.com/godwit/godwit/internal/fault"
	"github.com/godwit/godwit/models"
	"github.com/godwit/godwit/models/whisper"
	"github.com/godwit/godwit/tokenizer"
)

// An Engine serves concurrent transcriptions. It has no goroutine: callers take turns at the
// runner, and whoever has the turn advances every search in one pass.
type Engine struct {
	spec       models.Spec
	mel        *whisper.Mel
	tokenizer  *tokenizer.Tokenizer
	vocabulary *whisper.Vocabulary
	batch      int

	open  context.Context // ends at Close
	close context.CancelFunc

	lock     sync.Mutex
	releases []func() // for the next turn

	turn     chan struct{} // held while using the rest
	runner   *engine.Runner
	searches []*search
	parts    []engine.Part
}

// New compiles a Whisper network for passes of up to batch tokens, while it builds the tokenizer.
func New(backend compute.Backend, network models.Network, meta *gguf.Metadata, batch int) (e *Engine, err error) {
	e = &Engine{spec: network.Spec(), batch: max(batch, engine.MaxWanted), turn: make(chan struct{}, 1)}
	read := make(chan error, 1)
	go func() { read <- fault.Guard(func() error { return e.readMetadata(meta) }) }()
	e.runner, err = engine.NewRunner(backend, network, e.batch)
	if err = cmp.Or(<-read, err); err != nil {
		return nil, err
	}
	e.open, e.close = context.WithCancel(context.Background())
	return e, nil
}

func (e *Engine) readMetadata(meta *gguf.Metadata) error {
	filters, err := meta.Floats(whisper.FiltersKey)
	if err != nil && !errors.Is(err, gguf.ErrNoKey) {
		return err
	}
	if e.mel, err = whisper.NewMel(e.spec.Source.Bands, filters); err != nil {
		return err
	}
	if e.tokenizer, err = tokenizer.New(meta); err != nil {
		return err
	}
	e.vocabulary, err = whisper.NewVocabulary(e.tokenizer, e.spec.Logits)
	return err
}

// Tokenizer returns the model's tokenizer.
func (e *Engine) Tokenizer() *tokenizer.Tokenizer { return e.tokenizer }

// Close ends every call with [engine.ErrClosed], and returns when the runner is no longer in use. It must be called once.
func (e *Engine) Close() {
	e.close()
	e.turn <- struct{}{}
}

// withTurn calls do with the runner to itself.
func (e *Engine) withTurn(ctx context.Context, do func() error) error {
	select {
	case e.turn <- struct{}{}:
		defer func() { <-e.turn }()
	case <-ctx.Done():
		return ctx.Err()
	}
	e.lock.Lock()
	releases := e.releases
	e.releases = nil
	e.lock.Unlock()
	return fault.Guard(func() error {
		for _, release := range releases {
			release()
		}
		return do()
	})
}

// releaseLater leaves a release to the next turn, so that a cancelled call waits for no one.
func (e *Engine) releaseLater(release func()) {
	e.lock.Lock()
	defer e.lock.Unlock()
	e.releases = append(e.releases, release)
}

// run takes a search to its end.
func (e *Engine) run(ctx context.Context, s *search) error {
	defer e.releaseLater(func() {
		e.searches = slices.DeleteFunc(e.searches, func(other *search) bool { return other == s })
		s.end(nil)
	})
	err := e.withTurn(ctx, func() error {
		e.searches = append(e.searches, s)
		s.begin()
		return nil
	})
	for ended := false; err == nil && !ended; {
		err = e.withTurn(ctx, func() error {
			if ended = len(s.live) == 0; ended {
				return s.err
			}
			return e.step(ctx)
		})
	}
	return err
}

// step adds a token to the beams of as many searches as fit one pass, oldest first. If ctx ends,
// the pass is dropped, and another caller will run it again.
func (e *Engine) step(ctx context.Context) error {
	e.parts = e.parts[:0]
	fitting := 0
	for rows := 0; fitting < len(e.searches); fitting++ {
		if rows += e.searches[fitting].plan(); rows > engine.MaxWanted {
			break
		}
		e.parts = e.searches[fitting].appendParts(e.parts)
	}
	if err := e.runner.Forward(ctx, e.parts); err != nil {
		return err
	}
	row := 0
	for _, s := range e.searches[:fitting] {
		s.take(row)
		row += len(s.pending)
	}
	return nil
}
