package convert

import (
	"context"
	"fmt"
	"io"
	"runtime"
	"sync"

	"github.com/godwit/godwit/gguf"
	"github.com/godwit/godwit/internal/fault"
	"github.com/godwit/godwit/internal/source"
	"github.com/godwit/godwit/quant"
)

// chunkValues is the size of a unit of work: a few milliseconds, and at most 4 MB of buffers.
const chunkValues = 1 << 19

// Write streams src to w as a GGUF file, with each tensor in the type that typeOf gives it.
// Chunks of rows are encoded on every core and written in order. progress is as for [Checkpoint].
func Write(ctx context.Context, w io.Writer, src *source.Source, typeOf func(*source.Tensor) quant.Type, progress func(done, total int64)) error {
	var headers []*gguf.Tensor
	var chunks []chunk
	var total int64
	for _, t := range src.Tensors {
		stored := typeOf(t)
		headers = append(headers, &gguf.Tensor{Name: t.Name, Type: stored, Shape: t.Shape})
		step := max(chunkValues/max(t.RowSize(), 1), 1)
		for first := 0; first < t.Rows(); first += step {
			chunks = append(chunks, chunk{t, stored, first, min(step, t.Rows()-first)})
		}
		total += int64(t.Rows()) * int64(stored.RowBytes(t.RowSize()))
	}
	out, err := gguf.NewWriter(w, src.Metadata, headers)
	if err != nil {
		return err
	}
	var done int64
	err = encodeInOrder(ctx, chunks, func(data []byte) error {
		if _, err := out.Write(data); err != nil {
			return err
		}
		if done += int64(len(data)); progress != nil {
			progress(done, total)
		}
		return nil
	})
	if err != nil {
		return err
	}
	return out.Close()
}

// encodeInOrder keeps a ring of chunks in flight, and passes each one's bytes to emit in turn.
func encodeInOrder(ctx context.Context, chunks []chunk, emit func([]byte) error) error {
	type slot struct {
		encoder
		result chan error
	}
	ring := make([]slot, min(runtime.GOMAXPROCS(0)+2, len(chunks))) // two spare, so that a write idles no core
	var running sync.WaitGroup
	defer running.Wait()
	start := func(i int) {
		s := &ring[i%len(ring)]
		running.Go(func() { s.result <- fault.Guard(func() error { return s.encode(chunks[i]) }) })
	}
	for i := range ring {
		ring[i].result = make(chan error, 1)
		start(i)
	}
	for i := range chunks {
		s := &ring[i%len(ring)]
		if err := <-s.result; err != nil {
			return err
		}
		if err := ctx.Err(); err != nil {
			return err
		}
		if err := emit(s.output); err != nil {
			return fmt.Errorf("writing tensor %s: %w", chunks[i].tensor.Name, err)
		}
		if next := i + len(ring); next < len(chunks) {
			start(next)
		}
	}
	return nil
}
