package store

import (
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/godwit/godwit/internal/hub"
	"github.com/godwit/godwit/internal/hub/hubtest"
	"github.com/godwit/godwit/quant"
)

func TestTypeOf(t *testing.T) {
	for name, want := range map[string]string{
		"llama-2-7b.Q4_K_M":           "Q4_K_M",
		"qwen2.5-0.5b-instruct-fp16":  "F16",
		"model-BF16":                  "BF16",
		"model_q8_0":                  "Q8_0",
		"model-f16-Q6_K":              "Q6_K",
		"model-Q6_K_L":                "Q6_K_L",
		"model-Q4_0_4_8":              "Q4_0_4_8",
		"model.i1-IQ3_XXS":            "IQ3_XXS",
		"model-IQ4_NL-imatrix":        "IQ4_NL",
		"model-q4_k":                  "Q4_K_M",
		"UD-Q4_K_XL/model-UD-Q4_K_XL": "UD-Q4_K_XL",
		"Q5_K_S/model":                "Q5_K_S",
		"gpt-oss-20b-mxfp4":           "MXFP4",
		"seq2seq-elf16":               "",
	} {
		if got := typeOf(name); got != want {
			t.Errorf("%s has type %q, want %q", name, got, want)
		}
	}
}

func TestPickFileSet(t *testing.T) {
	for _, c := range []struct{ files, typ, want, wantErr string }{
		{files: "m-F16 m-Q4_K_M m-Q8_0 mmproj-m-Q8_0 mtp-m-Q8_0", want: "m-Q8_0"},
		{files: "m-F16 m-Q2_K m-Q4_K_M", want: "m-Q4_K_M"},
		{files: "model imatrix_data", want: "model"},
		{files: "m-Q4_0-imatrix m-Q8_0", typ: "q4_0", want: "m-Q4_0-imatrix"},
		{files: "m-BF16 m-F16", typ: "f16", want: "m-F16"},
		{files: "m-Q4_K_M m-Q4_K_S m-UD-Q4_K_M", typ: "Q4_K", want: "m-Q4_K_M"},
		{files: "m-Q8_0-00001-of-00002 m-Q8_0-00002-of-00002 m-Q8_0", want: "m-Q8_0"},
		{files: "a-Q8_0 x/b-Q8_0", typ: "b-q8_0.gguf", want: "x/b-Q8_0"},
		{files: "a-Q8_0 x/a-Q8_0", typ: "a-Q8_0.gguf", want: "a-Q8_0"},
		{files: "a-Q8_0 b-Q8_0", wantErr: `["a-Q8_0.gguf" "b-Q8_0.gguf"]`},
		{files: "m-Q8_0 m-Q4_0 other", typ: "Q6_K", wantErr: `["Q4_0" "Q8_0" "other.gguf"]`},
		{files: "m-Q4_0", typ: "Q8_0", wantErr: `["Q4_0"]`},
	} {
		var files []hub.File
		for name := range strings.FieldsSeq(c.files) {
			files = append(files, hub.File{Path: name + ".gguf"})
		}
		set, err := pickFileSet(findFileSets(files), c.typ)
		if err != nil && (c.wantErr == "" || !strings.Contains(err.Error(), c.wantErr)) ||
			err == nil && set.parts[0].Path != c.want+".gguf" {
			t.Errorf("%+v: got %+v, %v", c, set, err)
		}
	}
}

func TestHubRepositoryOfGGUFFiles(t *testing.T) {
	useEmptyCache(t)
	parts := []string{"Q4_K_M/m-Q4_K_M-00001-of-00002.gguf", "Q4_K_M/m-Q4_K_M-00002-of-00002.gguf"}
	server := hubtest.New(t, map[string]string{
		parts[0]: "1", parts[1]: "2", "m-Q8_0.gguf": "8", "m-Q6_K-00002-of-00002.gguf": "6", "config.json": "{}",
	})
	for _, c := range []struct {
		typ, want string
		downloads []string
	}{
		{"q4_k_m", parts[0], parts},
		{"", "m-Q8_0.gguf", []string{"m-Q8_0.gguf"}},
		{"Q4_K_M", parts[0], nil},
	} {
		path, _ := resolve(t, hubModel, Options{Type: c.typ})
		if got := server.Downloads(); !strings.HasSuffix(path, filepath.FromSlash(c.want)) || !slices.Equal(got, c.downloads) {
			t.Errorf("type %q gave %s, and downloaded %v", c.typ, path, got)
		}
	}
	checkRefused(t, hubModel, "Q6_K", "1 of the 2 parts")
	checkRefused(t, hubModel, "F16", `["Q4_K_M" "Q6_K" "Q8_0"]`)
	checkList(t, hubModel+" Q4_K_M", hubModel+" Q8_0")
}

func TestHubRepositoryWithBothForms(t *testing.T) {
	useEmptyCache(t)
	files := checkpointFiles(t)
	files["m-Q4_0.gguf"] = "4"
	hubtest.New(t, files)
	if path, _ := resolve(t, hubModel, Options{}); filepath.Base(path) != "m-Q4_0.gguf" {
		t.Errorf("by default, got %s", path)
	}
	checkConverted(t, hubModel, Options{Type: "F16"}, "download convert", quant.F16)
}
