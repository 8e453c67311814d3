package server_test

import (
	"bytes"
	"context"
	"errors"
	"io"
	"net"
	"net/http"
	"net/http/httptest"
	"os"
	"path/filepath"
	"strings"
	"sync"
	"testing"

	"github.com/godwit/godwit"
	"github.com/godwit/godwit/internal/testenv"
	"github.com/godwit/godwit/server"
)

func check(t testing.TB, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

// openModels returns tiny models with random weights. Of those for text, "tools" has tools and reasoning.
func openModels(t testing.TB) map[string]*godwit.Model {
	cache, withTools := t.TempDir(), t.TempDir()
	check(t, os.CopyFS(withTools, os.DirFS(testenv.Testdata(t, "tiny-llama"))))
	template, err := os.ReadFile("../internal/chat/testdata/tools.jinja")
	check(t, errors.Join(err, os.WriteFile(filepath.Join(withTools, "chat_template.jinja"), template, 0o644)))
	models := map[string]*godwit.Model{}
	for name, path := range map[string]string{
		"a/text": testenv.Testdata(t, "tiny-llama"), "tools": withTools, "speech": testenv.Testdata(t, "tiny-whisper"),
		"embed": testenv.Testdata(t, "tiny-bert"), "rank": testenv.Testdata(t, "tiny-reranker"),
	} {
		model, err := godwit.Open(t.Context(), path, godwit.CacheDir(cache))
		check(t, err)
		t.Cleanup(func() { check(t, model.Close()) })
		models[name] = model
	}
	return models
}

func newServer(t testing.TB, config server.Config) *server.Server {
	if config.Models == nil {
		config.Models = openModels(t)
	}
	s, err := server.New(config)
	check(t, err)
	return s
}

// call takes headers as names and values.
func call(ctx context.Context, s http.Handler, route string, body io.Reader, headers ...string) *httptest.ResponseRecorder {
	method, path, _ := strings.Cut(route, " ")
	r, w := httptest.NewRequestWithContext(ctx, method, "http://localhost"+path, body), httptest.NewRecorder()
	for i := 0; i < len(headers); i += 2 {
		if r.Header.Set(headers[i], headers[i+1]); headers[i] == "Host" {
			r.Host = headers[i+1]
		}
	}
	s.ServeHTTP(w, r)
	return w
}

const (
	chatRoute = "POST /v1/chat/completions"
	hello     = `{"model": "a/text", "messages": [{"role": "user", "content": "Hi"}], "max_tokens": 3`
)

func TestBadRequestsAreNamed(t *testing.T) {
	s := newServer(t, server.Config{BodyBytes: 1 << 16})
	for _, c := range []struct {
		route, body string
		status      int
		want        string
	}{
		{chatRoute, "\ufeff" + hello + `, "audio": null}`, 200, "assistant"},
		{chatRoute, hello + `, "service_tier": "auto", "verbosity": "medium"}`, 200, "assistant"},
		{chatRoute, hello + `, "service_tier": "flex"}`, 400, "service_tier flex"},
		{chatRoute, hello + `, "verbosity": "low"}`, 400, "verbosity low"},
		{chatRoute, hello, 400, "JSON"},
		{chatRoute, hello + `, "web_search_options": {}}`, 400, "web_search_options"},
		{chatRoute, hello + `, "temperature": "1"}`, 400, "temperature"},
		{chatRoute, hello + `, "temperature": -1}`, 400, "temperature"},
		{chatRoute, hello + `, "n": 0}`, 400, "n = 0"},
		{chatRoute, hello + `, "model": "/etc/passwd"}`, 404, "a/text, tools"},
		{chatRoute, hello + `, "model": "embed"}`, 404, "no text model"},
		{chatRoute, hello + `, "stream": true, "grammar": "root ::= x"}`, 400, "grammar"},
		{chatRoute, hello + `, "tools": [{"type": "function", "function": {"name": "f"}}]}`, 400, "no tools"},
		{chatRoute, hello + `, "reasoning_effort": "high"}`, 400, "thinking"},
		{chatRoute, hello + `, "response_format": {"type": "json_schema", "json_schema": {"schema": {"if": {}}}}}`, 400, "keyword if"},
		{chatRoute, hello + `, "response_format": {"type": "json_schema", "json_schema": {"schema": {"minLength": 99}}}}`, 400, "incomplete_output"},
		{chatRoute, hello + `, "messages": [{"role": "user", "content": [{"type": "image_url", "image_url": {"url": "file:///a"}}]}]}`, 400, "image_url"},
		{chatRoute, hello + `, "messages": [{"role": "user", "content": "` + strings.Repeat("é1", 2000) + `"}]}`, 400, "holds 1024"},
		{chatRoute, hello + strings.Repeat(" ", 1<<16) + "}", 413, "65536 bytes"},
		{"POST /v1/completions", `{"model": "a/text", "prompt": [1, 99999]}`, 400, "vocabulary"},
		{"POST /v1/completions", `{"model": "a/text"}`, 400, "0 prompts"},
		{"POST /v1/embeddings", `{"input": "a", "dimensions": 3}`, 400, "dimensions"},
		{"POST /v1/embeddings", `{"input": [1, 2]}`, 400, "number"},
		{"POST /v1/embeddings", `{"input": ["a", "` + strings.Repeat("a ", 999) + `"]}`, 400, "text 2"},
		{"POST /v1/embeddings", `{"truncate": true, "input": "` + strings.Repeat("a ", 999) + `"}`, 200, "embedding"},
		{"POST /v1/rerank", `{"query": "a", "documents": []}`, 400, "0 texts"},
		{"POST /v1/audio/transcriptions", `{"file": "/a.wav"}`, 400, "multipart"},
		{"GET /v1/files", "", 404, "/v1/files"},
	} {
		for _, body := range []io.Reader{strings.NewReader(c.body), io.MultiReader(strings.NewReader(c.body))} { // with a length and without
			if w := call(t.Context(), s, c.route, body); w.Code != c.status || !strings.Contains(w.Body.String(), c.want) {
				t.Errorf("%.200s: got %d %.300s, want %d with %q", c.body, w.Code, w.Body, c.status, c.want)
			}
		}
	}
}

func TestOnlyThisMachineOrTheKeyGetsIn(t *testing.T) {
	models := openModels(t)
	open, keyed := newServer(t, server.Config{Models: models}), newServer(t, server.Config{Models: models, APIKey: "key"})
	for _, c := range []struct {
		server  *server.Server
		status  int
		headers []string
	}{
		{open, 200, []string{"Host", "[::1]:8080"}},
		{open, 403, []string{"Host", "localhost.example.com"}},
		{open, 403, []string{"Origin", "http://example.com"}},
		{open, 403, []string{"Origin", "null"}},
		{open, 403, []string{"Sec-Fetch-Site", "same-site"}},
		{keyed, 401, nil},
		{keyed, 401, []string{"Authorization", "Bearer ke"}},
		{keyed, 200, []string{"Authorization", "Bearer key", "Host", "example.com"}},
	} {
		if w := call(t.Context(), c.server, chatRoute, strings.NewReader(hello+"}"), c.headers...); w.Code != c.status {
			t.Errorf("%v: got %d %s", c.headers, w.Code, w.Body)
		}
	}
	outside := context.WithValue(t.Context(), http.LocalAddrContextKey, &net.TCPAddr{IP: net.IPv4(192, 0, 2, 1)})
	if got := [2]int{call(outside, open, "GET /v1/models", nil).Code, call(outside, keyed, "GET /health", nil).Code}; got != [2]int{403, 200} {
		t.Errorf("from outside, with no key: got %v", got)
	}
}

// A stalled client takes its first event only when it is released.
type stalled struct {
	*httptest.ResponseRecorder
	writing func()
}

func (s stalled) Write(p []byte) (int, error) {
	s.writing()
	return s.ResponseRecorder.Write(p)
}

func TestTheQueueIsBoundedAndLeavingFreesAPlace(t *testing.T) {
	s := newServer(t, server.Config{Running: 1, Waiting: 1})
	first, leave := context.WithCancel(t.Context())
	writing, client := make(chan struct{}), httptest.NewRecorder()
	var clients sync.WaitGroup
	clients.Go(func() {
		r := httptest.NewRequestWithContext(first, "POST", "http://localhost/v1/chat/completions", strings.NewReader(hello+`00, "stream": true, "ignore_eos": true}`))
		s.ServeHTTP(stalled{client, sync.OnceFunc(func() { close(writing); <-first.Done() })}, r)
	})
	<-writing
	body, sender := io.Pipe()
	clients.Go(func() {
		if w := call(t.Context(), s, chatRoute, body); w.Code != 200 {
			t.Errorf("the waiting request got %d %s", w.Code, w.Body)
		}
	})
	_, err := io.WriteString(sender, hello+"}") // which returns once the request has its place
	check(t, errors.Join(err, sender.Close()))
	if w := call(t.Context(), s, chatRoute, strings.NewReader(hello+"}")); w.Code != 429 || w.Header().Get("Retry-After") == "" {
		t.Errorf("a third request got %d", w.Code)
	}
	leave()
	if clients.Wait(); strings.Contains(client.Body.String(), "[DONE]") {
		t.Error("the generation went on after its client left")
	}
}

func TestServeFinishesItsRequestsWhenItEnds(t *testing.T) {
	s := newServer(t, server.Config{})
	listener, err := net.Listen("tcp", "127.0.0.1:0")
	check(t, err)
	ctx, stop := context.WithCancel(t.Context())
	served := make(chan error)
	go func() { served <- s.Serve(ctx, listener) }()
	url := "http://" + listener.Addr().String()
	response, err := http.Post(url+"/v1/chat/completions", "", strings.NewReader(hello+`00, "stream": true, "ignore_eos": true}`))
	check(t, err)
	stop()
	events, err := io.ReadAll(response.Body)
	if check(t, errors.Join(err, response.Body.Close(), <-served)); !bytes.HasSuffix(events, []byte("data: [DONE]\n\n")) {
		t.Errorf("the stream was cut: %s", events)
	}
	if _, err := net.Dial("tcp", listener.Addr().String()); err == nil {
		t.Error("the server still listens")
	}
}

func FuzzChatRequest(f *testing.F) {
	s := newServer(f, server.Config{})
	f.Add(`, "stop": ["a"], "logprobs": true, "top_logprobs": 2, "logit_bias": {"5": -100}, "seed": 1, "n": 2, "stream": true`)
	f.Add(`, "model": "tools", "tool_choice": {"type": "function", "function": {"name": "f"}}, "tools": [{"type": "function", "function": {"name": "f", "parameters": {}}}]`)
	f.Fuzz(func(t *testing.T, fields string) {
		if w := call(t.Context(), s, chatRoute, strings.NewReader(hello+fields+`, "max_completion_tokens": 4}`)); w.Code >= 500 {
			t.Errorf("got %d %s", w.Code, w.Body)
		}
	})
}
