package hub

import (
	"context"
	"crypto/sha1"
	"crypto/sha256"
	"encoding/hex"
	"errors"
	"fmt"
	"hash"
	"io"
	"io/fs"
	"net/http"
	"net/url"
	"os"
	"path/filepath"
	"strings"

	"github.com/godwit/godwit/internal/atomicfile"
)

// Fetch downloads those of files that are not cached. Once all are there, the
// snapshot is what its Ref means in the cache.
func (s *Snapshot) Fetch(ctx context.Context, files ...File) error {
	if err := s.fetch(ctx, files...); err != nil {
		return err
	}
	return s.record(ctx)
}

func (s *Snapshot) fetch(ctx context.Context, files ...File) error {
	for _, file := range files {
		if err := s.fetchFile(ctx, file); err != nil {
			return fmt.Errorf("downloading %q of %s: %w", file.Path, s.Ref, err)
		}
	}
	return nil
}

func (s *Snapshot) fetchFile(ctx context.Context, file File) error {
	path, present := s.Local(file)
	if present {
		return nil
	}
	if path == "" {
		return errors.New("the name is not a path inside the repository")
	}
	session, err := s.client.connect()
	if err != nil {
		return err
	}
	defer session.close()
	if err := os.MkdirAll(filepath.Dir(path), 0o777); err != nil {
		return err
	}
	escaped := (&url.URL{Path: file.Path}).EscapedPath()
	address := fmt.Sprintf("%s/%s/resolve/%s/%s", session.endpoint, s.Ref.Repo, s.Commit, escaped)
	return atomicfile.Resume(ctx, path, func(partial *os.File) error {
		if _, present := s.Local(file); present {
			return atomicfile.ErrSkip
		}
		d := download{session: session, address: address, file: file, partial: partial}
		return d.run(ctx)
	})
}

// A download fills one partial file, hashing it on the way.
type download struct {
	session *session
	address string
	file    File
	partial *os.File

	hash hash.Hash // of the first done bytes
	want string
	done int64
}

var errCorrupt = errors.New("the content does not match the hub's checksum")

func (d *download) run(ctx context.Context) error {
	d.resetHash()
	if err := d.consume(ctx, d.partial, io.Discard); err != nil {
		return err
	}
	resumed := d.done > 0
	err := d.finish(ctx)
	if resumed && errors.Is(err, errCorrupt) { // the part on disk may be at fault
		if err = d.restart(); err == nil {
			err = d.finish(ctx)
		}
	}
	// Keep only what is worth resuming: not wrong bytes, nor those that filled the disk.
	if _, diskFailed := errors.AsType[*fs.PathError](err); diskFailed || errors.Is(err, errCorrupt) {
		_ = d.restart()
	}
	return err
}

// finish downloads what is missing, and verifies the whole.
func (d *download) finish(ctx context.Context) error {
	furthest := d.done
	err := d.session.retry(ctx, func() (progressed bool, err error) {
		for err == nil && d.done < d.file.Size {
			err = d.request(ctx)
		}
		progressed = d.done > furthest
		furthest = max(furthest, d.done)
		return progressed, err
	})
	if err != nil {
		return err
	}
	if got := hex.EncodeToString(d.hash.Sum(nil)); got != d.want {
		return fmt.Errorf("%w: got %s, want %.64q", errCorrupt, got, d.want)
	}
	return d.partial.Truncate(d.done) // a leftover may have been too long
}

func (d *download) request(ctx context.Context) error {
	header := http.Header{"Accept-Encoding": {"identity"}} // ranges count the file's own bytes
	end := min(d.done+d.session.MaxRange, d.file.Size)
	if d.file.Size > d.session.MaxRange {
		header.Set("Range", fmt.Sprintf("bytes=%d-%d", d.done, end-1))
	} else if d.done > 0 {
		header.Set("Range", fmt.Sprintf("bytes=%d-", d.done))
	}
	return d.session.get(ctx, d.address, header, func(resp *http.Response) error {
		if resp.StatusCode == http.StatusOK { // the whole file, whatever was asked
			end = d.file.Size
			if err := d.restart(); err != nil {
				return err
			}
		} else if got := resp.Header.Get("Content-Range"); !strings.HasPrefix(got, fmt.Sprintf("bytes %d-", d.done)) {
			return fmt.Errorf("asked for the bytes from %d and got %q", d.done, got)
		}
		if err := d.consume(ctx, resp.Body, d.partial); err != nil {
			return err
		}
		if d.done < end {
			return transient{error: fmt.Errorf("the transfer ended at byte %d of %d", d.done, d.file.Size)}
		}
		return nil
	})
}

// consume hashes the file's next bytes from src and copies them to dst. It
// never takes more than the listed size.
func (d *download) consume(ctx context.Context, src io.Reader, dst io.Writer) error {
	buffer := make([]byte, 256<<10)
	for d.done < d.file.Size && ctx.Err() == nil {
		n, readErr := src.Read(buffer[:min(int64(len(buffer)), d.file.Size-d.done)])
		if _, err := dst.Write(buffer[:n]); err != nil {
			return err
		}
		d.hash.Write(buffer[:n])
		d.done += int64(n)
		if d.session.Progress != nil {
			d.session.Progress(d.file.Path, d.done, d.file.Size)
		}
		if readErr == io.EOF {
			break
		} else if readErr != nil {
			return readErr
		}
	}
	return ctx.Err()
}

func (d *download) restart() error {
	d.resetHash()
	if err := d.partial.Truncate(0); err != nil {
		return err
	}
	_, err := d.partial.Seek(0, io.SeekStart)
	return err
}

func (d *download) resetHash() {
	d.done = 0
	if d.file.LFS.SHA256 != "" {
		d.hash, d.want = sha256.New(), d.file.LFS.SHA256
		return
	}
	d.hash, d.want = sha1.New(), d.file.GitHash
	_, _ = fmt.Fprintf(d.hash, "blob %d\x00", d.file.Size)
}
