package store

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"path/filepath"
	"regexp"
	"strings"

	"github.com/klauspost/compress/zstd"

	"github.com/godwit/godwit/gguf"
	"github.com/godwit/godwit/internal/filekind"
)

// TypeUnpacked is the Type of an Entry for a compressed file's content.
const TypeUnpacked = "unpacked"

// IsCompressed reports whether a path names a GGUF file in a Zstandard archive.
func IsCompressed(path string) bool { return strings.EqualFold(filepath.Ext(path), ".zst") }

var compressedPart = regexp.MustCompile(`-\d{5}-of-\d{5}\.gguf\.zst$`)

// unpacked returns the path itself, or for a compressed file its content in the cache.
func unpacked(ctx context.Context, path string, opts Options) (string, error) {
	if !IsCompressed(path) {
		return path, nil
	}
	if compressedPart.MatchString(path) {
		return "", fmt.Errorf("%s is a compressed part of a split set: unpack the parts with zstd -d, and name one", path)
	}
	source, err := realPath(path)
	if err != nil {
		return "", err
	}
	file, size, err := filekind.OpenRegular(path)
	if err != nil {
		return "", err
	}
	defer func() { _ = file.Close() }()
	info, err := file.Stat()
	if err != nil {
		return "", err
	}
	c, err := newCached(source, fileRevision(info), TypeUnpacked, opts)
	if err != nil {
		return "", err
	}
	return c.make(ctx, func(w io.Writer) error {
		in := &countedReader{r: file, report: func(done int64) { opts.report(StageUnpack, filepath.Base(path), done, size) }}
		if err := decompress(w, in); err != nil {
			return fmt.Errorf("unpacking %s: %w", path, explain(err, file, size))
		}
		return nil
	})
}

func decompress(w io.Writer, r io.Reader) error {
	content, err := zstd.NewReader(r, zstd.WithDecoderConcurrency(1)) // so it reads on the caller's goroutine
	if err != nil {
		return err
	}
	defer content.Close()
	head, err := io.ReadAll(io.LimitReader(content, filekind.HeadSize))
	if err != nil {
		return err
	}
	if !strings.HasPrefix(string(head), "GGUF") { // before it fills the cache
		return fmt.Errorf("%w: it holds %s", gguf.ErrNotGGUF, cmp.Or(filekind.Describe(head), "something else"))
	}
	if _, err := w.Write(head); err != nil {
		return err
	}
	_, err = content.WriteTo(w)
	return err
}

// explain names what is wrong with a file that doesn't unpack.
func explain(err error, file *os.File, size int64) error {
	switch {
	case errors.Is(err, io.ErrUnexpectedEOF):
		return &gguf.TruncatedError{Have: size, Need: size + 1}
	case errors.Is(err, zstd.ErrMagicMismatch):
		head := make([]byte, filekind.HeadSize)
		n, _ := file.ReadAt(head, 0)
		return fmt.Errorf("%w; the file is %s", err, cmp.Or(filekind.Describe(head[:n]), "of an unknown kind"))
	}
	return err
}

type countedReader struct {
	r      io.Reader
	done   int64
	report func(done int64)
}

func (c *countedReader) Read(p []byte) (int, error) {
	n, err := c.r.Read(p)
	if c.done += int64(n); n > 0 {
		c.report(c.done)
	}
	return n, err
}
