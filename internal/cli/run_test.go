package cli

import (
	"slices"
	"strings"
	"testing"

	"github.com/godwit/godwit"
	"github.com/godwit/godwit/internal/testenv"
)

func TestServeRefusals(t *testing.T) {
	s, model := newSession(t), testenv.Testdata(t, "tiny-llama")
	t.Setenv(apiKeyVariable, "")
	for want, args := range map[string][]string{
		"needs an API key": {model, "--addr", ":0"},
		"two models":       {model, model, "--addr", "127.0.0.1:0"},
		"--queue":          {model, "--queue", "0"},
	} {
		if got := s.call(append([]string{"serve"}, args...)...); got.status != 2 || !strings.Contains(got.stderr, want) {
			t.Errorf("%v: got %+v", args, got)
		}
	}
}

func TestRunKeepsToASchemaOrGrammar(t *testing.T) {
	s, model := newSession(t), testenv.Testdata(t, "tiny-llama")
	for flag, source := range map[string]string{"--json-schema": "\ufeff{\"const\": [1]}\r\n", "--grammar": "root ::= \"[1]\"\r\n"} {
		if got := callJSON[godwit.Result](s, "run", model, "Go", flag, writeTemp(t, source)); got.Text != "[1]" {
			t.Errorf("%s gave %q", flag, got.Text)
		}
	}
}

func TestRunEmbedsEachLine(t *testing.T) {
	s, model := newSession(t), testenv.Testdata(t, "tiny-bert")
	type vectors struct{ Embeddings [][]float32 }
	want := callJSON[vectors](s, "run", model, "one", "the other").Embeddings
	s.stdin = "\ufeffone\r\n\r\nthe other"
	if got := callJSON[vectors](s, "run", model).Embeddings; len(want) != 2 || !slices.EqualFunc(got, want, slices.Equal) {
		t.Errorf("got %v, want %v", got, want)
	}
	if got := s.call("run", model, strings.Repeat("a ", 999)); got.status != 1 || !strings.Contains(got.stderr, "--chunk") {
		t.Errorf("a long text gave %+v", got)
	}
}
