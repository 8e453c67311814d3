package store

import (
	"context"
	"crypto/sha256"
	"fmt"
	"io"
	"math"
	"os"
	"path/filepath"
	"strings"

	"github.com/godwit/godwit/internal/atomicfile"
	"github.com/godwit/godwit/internal/convert"
	"github.com/godwit/godwit/quant"
)

// sourceFile holds, for List, the name of what the files beside it were converted from.
const sourceFile = "source.txt"

// A conversion is the file converted/SOURCE/STAMP-TYPE.gguf. SOURCE is a digest of
// a folder's path or a hub commit, and STAMP of the folder's state and the converter's version.
type conversion struct {
	source string
	stamp  string
	t      quant.Type
	path   string
	opts   Options
}

func newConversion(source, revision string, opts Options) (*conversion, error) {
	if opts.Unrounded && opts.Type == "" {
		opts.Type = quant.F32.String()
	}
	t, err := conversionType(opts.Type)
	if err != nil {
		return nil, err
	}
	cache, err := openCache(opts.CacheDir)
	if err != nil {
		return nil, err
	}
	stamp := digest(fmt.Sprintln(convert.Version, revision))
	path := filepath.Join(cache.convertedDir(), digest(source), fmt.Sprintf("%s-%s.gguf", stamp, t))
	return &conversion{source, stamp, t, path, opts}, nil
}

func conversionType(name string) (quant.Type, error) {
	if name == "" {
		return quant.Q8_0, nil
	}
	t, err := quant.ParseType(name)
	if err != nil {
		return t, fmt.Errorf("a checkpoint can't be converted to %q (supported: %s)", name, strings.Join(conversionTypes(), ", "))
	}
	return t, convert.CheckType(t)
}

func conversionTypes() (names []string) {
	for t := range quant.Type(math.MaxUint8) {
		if convert.CheckType(t) == nil {
			names = append(names, t.String())
		}
	}
	return names
}

func digest(text string) string { return fmt.Sprintf("%.8x", sha256.Sum256([]byte(text))) }

func (c *conversion) exists() bool {
	_, err := os.Stat(c.path)
	return err == nil
}

// run converts the checkpoint in dir, unless another caller does so first.
func (c *conversion) run(ctx context.Context, dir, name string) (string, error) {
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
		progress := func(done, total int64) { c.opts.report(StageConvert, name, done, total) }
		if err := convert.Checkpoint(ctx, dir, c.t, w, progress); err != nil {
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
func (c *conversion) removeStale() {
	folder := filepath.Dir(c.path)
	entries, _ := os.ReadDir(folder)
	for _, entry := range entries {
		if name := entry.Name(); name != sourceFile && !strings.HasPrefix(name, c.stamp) {
			_ = os.Remove(filepath.Join(folder, name))
		}
	}
}
