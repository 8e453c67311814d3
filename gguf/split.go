package gguf

import (
	"errors"
	"fmt"
	"io/fs"
	"strings"
)

const (
	splitIndexKey   = "split.no" // from 0; file names count from 1
	splitCountKey   = "split.count"
	splitTensorsKey = "split.tensors.count"
)

// isSplit reports whether a file is one of several parts. A merged file keeps a count of 0.
func isSplit(meta *Metadata) bool {
	count, err := meta.Int(splitCountKey)
	return err == nil && count > 1
}

// A position is a part's place in its set.
type position struct{ index, count int64 }

func (p position) suffix() string { return fmt.Sprintf("-%05d-of-%05d.gguf", p.index+1, p.count) }
func (p position) String() string { return fmt.Sprintf("part %d of %d", p.index+1, p.count) }

func positionOf(part *File) (position, error) {
	index, indexErr := part.Metadata.Int(splitIndexKey)
	count, countErr := part.Metadata.Int(splitCountKey)
	if indexErr != nil || countErr != nil || index < 0 || index >= count {
		return position{}, invalidf("%s has no valid %s and %s", part.Paths[0], splitIndexKey, splitCountKey)
	}
	return position{index, count}, nil
}

// openSet opens the whole set that a part belongs to, and closes that part.
func openSet(given *File) (*File, error) {
	if err := given.Close(); err != nil {
		return nil, err
	}
	at, err := positionOf(given)
	if err != nil {
		return nil, err
	}
	prefix, ok := strings.CutSuffix(given.Paths[0], at.suffix())
	if !ok {
		return nil, fmt.Errorf("%s is %s of a split set, but the others can't be found: its name must end in %s", given.Paths[0], at, at.suffix())
	}
	set := &File{byName: make(map[string]*Tensor)}
	if err := set.addParts(prefix, at.count); err != nil {
		return nil, errors.Join(err, set.Close())
	}
	return set, nil
}

func (f *File) addParts(prefix string, count int64) error {
	for index := range count {
		at := position{index, count}
		if err := f.addPart(prefix+at.suffix(), at); err != nil {
			return err
		}
	}
	total, err := f.Metadata.Int(splitTensorsKey)
	if err == nil && total != int64(len(f.Tensors)) {
		err = invalidf("the split set has %d tensors and declares %d", len(f.Tensors), total)
	}
	if err != nil {
		return fmt.Errorf("%s: %w", f.Paths[0], err)
	}
	return nil
}

func (f *File) addPart(path string, want position) error {
	part, err := openPart(path)
	if errors.Is(err, fs.ErrNotExist) {
		return fmt.Errorf("%s of the split set is missing: %w", want, err)
	}
	if err != nil {
		return err
	}
	f.mappings = append(f.mappings, part.mappings...)
	f.Paths = append(f.Paths, path)
	f.Size += part.Size
	if want.index == 0 { // the others hold no model metadata
		f.Version, f.Metadata = part.Version, part.Metadata
	}
	at, err := positionOf(part)
	if err != nil {
		return err
	}
	if at != want {
		return invalidf("%s holds %s", path, at)
	}
	for _, t := range part.Tensors {
		if err := f.add(t); err != nil {
			return fmt.Errorf("%s: %w", path, err)
		}
	}
	return nil
}
