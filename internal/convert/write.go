package convert

import (
	"cmp"
	"context"
	"fmt"
	"io"
	"runtime"
	"sync"

	"github.com/godwit/godwit/gguf"
	"github.com/godwit/godwit/internal/fault"
)

// A Supply returns a tensor's finished bytes, or nil to leave it to the default encoding.
// It is called for each step in turn, on the writer's goroutine, while no encoder runs.
type Supply func(ctx context.Context, step Step) ([]byte, error)

// Write streams the file to w. Chunks of rows are encoded on every thread and written in order.
// supply and progress may be nil. progress is called on the calling goroutine, with the bytes
// of tensor data written and their total.
func (p *Plan) Write(ctx context.Context, w io.Writer, supply Supply, progress func(done, total int64)) error {
	out, err := p.newWriter(w)
	if err != nil {
		return err
	}
	var done, total int64
	for _, step := range p.Steps {
		total += step.Bytes()
	}
	emit := func(step *Step, data []byte) error {
		if _, err := out.Write(data); err != nil {
			return fmt.Errorf("writing tensor %s: %w", step.Tensor.Name, err)
		}
		if done += int64(len(data)); progress != nil {
			progress(done, total)
		}
		return nil
	}
	if supply == nil {
		err = p.encodeInOrder(ctx, p.Steps, emit)
	} else {
		err = p.supplyInOrder(ctx, supply, emit)
	}
	return cmp.Or(err, out.Close())
}

// Size returns the number of bytes that Write writes.
func (p *Plan) Size() (int64, error) {
	out, err := p.newWriter(io.Discard)
	if err != nil {
		return 0, err
	}
	return out.Size(), nil
}

// Encode returns the bytes of one step, which need not be the plan's.
func (p *Plan) Encode(ctx context.Context, step Step) ([]byte, error) {
	all := make([]byte, 0, step.Bytes())
	err := p.encodeInOrder(ctx, []Step{step}, func(_ *Step, data []byte) error {
		all = append(all, data...)
		return nil
	})
	return all, err
}

func (p *Plan) newWriter(w io.Writer) (*gguf.Writer, error) {
	var headers []*gguf.Tensor
	for _, step := range p.Steps {
		headers = append(headers, &gguf.Tensor{Name: step.Tensor.Name, Type: step.Type, Shape: step.Tensor.Shape})
	}
	return gguf.NewWriter(w, p.Metadata, headers)
}

func (p *Plan) supplyInOrder(ctx context.Context, supply Supply, emit func(*Step, []byte) error) error {
	for i, step := range p.Steps {
		data, err := supply(ctx, step)
		switch {
		case err != nil:
		case data == nil:
			err = p.encodeInOrder(ctx, p.Steps[i:i+1], emit)
		case int64(len(data)) != step.Bytes():
			err = fmt.Errorf("tensor %s was given %d bytes, and takes %d", step.Tensor.Name, len(data), step.Bytes())
		default:
			err = emit(&step, data)
		}
		if err != nil {
			return err
		}
	}
	return nil
}

// A slot carries one chunk to a thread, and its bytes back.
type slot struct {
	chunk
	output []byte
	result chan error
}

// encodeInOrder keeps a ring of chunks in flight, and passes each one's bytes to emit in turn.
func (p *Plan) encodeInOrder(ctx context.Context, steps []Step, emit func(*Step, []byte) error) error {
	chunks := chunksOf(steps)
	threads := min(cmp.Or(p.Threads, runtime.GOMAXPROCS(0)), runtime.GOMAXPROCS(0)) // more would only take memory
	ring := make([]slot, min(2*threads+2, len(chunks)))                             // spares, so that a write idles no thread
	queue := make(chan *slot, len(ring))

	ctx, cancel := context.WithCancel(ctx)
	var running sync.WaitGroup
	defer running.Wait()
	defer close(queue)
	defer cancel()
	for range min(threads, len(chunks)) {
		running.Go(func() {
			e := encoder{threads: threads}
			for s := range queue {
				s.output = resized(s.output, s.rows*s.Type.RowBytes(s.Tensor.RowSize()))
				s.result <- fault.Guard(func() error { return e.encode(ctx, s.output, s.chunk) })
			}
		})
	}
	for i := range ring {
		ring[i] = slot{chunk: chunks[i], result: make(chan error, 1)}
		queue <- &ring[i]
	}
	for i := range chunks {
		s := &ring[i%len(ring)]
		if err := cmp.Or(<-s.result, ctx.Err()); err != nil {
			return err
		}
		if err := emit(s.Step, s.output); err != nil {
			return err
		}
		if next := i + len(ring); next < len(chunks) {
			s.chunk = chunks[next]
			queue <- s
		}
	}
	return nil
}
