//go:build unix

package gguf

import (
	"errors"
	"os"
	"path/filepath"
	"testing"

	"github.com/godwit/godwit/internal/fault"
)

// Windows doesn't let a mapped file shrink.
func TestFileShrinksWhileParsed(t *testing.T) {
	path := filepath.Join(t.TempDir(), "model.gguf")
	if err := os.WriteFile(path, []byte("GGUF\x03\x00\x00\x00"), 0o600); err != nil {
		t.Fatal(err)
	}
	mapping, err := mapFile(path)
	if err != nil {
		t.Fatal(err)
	}
	defer func() { _ = unmap(mapping) }()
	if err := os.Truncate(path, 0); err != nil {
		t.Fatal(err)
	}
	if _, err := parse(mapping); !errors.Is(err, fault.ErrMemory) {
		t.Errorf("got %v, want a memory fault", err)
	}
}
