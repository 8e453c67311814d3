package store

import (
	"context"
	"crypto/sha256"
	"fmt"
	"io"
	"os"
	"path/filepath"
	"strings"

	"github.com/godwit/godwit/internal/atomicfile"
	"github.com/godwit/godwit/internal/convert"
)

// sourceFile holds, for List, the name of what the files beside it were converted from.
const sourceFile = "source.txt"

// A cached file is converted/SOURCE/STAMP-TYPE.gguf. SOURCE is a digest of a path
// or a hub commit, and STAMP of the source's state and the converter's version.
type cached struct{ source, stamp, path string }

func newCached(source, revision, typeName string, opts Options) (cached, error) {
	cache, err := openCache(opts.CacheDir)
	stamp := digest(fmt.Sprintln(convert.Version, revision))
	return cached{source, stamp, filepath.Join(cache.convertedDir(), digest(source), stamp+"-"+typeName+".gguf")}, err
}

// A conversion is a checkpoint's cached file.
type conversion struct {
	cached
	t    convert.FileType
	opts Options
}

func newConversion(source, revision string, opts Options) (*conversion, error) {
	t, err := conversionType(opts)
	if err != nil {
		return nil, err
	}
	file, err := newCached(source, revision, t.String(), opts)
	return &conversion{file, t, opts}, err
}

func conversionType(opts Options) (convert.FileType, error) {
	switch {
	case opts.Type != "":
		return convert.ParseFileType(opts.Type)
	case opts.Unrounded:
		return convert.F32, nil
	}
	return convert.Q8_0, nil
}

// run converts the checkpoint in dir.
func (c *conversion) run(ctx context.Context, dir, name string) (string, error) {
	return c.make(ctx, func(w io.Writer) error {
		return convert.Checkpoint(ctx, dir, c.t, w, func(done, total int64) { c.opts.report(StageConvert, name, done, total) })
	})
}

func digest(text string) string { return fmt.Sprintf("%.8x", sha256.Sum256([]byte(text))) }

func (c cached) exists() bool {
	_, err := os.Stat(c.path)
	return err == nil
}

// make writes the file, unless it is there or another caller does so first.
func (c cached) make(ctx context.Context, fill func(io.Writer) error) (string, error) {
	if c.exists() {
		return c.path, nil
	}
	folder := filepath.Dir(c.path)
	if err := os.MkdirAll(filepath.Dir(folder), 0o777); err != nil {
		return "", err
	}
	unlock, err := atomicfile.Lock(ctx, folder)
	if err != nil {
		return "", err
	}
	defer unlock()
	if c.exists() {
		return c.path, nil
	}
	if err := os.MkdirAll(folder, 0o777); err != nil {
		return "", err
	}
	err = atomicfile.Write(ctx, c.path, func(w io.Writer) error {
		if err := fill(w); err != nil {
			return err
		}
		return atomicfile.WriteFile(ctx, filepath.Join(folder, sourceFile), []byte(c.source))
	})
	if err != nil {
		_ = os.Remove(folder) // only if it is empty
		return "", err
	}
	c.removeStale()
	return c.path, nil
}

// removeStale deletes what was made from an earlier state of the source. On
// Windows a file in use stays until the next conversion.
func (c cached) removeStale() {
	folder := filepath.Dir(c.path)
	entries, _ := os.ReadDir(folder)
	for _, entry := range entries {
		if name := entry.Name(); name != sourceFile && !strings.HasPrefix(name, c.stamp) {
			_ = os.Remove(filepath.Join(folder, name))
		}
	}
}
