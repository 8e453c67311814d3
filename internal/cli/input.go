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
	source := c.stdin
	if path != "-" {
		file, err := os.Open(path)
		if err != nil {
			return "", err
		}
		defer file.Close() //nolint:errcheck // only read
		source = file
	}
	return interruptibly(ctx, func() (string, error) {
		text, err := io.ReadAll(io.LimitReader(transform.NewReader(source, unicode.BOMOverride(transform.Nop)), maxTextBytes+1))
		if len(text) > maxTextBytes {
			return "", fmt.Errorf("the text is over the limit of %d MiB", maxTextBytes>>20)
		}
		return string(text), err
	})
}

// interruptibly waits for a read that may block for ever. If ctx ends first, the process is about to.
func interruptibly(ctx context.Context, read func() (string, error)) (string, error) {
	var text string
	done := make(chan error, 1)
	go func() {
		var err error
		text, err = read()
		done <- err
	}()
	select {
	case err := <-done:
		return text, err
	case <-ctx.Done():
		return "", ctx.Err()
	}
}
