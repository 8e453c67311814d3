package server

import (
	"bytes"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"net/http"
	"time"

	"github.com/godwit/godwit"
)

// A response starts with its first result, so that an error before that has its status.
type response struct {
	http.ResponseWriter
	started bool
}

func (w *response) send(status int, contentType string, data []byte) error {
	connection := http.NewResponseController(w.ResponseWriter)
	_ = connection.SetWriteDeadline(time.Now().Add(patience))
	defer connection.SetWriteDeadline(time.Time{}) //nolint:errcheck // as above
	if !w.started {
		w.started = true
		w.Header().Set("Content-Type", contentType)
		w.Header().Set("X-Content-Type-Options", "nosniff")
		w.Header().Set("Cache-Control", "no-store")
		w.Header().Set("X-Accel-Buffering", "no") // or nginx holds a stream back
		w.WriteHeader(status)
	}
	if _, err := w.Write(data); err != nil {
		return err
	}
	return connection.Flush()
}

func encode[T any](value T) ([]byte, error) {
	var line bytes.Buffer
	encoder := json.NewEncoder(&line)
	encoder.SetEscapeHTML(false)
	err := encoder.Encode(value)
	return line.Bytes(), err
}

func sendJSON[T any](w *response, value T) error {
	line, err := encode(value)
	if err != nil {
		return err
	}
	return w.send(http.StatusOK, "application/json", line)
}

func sendEvent[T any](w *response, value T) error {
	line, err := encode(value)
	if err != nil {
		return err
	}
	return w.event(line)
}

func (w *response) event(line []byte) error {
	return w.send(http.StatusOK, "text/event-stream", fmt.Appendf(nil, "data: %s\n", line))
}

// A failure is an error with its status, and OpenAI's code for it.
type failure struct {
	status        int
	code, message string
}

func (f *failure) Error() string { return f.message }

func failf(status int, code, format string, args ...any) *failure {
	return &failure{status, code, fmt.Sprintf(format, args...)}
}

func invalidf(format string, args ...any) error {
	return failf(http.StatusBadRequest, "invalid_value", format, args...)
}

func unsupported(what string) error {
	return failf(http.StatusBadRequest, "unsupported_parameter", "%s is not supported", what)
}

func failureOf(err error) *failure {
	if known, ok := errors.AsType[*failure](err); ok {
		return known
	} else if large, ok := errors.AsType[*http.MaxBytesError](err); ok {
		return failf(http.StatusRequestEntityTooLarge, "request_too_large", "the request is over the limit of %d bytes", large.Limit)
	}
	switch {
	case errors.As(err, new(*godwit.TooLongError)):
		return &failure{http.StatusBadRequest, "context_length_exceeded", err.Error()}
	case errors.Is(err, godwit.ErrIncomplete):
		return &failure{http.StatusBadRequest, "incomplete_output", err.Error()}
	case errors.Is(err, godwit.ErrClosed), errors.Is(err, context.Canceled):
		return &failure{http.StatusServiceUnavailable, "unavailable", err.Error()}
	case errors.Is(err, godwit.ErrBadInput):
		return &failure{http.StatusBadRequest, "invalid_value", err.Error()}
	}
	return &failure{http.StatusInternalServerError, "internal_error", err.Error()}
}

// fail sends an error, as an event if a stream has started. If that fails too, the client has gone.
func (w *response) fail(err error) {
	f, kind := failureOf(err), "invalid_request_error"
	if f.status >= http.StatusInternalServerError {
		kind = "server_error"
	}
	line, _ := encode(map[string]map[string]*string{"error": {"message": &f.message, "type": &kind, "code": &f.code, "param": nil}})
	if w.started {
		_ = w.event(line)
	} else {
		_ = w.send(f.status, "application/json", line)
	}
}
