package finetune

import (
	"reflect"
	"slices"
	"strings"
	"testing"

	"golang.org/x/text/encoding/unicode"

	"github.com/godwit/godwit/gguf"
	"github.com/godwit/godwit/internal/chat"
	"github.com/godwit/godwit/tokenizer"
)

const (
	chatLine = `{"id": 7, "messages": [{"role": "user", "content": "Hi\r\n"}, {"role": "assistant", "content": "Olá"}]}`
	textLine = `{"text": "A tale."}`
)

func TestFilesAsPeopleSaveThem(t *testing.T) {
	for name, c := range map[string]struct {
		clean, spaced string
		want          []Example
	}{
		"data.jsonl": {chatLine + "\n" + textLine + "\n", "\n" + chatLine + "\n \n\n" + textLine + "\n\n", []Example{conversation("Hi\r\n", "Olá"), {Text: "A tale."}}},
		"stdin":      {textLine + "\n", "\n\n" + textLine, []Example{{Text: "A tale."}}},
		"code.TXT":   {"{ Olá\n\n  two\n", "\n{ Olá\n\n  two\n\n", []Example{{Text: "{ Olá\n\n  two"}}},
	} {
		windows := strings.ReplaceAll(c.spaced, "\n", "\r\n")
		wide, err := unicode.UTF16(unicode.LittleEndian, unicode.UseBOM).NewEncoder().String(windows)
		check(t, err)
		for _, content := range []string{c.clean, strings.TrimSuffix(c.clean, "\n"), c.spaced, "\ufeff" + windows, wide} {
			got, err := ReadData(strings.NewReader(content), name)
			for i := range got {
				got[i].Line = 0
			}
			if err != nil || !reflect.DeepEqual(got, c.want) {
				t.Errorf("%s with %q: got %+v, %v", name, content, got, err)
			}
		}
	}
}

func TestAMalformedLineIsNamed(t *testing.T) {
	for line, want := range map[string]string{
		`{"text": "cut`:                    ": unexpected end of JSON input",
		textLine + textLine:                ": invalid character '{' after top-level value",
		`[1]`:                              `: want {"messages"`,
		`{"prompt": "a"}`:                  `: want {"messages"`,
		`{"messages": "a"}`:                `: want {"messages"`,
		`{"messages": [{"role": "user"}]}`: `: message 1: "role" and "content" must be strings`,
		`{"messages": [{"role": "assistant", "content": "", "tool_calls": [{}]}]}`: `: message 1: "tool_calls" is not supported`,
		"{\"text\": \"caf\xe9\"}": " is not UTF-8",
	} {
		_, err := ReadData(strings.NewReader(chatLine+"\r\n\r\n"+line+"\n"+textLine), "data.jsonl")
		wantError(t, err, "data.jsonl: line 3"+want)
	}
	_, err := ReadData(strings.NewReader("\ufeff\n"), "data.txt")
	wantError(t, err, "data.txt is empty")
}

func FuzzReadData(f *testing.F) {
	f.Add(chatLine + "\n" + textLine)
	f.Fuzz(func(t *testing.T, content string) {
		if examples, err := ReadData(strings.NewReader(content), ""); (err == nil) == (len(examples) == 0) {
			t.Errorf("got %v and %v", examples, err)
		}
	})
}

func tinyEncoder(t *testing.T, template string) *encoder {
	file, err := gguf.Open(tiny(t, "tiny-llama", "Q8_0"))
	check(t, err)
	check(t, file.Close())
	if template != "" {
		file.Metadata.Set(chat.TemplateKey, gguf.ValueOf(template))
	}
	tok, err := tokenizer.New(file.Metadata)
	check(t, err)
	return &encoder{tok, func() (*chat.Template, error) { return chat.FromMetadata(file.Metadata, tok) }, 4, 200}
}

// marked spells the sequences of an example, with brackets around what is learnt.
func marked(t *testing.T, e *encoder, example Example) (texts []string) {
	groups, err := e.encode(t.Context(), []Example{example})
	check(t, err)
	for _, s := range slices.Concat(groups...) {
		text := e.tokenizer.Text(s.tokens[0])
		for i, token := range s.tokens[1:] {
			if s.learnt[i+1] {
				text += "[" + e.tokenizer.Text(token) + "]"
			} else {
				text += e.tokenizer.Text(token)
			}
		}
		texts = append(texts, strings.ReplaceAll(text, "][", ""))
	}
	return texts
}

func TestOnlyTheAssistantsTurnsAreLearnt(t *testing.T) {
	const turn = `<|im_start|>{{ m.role }}:{{ m.content %s }}<|im_end|>;{%% endfor %%}{%% if add_generation_prompt %%}<|im_start|>assistant:{%% endif %%}`
	template := func(content string) string {
		return "{% for m in messages %}" + strings.ReplaceAll(strings.ReplaceAll(turn, "%s", content), "%%", "%")
	}
	example := conversation("a", "b<|im_end|>c", "d", "e", "unanswered")
	for source, want := range map[string][]string{
		template(""): {"<|im_start|>user:a<|im_end|>;<|im_start|>assistant:[b<|im_end|>c<|im_end|>];<|im_start|>user:d<|im_end|>;<|im_start|>assistant:[e<|im_end|>]"},
		template("if loop.last or m.role == 'user' else 'past'"): {
			"<|im_start|>user:a<|im_end|>;<|im_start|>assistant:[b<|im_end|>c<|im_end|>]",
			"<|im_start|>user:a<|im_end|>;<|im_start|>assistant:past<|im_end|>;<|im_start|>user:d<|im_end|>;<|im_start|>assistant:[e<|im_end|>]",
		},
	} {
		if got := marked(t, tinyEncoder(t, source), example); !slices.Equal(got, want) {
			t.Errorf("got %q, want %q", got, want)
		}
	}
}

func TestEveryTokenOfATextIsLearntOnce(t *testing.T) {
	want := []string{"1[2345]", "5[6789]", "9[<|im_end|>]"}
	if got := marked(t, tinyEncoder(t, ""), Example{Text: "123456789"}); !slices.Equal(got, want) {
		t.Errorf("got %q, want %q", got, want)
	}
}

func TestHeldOutDataIsNeverTrainedOn(t *testing.T) {
	var groups [][]sequence
	for i := range int32(20) {
		groups = append(groups, []sequence{{tokens: []int32{i, 0}}, {tokens: []int32{i, 1}}})
	}
	d, seen := newDataset(groups, &Options{Validation: new(0.25), Seed: 3}), map[int32]int{}
	for step := range 15 { // two epochs
		for _, s := range d.batch(step, 4) {
			seen[s.tokens[0]]++
		}
	}
	for _, s := range d.validation {
		seen[s.tokens[0]] += 100
	}
	for i := range int32(20) {
		if seen[i] != 4 && seen[i] != 200 || len(d.validation) != 10 {
			t.Fatalf("got %v", seen)
		}
	}
}
