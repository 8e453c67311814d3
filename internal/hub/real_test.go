package hub_test

import (
	"os"
	"path/filepath"
	"testing"

	"github.com/godwit/godwit/internal/testenv"
)

// The mock is our reading of the hub's API; this is the hub itself.
func TestRealHub(t *testing.T) {
	for repo, size := range map[string]int64{
		"HuggingFaceTB/SmolLM2-135M-Instruct": 269060552,
		"openai-community/gpt2":               548105171,
	} {
		dir := testenv.Checkpoint(t, repo)
		if info, err := os.Stat(filepath.Join(dir, "model.safetensors")); err != nil || info.Size() != size {
			t.Errorf("%s: weights are %v, %v; want %d bytes", repo, info, err, size)
		}
		if _, err := os.Stat(filepath.Join(dir, "README.md")); err == nil {
			t.Errorf("%s: the README was downloaded", repo)
		}
	}
}
