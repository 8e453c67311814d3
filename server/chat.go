package server

import (
	"cmp"
	"context"
	"encoding/json"
	"iter"
	"net/http"
	"slices"
	"strings"

	"github.com/godwit/godwit"
)

type chatRequest struct {
	generation
	Messages            []message `json:"messages"`
	MaxCompletionTokens *int      `json:"max_completion_tokens"`
	LogProbs            bool      `json:"logprobs"`
	TopLogProbs         *int      `json:"top_logprobs"`
	ResponseFormat      struct {
		Type       string
		JSONSchema struct{ Schema json.RawMessage } `json:"json_schema"`
	} `json:"response_format"`
	Tools             []tool          `json:"tools"`
	ToolChoice        toolChoice      `json:"tool_choice"`
	ParallelToolCalls *bool           `json:"parallel_tool_calls"`
	ReasoningEffort   string          `json:"reasoning_effort"`
	TemplateArguments map[string]bool `json:"chat_template_kwargs"`
	Store             bool            `json:"store"`
	Modalities        []string        `json:"modalities"`
	ServiceTier       string          `json:"service_tier"`
	Verbosity         string          `json:"verbosity"`

	// These are labels, which ask for nothing.
	Metadata         map[string]string `json:"metadata"`
	SafetyIdentifier string            `json:"safety_identifier"`
	PromptCacheKey   string            `json:"prompt_cache_key"`
}

type message struct {
	Role, Name string
	Content    oneOrMany[text]
	Reasoning  string     `json:"reasoning_content"`
	ToolCalls  []toolCall `json:"tool_calls"`
	ToolCallID string     `json:"tool_call_id"`

	Audio        *struct{}
	FunctionCall *struct{} `json:"function_call"`
}

type tool struct {
	Type     string
	Function godwit.Tool
}

type toolCall struct {
	Index    *int   `json:"index,omitempty"` // in a stream
	ID       string `json:"id"`
	Type     string `json:"type"`
	Function struct {
		Name      string `json:"name"`
		Arguments string `json:"arguments"`
	} `json:"function"`
}

// A toolChoice is a word such as "auto", or one tool.
type toolChoice tool

func (c *toolChoice) UnmarshalJSON(data []byte) error {
	if data[0] == '{' {
		return json.Unmarshal(data, (*tool)(c))
	}
	return json.Unmarshal(data, &c.Type)
}

func (s *Server) chat(r *http.Request) (work, error) {
	request, err := readJSON[chatRequest](r)
	if err != nil {
		return nil, err
	}
	name, model, err := s.model(request.Model, godwit.KindText)
	if err != nil {
		return nil, err
	}
	messages, messagesErr := request.conversation()
	tools, toolsErr := request.toolOptions()
	others, err := request.chatOptions()
	if err = cmp.Or(messagesErr, toolsErr, err); err != nil {
		return nil, err
	}
	return endpoint[chatChoice]{
		idPrefix: "chatcmpl-", object: "chat.completion", chunkObject: "chat.completion.chunk", prompts: 1, options: slices.Concat(tools, others),
		run: func(ctx context.Context, _ int, o options) iter.Seq2[godwit.Piece, error] {
			return model.Chat(ctx, messages, o...)
		},
		newWriter: func(index int) func([]godwit.Piece) chatChoice {
			return (&chatWriter{request: &request, model: model, index: index, role: "assistant"}).write
		},
	}.work(&request.generation, name)
}

func (c *chatRequest) conversation() (messages []godwit.Message, err error) {
	for _, m := range c.Messages {
		if m.Audio != nil || m.FunctionCall != nil {
			return nil, unsupported("a message's audio or function_call")
		}
		turn := godwit.Message{Role: m.Role, Name: m.Name, Content: strings.Join(stringsOf(m.Content), "\n"), Reasoning: m.Reasoning, ToolCallID: m.ToolCallID}
		for _, call := range m.ToolCalls {
			turn.ToolCalls = append(turn.ToolCalls, godwit.ToolCall{ID: call.ID, Name: call.Function.Name, Arguments: []byte(call.Function.Arguments)})
		}
		messages = append(messages, turn)
	}
	return messages, nil
}

func (c *chatRequest) toolOptions() (all options, err error) {
	for _, t := range c.Tools {
		if t.Type != "function" {
			return nil, unsupported("a tool of type " + t.Type)
		} else if string(t.Function.Parameters) == "null" {
			t.Function.Parameters = nil
		}
		all = append(all, godwit.Tools(t.Function))
	}
	if c.ParallelToolCalls != nil && !*c.ParallelToolCalls {
		all = append(all, godwit.OneCall())
	}
	switch c.ToolChoice.Type {
	case "", "auto":
		return all, nil
	case "none":
		return nil, nil
	case "required":
		return append(all, godwit.MustCall()), nil
	case "function":
		return append(all, godwit.MustCall(c.ToolChoice.Function.Name), godwit.OneCall()), nil
	}
	return nil, unsupported("the tool_choice " + c.ToolChoice.Type)
}

func (c *chatRequest) chatOptions() (options, error) {
	c.MaxTokens = cmp.Or(c.MaxCompletionTokens, c.MaxTokens)
	all := c.options()
	switch format := c.ResponseFormat; format.Type {
	case "", "text":
	case "json_object":
		all = append(all, godwit.JSONSchema([]byte(`{"type": "object"}`)))
	case "json_schema":
		all = append(all, godwit.JSONSchema(format.JSONSchema.Schema))
	default:
		return nil, unsupported("the response_format " + format.Type)
	}
	switch c.ReasoningEffort { // a template has only a switch
	case "":
	case "none", "minimal", "low", "medium", "high", "xhigh":
		all = append(all, godwit.Thinking(c.ReasoningEffort != "none"))
	default:
		return nil, unsupported("the reasoning_effort " + c.ReasoningEffort)
	}
	for name, on := range c.TemplateArguments {
		if name != "enable_thinking" {
			return nil, unsupported("chat_template_kwargs." + name)
		}
		all = append(all, godwit.Thinking(on))
	}
	switch {
	case c.Store:
		return nil, unsupported("store")
	case slices.ContainsFunc(c.Modalities, func(m string) bool { return m != "text" }):
		return nil, unsupported("a modality other than text")
	case !slices.Contains([]string{"", "auto", "default"}, c.ServiceTier):
		return nil, unsupported("the service_tier " + c.ServiceTier)
	case cmp.Or(c.Verbosity, "medium") != "medium":
		return nil, unsupported("the verbosity " + c.Verbosity)
	case c.LogProbs:
		c.TopLogProbs = cmp.Or(c.TopLogProbs, new(0))
	case c.TopLogProbs != nil:
		return nil, invalidf("top_logprobs needs logprobs to be true")
	}
	return all.withLogProbs(c.TopLogProbs)
}

type chatChoice struct {
	Index    int                        `json:"index"`
	Message  *reply                     `json:"message,omitempty"`
	Delta    *reply                     `json:"delta,omitempty"`
	LogProbs map[string][]tokenLogProbs `json:"logprobs"`
	Finish   *godwit.FinishReason       `json:"finish_reason"`
}

type reply struct {
	Role      string     `json:"role,omitempty"`
	Content   *string    `json:"content"`
	Refusal   *string    `json:"refusal"`
	Reasoning string     `json:"reasoning_content,omitempty"`
	ToolCalls []toolCall `json:"tool_calls,omitempty"`
}

type tokenLogProbs struct {
	Token   string          `json:"token"`
	LogProb float32         `json:"logprob"`
	Bytes   []int           `json:"bytes"`
	Top     []tokenLogProbs `json:"top_logprobs,omitzero"`
}

type chatWriter struct {
	request      *chatRequest
	model        *godwit.Model
	index, calls int
	role         string // until it has been sent
}

func (w *chatWriter) write(pieces []godwit.Piece) chatChoice {
	result, finish := join(pieces)
	choice := chatChoice{Index: w.index, Finish: finish, Message: &reply{Role: w.role, Reasoning: result.Reasoning}}
	for _, call := range result.ToolCalls {
		written := toolCall{ID: call.ID, Type: "function"}
		if written.Function.Name, written.Function.Arguments = call.Name, string(call.Arguments); w.request.Stream {
			written.Index = new(w.calls)
		}
		choice.Message.ToolCalls, w.calls = append(choice.Message.ToolCalls, written), w.calls+1
	}
	if w.role = ""; result.Text != "" || w.calls == 0 {
		choice.Message.Content = &result.Text
	}
	if w.request.Stream {
		choice.Message, choice.Delta = nil, choice.Message
	}
	if w.request.LogProbs {
		choice.LogProbs = map[string][]tokenLogProbs{"content": w.logProbs(pieces), "refusal": nil}
	}
	return choice
}

func (w *chatWriter) logProbs(pieces []godwit.Piece) []tokenLogProbs {
	entry := func(id int32, logProb float32) tokenLogProbs {
		e := tokenLogProbs{Token: w.model.TokenText(id), LogProb: finite(logProb)}
		for _, b := range []byte(e.Token) {
			e.Bytes = append(e.Bytes, int(b))
		}
		return e
	}
	all := []tokenLogProbs{}
	for _, piece := range pieces {
		if piece.Token == godwit.NoToken {
			continue
		}
		chosen := entry(piece.Token, piece.LogProb)
		chosen.Top = []tokenLogProbs{}
		for _, other := range piece.LogProbs[:min(len(piece.LogProbs), *w.request.TopLogProbs)] {
			chosen.Top = append(chosen.Top, entry(other.ID, other.LogProb))
		}
		all = append(all, chosen)
	}
	return all
}
