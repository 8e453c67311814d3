package cli

import (
	"context"
	"fmt"
	"io"
	"os"

	"golang.org/x/text/encoding/unicode"
	"golang.org/x/text/transform"
)

// maxTextBytes bounds a prompt or a text to score.
const maxTextBytes = 256 << 20

// readText reads a file, or stdin for "-". A byte-order mark says how it is encoded, and is dropped.
func (c *console) readText(ctx context.Context, path string) (string, error) {
	return readInput(ctx, c, path, func(source io.Reader, _ string) (string, error) {
		text, err := io.ReadAll(io.LimitReader(transform.NewReader(source, unicode.BOMOverride(transform.Nop)), maxTextBytes+1))
		if len(text) > maxTextBytes {
			return "", fmt.Errorf("the text is over the limit of %d MiB", maxTextBytes>>20)
		}
		return string(text), err
	})
}

// readInput calls read on a file, or on stdin for "-".
func readInput[T any](ctx context.Context, c *console, path string, read func(source io.Reader, name string) (T, error)) (result T, err error) {
	source, name := c.stdin, "stdin"
	if path != "-" {
		file, err := os.Open(path)
		if err != nil {
			return result, err
		}
		defer file.Close() //nolint:errcheck // only read
		source, name = file, path
	}
	return interruptibly(ctx, func() (T, error) { return read(source, name) })
}

// interruptibly waits for a read that may block for ever. If ctx ends first, the process is about to.
func interruptibly[T any](ctx context.Context, read func() (T, error)) (T, error) {
	var result, nothing T
	done := make(chan error, 1)
	go func() {
		var err error
		result, err = read()
		done <- err
	}()
	select {
	case err := <-done:
		return result, err
	case <-ctx.Done():
		return nothing, ctx.Err()
	}
}
