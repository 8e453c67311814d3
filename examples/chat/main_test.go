package main

import (
	"strings"
	"testing"

	"github.com/godwit/godwit/internal/testenv"
)

func TestTheSecondTurnFindsTheFirstInTheCache(t *testing.T) {
	t.Setenv("GODWIT_CACHE", t.TempDir())
	var out strings.Builder
	err := chat(t.Context(), testenv.Testdata(t, "tiny-llama"), strings.NewReader("Hello\nMore\n"), &out)
	if err != nil || strings.Count(out.String(), "were cached]") != 2 || strings.Count(out.String(), "; 0 tokens") != 1 {
		t.Errorf("got %q, %v", out.String(), err)
	}
}
