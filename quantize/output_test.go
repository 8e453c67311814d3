package quantize_test

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/godwit/godwit"
	"github.com/godwit/godwit/gguf"
	"github.com/godwit/godwit/internal/testenv"
	"github.com/godwit/godwit/quantize"
)

// oldOutput returns a file that is alone in its folder, and a check that it still is, unchanged.
func oldOutput(t *testing.T, name string) (path string, checkUntouched func()) {
	path = filepath.Join(t.TempDir(), name)
	must(t, os.WriteFile(path, []byte("old"), 0o666))
	return path, func() {
		t.Helper()
		if names := namesIn(t, filepath.Dir(path)); len(names) != 1 || string(readFile(t, path)) != "old" {
			t.Errorf("the old output changed, or is not alone: %v", names)
		}
	}
}

func TestExistingOutputNeedsForce(t *testing.T) {
	model := smallModel.write(t)
	out, checkUntouched := oldOutput(t, "out.gguf")
	if _, err := quantize.File(t.Context(), model, out, "Q8_0", quantize.Options{}); !errors.Is(err, fs.ErrExist) || !strings.Contains(err.Error(), "--force") {
		t.Errorf("got %v", err)
	}
	_, err := quantize.File(t.Context(), model, out, "Q8_0", quantize.Options{Force: true, DryRun: true})
	must(t, err)
	checkUntouched()
	_, err = quantize.File(t.Context(), model, out, "Q8_0", quantize.Options{Force: true})
	must(t, err)
	readGGUF(t, out)
}

func TestInputIsRefusedAsOutput(t *testing.T) {
	model, imatrix, checkpoint := smallModel.write(t), smallModel.writeImatrix(t), t.TempDir()
	must(t, os.CopyFS(checkpoint, os.DirFS(testenv.Testdata(t, "tiny-llama"))))
	second := splitInTwo(t, readGGUF(t, model))
	cases := [][2]string{
		{model, model}, {model, filepath.Dir(model) + "/./in.gguf"}, {model, imatrix},
		{second, strings.Replace(second, "00002-of", "00001-of", 1)},
		{checkpoint, filepath.Join(checkpoint, "model.safetensors")},
		{filepath.Join(checkpoint, "config.json"), filepath.Join(checkpoint, "tokenizer.json")},
	}
	for i, link := range []func(string, string) error{os.Link, os.Symlink} {
		if path := fmt.Sprint(model, i); link(model, path) == nil { // Windows may not allow it
			cases = append(cases, [2]string{model, path}, [2]string{path, model})
		}
	}
	for _, c := range cases {
		before := readFile(t, c[1])
		_, err := quantize.File(t.Context(), c[0], c[1], "Q4_0", quantize.Options{Force: true, Imatrix: imatrix})
		if err == nil || !strings.Contains(err.Error(), "is the input") || !bytes.Equal(readFile(t, c[1]), before) {
			t.Errorf("%s to %s: got %v", c[0], c[1], err)
		}
	}
	if _, err := quantize.File(t.Context(), model, checkpoint, "Q4_0", quantize.Options{Force: true}); err == nil || !strings.Contains(err.Error(), "is a folder") {
		t.Errorf("a folder as the output: got %v", err)
	}
}

func TestCancellingLeavesTheOldOutput(t *testing.T) {
	for _, name := range []string{"out.gguf", "out.gguf.zst"} {
		out, checkUntouched := oldOutput(t, name)
		ctx, cancel := context.WithCancel(t.Context())
		calls := 0
		_, err := quantize.File(ctx, smallModel.write(t), out, "Q4_0", quantize.Options{Force: true, Progress: func(quantize.Progress) { calls++; cancel() }})
		if cancel(); !errors.Is(err, context.Canceled) || calls != 1 {
			t.Errorf("%s: got %v after %d chunks", name, err, calls)
		}
		checkUntouched()
	}
}

func TestKillInMidWrite(t *testing.T) {
	if out := os.Getenv("GODWIT_TEST_OUT"); out != "" { // the process to be killed
		_, err := quantize.File(t.Context(), os.Getenv("GODWIT_TEST_MODEL"), out, "Q4_0", quantize.Options{Force: true, Progress: func(p quantize.Progress) {
			if p.Done > p.Total/2 {
				fmt.Print("half")
				_, _ = io.ReadAll(os.Stdin)
			}
		}})
		t.Fatalf("not killed: %v", err)
	}
	model := smallModel.write(t)
	out, _ := oldOutput(t, "out.gguf")
	child := exec.Command(os.Args[0], "-test.run=^TestKillInMidWrite$")
	child.Env = append(os.Environ(), "GODWIT_TEST_MODEL="+model, "GODWIT_TEST_OUT="+out)
	_, stdinErr := child.StdinPipe()
	stdout, err := child.StdoutPipe()
	must(t, errors.Join(stdinErr, err, child.Start()))
	said, _ := io.ReadAll(io.LimitReader(stdout, 4))
	must(t, child.Process.Kill())
	if err := child.Wait(); err == nil || string(said) != "half" {
		t.Fatalf("the process said %q and ended with %v", said, err)
	}
	if names := namesIn(t, filepath.Dir(out)); string(readFile(t, out)) != "old" || len(names) < 2 {
		t.Fatalf("the old output changed, or the write had not begun: %v", names)
	}

	_, err = quantize.File(t.Context(), model, out, "Q4_0", quantize.Options{Force: true})
	must(t, err)
	want, _ := quantized(t, model, "Q4_0", quantize.Options{})
	if names := namesIn(t, filepath.Dir(out)); len(names) != 1 || !bytes.Equal(readFile(t, out), readFile(t, want)) {
		t.Errorf("the next run left %v, or a wrong file", names)
	}
}

func TestCompressedOutput(t *testing.T) {
	t.Setenv("GODWIT_CACHE", t.TempDir())
	m := smallModel
	m.rows = 200
	model, archive := m.write(t), filepath.Join(t.TempDir(), "out.gguf.zst")
	var stages []string
	fetch := func() (string, error) {
		return godwit.Fetch(t.Context(), archive, godwit.OnProgress(func(p godwit.Progress) { stages = append(stages, p.Stage) }))
	}
	for _, fileType := range []string{"Q4_0", "Q8_0"} { // the second replaces the first, in the cache too
		plain, _ := quantized(t, model, fileType, quantize.Options{})
		var packed [][]byte
		for threads := range 2 {
			report, err := quantize.File(t.Context(), model, archive, fileType, quantize.Options{Force: true, Threads: threads})
			must(t, err)
			if packed = append(packed, readFile(t, archive)); report.Size != int64(len(packed[0])) || report.Size >= readGGUF(t, plain).Size {
				t.Errorf("%s: reported %d bytes, and wrote %d", fileType, report.Size, len(packed[0]))
			}
		}
		if !bytes.Equal(packed[0], packed[1]) {
			t.Errorf("%s: the bytes depend on the threads", fileType)
		}
		for _, want := range [][]string{{"unpack"}, nil} {
			stages = nil
			path, err := fetch()
			must(t, err)
			if !slices.Equal(slices.Compact(stages), want) || !bytes.Equal(readFile(t, path), readFile(t, plain)) {
				t.Errorf("%s: ran %v, want %v; or the content differs", fileType, stages, want)
			}
		}
	}
	if cached, err := godwit.Cached(""); err != nil || len(cached) != 1 {
		t.Errorf("the cache has %v, %v", cached, err)
	}

	whole := readFile(t, archive)
	for _, size := range []int{2, 5, 100, len(whole) / 2, len(whole) - 1} {
		must(t, os.WriteFile(archive, whole[:size], 0o666))
		_, err := fetch()
		if cut, ok := errors.AsType[*gguf.TruncatedError](err); !ok || cut.Have != int64(size) {
			t.Errorf("cut at %d: got %v", size, err)
		}
	}
	whole[len(whole)/2] ^= 1
	for want, content := range map[string][]byte{"unpacking": whole, "a web page": []byte("<html></html>"), "an empty file": nil} {
		must(t, os.WriteFile(archive, content, 0o666))
		if _, err := fetch(); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("got %v, want %q", err, want)
		}
	}
}
