package store

import (
	"context"
	"errors"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/godwit/godwit/gguf"
	"github.com/godwit/godwit/internal/hub/hubtest"
	"github.com/godwit/godwit/internal/testenv"
	"github.com/godwit/godwit/quant"
)

const hubModel = "hf:" + hubtest.Repo

func must(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func useEmptyCache(t *testing.T) string {
	dir := t.TempDir()
	t.Setenv("GODWIT_CACHE", dir)
	return dir
}

func copyCheckpoint(t *testing.T) string {
	dir := t.TempDir()
	must(t, os.CopyFS(dir, os.DirFS(testenv.Testdata(t, "tiny-llama"))))
	return dir
}

// checkpointFiles returns a sharded checkpoint, for the mock hub.
func checkpointFiles(t *testing.T) map[string]string {
	dir := testenv.Testdata(t, "tiny-yarn")
	entries, err := os.ReadDir(dir)
	must(t, err)
	files := map[string]string{}
	for _, entry := range entries {
		data, err := os.ReadFile(filepath.Join(dir, entry.Name()))
		must(t, err)
		files[entry.Name()] = string(data)
	}
	return files
}

// resolve also returns the stages that ran to their end.
func resolve(t *testing.T, model string, opts Options) (path, stages string) {
	t.Helper()
	var finished []string
	opts.Progress = func(p Progress) {
		if p.Done == p.Total {
			finished = append(finished, p.Stage)
		}
	}
	path, err := Resolve(t.Context(), model, opts)
	must(t, err)
	return path, strings.Join(slices.Compact(finished), " ")
}

// checkConverted resolves model, and checks the work done and the type of the result.
func checkConverted(t *testing.T, model string, opts Options, wantStages string, want quant.Type) string {
	t.Helper()
	path, stages := resolve(t, model, opts)
	if stages != wantStages {
		t.Errorf("ran %q, want %q", stages, wantStages)
	}
	file, err := gguf.Open(path)
	must(t, err)
	defer func() { must(t, file.Close()) }()
	if tensor, ok := file.Tensor("token_embd.weight"); !ok || tensor.Type != want {
		t.Errorf("%s has no embedding of type %v", path, want)
	}
	return path
}

func checkRefused(t *testing.T, model, typ, want string) {
	t.Helper()
	if _, err := Resolve(t.Context(), model, Options{Type: typ}); err == nil || !strings.Contains(err.Error(), want) {
		t.Errorf("%s as %q: got error %v, want %q", model, typ, err, want)
	}
}

func checkList(t *testing.T, want ...string) {
	t.Helper()
	entries, err := List("")
	must(t, err)
	var got []string
	for _, entry := range entries {
		got = append(got, entry.Name+" "+entry.Type)
		if _, err := os.Stat(entry.Path); err != nil || entry.Size == 0 {
			t.Errorf("listed %+v: %v", entry, err)
		}
	}
	if !slices.Equal(got, want) {
		t.Errorf("listed %q, want %q", got, want)
	}
}

func TestLocalPaths(t *testing.T) {
	useEmptyCache(t)
	checkpoint := copyCheckpoint(t)
	t.Chdir(t.TempDir())
	for _, name := range []string{"a.gguf", "config.json.gguf", filepath.Join(checkpoint, "adapter.safetensors")} {
		must(t, os.WriteFile(name, nil, 0o666))
	}
	if path, _ := resolve(t, "a.gguf", Options{}); path != "a.gguf" {
		t.Errorf("a file became %s", path)
	}
	checkRefused(t, "a.gguf", "F16", "is a file")
	checkRefused(t, ".", "", "such as a.gguf")
	checkRefused(t, t.TempDir(), "", "has no config.json")
	checkRefused(t, filepath.Join(checkpoint, "adapter.safetensors"), "", "holds only weights")
	checkRefused(t, checkpoint, "IQ1_S", "Q8_0")
	checkRefused(t, "owner/name", "", "write hf:owner/name")
	checkRefused(t, "https://huggingface.co/owner/name", "", "write hf:owner/name")
	checkRefused(t, "hf:gpt2", "", "want owner/name")
	if _, err := Resolve(t.Context(), "models/a.gguf", Options{}); !errors.Is(err, fs.ErrNotExist) || strings.Contains(err.Error(), "hf:") {
		t.Errorf("a missing file: %v", err)
	}
	checkList(t)
}

func TestFolderIsConvertedOnce(t *testing.T) {
	useEmptyCache(t)
	dir := copyCheckpoint(t)
	source, err := filepath.EvalSymlinks(dir)
	must(t, err)
	checkConverted(t, dir, Options{}, "convert", quant.Q8_0)
	checkConverted(t, dir, Options{Type: "f16"}, "convert", quant.F16)
	must(t, os.WriteFile(filepath.Join(dir, "output.gguf"), nil, 0o666))
	t.Chdir(dir)
	for _, name := range []string{".", "config.json", "model.safetensors"} {
		checkConverted(t, name, Options{Type: "q8_0"}, "", quant.Q8_0)
	}
	checkList(t, source+" F16", source+" Q8_0")

	must(t, os.Chtimes("model.safetensors", time.Time{}, time.Now().Add(time.Hour)))
	checkConverted(t, dir, Options{}, "convert", quant.Q8_0)
	checkList(t, source+" Q8_0")
}

func TestCancelledConversionLeavesNothing(t *testing.T) {
	cache := useEmptyCache(t)
	ctx, cancel := context.WithCancel(t.Context())
	defer cancel()
	_, err := Resolve(ctx, copyCheckpoint(t), Options{Progress: func(Progress) { cancel() }})
	if left, _ := fs.Glob(os.DirFS(cache), "*/*"); !errors.Is(err, context.Canceled) || len(left) > 0 {
		t.Errorf("got error %v, and left %v", err, left)
	}
}

func TestConcurrentCallersConvertOnce(t *testing.T) {
	hubtest.New(t, checkpointFiles(t))
	var conversions atomic.Int32
	opts := Options{CacheDir: t.TempDir(), Progress: func(p Progress) {
		if p.Stage == StageConvert && p.Done == p.Total {
			conversions.Add(1)
		}
	}}
	var callers sync.WaitGroup
	for range 4 {
		callers.Go(func() {
			if _, err := Resolve(t.Context(), hubModel, opts); err != nil {
				t.Error(err)
			}
		})
	}
	callers.Wait()
	if n := conversions.Load(); n != 1 {
		t.Errorf("converted %d times", n)
	}
}

func TestHubCheckpoint(t *testing.T) {
	useEmptyCache(t)
	files := checkpointFiles(t)
	server := hubtest.New(t, nil)
	old := hubModel + "@" + server.Commit("main", files)
	first := checkConverted(t, hubModel, Options{}, "download convert", quant.Q8_0)
	checkConverted(t, hubModel, Options{Refresh: true}, "", quant.Q8_0)

	files["generation_config.json"] = `{"top_k": 3}`
	server.Commit("main", files)
	server.Requests()
	checkConverted(t, hubModel, Options{Type: "BF16"}, "convert", quant.BF16)
	dir, err := Original(t.Context(), hubModel, Options{})
	must(t, err)
	if config, _ := os.ReadFile(filepath.Join(dir, "config.json")); string(config) != files["config.json"] {
		t.Errorf("the checkpoint's configuration is %q", config)
	}
	checkList(t, hubModel+" BF16", hubModel+" Q8_0", hubModel+" safetensors")
	must(t, os.RemoveAll(dir)) // to save space
	checkConverted(t, hubModel, Options{}, "", quant.Q8_0)
	checkConverted(t, old, Options{}, "", quant.Q8_0)
	if requests := server.Requests(); len(requests) > 0 {
		t.Errorf("a cached model asked for %s", requests[0].URL)
	}

	second := checkConverted(t, hubModel, Options{Refresh: true}, "download convert", quant.Q8_0)
	if path, _ := resolve(t, hubModel, Options{}); path != second || path == first {
		t.Errorf("after a refresh from %s to %s, got %s", first, second, path)
	}
	checkList(t, hubModel+" Q8_0", hubModel+" safetensors", old+" BF16", old+" Q8_0")
}

func TestRefusedBeforeTheWeightsCome(t *testing.T) {
	useEmptyCache(t)
	server := hubtest.New(t, map[string]string{"config.json": `{"model_type": "t5"}`, "model.safetensors": "large"})
	checkRefused(t, hubModel, "Q9", "can't be converted")
	checkRefused(t, hubModel, "", `"t5" is not supported (supported: bert, gemma3`)
	if got := server.Downloads(); !slices.Equal(got, []string{"config.json"}) {
		t.Errorf("downloaded %v", got)
	}
}
