package hub_test

import (
	"context"
	"crypto/tls"
	"errors"
	"fmt"
	"io"
	"net/http"
	"net/http/httptest"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/godwit/godwit/internal/hub/hubtest"
)

var (
	weights     = strings.Repeat("0123456789abcdefg", 1<<16)
	weightFiles = map[string]string{"a.gguf": weights}
)

// failFirst lets fault answer the first n requests that follow.
func failFirst(server *hubtest.Hub, n int64, fault http.HandlerFunc) {
	var seen atomic.Int64
	server.Requests()
	server.Intercept(func(w http.ResponseWriter, r *http.Request) bool {
		if seen.Add(1) > n {
			return false
		}
		fault(w, r)
		return true
	})
}

// sendPart promises the rest of the weights, and sends 1,000 bytes.
func sendPart(w http.ResponseWriter, r *http.Request) {
	start := 0
	_, err := fmt.Sscanf(r.Header.Get("Range"), "bytes=%d-", &start)
	w.Header().Set("Content-Length", fmt.Sprint(len(weights)-start))
	if err == nil {
		w.Header().Set("Content-Range", fmt.Sprintf("bytes %d-%d/%d", start, len(weights)-1, len(weights)))
		w.WriteHeader(http.StatusPartialContent)
	}
	_, _ = io.WriteString(w, weights[start:start+1000])
	w.(http.Flusher).Flush()
}

func stall(w http.ResponseWriter, r *http.Request) {
	sendPart(w, r)
	<-r.Context().Done()
}

func refuse(status int, header, value string) http.HandlerFunc {
	return func(w http.ResponseWriter, _ *http.Request) {
		w.Header().Set(header, value)
		w.WriteHeader(status)
	}
}

func lastRange(server *hubtest.Hub) string {
	requests := server.Requests()
	return requests[len(requests)-1].Header.Get("Range")
}

func TestTransientFailures(t *testing.T) {
	for name, c := range map[string]struct {
		times     int64
		fault     http.HandlerFunc
		wantRange string
	}{
		"more breaks than retries": {7, sendPart, "bytes=7000-"},
		"stalled body":             {1, stall, "bytes=1000-"},
		"no answer":                {1, func(_ http.ResponseWriter, r *http.Request) { <-r.Context().Done() }, ""},
		"unavailable":              {2, refuse(503, "Retry-After", "0"), ""},
		"rate limit":               {2, refuse(429, "RateLimit", `"resolvers";r=0;t=0`), ""},
	} {
		t.Run(name, func(t *testing.T) {
			server := hubtest.New(t, weightFiles)
			client := newClient(t)
			client.StallTimeout = 300 * time.Millisecond
			s := snapshot(t, client, mainRef, false)
			failFirst(server, c.times, c.fault)
			mustFetch(t, s, weightFiles)
			if got := lastRange(server); got != c.wantRange {
				t.Errorf("asked for range %q, want %q", got, c.wantRange)
			}
		})
	}
}

func TestLastingFailures(t *testing.T) {
	corrupt := func(w http.ResponseWriter, _ *http.Request) { _, _ = io.WriteString(w, "!"+weights[1:]) }
	for want, c := range map[string]struct {
		file     string
		fault    http.HandlerFunc
		requests int
	}{
		"gated":                   {"a.gguf", refuse(401, "X-Error-Code", "GatedRepo"), 1},
		"rejects HF_TOKEN":        {"a.gguf", refuse(401, "X-Error-Message", "Invalid credentials in Authorization header"), 1},
		`HTTP 403 "Wrong region"`: {"a.gguf", refuse(403, "X-Error-Message", "Wrong region"), 1},
		"try again in 4m0s":       {"a.gguf", refuse(429, "RateLimit", `"resolvers";r=0;t=240`), 1},
		"try again in 2m0s":       {"a.gguf", refuse(503, "Retry-After", "120"), 1},
		"HTTP 502":                {"a.gguf", refuse(502, "Server", "proxy"), 3},
		"asked for the bytes":     {"a.gguf", refuse(206, "Content-Range", "bytes 5-9/10"), 1},
		"checksum":                {"a.gguf", corrupt, 1},
		"does not match":          {"a.json", corrupt, 1},
	} {
		t.Run(want, func(t *testing.T) {
			server := hubtest.New(t, map[string]string{c.file: weights})
			client := newClient(t)
			s := snapshot(t, client, mainRef, false)
			failFirst(server, 100, c.fault)
			wantError(t, s.Fetch(t.Context(), s.Files...), want)
			if n, left := len(server.Requests()), filesUnder(client.Dir); n != c.requests || len(left) > 0 {
				t.Errorf("made %d requests, want %d; left %v", n, c.requests, left)
			}
		})
	}
}

func TestResumeAfterCancellation(t *testing.T) {
	for name, c := range map[string]struct {
		leftover     string // replaces the partial file
		ignoreRanges bool
		wantRange    string
	}{
		"whole part":       {wantRange: "bytes=1000-"},
		"ranges ignored":   {ignoreRanges: true, wantRange: "bytes=1000-"},
		"damaged part":     {leftover: "damaged"},
		"part is too long": {leftover: weights + "extra"},
	} {
		t.Run(name, func(t *testing.T) {
			server := hubtest.New(t, weightFiles)
			client := newClient(t)
			s := snapshot(t, client, mainRef, false)
			ctx, cancel := context.WithCancel(t.Context())
			defer cancel()
			var last int64
			client.Progress = func(_ string, done, _ int64) {
				if last = done; done == 1000 {
					cancel()
				}
			}
			failFirst(server, 1, stall)
			if err := s.Fetch(ctx, s.Files...); !errors.Is(err, context.Canceled) {
				t.Fatal(err)
			}
			if c.leftover != "" {
				if err := os.WriteFile(filepath.Join(s.Dir(), filesUnder(s.Dir())[0]), []byte(c.leftover), 0o666); err != nil {
					t.Fatal(err)
				}
			}
			if c.ignoreRanges {
				failFirst(server, 1, func(w http.ResponseWriter, _ *http.Request) { _, _ = io.WriteString(w, weights) })
			}
			mustFetch(t, s, weightFiles)
			if got, left := lastRange(server), filesUnder(s.Dir()); got != c.wantRange || len(left) != 1 || last != int64(len(weights)) {
				t.Errorf("asked for range %q, want %q; left %v; progress ended at %d", got, c.wantRange, left, last)
			}
		})
	}
}

func TestLargeFileComesInRanges(t *testing.T) {
	for name, c := range map[string]struct {
		fault http.HandlerFunc // answers the first request
		want  []string
	}{
		"no fault":       {nil, []string{"bytes=0-499999", "bytes=500000-999999", "bytes=1000000-1114111"}},
		"a break":        {sendPart, []string{"bytes=0-499999", "bytes=1000-500999", "bytes=501000-1000999", "bytes=1001000-1114111"}},
		"ranges ignored": {func(w http.ResponseWriter, _ *http.Request) { _, _ = io.WriteString(w, weights) }, []string{"bytes=0-499999"}},
	} {
		t.Run(name, func(t *testing.T) {
			server := hubtest.New(t, weightFiles)
			client := newClient(t)
			client.MaxRange = 500_000
			s := snapshot(t, client, mainRef, false)
			server.Requests()
			if c.fault != nil {
				failFirst(server, 1, c.fault)
			}
			mustFetch(t, s, weightFiles)
			var got []string
			for _, r := range server.Requests() {
				got = append(got, r.Header.Get("Range"))
			}
			if got = slices.Compact(got); !slices.Equal(got, c.want) { // a redirect repeats its range
				t.Errorf("asked for %q, want %q", got, c.want)
			}
		})
	}
}

// Over HTTP/2, a retry would reuse the connection that stalled.
func TestHTTP2IsNotOffered(t *testing.T) {
	var offered atomic.Bool
	server := httptest.NewUnstartedServer(hubtest.New(t, weightFiles))
	server.TLS = &tls.Config{GetConfigForClient: func(hello *tls.ClientHelloInfo) (*tls.Config, error) {
		offered.Store(slices.Contains(hello.SupportedProtos, "h2"))
		return nil, nil
	}}
	server.StartTLS()
	defer server.Close()
	t.Setenv("HF_ENDPOINT", server.URL)
	_, err := newClient(t).Snapshot(t.Context(), mainRef, false)
	wantError(t, err, "certificate") // the handshake got past the offer
	if offered.Load() {
		t.Error("the client offered HTTP/2")
	}
}

func TestConcurrentCallersDownloadOnce(t *testing.T) {
	server := hubtest.New(t, weightFiles)
	client := newClient(t)
	var callers sync.WaitGroup
	for range 4 {
		s := snapshot(t, client, mainRef, false)
		callers.Go(func() { mustFetch(t, s, weightFiles) })
	}
	callers.Wait()
	if got := server.Downloads(); len(got) != 1 {
		t.Errorf("downloaded %v", got)
	}
}

func TestTokenGoesToTheHubAlone(t *testing.T) {
	files := map[string]string{"a.gguf": "weights", "b": "b", "c": "c"}
	server := hubtest.New(t, files)
	// The same host on another port, to which net/http would pass the token on.
	elsewhere := httptest.NewServer(server)
	defer elsewhere.Close()
	server.Intercept(func(w http.ResponseWriter, r *http.Request) bool {
		switch r.URL.RawQuery {
		case "recursive=true":
			w.Header().Set("Link", fmt.Sprintf(`<%s%s?recursive=true&cursor=3>; rel="next"`, elsewhere.URL, r.URL.Path))
		case "":
			if strings.HasSuffix(r.URL.Path, ".gguf") {
				http.Redirect(w, r, elsewhere.URL+r.URL.Path+"?signed", http.StatusFound)
				return true
			}
		}
		return false
	})
	t.Setenv("HF_TOKEN", "made-up\n")
	mustFetch(t, snapshot(t, newClient(t), mainRef, false), files)

	away := 0
	for _, r := range server.Requests() {
		want := "Bearer made-up"
		if "http://"+r.Host == elsewhere.URL {
			away, want = away+1, ""
		}
		if got := r.Header.Get("Authorization"); got != want {
			t.Errorf("%s%s got authorization %q, want %q", r.Host, r.URL, got, want)
		}
	}
	if away != 2 {
		t.Errorf("%d requests went elsewhere, want a page and a file", away)
	}
}
