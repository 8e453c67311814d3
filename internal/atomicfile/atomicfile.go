// Package atomicfile writes a file beside its target and renames it on success,
// so that a reader sees the old content or the new and never a part.
//
// Writers of one target take turns, across processes too. What a killed writer
// leaves is cleared, or continued, by the next.
package atomicfile

import (
	"context"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"path/filepath"
)

const (
	partialSuffix = ".godwit-partial"
	lockSuffix    = ".godwit-lock"
)

// Write replaces path with what fill writes. On an error or cancellation, path
// is as it was and nothing is left beside it. Writes fail once ctx is done.
func Write(ctx context.Context, path string, fill func(w io.Writer) error) error {
	return replace(ctx, path, false, func(partial *os.File) error {
		return fill(contextWriter{ctx, partial})
	})
}

// WriteFile is Write for content that is in memory.
func WriteFile(ctx context.Context, path string, data []byte) error {
	return Write(ctx, path, func(w io.Writer) error {
		_, err := w.Write(data)
		return err
	})
}

// Resume is Write for work that can be continued. fill gets what earlier calls
// wrote, open at its start for reading and writing. After a failure that file
// is kept, unless it is empty. fill may return ErrSkip.
func Resume(ctx context.Context, path string, fill func(partial *os.File) error) error {
	return replace(ctx, path, true, fill)
}

// ErrSkip is returned by a fill function to leave the target as it is, without
// an error: another writer may have done the work while this one waited.
var ErrSkip = errors.New("skip this write")

func replace(ctx context.Context, path string, resume bool, fill func(*os.File) error) error {
	if target, err := filepath.EvalSymlinks(path); err == nil {
		path = target // a link stays a link
	}
	perm := fs.FileMode(0o666)
	if old, err := os.Stat(path); err == nil {
		if !old.Mode().IsRegular() {
			return fmt.Errorf("writing %s: not a regular file", path)
		}
		perm = old.Mode().Perm() // a private file stays private
	}
	unlock, err := Lock(ctx, path)
	if err != nil {
		return err
	}
	defer unlock()

	flags := os.O_RDWR | os.O_CREATE
	if !resume {
		_ = os.Remove(path + partialSuffix) // O_EXCL reports a failure
		flags |= os.O_EXCL
	}
	partial, err := os.OpenFile(path+partialSuffix, flags, perm)
	if err != nil {
		return err
	}
	defer discard(partial, resume)

	if err := fill(partial); errors.Is(err, ErrSkip) {
		return nil
	} else if err != nil {
		return err
	}
	if err := flush(ctx, partial); err != nil {
		return err
	}
	if err := partial.Close(); err != nil {
		return err
	}
	return os.Rename(partial.Name(), path)
}

// discard clears up a partial file that was not renamed.
func discard(partial *os.File, keep bool) {
	_ = partial.Close()
	if info, err := os.Stat(partial.Name()); err == nil && (!keep || info.Size() == 0) {
		_ = os.Remove(partial.Name())
	}
}

// flush puts the data on disk before the rename. That takes seconds for a
// large file, so cancellation does not wait for it.
func flush(ctx context.Context, f *os.File) error {
	done := make(chan error, 1)
	go func() { done <- f.Sync() }()
	select {
	case err := <-done:
		if err != nil {
			return err
		}
	case <-ctx.Done():
	}
	return ctx.Err()
}

type contextWriter struct {
	ctx context.Context
	w   io.Writer
}

func (c contextWriter) Write(p []byte) (int, error) {
	if err := c.ctx.Err(); err != nil {
		return 0, err
	}
	return c.w.Write(p)
}
