package hub

import (
	"context"
	"encoding/json"
	"fmt"
	"maps"
	"os"
	"slices"
)

// The files that make a folder a checkpoint, as Transformers names them.
const (
	ConfigFile  = "config.json"
	WeightsFile = "model.safetensors"
	IndexFile   = "model.safetensors.index.json"
	PoolingFile = "1_Pooling/config.json" // the only one in a folder of its own
)

// optionalFiles are fetched where the repository has them.
var optionalFiles = []string{
	"generation_config.json",
	"tokenizer.json", "tokenizer_config.json", "special_tokens_map.json", "added_tokens.json",
	"tokenizer.model", "vocab.json", "merges.txt",
	"chat_template.jinja", "chat_template.json",
	"modules.json", PoolingFile, "sentence_bert_config.json", "config_sentence_transformers.json",
}

// IsCheckpoint reports whether the repository has a configuration and safetensors weights.
func (s *Snapshot) IsCheckpoint() bool {
	return len(s.existing(ConfigFile)) > 0 && len(s.existing(WeightsFile, IndexFile)) > 0
}

// FetchCheckpoint is Fetch for the files that a checkpoint needs, and no other
// formats or copies of its weights. If accept is not nil, it is called with Dir
// once the configuration is there, and may refuse the rest.
func (s *Snapshot) FetchCheckpoint(ctx context.Context, accept func(dir string) error) error {
	if !s.IsCheckpoint() {
		return fmt.Errorf("%s has no checkpoint: that takes %s, and %s or its shards (PyTorch .bin and ONNX files are not read)",
			s.Ref, ConfigFile, WeightsFile)
	}
	if err := s.fetch(ctx, s.existing(ConfigFile)...); err != nil {
		return err
	}
	if accept != nil {
		if err := accept(s.Dir()); err != nil {
			return fmt.Errorf("%s: %w", s.Ref, err)
		}
	}
	weights, err := s.weights(ctx)
	if err != nil {
		return err
	}
	return s.Fetch(ctx, append(s.existing(optionalFiles...), weights...)...)
}

// weights prefers the single file to shards, as Transformers does.
func (s *Snapshot) weights(ctx context.Context) ([]File, error) {
	if single := s.existing(WeightsFile); single != nil {
		return single, nil
	}
	indexFile, _ := s.File(IndexFile)
	if err := s.fetch(ctx, indexFile); err != nil {
		return nil, err
	}
	path, _ := s.Local(indexFile)
	data, err := os.ReadFile(path)
	if err != nil {
		return nil, err
	}
	var index struct {
		Shards map[string]string `json:"weight_map"` // by tensor name
	}
	if err := json.Unmarshal(data, &index); err != nil {
		return nil, fmt.Errorf("%s of %s: %w", IndexFile, s.Ref, err)
	}
	var shards []File
	for _, name := range slices.Compact(slices.Sorted(maps.Values(index.Shards))) {
		shard, ok := s.File(name)
		if !ok {
			return nil, fmt.Errorf("%s of %s names %q, which the repository lacks", IndexFile, s.Ref, name)
		}
		shards = append(shards, shard)
	}
	if shards == nil {
		return nil, fmt.Errorf("%s of %s names no shards", IndexFile, s.Ref)
	}
	return shards, nil
}

func (s *Snapshot) existing(paths ...string) []File {
	var files []File
	for _, path := range paths {
		if file, ok := s.File(path); ok {
			files = append(files, file)
		}
	}
	return files
}
