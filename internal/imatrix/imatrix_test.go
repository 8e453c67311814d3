package imatrix_test

import (
	"bytes"
	"encoding/binary"
	"errors"
	"math"
	"os"
	"strings"
	"testing"

	"github.com/godwit/godwit/gguf"
	"github.com/godwit/godwit/internal/imatrix"
)

// Both files are llama-imatrix's, of the tiny Llama checkpoint on two chunks of one text.
var recorded = []string{"testdata/tiny-llama.gguf", "testdata/tiny-llama.dat"}

func bytesOf(t testing.TB, path string) []byte {
	t.Helper()
	data, err := os.ReadFile(path)
	if err != nil {
		t.Fatal(err)
	}
	return data
}

func TestFormatsAgree(t *testing.T) {
	current, err := imatrix.Read(recorded[0])
	older, olderErr := imatrix.Read(recorded[1])
	if err := errors.Join(err, olderErr); err != nil {
		t.Fatal(err)
	}
	for _, f := range []*imatrix.File{current, older} {
		if len(f.Entries) != 14 || len(f.Entries["blk.1.attn_q.weight"]) != 64 || f.Chunks != 2 || f.Dataset != "LICENSE" {
			t.Fatalf("got %d entries from %d chunks of %q", len(f.Entries), f.Chunks, f.Dataset)
		}
	}
	for name, values := range current.Entries {
		for i, want := range older.Entries[name] {
			if !(math.Abs(float64(values[i]/want-1)) < 1e-5) {
				t.Fatalf("%s[%d] is %g in one format and %g in the other", name, i, values[i], want)
			}
		}
	}
}

func TestBadFiles(t *testing.T) {
	for _, path := range recorded {
		data := bytesOf(t, path)
		for _, size := range []int{5, 40, len(data) / 2} {
			if _, err := imatrix.Parse(data[:size]); !errors.As(err, new(*gguf.TruncatedError)) {
				t.Errorf("%s cut at %d: got %v", path, size, err)
			}
		}
	}
	withNaN := bytesOf(t, recorded[1])
	binary.LittleEndian.PutUint32(withNaN[bytes.Index(withNaN, []byte(".weight"))+len(".weight")+8:], 0x7fc00000)
	for want, data := range map[string][]byte{"an empty file": nil, "a web page": []byte("<html>"), "holds NaN in column 0": withNaN} {
		if _, err := imatrix.Parse(data); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("got %v, want %q", err, want)
		}
	}
}

func FuzzParse(f *testing.F) {
	for _, path := range recorded {
		f.Add(bytesOf(f, path))
	}
	f.Fuzz(func(t *testing.T, data []byte) {
		file, err := imatrix.Parse(data)
		if err != nil {
			return
		}
		values := 0
		for _, entry := range file.Entries {
			values += len(entry)
		}
		if values == 0 || 4*values > len(data) {
			t.Fatalf("%d values from %d bytes", values, len(data))
		}
	})
}
