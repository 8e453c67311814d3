package main

import (
	"regexp"
	"strings"
	"testing"

	"github.com/godwit/godwit/compute/cpu"
)

func TestItLearns(t *testing.T) {
	backend, err := cpu.New(0)
	if err != nil {
		t.Fatal(err)
	}
	defer backend.Close()
	var out strings.Builder
	if err := train(t.Context(), backend, &out); err != nil {
		t.Fatal(err)
	}
	if !regexp.MustCompile(`step 300: .*, (9[5-9]|100)% right\n$`).MatchString(out.String()) {
		t.Errorf("it guesses under 95%% in the end, where chance is 25%%:\n%s", &out)
	}
}
