// Package filekind names the things that people get in place of a model file.
package filekind

import (
	"bytes"
	"fmt"
	"os"
)

// HeadSize is the number of leading bytes that Describe looks at.
const HeadSize = 512

// JSON is what Describe calls a JSON object.
const JSON = "JSON text"

const oldGGML = "an old ggml container (GGML, GGMF, GGJT or GGLA), from before GGUF"

var magics = []struct{ prefix, kind string }{
	{"version https://git-lfs", `a Git LFS pointer (fetch the real file with "git lfs pull")`},
	{"GGUF", "a GGUF file"},
	{"lmgg", oldGGML},
	{"fmgg", oldGGML},
	{"tjgg", oldGGML},
	{"algg", oldGGML},
	{"PK\x03\x04", "a zip archive or a PyTorch pickle"},
	{"\x1f\x8b\x08", "a gzip archive"},
	{"\x28\xb5\x2f\xfd", "a Zstandard archive"},
}

// Describe says what a file that starts with head is, or returns "" if it can't tell.
func Describe(head []byte) string {
	head = head[:min(len(head), HeadSize)]
	if len(head) == 0 {
		return "an empty file"
	}
	for _, m := range magics {
		if bytes.HasPrefix(head, []byte(m.prefix)) {
			return m.kind
		}
	}
	if IsSafetensors(head) {
		return "a safetensors file (open the checkpoint folder that holds it)"
	}
	text := bytes.TrimLeft(head, "\ufeff \t\r\n")
	switch {
	case bytes.IndexByte(head, 0) >= 0:
		return ""
	case bytes.HasPrefix(text, []byte("<")):
		return "a web page (download the file itself, not the page that shows it)"
	case bytes.HasPrefix(text, []byte("{")):
		return JSON
	}
	return ""
}

// IsSafetensors reports whether head starts with a 64-bit length under 4 GiB and a JSON object.
func IsSafetensors(head []byte) bool {
	return len(head) > 8 && string(head[4:9]) == "\x00\x00\x00\x00{"
}

// OpenRegular opens a file for reading and returns its size. It refuses a folder,
// device or pipe, which can't be mapped or read at an offset, and may block when opened.
func OpenRegular(path string) (*os.File, int64, error) {
	info, err := os.Stat(path)
	if err != nil {
		return nil, 0, err
	}
	if !info.Mode().IsRegular() {
		return nil, 0, fmt.Errorf("%s is a folder, pipe or device, not a regular file", path)
	}
	file, err := os.Open(path)
	return file, info.Size(), err
}
