// Package godwit runs GGUF language, embedding and speech models, in pure Go and generated assembly.
//
// [Open] a model, then range over [Model.Generate] or [Model.Chat], or call [Model.Embed] or [Model.Transcribe].
// Concurrent calls share forward passes and cached prefixes, and neither ever changes a call's text.
package godwit

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"sync"

	"github.com/godwit/godwit/compute"
	"github.com/godwit/godwit/compute/split"
	"github.com/godwit/godwit/gguf"
	"github.com/godwit/godwit/internal/chat"
	"github.com/godwit/godwit/internal/device"
	"github.com/godwit/godwit/internal/engine"
	"github.com/godwit/godwit/internal/fault"
	"github.com/godwit/godwit/internal/speech"
	"github.com/godwit/godwit/models"
	_ "github.com/godwit/godwit/models/all" // registers the families
	"github.com/godwit/godwit/sampler"
	"github.com/godwit/godwit/tokenizer"
)

// ErrClosed is the error of a call on a model that is closed, or that was closed during the call.
var ErrClosed = engine.ErrClosed

// ErrBadInput is matched by the error of a call whose prompt, texts, audio or options are at fault, and not the model or device.
var ErrBadInput = fault.ErrBadInput

// A Model is an open model. It is safe for concurrent use, and idle it uses no CPU.
type Model struct {
	info             Info
	tokenizer        *tokenizer.Tokenizer
	template         func() (*chat.Template, error)
	sampling         sampler.Config
	constraintTokens func() constraintTokens
	scheduler        *engine.Scheduler // of a text model
	speech           *speech.Engine    // of a speech model
	pooler           *engine.Pooler    // of an embedding model or a reranker
	split            *split.Backend    // nil on the CPU
	closed           chan struct{}
	close            func() error
}

// Open opens a GGUF file (any part of a split set), a whisper.cpp .bin file, a Hugging Face checkpoint
// folder, or "hf:owner/name". See [Fetch] for what happens the first time. ctx covers the opening alone.
func Open(ctx context.Context, name string, options ...OpenOption) (*Model, error) {
	file, err := openFile(ctx, name, options)
	if err != nil {
		return nil, err
	}
	model, err := load(ctx, file, newOpenSettings(options))
	if err != nil {
		return nil, fmt.Errorf("%s: %w", name, err)
	}
	return model, nil
}

// OpenBytes opens a GGUF or whisper.cpp file that is in memory, as with go:embed. The model uses data in place.
func OpenBytes(ctx context.Context, data []byte, options ...OpenOption) (*Model, error) {
	settings := newOpenSettings(options)
	if settings.store.Type != "" {
		return nil, errors.New("a type applies to a checkpoint or a hub repository, not to a GGUF file")
	}
	file, err := gguf.FromBytes(data, models.Formats()...)
	if err != nil {
		return nil, err
	}
	return load(ctx, file, settings)
}

func openFile(ctx context.Context, name string, options []OpenOption) (*gguf.File, error) {
	path, err := Fetch(ctx, name, options...)
	if err != nil {
		return nil, err
	}
	return gguf.Open(path, models.Formats()...)
}

// load takes over the file.
func load(ctx context.Context, file *gguf.File, settings openSettings) (*Model, error) {
	m := &Model{closed: make(chan struct{})}
	if err := settings.validate(); err != nil {
		return nil, errors.Join(err, file.Close())
	}
	var lora *gguf.File
	closeFiles := file.Close
	if settings.lora != "" {
		var err error
		if lora, err = gguf.Open(settings.lora); err != nil {
			return nil, errors.Join(fmt.Errorf("the adapter: %w", err), file.Close())
		}
		closeFiles = func() error { return errors.Join(file.Close(), lora.Close()) }
	}
	placed, err := device.Place(ctx, file, settings.deviceRequest(), func(b compute.Backend) error { return m.bind(ctx, file, lora, b, settings) })
	if err != nil {
		return nil, errors.Join(err, closeFiles())
	}
	m.notePlacement(placed)
	m.close = sync.OnceValue(func() error {
		close(m.closed)
		switch {
		case m.speech != nil:
			m.speech.Close()
		case m.pooler != nil:
			m.pooler.Close()
		default:
			m.scheduler.Close()
		}
		return errors.Join(placed.Backend.Close(), closeFiles())
	})
	return m, nil
}

func (m *Model) bind(ctx context.Context, file, lora *gguf.File, backend compute.Backend, settings openSettings) error {
	network, err := models.LoadAdapted(ctx, file, lora, backend)
	if err != nil {
		return err
	}
	if m.info, err = describe(file); err != nil {
		return err
	}
	if m.info.Kind == KindSpeech {
		return m.bindSpeech(ctx, backend, network, file.Metadata, settings)
	}
	if m.tokenizer, err = tokenizer.New(file.Metadata); err != nil {
		return err
	}
	spec := network.Spec()
	if m.tokenizer.Size() > spec.Logits {
		return fmt.Errorf("the tokenizer has %d tokens, and the embedding only %d rows", m.tokenizer.Size(), spec.Logits)
	}
	if settings.context > spec.Context {
		return fmt.Errorf("a context of %d tokens is more than the model's %d", settings.context, spec.Context)
	} else if settings.context > 0 {
		m.info.ContextLength = settings.context
	}
	if spec.Pooling.Kind != "" {
		if m.tokenizer.Words("") == nil {
			return errors.New("a model that pools needs a WordPiece tokenizer")
		}
		m.pooler, err = engine.NewPooler(backend, network, settings.batchFor(spec.Width))
		return cmp.Or(err, ctx.Err())
	}
	if m.sampling, err = sampler.FromMetadata(file.Metadata); err != nil {
		return err
	}
	m.info.Work = workOf(file, m.info.Architecture, spec)
	metadata := file.Metadata
	m.template = sync.OnceValues(func() (*chat.Template, error) { return chat.FromMetadata(metadata, m.tokenizer) })
	m.constraintTokens = sync.OnceValue(m.newConstraintTokens)

	runner, err := engine.NewRunner(backend, network, settings.batchFor(spec.Width))
	if err != nil {
		return err
	}
	m.scheduler = engine.NewScheduler(runner, settings.prefixBytes, settings.cacheBytes)
	return ctx.Err()
}

// Info describes the model.
func (m *Model) Info() Info { return m.info.clone() }

// Close ends the calls in progress with [ErrClosed], and frees the model. Closing again does nothing.
func (m *Model) Close() error { return m.close() }

func (m *Model) checkOpen() error {
	select {
	case <-m.closed:
		return ErrClosed
	default:
		return nil
	}
}

// checkKind refuses a call that is for another kind of model.
// blameInput marks an error from before any pass, unless the call was ended from outside.
func (m *Model) blameInput(ctx context.Context, err error) error {
	if ctx.Err() != nil || m.checkOpen() != nil {
		return err
	}
	return fault.BadInput(err)
}

func (m *Model) checkKind(kind string) error {
	if m.info.Kind != kind {
		return fmt.Errorf("this is %s model, and the call needs %s model", withArticle(m.info.Kind), withArticle(kind))
	}
	return m.checkOpen()
}

func withArticle(kind string) string {
	if kind == KindEmbedding {
		return "an " + kind
	}
	return "a " + kind
}
