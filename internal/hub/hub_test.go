package hub_test

import (
	"errors"
	"io/fs"
	"net/http"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/godwit/godwit/internal/hub"
	"github.com/godwit/godwit/internal/hub/hubtest"
)

var mainRef = hub.Ref{Repo: hubtest.Repo, Revision: "main"}

func newClient(t *testing.T) *hub.Client {
	client := hub.New(filepath.Join(t.TempDir(), "cache"))
	client.RetryDelay, client.Retries = time.Millisecond, 2
	return client
}

func snapshot(t *testing.T, client *hub.Client, ref hub.Ref, refresh bool) *hub.Snapshot {
	t.Helper()
	s, err := client.Snapshot(t.Context(), ref, refresh)
	if err != nil {
		t.Fatal(err)
	}
	return s
}

// mustFetch fetches every file, and compares them with want.
func mustFetch(t *testing.T, s *hub.Snapshot, want map[string]string) {
	t.Helper()
	if err := s.Fetch(t.Context(), s.Files...); err != nil {
		t.Error(err)
	}
	for name, content := range want {
		if got, err := os.ReadFile(filepath.Join(s.Dir(), name)); err != nil || string(got) != content {
			t.Errorf("%s has %d bytes that differ from the hub's %d: %v", name, len(got), len(content), err)
		}
	}
}

func wantError(t *testing.T, err error, text string) {
	t.Helper()
	if err == nil || !strings.Contains(err.Error(), text) {
		t.Errorf("got error %v, want %q", err, text)
	}
}

func filesUnder(dir string) (names []string) {
	_ = filepath.WalkDir(dir, func(_ string, entry fs.DirEntry, err error) error {
		if err == nil && !entry.IsDir() {
			names = append(names, entry.Name())
		}
		return nil
	})
	return names
}

func TestCachedModelMakesNoRequest(t *testing.T) {
	files := map[string]string{"a.json": "{}", "empty": "", "sub/b #1%.gguf": "weights", "c": "c", "d": "d", "e": "e"}
	server := hubtest.New(t, files)
	client := newClient(t)
	first := snapshot(t, client, mainRef, false)
	if len(first.Files) != len(files) {
		t.Errorf("listed %v", first.Files)
	}
	mustFetch(t, first, files)

	server.Requests()
	mustFetch(t, snapshot(t, client, mainRef, false), files)
	mustFetch(t, snapshot(t, client, hub.Ref{Repo: hubtest.Repo, Revision: first.Commit}, true), files)
	t.Setenv("HF_HUB_OFFLINE", "yes")
	mustFetch(t, snapshot(t, hub.New(client.Dir), mainRef, true), files)
	if _, err := newClient(t).Snapshot(t.Context(), mainRef, false); !errors.Is(err, hub.ErrOffline) {
		t.Errorf("offline with an empty cache: %v", err)
	}
	if requests := server.Requests(); len(requests) != 0 {
		t.Errorf("asked for %v", requests[0].URL)
	}

	if err := os.Truncate(filepath.Join(first.Dir(), "a.json"), 1); err != nil {
		t.Fatal(err)
	}
	mustFetch(t, snapshot(t, client, mainRef, false), files)
}

func TestRevisions(t *testing.T) {
	old := map[string]string{"README.md": "old", "a.gguf": "weights"}
	next := map[string]string{"README.md": "new", "a.gguf": "weights"}
	server := hubtest.New(t, old)
	client := newClient(t)
	pinned := snapshot(t, client, mainRef, false)
	server.Commit("main", next)
	mustFetch(t, pinned, old)

	snapshot(t, client, mainRef, true) // a refresh that fetches nothing
	mustFetch(t, snapshot(t, client, mainRef, false), old)

	server.Requests()
	mustFetch(t, snapshot(t, client, mainRef, true), next)
	mustFetch(t, snapshot(t, client, mainRef, false), next)
	if got := server.Downloads(); !slices.Equal(got, []string{"README.md"}) {
		t.Errorf("the refresh downloaded %v", got)
	}

	server.Commit("refs/pr/1", old)
	mustFetch(t, snapshot(t, client, hub.Ref{Repo: hubtest.Repo, Revision: "refs/pr/1"}, false), old)
	_, err := client.Snapshot(t.Context(), hub.Ref{Repo: hubtest.Repo, Revision: "v9"}, false)
	wantError(t, err, "no such branch")
	_, err = client.Snapshot(t.Context(), hub.Ref{Repo: "owner/other", Revision: "main"}, false)
	wantError(t, err, "no such repository")
}

func TestNamesStayInsideTheCache(t *testing.T) {
	for _, name := range []string{"", "gpt2", "a/b/c", "../b", "a/..", "/a/b", "a/b?x", `a\b/c`, "a/b@", "a/b@..", "a/b@."} {
		if _, err := hub.ParseRef(name); err == nil {
			t.Errorf("ParseRef accepted %q", name)
		}
	}

	server := hubtest.New(t, map[string]string{"../../../../escaped": "x", "a/../../b": "x", "/rooted": "x"})
	client := newClient(t)
	s := snapshot(t, client, mainRef, false)
	for _, file := range s.Files {
		wantError(t, s.Fetch(t.Context(), file), "not a path inside")
	}
	server.Intercept(func(w http.ResponseWriter, _ *http.Request) bool {
		_, _ = w.Write([]byte(`{"sha":"../../../escaped"}`))
		return true
	})
	_, err := client.Snapshot(t.Context(), mainRef, false)
	wantError(t, err, "not a commit hash")
	if files := filesUnder(filepath.Dir(client.Dir)); len(files) > 0 || len(s.Files) != 3 {
		t.Errorf("wrote %v for %v", files, s.Files)
	}
}

func TestFetchCheckpoint(t *testing.T) {
	files := map[string]string{
		"config.json": "{}", "tokenizer.json": "{}", "chat_template.jinja": "{{x}}",
		hub.IndexFile:            `{"weight_map": {"a": "model-1.safetensors", "b": "model-2.safetensors", "c": "model-1.safetensors"}}`,
		"model-1.safetensors":    "1",
		"model-2.safetensors":    "2",
		"onnx/model.safetensors": "x", "onnx/config.json": "x", "consolidated.safetensors": "x", "pytorch_model.bin": "x",
	}
	server := hubtest.New(t, files)
	client := newClient(t)
	s := snapshot(t, client, mainRef, false)
	wantError(t, s.FetchCheckpoint(t.Context(), func(string) error { return errors.New("unsupported") }), "unsupported")
	if got := server.Downloads(); !slices.Equal(got, []string{"config.json"}) {
		t.Errorf("before refusing, downloaded %v", got)
	}
	if err := s.FetchCheckpoint(t.Context(), nil); err != nil {
		t.Fatal(err)
	}
	want := []string{hub.IndexFile, "tokenizer.json", "chat_template.jinja", "model-1.safetensors", "model-2.safetensors"}
	if got := server.Downloads(); !slices.Equal(got, want) {
		t.Errorf("downloaded %v, want %v", got, want)
	}

	for _, c := range []struct{ missing, want string }{
		{"model-2.safetensors", `"model-2.safetensors", which the repository lacks`},
		{hub.IndexFile, "has no checkpoint"},
	} {
		delete(files, c.missing)
		server.Commit("main", files)
		wantError(t, snapshot(t, client, mainRef, true).FetchCheckpoint(t.Context(), nil), c.want)
	}
}
