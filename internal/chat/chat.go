// Package chat turns a conversation into a prompt with the model's own template, and takes a reply apart.
package chat

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/ardanlabs/jinja"

	"github.com/godwit/godwit/gguf"
	"github.com/godwit/godwit/internal/chat/sandbox"
	"github.com/godwit/godwit/internal/ordered"
	"github.com/godwit/godwit/tokenizer"
)

// roles is a closed list because templates build control tokens from a role: '<|' + role + '|>'.
var roles = []string{"system", "developer", "user", "assistant", "tool"}

// A Message is one turn. All of it but the role is untrusted.
type Message struct {
	Role       string // system, developer, user, assistant or tool
	Content    string
	Reasoning  string
	ToolCalls  []ToolCall
	ToolCallID string
	Name       string
}

// Options change a rendering. The zero value asks for the assistant's next turn.
type Options struct {
	NoGenerationPrompt bool      // end after the last message
	Now                time.Time // the date that a template may print; the present if zero
	Tools              []Tool
	Thinking           *bool // nil leaves it to the template
}

// A Template is safe for concurrent use.
type Template struct {
	jinja    *sandbox.Template
	controls *controls
	tokens   map[string]string // bos_token and eos_token, where the model has them
	source   string
	Dialect
}

// TemplateKey is where a model's file has its template.
const TemplateKey = "tokenizer.chat_template"

// FromMetadata compiles a model's own template.
func FromMetadata(meta *gguf.Metadata, tok *tokenizer.Tokenizer) (*Template, error) {
	if !meta.Has(TemplateKey) {
		return nil, errors.New("the model has no chat template; it can only continue a text")
	}
	source, err := meta.String(TemplateKey)
	if err != nil {
		return nil, err
	}
	return Compile(source, tok)
}

// Compile parses a template.
func Compile(source string, tok *tokenizer.Tokenizer) (*Template, error) {
	compiled, err := sandbox.Compile(source)
	if err != nil {
		return nil, fmt.Errorf("chat template: %w", err)
	}
	t := &Template{jinja: compiled, controls: newControls(tok.ControlTokens()), tokens: map[string]string{}, source: source, Dialect: dialectOf(source)}
	for name, id := range map[string]int32{"bos_token": tok.BOS(), "eos_token": tok.EOS()} {
		if id != tokenizer.None {
			t.tokens[name] = tok.Text(id)
		}
	}
	return t, nil
}

// Render returns the prompt. Joined, its spans are what Transformers renders.
// The trusted ones are the control tokens that the template itself wrote.
func (t *Template) Render(ctx context.Context, messages []Message, options Options) ([]tokenizer.Span, error) {
	if len(messages) == 0 {
		return nil, errors.New("chat: there are no messages")
	}
	for i, message := range messages {
		if !slices.Contains(roles, message.Role) {
			return nil, fmt.Errorf("chat: message %d has the role %q; the roles are %s", i+1, message.Role, strings.Join(roles, ", "))
		}
	}
	if options.Now.IsZero() {
		options.Now = time.Now()
	}
	data, err := t.newData(messages, options.Tools)
	if err != nil {
		return nil, fmt.Errorf("chat: %w", err)
	}
	spans, err := t.render(ctx, data, options)
	if err != nil {
		return nil, fmt.Errorf("chat template: %w", err)
	}
	return spans, nil
}

// render runs the template twice: as it is, for the text, and with marks, to see who wrote what.
func (t *Template) render(ctx context.Context, data ordered.Value, options Options) ([]tokenizer.Span, error) {
	text, err := t.jinja.Render(ctx, t.input(data, options, func(s string) string { return s }))
	if err != nil {
		return nil, err
	}
	marks, err := t.controls.newMarks(data.String())
	if err != nil {
		return nil, err
	}
	input := t.input(data, options, marks.mark)
	input.Mark, input.Unmark = marks.mark, marks.unmark
	marked, err := t.jinja.Render(ctx, input)
	if err != nil {
		return nil, err
	}
	written, err := marks.compare(text, marked)
	if err != nil {
		return nil, err
	}
	return t.controls.spans(ctx, text, written)
}

func (t *Template) input(data ordered.Value, options Options, mark func(string) string) sandbox.Input {
	variables := map[string]jinja.Value{
		"messages":              valueOf(data.Get("messages")),
		"add_generation_prompt": jinja.NewBool(!options.NoGenerationPrompt),
		"tools":                 valueOf(data.Get("tools")),
		"documents":             jinja.None(),
	}
	if options.Thinking != nil {
		variables[thinkingSwitch] = jinja.NewBool(*options.Thinking)
	}
	for name, text := range t.tokens {
		variables[name] = jinja.NewString(mark(text))
	}
	return sandbox.Input{Variables: variables, Now: options.Now}
}
