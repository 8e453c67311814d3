package convert

import (
	"encoding/json"
	"errors"
	"fmt"
	"io/fs"
	"math"
	"path/filepath"

	"github.com/godwit/godwit/gguf"
	"github.com/godwit/godwit/internal/source"
)

// samplingFields are the numbers of generation_config.json that llama.cpp's converter keeps.
var samplingFields = []struct {
	field, key string
	integer    bool
}{
	{"top_k", "top_k", true},
	{"top_p", "top_p", false},
	{"min_p", "min_p", false},
	{"xtc_probability", "xtc_probability", false},
	{"xtc_threshold", "xtc_threshold", false},
	{"temperature", "temp", false},
	{"penalty_last_n", "penalty_last_n", true},
	{"penalty_repeat", "penalty_repeat", false},
	{"mirostat", "mirostat", true},
	{"mirostat_tau", "mirostat_tau", false},
	{"mirostat_eta", "mirostat_eta", false},
}

// readSampling sets the general.sampling keys, if the checkpoint recommends any.
func readSampling(dir string, meta *gguf.Metadata) error {
	path := filepath.Join(dir, "generation_config.json")
	var config map[string]json.RawMessage
	if err := source.ReadJSON(path, &config); err != nil && !errors.Is(err, fs.ErrNotExist) {
		return err
	}
	for _, f := range samplingFields {
		text, ok := config[f.field]
		if !ok || string(text) == "null" {
			continue
		}
		var x float64
		if err := json.Unmarshal(text, &x); err != nil || math.Abs(x) > math.MaxInt32 || f.integer && x != math.Trunc(x) {
			return fmt.Errorf("%s: %s can't be %.40s", path, f.field, text)
		}
		value := gguf.ValueOf(float32(x))
		if f.integer {
			value = gguf.ValueOf(int32(x))
		}
		meta.Set("general.sampling."+f.key, value)
	}
	return nil
}
