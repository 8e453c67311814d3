package godwit

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"

	"github.com/godwit/godwit/internal/chat"
	"github.com/godwit/godwit/tokenizer"
)

// A Message is one turn of a conversation. A control token quoted in it stays text.
type Message struct {
	Role    string `json:"role"` // "system", "developer", "user", "assistant" or "tool"
	Content string `json:"content"`
	// An assistant's turn may have these, as its [Result] does.
	Reasoning string     `json:"reasoning_content,omitempty"`
	ToolCalls []ToolCall `json:"tool_calls,omitempty"`
	// A tool's turn answers the call with this ID.
	ToolCallID string `json:"tool_call_id,omitempty"`
	Name       string `json:"name,omitempty"` // of the speaker, for a template that shows it
}

// A Tool is a function that a model may call: its Name, Description, and the JSON Schema of its Parameters.
// If it is Strict, a schema that the model's calls can't be held to is an error.
type Tool = chat.Tool

// A ToolCall is a model's call of a [Tool]: an ID, the tool's Name, and its Arguments as a JSON object.
type ToolCall = chat.ToolCall

// A TooLongError reports a prompt that leaves no room in the context. Nothing is ever cut off.
type TooLongError struct{ Tokens, Limit int }

func (e *TooLongError) Error() string {
	return fmt.Sprintf("the prompt has %d tokens, and the context holds %d", e.Tokens, e.Limit)
}

// Tokenize returns the ids of a text, with no BOS. A control token in it stays text.
func (m *Model) Tokenize(text string) ([]int32, error) {
	if err := m.checkOpen(); err != nil {
		return nil, err
	}
	return m.tokenizer.Encode(text), nil
}

// TokenizeTemplate returns the ids of a prompt in the model's own markup, for [Model.GenerateTokens].
// Control tokens are parsed, so the text must be trusted. BOS is added where the model wants it.
func (m *Model) TokenizeTemplate(text string) ([]int32, error) {
	return m.encodePrompt(tokenizer.Span{Text: dropBOM(text), Trusted: true})
}

// Detokenize returns the text of ids, without control tokens.
func (m *Model) Detokenize(ids []int32) (string, error) {
	if err := m.checkOpen(); err != nil {
		return "", err
	}
	return m.tokenizer.Decode(ids)
}

// TokenText returns the bytes of one token, a control token too, which may be part of a character. It is empty for an id out of range.
func (m *Model) TokenText(id int32) string { return m.tokenizer.Text(id) }

func dropBOM(text string) string { return strings.TrimPrefix(text, "\ufeff") }

func (m *Model) encodePrompt(spans ...tokenizer.Span) ([]int32, error) {
	bytes := 0
	for _, span := range spans {
		bytes += len(span.Text)
	}
	if bytes == 0 {
		return nil, errors.New("the prompt is empty")
	}
	if err := m.checkPromptBytes(bytes); err != nil {
		return nil, err
	}
	return m.tokenizer.EncodePrompt(spans), nil
}

// checkPromptBytes refuses at once a text that would take long to count, only to be too long.
func (m *Model) checkPromptBytes(bytes int) error {
	const alwaysCounted, bytesPerToken = 4 << 20, 32
	if limit := m.info.ContextLength; bytes > alwaysCounted && bytes/bytesPerToken > limit {
		return fmt.Errorf("the prompt has %d bytes, far more than the context's %d tokens can hold", bytes, limit)
	}
	return m.checkOpen()
}

func (m *Model) renderChat(ctx context.Context, template *chat.Template, messages []Message, options chat.Options) ([]tokenizer.Span, error) {
	turns, bytes := make([]chat.Message, len(messages)), 0
	for i, message := range messages {
		message.Content, bytes = dropBOM(message.Content), bytes+len(message.Content)
		turns[i] = chat.Message(message)
	}
	if err := m.checkPromptBytes(bytes); err != nil {
		return nil, err
	}
	return template.Render(ctx, turns, options)
}

func (m *Model) checkTokens(tokens []int32) error {
	if len(tokens) == 0 {
		return errors.New("the prompt has no tokens")
	}
	if len(tokens) > m.info.ContextLength {
		return &TooLongError{len(tokens), m.info.ContextLength}
	}
	size := m.tokenizer.Size()
	if i := slices.IndexFunc(tokens, func(id int32) bool { return id < 0 || int(id) >= size }); i >= 0 {
		return fmt.Errorf("token %d of the prompt is %d, outside the vocabulary of %d", i, tokens[i], size)
	}
	return nil
}
