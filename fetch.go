package godwit

import (
	"context"

	"github.com/godwit/godwit/internal/store"
)

// Progress says how far a download or a conversion is. Its Stage is "download", "convert" or "unpack", Name
// is the file or the model, and Done and Total count bytes.
type Progress = store.Progress

// A CachedModel is a model in the cache: its Name for [Open], its Type, its Size in bytes and its Path.
type CachedModel = store.Entry

// Fetch returns the GGUF file that [Open] would use. A hub model is downloaded once, a checkpoint
// is converted once, and a .gguf.zst file is unpacked once; after that, none needs the network.
func Fetch(ctx context.Context, name string, options ...OpenOption) (path string, err error) {
	return store.Resolve(ctx, name, newOpenSettings(options).store)
}

// Cached lists the models in a cache folder, or in the default one if dir is empty.
func Cached(dir string) ([]CachedModel, error) { return store.List(dir) }
