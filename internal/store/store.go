// Package store turns the name of a model into the path of a file that can be
// mapped, downloading and converting once where that is needed.
package store

import (
	"cmp"
	"context"
	"fmt"
	"os"
	"path/filepath"
	"strings"

	"github.com/godwit/godwit/internal/convert"
	"github.com/godwit/godwit/internal/hub"
)

// hubPrefix starts the name of a model on the Hugging Face hub.
const hubPrefix = "hf:"

// Options adjust how a model is found. The zero value is the default.
type Options struct {
	// Type, in any case, is what a checkpoint is converted to, or picks the file
	// in a repository of GGUF files. The default is Q8_0.
	Type string
	// Unrounded makes the default F32 for a checkpoint, and the widest floats in a repository of GGUF files.
	Unrounded bool
	// CacheDir defaults to GODWIT_CACHE, or else godwit in the user's cache folder.
	CacheDir string
	// Refresh asks the hub for the newest commit, even of a cached model.
	Refresh bool
	// Progress, if set, is called on the caller's goroutine.
	Progress func(Progress)
}

// The values of Progress.Stage.
const (
	StageDownload = "download"
	StageConvert  = "convert"
	StageUnpack   = "unpack"
)

// Progress says how many bytes of one download, conversion or unpacking are done.
type Progress struct {
	Stage       string
	Name        string // the file being downloaded or unpacked, or the model being converted
	Done, Total int64
}

func (o Options) report(stage, name string, done, total int64) {
	if o.Progress != nil {
		o.Progress(Progress{stage, name, done, total})
	}
}

// Resolve returns the file to open for model, which is a file, a checkpoint
// folder, or hf:owner/name with an optional @revision. A cached model costs no request.
func Resolve(ctx context.Context, model string, opts Options) (path string, err error) {
	if name, ok := strings.CutPrefix(model, hubPrefix); ok {
		snapshot, err := openHub(ctx, name, opts)
		if err != nil {
			return "", err
		}
		return resolveSnapshot(ctx, snapshot, opts)
	}
	dir, err := checkpointFolder(model)
	switch {
	case err != nil:
		return "", err
	case dir != "":
		return resolveFolder(ctx, dir, opts)
	case opts.Type != "":
		return "", fmt.Errorf("%s is a file, and runs in the type that it has; type %s applies only to a checkpoint or an %s model",
			model, opts.Type, hubPrefix)
	}
	return unpacked(ctx, model, opts)
}

// Original returns a model's checkpoint folder or file at the best precision that there is,
// downloading or unpacking it if need be. It converts nothing, and Options.Type is not used.
// With Options.Unrounded, a repository that has only quantized files is refused.
func Original(ctx context.Context, model string, opts Options) (path string, err error) {
	name, onHub := strings.CutPrefix(model, hubPrefix)
	if !onHub {
		if dir, err := checkpointFolder(model); err != nil || dir != "" {
			return dir, err
		}
		return unpacked(ctx, model, opts)
	}
	snapshot, err := openHub(ctx, name, opts)
	if err != nil {
		return "", err
	}
	sets := findFileSets(snapshot.Files)
	if len(sets) == 0 || snapshot.IsCheckpoint() {
		return snapshot.Dir(), snapshot.FetchCheckpoint(ctx, convert.CheckConfig)
	}
	set, err := pickFloats(sets)
	if err != nil {
		set, err = pickFileSet(sets, "")
		if err == nil && set.typ != "" && opts.Unrounded {
			err = fmt.Errorf("is already quantized, and %w", convert.ErrRequantize)
		}
	}
	if err != nil {
		return "", fmt.Errorf("%s %w", snapshot.Ref, err)
	}
	return set.fetch(ctx, snapshot)
}

func openHub(ctx context.Context, name string, opts Options) (*hub.Snapshot, error) {
	ref, err := hub.ParseRef(name)
	if err != nil {
		return nil, err
	}
	cache, err := openCache(opts.CacheDir)
	if err != nil {
		return nil, err
	}
	client := cache.hubClient()
	client.Progress = func(file string, done, total int64) { opts.report(StageDownload, file, done, total) }
	return client.Snapshot(ctx, ref, opts.Refresh)
}

// resolveSnapshot prefers a repository's own GGUF files to converting its checkpoint.
func resolveSnapshot(ctx context.Context, snapshot *hub.Snapshot, opts Options) (string, error) {
	if sets := findFileSets(snapshot.Files); len(sets) > 0 {
		set, err := pickFileSet(sets, opts.Type)
		if opts.Unrounded && opts.Type == "" {
			set, err = pickFloats(sets)
		}
		if err == nil {
			return set.fetch(ctx, snapshot)
		}
		if _, typeErr := conversionType(opts); typeErr != nil || !snapshot.IsCheckpoint() {
			return "", fmt.Errorf("%s %w", snapshot.Ref, err)
		}
	}
	c, err := newConversion(pinnedName(snapshot), "", opts)
	if err != nil {
		return "", err
	}
	if c.exists() {
		return c.path, snapshot.Fetch(ctx) // records the commit, if this revision is new
	}
	if err := snapshot.FetchCheckpoint(ctx, convert.CheckConfig); err != nil {
		return "", err
	}
	return c.run(ctx, snapshot.Dir(), snapshot.Ref.Repo)
}

func pinnedName(snapshot *hub.Snapshot) string {
	return hubPrefix + snapshot.Ref.Repo + "@" + snapshot.Commit
}

// A cache is a folder that holds hub/ for downloads and converted/ for conversions.
type cache string

func openCache(dir string) (cache, error) {
	if dir = cmp.Or(dir, os.Getenv("GODWIT_CACHE")); dir == "" {
		base, err := os.UserCacheDir()
		if err != nil {
			return "", fmt.Errorf("no cache folder; set GODWIT_CACHE: %w", err)
		}
		dir = filepath.Join(base, "godwit")
	}
	dir, err := filepath.Abs(dir)
	return cache(dir), err
}

func (c cache) hubClient() *hub.Client { return hub.New(filepath.Join(string(c), "hub")) }
func (c cache) convertedDir() string   { return filepath.Join(string(c), "converted") }
