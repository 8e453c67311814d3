// Package testenv finds the files that tests need.
//
// A test whose outside data is absent is skipped, so that a fresh clone passes
// offline. With CI=true it fails instead, so that nothing is skipped unnoticed.
package testenv

import (
	"os"
	"path/filepath"
	"testing"
)

// Testdata returns the path of testdata/rel in the module's root.
func Testdata(t testing.TB, rel string) string {
	t.Helper()
	return filepath.Join(moduleRoot(t), "testdata", filepath.FromSlash(rel))
}

// Shared returns the path of ../shared/data/rel beside the module's root.
func Shared(t testing.TB, rel string) string {
	t.Helper()
	path := filepath.Join(filepath.Dir(moduleRoot(t)), "shared", "data", filepath.FromSlash(rel))
	if _, err := os.Stat(path); err != nil {
		Missing(t, err)
	}
	return path
}

// Missing ends a test that lacks something from outside the repository.
func Missing(t testing.TB, cause error) {
	t.Helper()
	if inCI() {
		t.Fatalf("required with CI=true: %v", cause)
	}
	t.Skipf("not available: %v", cause)
}

func inCI() bool { return os.Getenv("CI") == "true" }

// startDir is read before any test can change the working directory.
var startDir, startDirErr = os.Getwd()

func moduleRoot(t testing.TB) string {
	t.Helper()
	if startDirErr != nil {
		t.Fatal(startDirErr)
	}
	for dir := startDir; dir != filepath.Dir(dir); dir = filepath.Dir(dir) {
		if _, err := os.Stat(filepath.Join(dir, "go.mod")); err == nil {
			return dir
		}
	}
	t.Fatalf("no go.mod above %s", startDir)
	return ""
}

// TinyTextModels are the folders of testdata that have a language model, each with a JSON file of what Transformers computes.
var TinyTextModels = []string{
	"tiny-gpt2", "tiny-llama", "tiny-llama3", "tiny-yarn", "tiny-smollm3", "tiny-qwen2", "tiny-qwen3", "tiny-qwen3moe",
	"tiny-phi3", "tiny-gemma3", "tiny-gemma4", "tiny-gemma4moe", "tiny-qwen35",
}
