// Package atomicfile writes a file beside its target and renames it on success,
// so that a reader sees the old content or the new and never a part.
//
// Writers of one target take turns, across processes too. What a killed writer
// leaves is cleared, or continued, by the next.
package atomicfile

import (
	"cmp"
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
		w := &writer{ctx: ctx, file: partial}
		if err := fill(w); err != nil {
			return err
		}
		return w.waitForSync()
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

// flush puts the data on disk before the rename.
func flush(ctx context.Context, f *os.File) error { return await(ctx, startSync(f)) }

func startSync(f *os.File) chan error {
	done := make(chan error, 1)
	go func() { done <- f.Sync() }()
	return done
}

// await gives up on a sync once ctx is done, since one can take seconds.
func await(ctx context.Context, synced chan error) error {
	select {
	case err := <-synced:
		return cmp.Or(err, ctx.Err())
	case <-ctx.Done():
		return ctx.Err()
	}
}

// syncEvery is how many bytes a writer lets gather before it sends them to the disk.
const syncEvery = 64 << 20

// A writer keeps the disk busy while the file is being made, so that little is left to flush.
type writer struct {
	ctx      context.Context
	file     *os.File
	unsynced int
	synced   chan error // of the last sync started; nil if there is none to wait for
}

func (w *writer) Write(p []byte) (int, error) {
	if err := w.ctx.Err(); err != nil {
		return 0, err
	}
	if w.unsynced >= syncEvery && (w.synced == nil || len(w.synced) > 0) {
		if err := w.waitForSync(); err != nil {
			return 0, err
		}
		w.unsynced, w.synced = 0, startSync(w.file)
	}
	w.unsynced += len(p)
	return w.file.Write(p)
}

// waitForSync collects the last sync's error, which the system reports only once.
func (w *writer) waitForSync() error {
	synced := w.synced
	if w.synced = nil; synced == nil {
		return nil
	}
	return await(w.ctx, synced)
}
