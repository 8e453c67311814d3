// Package server serves models over OpenAI's HTTP API. It keeps nothing between requests that an answer
// depends on, so any replica can take any request.
package server

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"maps"
	"net"
	"net/http"
	"slices"
	"strings"
	"time"

	"github.com/godwit/godwit"
)

// The defaults of a [Config].
const (
	DefaultRunning    = 16
	DefaultWaiting    = 64
	DefaultBodyBytes  = 16 << 20
	DefaultAudioBytes = 256 << 20
)

// A Config says what is served. A limit of 0 has its default.
type Config struct {
	// Models are named as requests name them. The caller closes them.
	Models map[string]*godwit.Model
	// APIKey is the bearer token that requests need. Without one, only this machine is served.
	APIKey string
	// Running requests share forward passes, and Waiting ones queue behind them. Any more get 429.
	Running, Waiting int
	// BodyBytes limits JSON, and AudioBytes an upload. More gets 413.
	BodyBytes, AudioBytes int64
}

// A Server is an [http.Handler].
type Server struct {
	config            Config
	routes            *http.ServeMux
	admitted, running chan struct{}
	started           int64
}

// A work is a request that has been read, and waits for its turn.
type work func(ctx context.Context, w *response) error

// New returns a server.
func New(config Config) (*Server, error) {
	if len(config.Models) == 0 || slices.Contains(slices.Collect(maps.Values(config.Models)), nil) {
		return nil, errors.New("server: there are no models, or one is nil")
	}
	if min(int64(config.Running), int64(config.Waiting), config.BodyBytes, config.AudioBytes) < 0 {
		return nil, errors.New("server: a limit is negative")
	}
	config.Models = maps.Clone(config.Models)
	running, body, audio := cmp.Or(config.Running, DefaultRunning), cmp.Or(config.BodyBytes, DefaultBodyBytes), cmp.Or(config.AudioBytes, DefaultAudioBytes)
	s := &Server{
		config: config, routes: http.NewServeMux(), started: time.Now().Unix(),
		running: make(chan struct{}, running), admitted: make(chan struct{}, running+cmp.Or(config.Waiting, DefaultWaiting)),
	}
	s.route("GET /v1/models", s.listModels)
	s.route("GET /v1/models/{name...}", s.getModel)
	s.route("POST /v1/chat/completions", s.queued(body, s.chat))
	s.route("POST /v1/completions", s.queued(body, s.complete))
	s.route("POST /v1/embeddings", s.queued(body, s.embed))
	s.route("POST /v1/rerank", s.queued(body, s.rerank))
	s.route("POST /v1/audio/transcriptions", s.queued(audio, s.transcriber(false)))
	s.route("POST /v1/audio/translations", s.queued(audio, s.transcriber(true)))
	s.route("GET "+healthPath, func(w *response, _ *http.Request) error { return sendJSON(w, map[string]string{"status": "ok"}) })
	s.route("/", func(_ *response, r *http.Request) error {
		return failf(http.StatusNotFound, "unknown_url", "there is no %s %s", r.Method, r.URL.Path)
	})
	return s, nil
}

const healthPath = "/health"

func (s *Server) route(pattern string, handle func(*response, *http.Request) error) {
	s.routes.HandleFunc(pattern, func(writer http.ResponseWriter, r *http.Request) {
		w := &response{ResponseWriter: writer}
		err := s.guard(r)
		if err == nil {
			err = handle(w, r)
		}
		if err != nil {
			w.fail(err)
		}
	})
}

func (s *Server) ServeHTTP(w http.ResponseWriter, r *http.Request) { s.routes.ServeHTTP(w, r) }

// queued gives a request its place before its body is read, which bounds the bodies in memory.
func (s *Server) queued(limit int64, read func(*http.Request) (work, error)) func(*response, *http.Request) error {
	return func(w *response, r *http.Request) error {
		if r.ContentLength > limit {
			return &http.MaxBytesError{Limit: limit}
		}
		select {
		case s.admitted <- struct{}{}:
			defer func() { <-s.admitted }()
		default:
			w.Header().Set("Retry-After", "1")
			return failf(http.StatusTooManyRequests, "queue_full", "the server has %d requests already", cap(s.admitted))
		}
		body := &patientBody{http.MaxBytesReader(w.ResponseWriter, r.Body, limit), http.NewResponseController(w.ResponseWriter)}
		r = r.Clone(r.Context())
		r.Body = body
		do, err := read(r)
		if r.MultipartForm != nil {
			defer r.MultipartForm.RemoveAll() //nolint:errcheck // the answer has been sent
		}
		if err != nil {
			return err
		} else if err = body.finish(); err != nil {
			return err
		}
		select {
		case s.running <- struct{}{}:
			defer func() { <-s.running }()
			return do(r.Context(), w)
		case <-r.Context().Done():
			return r.Context().Err()
		}
	}
}

// Serve answers on a listener until ctx ends. Then it takes no more requests, and returns when those that it has are done.
// Without an API key, the listener must be on loopback.
func (s *Server) Serve(ctx context.Context, listener net.Listener) error {
	if err := CheckAddress(listener.Addr(), s.config.APIKey); err != nil {
		return errors.Join(err, listener.Close())
	}
	server := &http.Server{Handler: s, ReadHeaderTimeout: patience, ReadTimeout: patience, IdleTimeout: 2 * patience}
	ended := make(chan error, 1)
	go func() { ended <- server.Serve(listener) }()
	select {
	case err := <-ended:
		return err
	case <-ctx.Done():
		return server.Shutdown(context.WithoutCancel(ctx))
	}
}

// model returns the model of a name, or with no name the only one of its kind.
func (s *Server) model(name, kind string) (string, *godwit.Model, error) {
	names := slices.DeleteFunc(slices.Sorted(maps.Keys(s.config.Models)), func(name string) bool { return s.config.Models[name].Info().Kind != kind })
	if name == "" && len(names) == 1 {
		name = names[0]
	}
	if !slices.Contains(names, name) {
		return "", nil, failf(http.StatusNotFound, "model_not_found", "there is no %s model %q; the server has %s", kind, name, cmp.Or(strings.Join(names, ", "), "none"))
	}
	return name, s.config.Models[name], nil
}

type modelCard struct {
	ID      string `json:"id"`
	Object  string `json:"object"`
	Created int64  `json:"created"`
	OwnedBy string `json:"owned_by"`
	Kind    string `json:"kind"`
	Context int    `json:"context_length"`
}

func (s *Server) card(name string) modelCard {
	info := s.config.Models[name].Info()
	return modelCard{name, "model", s.started, "godwit", info.Kind, info.ContextLength}
}

type list[T any] struct {
	Object string `json:"object"`
	Data   []T    `json:"data"`
	Model  string `json:"model,omitempty"`
	Usage  *usage `json:"usage,omitempty"`
}

func (s *Server) listModels(w *response, _ *http.Request) error {
	cards := list[modelCard]{Object: "list"}
	for _, name := range slices.Sorted(maps.Keys(s.config.Models)) {
		cards.Data = append(cards.Data, s.card(name))
	}
	return sendJSON(w, cards)
}

func (s *Server) getModel(w *response, r *http.Request) error {
	name := r.PathValue("name")
	if s.config.Models[name] == nil {
		return &failure{http.StatusNotFound, "model_not_found", fmt.Sprintf("there is no model %q", name)}
	}
	return sendJSON(w, s.card(name))
}
