package main

import (
	"encoding/json"
	"io"
	"net/http/httptest"
	"os"
	"strings"
	"testing"

	"github.com/godwit/godwit"
	"github.com/godwit/godwit/internal/testenv"
)

func TestAMessageIsFoundByItsMeaning(t *testing.T) {
	cache := godwit.CacheDir(t.TempDir())
	open := func(repo string) *godwit.Model {
		model, err := godwit.Open(t.Context(), testenv.Checkpoint(t, repo), cache)
		if err != nil {
			t.Fatal(err)
		}
		t.Cleanup(func() { _ = model.Close() })
		return model
	}
	box := &mailbox{speech: open("openai/whisper-tiny"), text: open("HuggingFaceTB/SmolLM2-135M-Instruct"), embedding: open("sentence-transformers/all-MiniLM-L6-v2")}
	call := func(method, target string, body io.Reader) (found []message) {
		w := httptest.NewRecorder()
		if box.ServeHTTP(w, httptest.NewRequest(method, target, body)); json.Unmarshal(w.Body.Bytes(), &found) != nil {
			t.Fatalf("got %d %s", w.Code, w.Body)
		}
		return found
	}
	for _, prompt := range []string{"vm-intro", "auth-incorrect", "conf-onlyperson"} {
		audio, err := os.ReadFile("/usr/share/asterisk/sounds/en_US_f_Allison/" + prompt + ".wav")
		if err != nil {
			testenv.Missing(t, err)
		}
		call("POST", "/messages", strings.NewReader(string(audio)))
	}
	if found := call("GET", "/messages?q=wrong+login", nil); len(found) != 3 || !strings.Contains(strings.ToLower(found[0].Text), "password") {
		t.Errorf("got %+v", found)
	}
}
