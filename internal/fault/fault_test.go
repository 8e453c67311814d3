package fault_test

import (
	"errors"
	"io"
	"runtime/debug"
	"strings"
	"testing"

	"github.com/godwit/godwit/internal/fault"
)

// A real fault is tested in package gguf, with a mapped file that shrinks.
func TestGuard(t *testing.T) {
	if err := fault.Guard(func() error { return io.EOF }); err != io.EOF {
		t.Errorf("got %v, want the function's error", err)
	}
	err := fault.Guard(func() error { panic("broken") })
	if err == nil || !strings.Contains(err.Error(), "broken") || errors.Is(err, fault.ErrMemory) {
		t.Errorf("a panic gave %v", err)
	}
	if debug.SetPanicOnFault(false) {
		t.Error("the goroutine's setting was not restored")
	}
}
