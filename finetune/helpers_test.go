package finetune

import (
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/godwit/godwit"
	"github.com/godwit/godwit/internal/testenv"
)

func check(t testing.TB, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func wantError(t testing.TB, err error, part string) {
	t.Helper()
	if err == nil || !strings.Contains(err.Error(), part) {
		t.Errorf("got the error %v, want one with %q", err, part)
	}
}

func readFile(t testing.TB, path string) []byte {
	t.Helper()
	data, err := os.ReadFile(path)
	check(t, err)
	return data
}

// converted returns a checkpoint as a GGUF file that lasts as long as the test.
func converted(t testing.TB, checkpoint, fileType string) string {
	path, err := godwit.Fetch(t.Context(), checkpoint, godwit.Type(fileType), godwit.CacheDir(t.TempDir()))
	check(t, err)
	return path
}

func tiny(t testing.TB, name, fileType string) string {
	return converted(t, testenv.Testdata(t, name), fileType)
}

func newOutput(t testing.TB) string { return filepath.Join(t.TempDir(), "out.gguf") }

// fable is the text of testdata/record.py.
func fable() []Example {
	var sentences []string
	for i := range 150 {
		sentences = append(sentences, fmt.Sprintf("The godwit flew %d miles, and rested for %d days.", i*i%97, i%7))
	}
	return []Example{{Text: strings.Join(sentences, " ")}}
}

func conversation(turns ...string) (e Example) {
	for i, content := range turns {
		e.Messages = append(e.Messages, godwit.Message{Role: []string{"user", "assistant"}[i%2], Content: content})
	}
	return e
}
