package server

import (
	"bytes"
	"cmp"
	"encoding/json"
	"errors"
	"io"
	"maps"
	"net/http"
	"reflect"
	"slices"
	"time"
)

// patience is how long a client may send or take nothing, while it holds a place.
const patience = time.Minute

// A patientBody limits each wait, not the whole upload. Deadlines fail only where the writer has no connection.
type patientBody struct {
	io.ReadCloser
	connection *http.ResponseController
}

func (b *patientBody) Read(p []byte) (int, error) {
	_ = b.connection.SetReadDeadline(time.Now().Add(patience))
	return b.ReadCloser.Read(p)
}

// finish reads to the end, after which net/http notices a client that leaves.
func (b *patientBody) finish() error {
	_, err := io.Copy(io.Discard, b)
	_ = b.connection.SetReadDeadline(time.Time{})
	return err
}

// readJSON refuses a field that the request type lacks, unless it is null: an option is never ignored.
func readJSON[T any](r *http.Request) (request T, err error) {
	body, err := io.ReadAll(r.Body)
	if err != nil {
		return request, unreadable(err)
	}
	body = bytes.TrimPrefix(body, []byte("\ufeff"))
	var given map[string]json.RawMessage
	if err = json.Unmarshal(body, &given); err == nil {
		err = json.Unmarshal(body, &request)
	}
	if mismatch, ok := errors.AsType[*json.UnmarshalTypeError](err); ok && mismatch.Field != "" {
		return request, invalidf("%s can't be a JSON %s", mismatch.Field, mismatch.Value)
	} else if err != nil {
		return request, invalidf("the body is not the JSON object of a request: %v", err)
	}
	for _, field := range reflect.VisibleFields(reflect.TypeFor[T]()) {
		delete(given, field.Tag.Get("json"))
	}
	for _, name := range slices.Sorted(maps.Keys(given)) {
		if string(given[name]) != "null" {
			return request, unsupported(name)
		}
	}
	return request, nil
}

func unreadable(err error) error {
	if errors.As(err, new(*http.MaxBytesError)) {
		return err
	}
	return invalidf("reading the request: %v", err)
}

// oneOrMany is a list that may be given as its only item.
type oneOrMany[T any] []T

func (l *oneOrMany[T]) UnmarshalJSON(data []byte) error {
	if data[0] != '[' && string(data) != "null" {
		data = slices.Concat([]byte("["), data, []byte("]"))
	}
	return json.Unmarshal(data, (*[]T)(l))
}

// A text is a string, or an object that has one.
type text string

func (t *text) UnmarshalJSON(data []byte) error {
	if data[0] != '{' {
		return json.Unmarshal(data, (*string)(t))
	}
	var part struct {
		Type          string
		Text, Refusal *string // an assistant's turn may have the second
	}
	if err := json.Unmarshal(data, &part); err != nil {
		return err
	} else if part.Text = cmp.Or(part.Text, part.Refusal); part.Text == nil {
		return errors.New("only text is supported, not " + part.Type)
	}
	*t = text(*part.Text)
	return nil
}

func stringsOf(texts []text) []string {
	all := make([]string, len(texts))
	for i, t := range texts {
		all[i] = string(t)
	}
	return all
}
