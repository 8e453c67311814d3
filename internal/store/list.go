package store

import (
	"cmp"
	"errors"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"github.com/godwit/godwit/internal/hub"
)

// TypeCheckpoint is the Type of an Entry for a downloaded checkpoint.
const TypeCheckpoint = "safetensors"

// An Entry is a model in the cache.
type Entry struct {
	Name string // as given to Resolve
	Type string
	Size int64 // in bytes, of all its files
	Path string
}

// List returns the cached models by name and type. cacheDir is as in Options.
func List(cacheDir string) ([]Entry, error) {
	cache, err := openCache(cacheDir)
	if err != nil {
		return nil, err
	}
	entries, err := cache.conversions()
	if err != nil {
		return nil, err
	}
	for _, snapshot := range cache.hubClient().Cached() {
		name := hubPrefix + snapshot.Ref.String()
		for i := range entries {
			if entries[i].Name == pinnedName(snapshot) {
				entries[i].Name = name
			}
		}
		entries = append(entries, downloads(snapshot, name)...)
	}
	slices.SortFunc(entries, func(a, b Entry) int {
		return cmp.Or(cmp.Compare(a.Name, b.Name), cmp.Compare(a.Type, b.Type))
	})
	return entries, nil
}

func (c cache) conversions() ([]Entry, error) {
	folders, err := os.ReadDir(c.convertedDir())
	if err != nil && !errors.Is(err, fs.ErrNotExist) {
		return nil, err
	}
	var entries []Entry
	for _, folder := range folders {
		dir := filepath.Join(c.convertedDir(), folder.Name())
		source, err := os.ReadFile(filepath.Join(dir, sourceFile))
		if err != nil {
			continue // a lock, or a first conversion under way
		}
		files, _ := fs.Glob(os.DirFS(dir), "*-*.gguf")
		for _, file := range files {
			path := filepath.Join(dir, file)
			if info, err := os.Stat(path); err == nil {
				_, typ, _ := strings.Cut(strings.TrimSuffix(file, ".gguf"), "-")
				entries = append(entries, Entry{string(source), typ, info.Size(), path})
			}
		}
	}
	return entries, nil
}

func downloads(snapshot *hub.Snapshot, name string) (entries []Entry) {
	for _, set := range findFileSets(snapshot.Files) {
		if size, count := present(snapshot, set.parts); count == set.count {
			path, _ := snapshot.Local(set.parts[0])
			entries = append(entries, Entry{name, set.label(), size, path})
		}
	}
	weights := slices.DeleteFunc(slices.Clone(snapshot.Files), func(file hub.File) bool {
		return !strings.HasSuffix(file.Path, ".safetensors")
	})
	if size, count := present(snapshot, weights); count > 0 {
		entries = append(entries, Entry{name, TypeCheckpoint, size, snapshot.Dir()})
	}
	return entries
}

// present sums up those of files that are in the cache.
func present(snapshot *hub.Snapshot, files []hub.File) (size int64, count int) {
	for _, file := range files {
		if _, ok := snapshot.Local(file); ok {
			size, count = size+file.Size, count+1
		}
	}
	return size, count
}
