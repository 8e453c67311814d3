// Voicemail transcribes messages, takes their facts, and finds them again by meaning:
//
//	go run ./examples/voicemail
//	curl --data-binary @message.mp3 localhost:8090/messages
//	curl 'localhost:8090/messages?q=the+leaking+tap'
package main

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"flag"
	"io"
	"log"
	"net/http"
	"slices"
	"sync"
	"time"

	"github.com/godwit/godwit"
)

type facts struct {
	Caller *string `json:"caller" jsonschema:"the name of the person who is calling"`
	Phone  *string `json:"phone" jsonschema:"the phone number to call back"`
}

type message struct {
	Text   string `json:"text"`
	Facts  facts  `json:"facts"`
	vector []float32
}

type mailbox struct {
	speech, text, embedding *godwit.Model

	lock     sync.Mutex
	messages []message
}

func main() {
	speech := flag.String("speech", "hf:openai/whisper-base", "the speech model")
	text := flag.String("text", "hf:HuggingFaceTB/SmolLM2-1.7B-Instruct", "the chat model")
	embedding := flag.String("embedding", "hf:sentence-transformers/all-MiniLM-L6-v2", "the embedding model")
	flag.Parse()
	open := func(name string) *godwit.Model {
		model, err := godwit.Open(context.Background(), name)
		if err != nil {
			log.Fatal(err)
		}
		return model
	}
	box := &mailbox{speech: open(*speech), text: open(*text), embedding: open(*embedding)}
	server := http.Server{Addr: "127.0.0.1:8090", Handler: http.NewCrossOriginProtection().Handler(box), ReadHeaderTimeout: time.Minute}
	log.Fatal(server.ListenAndServe())
}

func (b *mailbox) ServeHTTP(w http.ResponseWriter, r *http.Request) {
	var found []message
	var err error
	if r.Method == http.MethodPost {
		found, err = b.add(r.Context(), http.MaxBytesReader(w, r.Body, 32<<20))
	} else {
		found, err = b.search(r.Context(), r.FormValue("q"))
	}
	switch {
	case errors.Is(err, godwit.ErrBadInput):
		http.Error(w, err.Error(), http.StatusBadRequest)
	case err != nil:
		http.Error(w, err.Error(), http.StatusInternalServerError)
	default:
		w.Header().Set("Content-Type", "application/json")
		_ = json.NewEncoder(w).Encode(found) // fails only if the client has gone
	}
}

func (b *mailbox) add(ctx context.Context, audio io.Reader) ([]message, error) {
	transcript, err := b.speech.Transcribe(ctx, audio)
	if err != nil {
		return nil, err
	}
	m := message{Text: transcript.Text}
	if m.Facts, err = godwit.Extract[facts](ctx, b.text, m.Text); err != nil {
		return nil, err
	}
	vectors, err := b.embedding.Embed(ctx, []string{m.Text}, godwit.Truncated())
	if err != nil {
		return nil, err
	}
	m.vector = vectors[0].Vector
	b.lock.Lock()
	defer b.lock.Unlock()
	b.messages = append(b.messages, m)
	return []message{m}, nil
}

// search returns the five nearest messages. The vectors have length 1, so their product is their cosine.
func (b *mailbox) search(ctx context.Context, query string) ([]message, error) {
	vectors, err := b.embedding.Embed(ctx, []string{query}, godwit.AsQuery())
	if err != nil {
		return nil, err
	}
	nearness := func(m message) (sum float32) {
		for i, x := range vectors[0].Vector {
			sum += x * m.vector[i]
		}
		return sum
	}
	b.lock.Lock()
	defer b.lock.Unlock()
	found := slices.SortedFunc(slices.Values(b.messages), func(a, b message) int { return cmp.Compare(nearness(b), nearness(a)) })
	return found[:min(5, len(found))], nil
}
