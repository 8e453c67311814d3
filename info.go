package godwit

import (
	"cmp"
	"context"
	"crypto/sha256"
	"encoding/hex"
	"errors"
	"fmt"
	"maps"
	"strings"

	"github.com/godwit/godwit/compute"
	"github.com/godwit/godwit/gguf"
	"github.com/godwit/godwit/internal/chat"
	"github.com/godwit/godwit/internal/fault"
	"github.com/godwit/godwit/models"
	"github.com/godwit/godwit/models/bert"
	"github.com/godwit/godwit/models/whisper"
)

// The kinds of model.
const (
	KindText      = "text"      // for [Model.Generate] and [Model.Chat]
	KindSpeech    = "speech"    // for [Model.Transcribe]
	KindEmbedding = "embedding" // for [Model.Embed]
	KindReranker  = "reranker"  // for [Model.Rerank]
)

// Info describes a model. A size that its file doesn't give is 0.
type Info struct {
	Name          string `json:"name,omitempty"`
	Kind          string `json:"kind"` // [KindText] or one of its fellows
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

	Work Work `json:"work,omitzero"` // of an open text model

	Device string `json:"device,omitempty"` // what an open model runs on
	// DeviceReason is why "auto" chose the CPU, or why the GPU has only some of the layers.
	DeviceReason string `json:"device_reason,omitempty"`
	GPULayers    int    `json:"gpu_layers,omitempty"` // counted as [GPULayers] does
	GPUFailed    bool   `json:"gpu_failed,omitempty"` // "auto" found one, and could not use it
}

// Work is what one token takes. Of a mixture of experts it counts those that a token uses.
type Work struct {
	LayerWeights int64 `json:"layer_weights"` // in the matrices between the embedding and the head
	WeightBytes  int64 `json:"weight_bytes"`  // that generating it reads, the head's included
	CacheBytes   int64 `json:"cache_bytes"`   // of its keys and values
}

func workOf(file *gguf.File, architecture string, spec models.Spec) (work Work) {
	used, _ := file.Metadata.Int(architecture + ".expert_used_count")
	head := "token_embd.weight"
	if _, ok := file.Tensor("output.weight"); ok {
		head = "output.weight"
	}
	for _, t := range file.Tensors {
		values, bytes := valuesIn(t.Shape), int64(len(t.Data))
		if len(t.Shape) == 3 && used > 0 {
			values, bytes = values/int64(t.Shape[0])*used, bytes/int64(t.Shape[0])*used
		}
		if strings.HasPrefix(t.Name, "blk.") && len(t.Shape) > 1 {
			work.LayerWeights += values
		} else if t.Name != head {
			continue
		}
		work.WeightBytes += bytes
	}
	for _, layer := range spec.Layers {
		work.CacheBytes += int64(layer.KV.PageBytes() / compute.PageTokens)
	}
	return work
}

func valuesIn(shape []int) int64 {
	values := int64(1)
	for _, size := range shape {
		values *= int64(size)
	}
	return values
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
	if info.Architecture == bert.Architecture {
		info.Kind, info.ContextLength = KindEmbedding, min(info.ContextLength, cmp.Or(size(bert.LengthKey), info.ContextLength))
		if _, ranks := file.Tensor(bert.ScoreWeight); ranks {
			info.Kind = KindReranker
		}
	}
	declared, _ := meta.Int(whisper.Architecture + ".vocab_size") // a .bin file lists no timestamps
	tokens, _ := meta.Get("tokenizer.ggml.tokens")
	info.Vocabulary = max(tokens.Len(), int(declared))

	const sampleBytes = 256
	var sample []byte
	err := fault.Guard(func() error {
		for _, t := range file.Tensors {
			info.Parameters += valuesIn(t.Shape)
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
