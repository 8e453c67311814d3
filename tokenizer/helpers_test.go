package tokenizer

import (
	"encoding/json"
	"maps"
	"os"
	"path/filepath"
	"slices"
	"testing"
	"testing/fstest"

	"github.com/godwit/godwit/gguf"
	"github.com/godwit/godwit/internal/testenv"
)

// recording is testdata/recorded.json, from Hugging Face's tokenizers.
type recording struct {
	Texts  []string
	Words  map[string][][]string
	Cases  []recordedCase
	Broken []struct {
		IDs  []int32
		Text string
	}
}

type recordedCase struct {
	Name, Base         string
	Fields             map[string]json.RawMessage // they replace those of the Base tokenizer.json
	IgnoreMerges       bool
	Trusted, Untrusted [][]int32
}

const tinyRows = 600

func check(t testing.TB, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func read(t testing.TB, path ...string) []byte {
	t.Helper()
	data, err := os.ReadFile(filepath.Join(path...))
	check(t, err)
	return data
}

func recorded(t testing.TB) (r recording) {
	t.Helper()
	check(t, json.Unmarshal(read(t, "testdata", "recorded.json"), &r))
	return r
}

// tinyCheckpoint returns the folder of a recorded case, with more files as pairs of name and content.
func tinyCheckpoint(t testing.TB, name string, files ...string) fstest.MapFS {
	t.Helper()
	cases := recorded(t).Cases
	c := cases[slices.IndexFunc(cases, func(c recordedCase) bool { return c.Name == name })]
	var file, model map[string]json.RawMessage
	check(t, json.Unmarshal(read(t, "testdata", c.Base), &file))
	check(t, json.Unmarshal(file["model"], &model))
	maps.Copy(file, c.Fields)
	if c.IgnoreMerges {
		model["ignore_merges"] = json.RawMessage("true")
	}
	var err error
	file["model"], err = json.Marshal(model)
	check(t, err)
	data, err := json.Marshal(file)
	check(t, err)
	dir := fstest.MapFS{"tokenizer.json": {Data: data}}
	for pair := range slices.Chunk(files, 2) {
		dir[pair[0]] = &fstest.MapFile{Data: []byte(pair[1])}
	}
	return dir
}

func tinyMetadata(t testing.TB, name string, files ...string) *gguf.Metadata {
	t.Helper()
	var meta gguf.Metadata
	check(t, FromCheckpoint(tinyCheckpoint(t, name, files...), tinyRows, &meta))
	return &meta
}

func sharedMetadata(t testing.TB, name string) *gguf.Metadata {
	t.Helper()
	file, err := gguf.Open(testenv.Shared(t, "vocab/ggml-vocab-"+name+".gguf"))
	check(t, err)
	check(t, file.Close())
	return file.Metadata
}

func build(t testing.TB, meta *gguf.Metadata) *Tokenizer {
	t.Helper()
	tok, err := New(meta)
	check(t, err)
	return tok
}

func idOf(tok *Tokenizer, text string) int32 { return int32(slices.Index(tok.vocab.tokens, text)) }

func trusted(text string) []Span { return []Span{{Text: text, Trusted: true}} }

func wantIDs(t testing.TB, what string, got, want []int32) {
	t.Helper()
	if !slices.Equal(got, want) {
		t.Errorf("%q:\n got %v\nwant %v", what, got, want)
	}
}
