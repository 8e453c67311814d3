package godwit

import (
	"context"
	"crypto/sha256"
	"encoding/hex"
	"errors"
	"fmt"
	"maps"

	"github.com/godwit/godwit/gguf"
	"github.com/godwit/godwit/internal/chat"
	"github.com/godwit/godwit/internal/fault"
	"github.com/godwit/godwit/models/whisper"
)

// The kinds of model.
const (
	KindText   = "text"   // for [Model.Generate] and [Model.Chat]
	KindSpeech = "speech" // for [Model.Transcribe]
)

// Info describes a model. A size that its file doesn't give is 0.
type Info struct {
	Name          string `json:"name,omitempty"`
	Kind          string `json:"kind"` // [KindText] or [KindSpeech]
	Architecture  string `json:"architecture"`
	Layers        int    `json:"layers"`
	Width         int    `json:"width"`
	Vocabulary    int    `json:"vocabulary"`
	ContextLength int    `json:"context_length"` // the most tokens in a prompt and its continuation
	Chat          bool   `json:"chat"`           // it has a chat template

	Parameters  int64          `json:"parameters"`
	Bytes       int64          `json:"bytes"`
	TensorTypes map[string]int `json:"tensor_types"` // how many tensors have each type
	// Fingerprint tells sets of weights apart without reading them whole: it is a hash of every
	// tensor's name, type and shape, and of its first, middle and last bytes. It is no checksum.
	Fingerprint string `json:"fingerprint"`

	Device string `json:"device,omitempty"` // what an open model runs on
	// DeviceReason is why "auto" chose the CPU, or why the GPU has only some of the layers.
	DeviceReason string `json:"device_reason,omitempty"`
	GPULayers    int    `json:"gpu_layers,omitempty"` // counted as [GPULayers] does
	GPUFailed    bool   `json:"gpu_failed,omitempty"` // "auto" found one, and could not use it
}

func (i Info) clone() Info {
	i.TensorTypes = maps.Clone(i.TensorTypes)
	return i
}

// Inspect describes a model without loading it, so it works on one that [Open] refuses.
func Inspect(ctx context.Context, name string, options ...OpenOption) (Info, error) {
	file, err := openFile(ctx, name, options)
	if err != nil {
		return Info{}, err
	}
	info, err := describe(file)
	return info, errors.Join(err, file.Close())
}

func describe(file *gguf.File) (Info, error) {
	meta := file.Metadata
	info := Info{Kind: KindText, Chat: meta.Has(chat.TemplateKey), Bytes: file.Size, TensorTypes: map[string]int{}}
	info.Name, _ = meta.String("general.name")
	info.Architecture, _ = meta.String("general.architecture")
	prefix := info.Architecture + "."
	if info.Architecture == whisper.Architecture {
		info.Kind, prefix = KindSpeech, prefix+"decoder."
	}
	size := func(key string) int {
		n, _ := meta.Int(prefix + key)
		return int(n)
	}
	info.Layers, info.Width, info.ContextLength = size("block_count"), size("embedding_length"), size("context_length")
	declared, _ := meta.Int(whisper.Architecture + ".vocab_size") // a .bin file lists no timestamps
	tokens, _ := meta.Get("tokenizer.ggml.tokens")
	info.Vocabulary = max(tokens.Len(), int(declared))

	const sampleBytes = 256
	var sample []byte
	err := fault.Guard(func() error {
		for _, t := range file.Tensors {
			values := int64(1)
			for _, size := range t.Shape {
				values *= int64(size)
			}
			info.Parameters += values
			info.TensorTypes[t.Type.String()]++
			sample = fmt.Appendf(sample, "%q %d %v", t.Name, t.Type, t.Shape)
			for _, start := range []int{0, len(t.Data) / 2, max(0, len(t.Data)-sampleBytes)} {
				sample = append(sample, t.Data[start:min(len(t.Data), start+sampleBytes)]...)
			}
		}
		return nil
	})
	hash := sha256.Sum256(sample)
	info.Fingerprint = hex.EncodeToString(hash[:16])
	return info, err
}
