package godwit

import (
	"cmp"
	"fmt"
	"math"

	"github.com/godwit/godwit/internal/device"
	"github.com/godwit/godwit/internal/store"
)

// An OpenOption adjusts how a model is found and opened.
type OpenOption func(*openSettings)

type openSettings struct {
	store                                store.Options
	threads, context, batch, prefixBytes int
	device, lora                         string
	gpuLayers, cacheBytes                int
}

// DefaultCacheLimit is the [CacheLimit] of a model that sets none: 4 GiB.
const DefaultCacheLimit = min(4<<30, math.MaxInt)

// maxBatch bounds the memory of a pass.
const maxBatch = 4096

func newOpenSettings(options []OpenOption) openSettings {
	settings := openSettings{prefixBytes: 256 << 20, cacheBytes: DefaultCacheLimit, gpuLayers: device.AsManyAsFit}
	for _, option := range options {
		option(&settings)
	}
	return settings
}

// batchFor keeps a pass's activations within about 50 MB for models of up to 8B parameters.
func (s *openSettings) batchFor(width int) int {
	if width > 2048 {
		return cmp.Or(s.batch, 256)
	}
	return cmp.Or(s.batch, 512)
}

func (s *openSettings) validate() error {
	switch {
	case s.context < 0:
		return fmt.Errorf("the context length is %d; it can't be negative", s.context)
	case s.batch < 0 || s.batch > maxBatch:
		return fmt.Errorf("the batch size is %d, outside 1 to %d", s.batch, maxBatch)
	case min(s.prefixBytes, s.cacheBytes) < 0:
		return fmt.Errorf("the prefix cache is %d bytes and the cache's limit %d; they can't be negative", s.prefixBytes, s.cacheBytes)
	}
	return nil
}

// Threads sets the number of threads. The default, 0, follows the CPU affinity and the container's quota.
func Threads(n int) OpenOption { return func(s *openSettings) { s.threads = n } }

// ContextLength lowers the most tokens in a sequence. The default, 0, is the model's own limit,
// which costs nothing: memory is taken only for the tokens that a sequence has.
func ContextLength(tokens int) OpenOption { return func(s *openSettings) { s.context = tokens } }

// BatchSize sets the most tokens in one forward pass. It changes speed and memory, never results.
// The default, 0, is 512, or 256 for a model wider than 2048.
func BatchSize(tokens int) OpenOption { return func(s *openSettings) { s.batch = tokens } }

// PrefixCache sets how large the KV cache may grow, 256 MiB by default, before finished
// sequences give way to new ones.
func PrefixCache(bytes int) OpenOption { return func(s *openSettings) { s.prefixBytes = bytes } }

// CacheLimit sets how much KV cache the calls in progress may hold together. Beyond it the youngest
// wait, and may have to compute their tokens again; their text stays the same. One call alone always gets what it needs.
func CacheLimit(bytes int) OpenOption { return func(s *openSettings) { s.cacheBytes = bytes } }

// LoRA applies an adapter: a GGUF file from package finetune, or from llama.cpp's converter.
func LoRA(path string) OpenOption { return func(s *openSettings) { s.lora = path } }

// Type sets what a checkpoint is converted to, "Q8_0" by default, or picks the file in a hub repository of GGUF files.
func Type(name string) OpenOption { return func(s *openSettings) { s.store.Type = name } }

// Unrounded changes the default [Type] to one that keeps a checkpoint's weights exactly. A GGUF file is used as it is.
func Unrounded() OpenOption { return func(s *openSettings) { s.store.Unrounded = true } }

// CacheDir sets where downloads and conversions are kept. The default is GODWIT_CACHE, or else the user's cache folder.
func CacheDir(dir string) OpenOption { return func(s *openSettings) { s.store.CacheDir = dir } }

// Refresh asks the hub for its newest revision, even of a cached model.
func Refresh() OpenOption { return func(s *openSettings) { s.store.Refresh = true } }

// OnProgress reports downloads and conversions, on the caller's goroutine.
func OnProgress(report func(Progress)) OpenOption {
	return func(s *openSettings) { s.store.Progress = report }
}
