package chat

import (
	"cmp"
	"encoding/json"
	"fmt"
	"regexp"
	"strconv"
	"strings"

	"github.com/ardanlabs/jinja"

	"github.com/godwit/godwit/internal/ordered"
)

// A Tool is a function that a model may call.
type Tool struct {
	Name        string
	Description string
	Parameters  json.RawMessage // a JSON Schema of an object; may be nil
	// Strict makes it an error if the arguments can't be held to the schema.
	Strict bool
}

// A ToolCall is a model's call of a [Tool].
type ToolCall struct {
	ID        string          `json:"id"`
	Name      string          `json:"name"`
	Arguments json.RawMessage `json:"arguments"` // an object
}

var toolName = regexp.MustCompile(`^[\w.-]{1,128}$`)

// An object builds JSON, and leaves out what is empty.
type object struct{ ordered.Value }

func (o object) text(key, text string) object {
	if text == "" {
		return o
	}
	return object{o.With(key, ordered.StringOf(text))}
}

func function(id string, body object) ordered.Value {
	return object{}.text("id", id).text("type", "function").With("function", body.Value)
}

func parseObject(text json.RawMessage) (ordered.Value, error) {
	v, err := ordered.Parse(text)
	if err == nil && v.Kind != ordered.Object {
		err = fmt.Errorf("%.40s is no object", text)
	}
	return v, err
}

// newData returns the messages and tools as Transformers gives them to a template.
func (t *Template) newData(messages []Message, tools []Tool) (data ordered.Value, err error) {
	turns, offered, called := ordered.Value{Kind: ordered.Array}, ordered.Value{}, map[string]string{}
	for i, m := range messages {
		turn, err := t.newTurn(m, called)
		if err != nil {
			return data, fmt.Errorf("message %d: %w", i+1, err)
		}
		turns.Items = append(turns.Items, turn)
	}
	named := map[string]bool{}
	for _, tool := range tools {
		if !toolName.MatchString(tool.Name) || named[tool.Name] {
			return data, fmt.Errorf("the tool name %q must be unique, and of letters, digits, _, . and -", tool.Name)
		}
		body := object{}.text("name", tool.Name).text("description", tool.Description)
		if named[tool.Name] = true; tool.Parameters != nil {
			parameters, err := parseObject(tool.Parameters)
			if err != nil {
				return data, fmt.Errorf("the parameters of %s: %w", tool.Name, err)
			}
			body.Value = body.With("parameters", parameters)
		}
		offered.Kind, offered.Items = ordered.Array, append(offered.Items, function("", body))
	}
	return data.With("messages", turns).With("tools", offered), nil
}

// newTurn notes the name of each call by its id, since some templates want it with the result.
func (t *Template) newTurn(m Message, called map[string]string) (ordered.Value, error) {
	if m.Role == "developer" && !strings.Contains(t.source, m.Role) { // OpenAI's newer name for it
		m.Role = "system"
	}
	var calls ordered.Value
	for _, call := range m.ToolCalls {
		arguments, err := parseObject(json.RawMessage(cmp.Or(string(call.Arguments), "{}")))
		if err != nil {
			return calls, fmt.Errorf("the arguments of %q: %w", call.Name, err)
		}
		body := object{object{}.text("name", call.Name).With("arguments", arguments)}
		switch called[call.ID] = call.Name; {
		case strings.Contains(t.source, "tool_calls"):
			calls.Kind, calls.Items = ordered.Array, append(calls.Items, function(call.ID, body))
		case t.calls == taggedCalls: // such a template has calls in the content, as the model wrote them
			m.Content += t.calls.open + "\n" + body.String() + "\n" + t.calls.close
		default:
			return calls, errNoTools
		}
	}
	turn := object{object{}.text("role", m.Role).With("content", ordered.StringOf(m.Content))}.text("reasoning_content", m.Reasoning)
	if m.ToolCallID != "" {
		m.Name = cmp.Or(m.Name, called[m.ToolCallID])
	}
	turn = turn.text("tool_call_id", m.ToolCallID).text("name", m.Name)
	return turn.With("tool_calls", calls), nil
}

// valueOf gives None for an absent value.
func valueOf(v ordered.Value) jinja.Value {
	switch v.Kind {
	case ordered.String:
		return jinja.NewString(v.Text)
	case ordered.Boolean:
		return jinja.NewBool(v.Text == "true")
	case ordered.Number:
		if whole, err := strconv.ParseInt(v.Text, 10, 64); err == nil {
			return jinja.NewInt(whole)
		}
		x, _ := strconv.ParseFloat(v.Text, 64)
		return jinja.NewFloat(x)
	case ordered.Array:
		items := make([]jinja.Value, len(v.Items))
		for i, item := range v.Items {
			items[i] = valueOf(item)
		}
		return jinja.NewList(items)
	case ordered.Object:
		dict := jinja.NewDict()
		for i, key := range v.Keys {
			dict.AsDict().Set(key, valueOf(v.Items[i]))
		}
		return dict
	}
	return jinja.None()
}
