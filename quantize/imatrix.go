package quantize

import (
	"fmt"
	"path/filepath"

	"github.com/godwit/godwit/gguf"
	"github.com/godwit/godwit/internal/convert"
	"github.com/godwit/godwit/internal/imatrix"
)

// applyImatrix gives the steps their importance, and records where it came from as llama-quantize does.
func applyImatrix(plan *convert.Plan, path string) error {
	file, err := imatrix.Read(path)
	if err != nil {
		return err
	}
	found := 0
	for i := range plan.Steps {
		step := &plan.Steps[i]
		t := step.Tensor
		importance, ok := file.Entries[t.Name]
		if !ok || len(t.Shape) < 2 || step.Bytes() == 0 {
			continue
		}
		if want := t.Rows() / t.Shape[len(t.Shape)-2] * t.RowSize(); len(importance) != want {
			if t.Name == "token_embd.weight" { // some files describe its lookup, not a product
				continue
			}
			return fmt.Errorf("%s is for another model: it has %d values for tensor %s, which takes %d", path, len(importance), t.Name, want)
		}
		if found++; step.IsSearched() {
			step.Importance = importance
		}
	}
	if found == 0 {
		return fmt.Errorf("%s is for another model: none of its %d entries names a tensor of this one", path, len(file.Entries))
	}
	plan.Metadata.Set("quantize.imatrix.file", gguf.ValueOf(filepath.Base(path))) // the folder is the user's own business
	if file.Dataset != "" {
		plan.Metadata.Set("quantize.imatrix.dataset", gguf.ValueOf(file.Dataset))
	}
	plan.Metadata.Set("quantize.imatrix.entries_count", gguf.ValueOf(uint32(len(file.Entries))))
	if file.Chunks > 0 {
		plan.Metadata.Set("quantize.imatrix.chunks_count", gguf.ValueOf(uint32(file.Chunks)))
	}
	return nil
}
