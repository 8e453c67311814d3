package source

import (
	"bytes"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"maps"
	"path/filepath"
	"slices"

	"github.com/godwit/godwit/gguf"
	"github.com/godwit/godwit/internal/filekind"
)

const (
	singleFile   = "model.safetensors"
	indexFile    = "model.safetensors.index.json"
	maxJSONBytes = 64 << 20
)

// OpenSafetensors opens the weights in a Hugging Face folder, single or sharded.
// The tensors have the checkpoint's names, and the metadata is empty.
func OpenSafetensors(dir string) (*Source, error) {
	s := &Source{Metadata: new(gguf.Metadata)}
	err := s.addFile(filepath.Join(dir, singleFile)) // Transformers prefers it too
	if errors.Is(err, fs.ErrNotExist) {
		err = s.addShards(dir)
	}
	if err != nil {
		return nil, errors.Join(err, s.Close())
	}
	return s, nil
}

func (s *Source) addFile(path string) error {
	file, size, err := filekind.OpenRegular(path)
	if err != nil {
		return err
	}
	s.files = append(s.files, file)
	tensors, err := parseSafetensors(file, size, path)
	if err != nil {
		return fmt.Errorf("%s: %w", path, err)
	}
	s.Tensors = append(s.Tensors, tensors...)
	return nil
}

func (s *Source) addShards(dir string) error {
	var index struct {
		Shards map[string]string `json:"weight_map"` // by tensor name
	}
	indexPath := filepath.Join(dir, indexFile)
	err := ReadJSON(indexPath, &index)
	if errors.Is(err, fs.ErrNotExist) {
		return fmt.Errorf("%s has no %s or %s (other weight formats, such as pytorch_model.bin, are not read)", dir, singleFile, indexFile)
	}
	if err != nil {
		return err
	}
	for _, shard := range slices.Compact(slices.Sorted(maps.Values(index.Shards))) {
		// The name is confined, but links are followed: the hub's own cache is made of them.
		if !filepath.IsLocal(shard) {
			return fmt.Errorf("%s names the shard %q, which is outside its folder", indexPath, shard)
		}
		if err := s.addFile(filepath.Join(dir, shard)); err != nil {
			return err
		}
	}
	found := make(map[string]bool)
	for _, t := range s.Tensors {
		if found[t.Name] {
			return fmt.Errorf("%s: tensor %s is in two shards", dir, t.Name)
		}
		found[t.Name] = true
	}
	for _, name := range slices.Sorted(maps.Keys(index.Shards)) {
		if !found[name] {
			return fmt.Errorf("%s lists tensor %s, but %s lacks it", indexPath, name, index.Shards[name])
		}
	}
	return nil
}

// ReadJSON decodes one of a checkpoint's JSON files into v.
func ReadJSON[T any](path string, v *T) error {
	file, size, err := filekind.OpenRegular(path)
	if err != nil {
		return err
	}
	defer func() { _ = file.Close() }()
	if size > maxJSONBytes {
		return fmt.Errorf("%s has %d bytes; the limit is %d", path, size, maxJSONBytes)
	}
	text, err := io.ReadAll(io.LimitReader(file, size))
	if err != nil {
		return err
	}
	text = bytes.TrimPrefix(text, []byte("\ufeff"))
	if err := json.Unmarshal(text, v); err != nil {
		if kind := filekind.Describe(text); kind != "" && kind != filekind.JSON {
			return fmt.Errorf("%s is not JSON: it is %s", path, kind)
		}
		return fmt.Errorf("%s: %w", path, err)
	}
	return nil
}
