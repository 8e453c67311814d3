package audio

import (
	"bufio"
	"cmp"
	"context"
	"fmt"
	"io"
	"os"
	"slices"
	"time"

	"github.com/godwit/godwit/internal/fault"
)

const bufferBytes = 64 << 10

// An input is the bytes of a recording, and what must be undone after reading them.
type input struct {
	*bufio.Reader
	ctx      context.Context
	cancel   context.CancelFunc
	source   *interruptible
	size     int64    // 0 if unknown
	file     *os.File // if the recording is the whole of a file that can seek
	cleanups []func()
}

func newInput(ctx context.Context, source io.Reader) *input {
	in := &input{}
	in.ctx, in.cancel = context.WithCancel(ctx)
	in.source = &interruptible{ctx: in.ctx, source: source}
	in.Reader = bufio.NewReaderSize(in.source, bufferBytes)
	file, isFile := source.(*os.File)
	if isFile {
		if info, err := file.Stat(); err != nil || !info.Mode().IsRegular() {
			return in
		}
	}
	if seeker, ok := source.(io.Seeker); ok {
		if start, err := seeker.Seek(0, io.SeekCurrent); err == nil {
			end, _ := seeker.Seek(0, io.SeekEnd)
			_, in.source.err = seeker.Seek(start, io.SeekStart)
			in.size = max(end-start, 0)
			if start == 0 {
				in.file = file
			}
		}
	}
	_, inMemory := source.(interface{ Len() int }) // as a bytes.Reader is
	in.source.neverBlocks = isFile || inMemory
	return in
}

// peek returns the next n bytes, or fewer at the end. A failure comes back from close.
func (in *input) peek(n int) []byte {
	next, _ := in.Peek(n)
	return next
}

// skip passes over n bytes, or fewer at the end.
func (in *input) skip(n int64) { _, _ = io.CopyN(io.Discard, in, n) }

// spool copies r to a temporary file, which has no name by the time it holds data if the system allows that.
func (in *input) spool(r io.Reader) (*os.File, error) {
	file, err := os.CreateTemp("", "godwit-audio-")
	if err == nil {
		named := os.Remove(file.Name()) != nil
		in.cleanups = append(in.cleanups, func() {
			_ = file.Close()
			if named {
				_ = os.Remove(file.Name())
			}
		})
		_, err = io.Copy(file, r)
	}
	if err == nil {
		_, err = file.Seek(0, io.SeekStart)
	}
	if err != nil {
		return nil, fmt.Errorf("this audio can't be decoded as a stream, and keeping it in a temporary file failed: %w", err)
	}
	return file, nil
}

// close runs the cleanups, and returns the source's error if it failed.
func (in *input) close() error {
	in.cancel()
	for _, cleanup := range slices.Backward(in.cleanups) {
		cleanup()
	}
	if in.source.err == io.EOF {
		return nil
	}
	return in.source.err
}

// An interruptible is a reader that returns when its context ends, even if its source is blocked.
type interruptible struct {
	ctx         context.Context
	source      io.Reader
	neverBlocks bool
	buffer      []byte // an abandoned Read may still write to it
	err         error  // the source's first
}

func (r *interruptible) Read(p []byte) (n int, err error) {
	if err := cmp.Or(r.err, r.ctx.Err()); err != nil {
		return 0, err
	}
	if r.neverBlocks {
		n, r.err = r.source.Read(p)
		return n, r.err
	}
	if r.buffer == nil {
		r.buffer = make([]byte, bufferBytes)
	}
	var count int
	done := make(chan error, 1)
	go func() {
		done <- fault.Guard(func() (err error) {
			count, err = r.source.Read(r.buffer[:min(len(p), bufferBytes)])
			return err
		})
	}()
	select {
	case r.err = <-done:
		return copy(p, r.buffer[:count]), r.err
	case <-r.ctx.Done():
	}
	if pipe, ok := r.source.(interface{ SetReadDeadline(time.Time) error }); ok && pipe.SetReadDeadline(time.Now()) == nil {
		select {
		case <-done: //nolint:errcheck // the read ends in the deadline's error, and the caller gets the context's
		case <-time.After(50 * time.Millisecond): // a file put into blocking mode accepts deadlines and ignores them
		}
		_ = pipe.SetReadDeadline(time.Time{})
	}
	return 0, r.ctx.Err()
}
