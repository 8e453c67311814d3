package chat

import (
	"encoding/json"
	"errors"
	"fmt"
	"slices"
	"strings"
	"testing"

	"github.com/godwit/godwit/internal/grammar"
)

var findTool = []Tool{{Name: "find", Parameters: []byte(`{"properties": {"text": {"type": "string"}, "n": {"type": "integer"}}}`)}}

func allowsReply(t *testing.T, d Dialect, plan Plan, text string) bool {
	e, err := d.Grammar(plan, "")
	if err != nil {
		t.Fatal(err)
	}
	g, err := grammar.Compile(e)
	if err != nil {
		t.Fatal(err)
	}
	m := g.NewMatcher(grammar.NewVocabulary([]string{text}))
	ok, err := m.Accept(0)
	return ok && err == nil && m.IsComplete()
}

// The replies are in the forms that each family's template writes.
func TestRepliesComeApartHoweverTheyAreCut(t *testing.T) {
	thinks := markers{"<think>", "</think>"}
	for _, c := range []struct {
		Dialect
		text, want string
	}{
		{Dialect{reasoning: thinks, calls: taggedCalls}, "<think>\né <tool_call>\n</think>\n\nA <b>\n<tool_call>\n" + `{"name": "find", "arguments": {"text": "</tool_call>", "n": 2}}` + "\n</tool_call>\n<tool_call>\n" + `{"name": "find", "arguments": {}}` + "\n</tool_call>",
			`é <tool_call>|A <b>|find{"text":"</tool_call>","n":2}find{}`},
		{Dialect{reasoning: thinks, calls: taggedCalls}, " <thin <tool_cal ", "| <thin <tool_cal |"},
		{Dialect{calls: parameterCalls}, "<tool_call>\n<function=find>\n<parameter=text>\n12\n</parameter>\n<parameter=n>\n12\n</parameter>\n</function>\n</tool_call>", `||find{"text":"12","n":12}`},
		{Dialect{reasoning: markers{"<|channel>thought", "<channel|>"}, calls: gemmaCalls}, "<|channel>thought\nhm<channel|>" + `<|tool_call>call:find{n:2,text:<|"|>a,b:"c"<|"|>}<tool_call|>`, `hm||find{"n":2,"text":"a,b:\"c\""}`},
		{Dialect{calls: bareCalls}, `{"name": "find", "parameters": {"n": 1}}`, `||find{"n":1}`},
		{Dialect{calls: bareCalls}, `{"na": 1}`, `|{"na": 1}|`},
	} {
		if !allowsReply(t, c.Dialect, Plan{Tools: findTool, MayThink: true}, c.text) {
			t.Errorf("the grammar refuses %q", c.text)
		}
		for size := range len(c.text) {
			var reasoning, content, calls string
			reply, parts := c.NewReply("", findTool), slices.Collect(slices.Chunk([]rune(c.text), size+1))
			for i, part := range parts {
				events, err := reply.Next(string(part), i == len(parts)-1)
				if reasoning, content = reasoning+events.Reasoning, content+events.Content; err != nil {
					t.Fatal(err)
				}
				for _, call := range events.Calls {
					calls += fmt.Sprintf("%s%s", call.Name, call.Arguments)
				}
			}
			if got := reasoning + "|" + content + "|" + calls; got != c.want {
				t.Fatalf("in parts of %d:\n got %q\nwant %q", size+1, got, c.want)
			}
		}
	}
}

func TestTextStreamsBesideToolsAndACutCallIsAnError(t *testing.T) {
	d := Dialect{calls: taggedCalls}
	reply := d.NewReply("", findTool)
	if events, err := reply.Next("Hello", false); events.Content != "Hello" || err != nil {
		t.Errorf("got %+v, %v", events, err)
	}
	if _, err := reply.Next(`<tool_call>{"name": "find", "argu`, true); !errors.Is(err, ErrIncomplete) {
		t.Errorf("got %v", err)
	}
	if allowsReply(t, d, Plan{Tools: findTool}, `<tool_call>{"name": "other", "arguments": {}}</tool_call>`) || allowsReply(t, d, Plan{Tools: findTool, MustCall: true}, "Hello") {
		t.Error("the grammar allows an unknown tool, or no call where there must be one")
	}
}

func TestToolsRenderAsInTransformers(t *testing.T) {
	var recorded struct {
		Want  string
		Tools []struct{ Function Tool }
	}
	if err := json.Unmarshal([]byte(readTestdata(t, "tools.json")), &recorded); err != nil {
		t.Fatal(err)
	}
	spans, err := render(t, readTestdata(t, "tools.jinja"), []Message{
		{Role: "user", Content: "Hi"},
		{Role: "assistant", ToolCalls: []ToolCall{{"1", "find", []byte(`{"z":1.5,"a":"</s>"}`)}}},
		{Role: "tool", Content: "none", ToolCallID: "1"},
	}, Options{Tools: []Tool{recorded.Tools[0].Function, recorded.Tools[1].Function}})
	if got := join(spans); err != nil || got != recorded.Want {
		t.Errorf("got %q, %v\nwant %q", got, err, recorded.Want)
	}
	var trusted []string
	for _, span := range spans {
		if span.Trusted {
			trusted = append(trusted, span.Text)
		}
	}
	if got := strings.Join(trusted, ""); strings.Count(got, "<|end|>") != 4 || strings.Contains(got, "</s>") {
		t.Errorf("a tool's text became a control token: %s", got)
	}
}
