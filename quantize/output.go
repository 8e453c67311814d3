package quantize

import (
	"cmp"
	"context"
	"fmt"
	"io"
	"os"
	"path/filepath"
	"runtime"
	"strings"

	"github.com/klauspost/compress/zstd"

	"github.com/godwit/godwit/internal/atomicfile"
	"github.com/godwit/godwit/internal/store"
)

// checkOutput refuses an output that can't be written, or that would destroy something.
func (j *job) checkOutput() error {
	if j.options.DryRun {
		return nil
	}
	if j.out == "" {
		return fmt.Errorf("%w: the output has no name", ErrOptions)
	}
	return atomicfile.CheckTarget(j.out, j.options.Force, j.inputs()...)
}

// inputs returns the files that the job reads, as far as they are known yet.
func (j *job) inputs() []string {
	paths := []string{j.model, j.path, j.options.Imatrix}
	if j.source != nil && j.source.File != nil {
		return append(paths, j.source.File.Paths...)
	}
	entries, _ := os.ReadDir(j.path) // a checkpoint is all its folder, but for the GGUF files made from it
	for _, entry := range entries {
		if !strings.Contains(entry.Name(), ".gguf") {
			paths = append(paths, filepath.Join(j.path, entry.Name()))
		}
	}
	return paths
}

func (j *job) writeOutput(ctx context.Context, fill func(io.Writer) error) error {
	err := atomicfile.Write(ctx, j.out, func(w io.Writer) error {
		if err := j.checkOutput(); err != nil { // another writer may have gone first
			return err
		}
		if store.IsCompressed(j.out) {
			return compress(w, j.options.Threads, fill)
		}
		return fill(w)
	})
	if err != nil {
		return err
	}
	written, err := os.Stat(j.out)
	if err != nil {
		return err
	}
	j.report.Size = written.Size()
	return nil
}

// compress looks little for repeats, which weights lack: the gain is from coding their bytes.
func compress(w io.Writer, threads int, fill func(io.Writer) error) error {
	archive, err := zstd.NewWriter(w, zstd.WithEncoderLevel(zstd.SpeedFastest), zstd.WithAllLitEntropyCompression(true),
		zstd.WithEncoderConcurrency(min(cmp.Or(threads, runtime.GOMAXPROCS(0)), runtime.GOMAXPROCS(0))))
	if err != nil {
		return err
	}
	return cmp.Or(fill(archive), archive.Close())
}
