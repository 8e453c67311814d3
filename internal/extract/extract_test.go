package extract

import (
	"reflect"
	"strings"
	"testing"
)

type note struct {
	Who   string   `json:"who" jsonschema:"the caller's <name>"`
	Day   *string  `json:"day,omitempty"`
	Mood  string   `json:"mood" enum:"good,bad"`
	Items []string `json:"items" max:"3"`
}

func TestAFormSaysWhatFieldsMeanAndDropsWhatIsMadeUp(t *testing.T) {
	form, err := FormOf(reflect.TypeFor[note]())
	if err != nil {
		t.Fatal(err)
	}
	const text = "ANN wants two kettles for $5"
	turns := form.Conversation(text)
	for _, want := range []string{"who (string): the caller's <name>", `"good", "bad"`, "at most 3", text} {
		if !strings.Contains(turns[len(turns)-1].Content, want) {
			t.Errorf("the prompt lacks %q", want)
		}
	}
	got, err := form.Ground(`{"who": "Ann", "day": "Monday", "mood": "good", "items": ["kettle", "unknown", "$"]}`, text)
	if want := `{"who":"Ann","day":null,"mood":"good","items":["kettle","$"]}`; err != nil || string(got) != want {
		t.Errorf("got %s, %v", got, err)
	}
}
