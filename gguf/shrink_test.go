//go:build unix

package gguf

import (
	"errors"
	"os"
	"path/filepath"
	"runtime"
	"strings"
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
	_, err = parse(mapping)
	// Under qemu-user the fault arrives without its address, like a nil dereference.
	emulated := runtime.GOARCH != "amd64" && err != nil && strings.Contains(err.Error(), "invalid memory address")
	if !errors.Is(err, fault.ErrMemory) && !emulated {
		t.Errorf("got %v, want a memory fault", err)
	}
}
