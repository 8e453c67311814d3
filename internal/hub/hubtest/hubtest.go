// Package hubtest is a local stand-in for the Hugging Face hub, for tests.
package hubtest

import (
	"crypto/sha1"
	"crypto/sha256"
	"encoding/json"
	"fmt"
	"maps"
	"net/http"
	"net/http/httptest"
	"path"
	"slices"
	"strconv"
	"strings"
	"sync"
	"testing"
	"time"
)

// Repo is the one repository that a Hub has.
const Repo = "owner/model"

// pageSize is small, so that most listings have several pages.
const pageSize = 3

// A Hub serves revisions, paged listings and ranges. As on the real hub, weights
// are LFS files, and are served after a redirect.
type Hub struct {
	URL string

	mux       *http.ServeMux
	mutex     sync.Mutex
	revisions map[string]string            // commit by branch or commit
	commits   map[string]map[string]string // content by path
	requests  []*http.Request
	intercept func(http.ResponseWriter, *http.Request) bool
}

// New starts a hub with files on its main branch. It points HF_ENDPOINT there,
// and clears the other hub variables, until the test ends.
func New(t testing.TB, files map[string]string) *Hub {
	h := &Hub{mux: http.NewServeMux(), revisions: map[string]string{}, commits: map[string]map[string]string{}}
	h.mux.HandleFunc("/api/models/"+Repo+"/revision/{revision}", h.serveRevision)
	h.mux.HandleFunc("/api/models/"+Repo+"/tree/{revision}", h.serveTree)
	h.mux.HandleFunc("/"+Repo+"/resolve/{revision}/{path...}", h.serveFile)
	h.mux.HandleFunc("/", func(w http.ResponseWriter, _ *http.Request) { w.WriteHeader(http.StatusUnauthorized) })
	h.Commit("main", files)
	server := httptest.NewServer(h)
	t.Cleanup(server.Close)
	h.URL = server.URL
	t.Setenv("HF_ENDPOINT", server.URL)
	t.Setenv("HF_TOKEN", "")
	t.Setenv("HF_HUB_OFFLINE", "")
	return h
}

// Commit moves a branch to a new commit that has just these files, and returns its hash.
func (h *Hub) Commit(branch string, files map[string]string) string {
	h.mutex.Lock()
	defer h.mutex.Unlock()
	commit := fmt.Sprintf("%040x", len(h.commits)+1)
	h.revisions[branch], h.revisions[commit], h.commits[commit] = commit, commit, maps.Clone(files)
	return commit
}

// Intercept shows each request to f first, which returns true if it has answered.
func (h *Hub) Intercept(f func(http.ResponseWriter, *http.Request) bool) {
	h.mutex.Lock()
	defer h.mutex.Unlock()
	h.intercept = f
}

// Requests returns those received since the last call of Requests or Downloads.
func (h *Hub) Requests() (requests []*http.Request) {
	h.mutex.Lock()
	defer h.mutex.Unlock()
	requests, h.requests = h.requests, nil
	return requests
}

// Downloads is Requests reduced to the paths of the files whose content was asked for.
func (h *Hub) Downloads() (paths []string) {
	for _, r := range h.Requests() {
		if parts := strings.SplitN(r.URL.Path, "/", 6); len(parts) == 6 && parts[3] == "resolve" && !redirects(r) {
			paths = append(paths, parts[5])
		}
	}
	return paths
}

func (h *Hub) ServeHTTP(w http.ResponseWriter, r *http.Request) {
	h.mutex.Lock()
	h.requests = append(h.requests, r.Clone(r.Context()))
	intercept := h.intercept
	h.mutex.Unlock()
	if intercept == nil || !intercept(w, r) {
		h.mux.ServeHTTP(w, r)
	}
}

func (h *Hub) find(r *http.Request) (commit string, files map[string]string) {
	h.mutex.Lock()
	defer h.mutex.Unlock()
	commit = h.revisions[r.PathValue("revision")]
	return commit, h.commits[commit]
}

func (h *Hub) serveRevision(w http.ResponseWriter, r *http.Request) {
	commit, _ := h.find(r)
	if commit == "" {
		w.Header().Set("X-Error-Code", "RevisionNotFound")
		w.WriteHeader(http.StatusNotFound)
	}
	_, _ = fmt.Fprintf(w, `{"sha":%q}`, commit)
}

func (h *Hub) serveTree(w http.ResponseWriter, r *http.Request) {
	type entry struct {
		Type string            `json:"type"`
		Path string            `json:"path"`
		Size int               `json:"size"`
		OID  string            `json:"oid"`
		LFS  map[string]string `json:"lfs,omitempty"`
	}
	_, files := h.find(r)
	entries := []entry{{Type: "directory", Path: "folder.gguf"}}
	for _, name := range slices.Sorted(maps.Keys(files)) {
		blob := files[name]
		e := entry{Type: "file", Path: name, Size: len(blob)}
		if isLFS(name) {
			e.LFS = map[string]string{"oid": fmt.Sprintf("%x", sha256.Sum256([]byte(blob)))}
			blob = "oid sha256:" + e.LFS["oid"]
		}
		e.OID = fmt.Sprintf("%x", sha1.Sum(fmt.Appendf(nil, "blob %d\x00%s", len(blob), blob)))
		if r.FormValue("recursive") == "true" || !strings.Contains(name, "/") {
			entries = append(entries, e)
		}
	}
	start, _ := strconv.Atoi(r.FormValue("cursor"))
	end := min(start+pageSize, len(entries))
	if end < len(entries) {
		w.Header().Add("Link", fmt.Sprintf(`<%s%s?recursive=true&cursor=%d>; rel="next"`, h.URL, r.URL.Path, end))
	}
	_ = json.NewEncoder(w).Encode(entries[start:end])
}

func (h *Hub) serveFile(w http.ResponseWriter, r *http.Request) {
	_, files := h.find(r)
	switch content, ok := files[r.PathValue("path")]; {
	case !ok:
		http.NotFound(w, r)
	case redirects(r):
		http.Redirect(w, r, r.URL.EscapedPath()+"?signed", http.StatusFound)
	default:
		http.ServeContent(w, r, "", time.Time{}, strings.NewReader(content))
	}
}

func isLFS(name string) bool { return path.Ext(name) == ".safetensors" || path.Ext(name) == ".gguf" }

func redirects(r *http.Request) bool { return isLFS(r.URL.Path) && r.URL.RawQuery == "" }
