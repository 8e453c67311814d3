package chat

import (
	"cmp"
	"encoding/json"
	"errors"
	"fmt"
	"regexp"
	"slices"
	"strings"

	"github.com/godwit/godwit/internal/grammar"
	"github.com/godwit/godwit/internal/ordered"
)

// A callForm is one way of writing a call.
type callForm struct {
	markers        // with no close, a call is all of the reply
	quote   string // of strings, if it is a token
	// body is a tool's calls, from after the open marker to the end of the close. Unless it is exact, they may break the schema.
	body  func(f *callForm, tool Tool) grammar.Expression
	exact bool
	parse func(f *callForm, body string, tools []Tool) (name string, arguments ordered.Value, err error)
}

var (
	// taggedCalls are those of Hermes, Qwen2.5, Qwen3 and SmolLM3.
	taggedCalls = &callForm{markers: markers{"<tool_call>", "</tool_call>"}, body: jsonBody, exact: true, parse: parseJSONCall}
	// bareCalls are those of Llama 3.
	bareCalls = &callForm{open: `{"name"`, body: jsonBody, exact: true, parse: parseJSONCall}
	// parameterCalls are those of Qwen3.5 and Qwen3-Coder.
	parameterCalls = &callForm{markers: taggedCalls.markers, body: parameterBody, parse: parseParameters}
	gemmaCalls     = &callForm{markers: markers{"<|tool_call>", "<tool_call|>"}, quote: `<|"|>`, body: gemmaBody, parse: parseGemmaCall}
)

// reply is the texts that a plan with tools allows.
func (f *callForm) reply(plan Plan) (grammar.Expression, error) {
	var bodies []grammar.Expression
	for _, tool := range plan.Tools {
		if _, err := argumentsOf(tool); tool.Strict && (err != nil || !f.exact) {
			return nil, fmt.Errorf("the strict tool %s: %w", tool.Name, cmp.Or(err, errors.New("this model's calls can't be held to a schema")))
		}
		bodies = append(bodies, f.body(f, tool))
	}
	calls := grammar.Choice(bodies...)
	if f.close != "" && !plan.OneCall {
		calls = grammar.Recursive(func(more grammar.Expression) grammar.Expression {
			return grammar.Sequence(grammar.Choice(bodies...), lineBreaks, grammar.Optional(grammar.Sequence(grammar.Literal(f.open), more)))
		})
	}
	switch calling := grammar.Sequence(grammar.Literal(f.open), calls); {
	case plan.MustCall:
		return calling, nil
	case plan.Answer != nil:
		return grammar.Choice(calling, plan.Answer), nil
	case f.close == "":
		return grammar.Choice(calling, grammar.NotStartingWith(f.open)), nil
	}
	return grammar.Until(f.open, true, calls), nil
}

// argumentsOf returns any object, with the reason, for a schema that is not supported.
func argumentsOf(tool Tool) (grammar.Expression, error) {
	if tool.Parameters == nil {
		return grammar.Literal("{}"), nil
	}
	schema, err := parseObject(tool.Parameters)
	if err != nil {
		return grammar.AnyObject, err
	}
	e, err := grammar.Schema([]byte(schema.With("type", ordered.StringOf("object")).String()))
	if err != nil {
		return grammar.AnyObject, err
	}
	return e, nil
}

func jsonBody(f *callForm, tool Tool) grammar.Expression {
	arguments, _ := argumentsOf(tool)
	name := grammar.Literal(`"` + tool.Name + `"`)
	if f.close == "" {
		return grammar.Sequence(grammar.Literal(": "), name, grammar.Comma, grammar.Member("parameters", arguments), grammar.Literal("}"))
	}
	return grammar.Sequence(grammar.Space, grammar.Literal("{"), grammar.Member("name", name), grammar.Comma, grammar.Member("arguments", arguments),
		grammar.Literal("}"), grammar.Space, grammar.Literal(f.close))
}

func parseJSONCall(f *callForm, body string, _ []Tool) (string, ordered.Value, error) {
	key := "arguments"
	if f.close == "" {
		body, key = f.open+body, "parameters"
	}
	call, err := ordered.Parse([]byte(body))
	return call.Get("name").Text, call.Get(key), err
}

func propertiesOf(tool Tool) ordered.Value {
	schema, _ := ordered.Parse(tool.Parameters) // rendering checks it
	return schema.Get("properties")
}

func parameterBody(f *callForm, tool Tool) grammar.Expression {
	var keys []grammar.Expression
	for _, key := range propertiesOf(tool).Keys {
		keys = append(keys, grammar.Literal(key))
	}
	parameter := grammar.Sequence(grammar.Literal("<parameter="), grammar.Choice(keys...), grammar.Literal(">"), grammar.Until("</parameter>", false, grammar.Literal("\n")))
	return grammar.Sequence(grammar.Literal("\n<function="+tool.Name+">\n"), grammar.Repeat(parameter, 0, grammar.Unbounded), grammar.Literal("</function>\n"+f.close))
}

var (
	functionTag  = regexp.MustCompile(`(?s)^\s*<function=([^>]*)>(.*)</function>\s*$`)
	parameterTag = regexp.MustCompile(`(?s)<parameter=([^>]*)>\n?(.*?)\n?</parameter>`)
)

// parseParameters takes a value as JSON where it is that, and its schema isn't of a string.
func parseParameters(_ *callForm, body string, tools []Tool) (string, ordered.Value, error) {
	call, arguments := functionTag.FindStringSubmatch(body), ordered.Value{Kind: ordered.Object}
	if call == nil || strings.Count(call[2], "<parameter=") > strings.Count(call[2], "</parameter>") {
		return "", arguments, errors.New("it is no whole function")
	}
	var properties ordered.Value
	if i := slices.IndexFunc(tools, func(tool Tool) bool { return tool.Name == call[1] }); i >= 0 {
		properties = propertiesOf(tools[i])
	}
	for _, parameter := range parameterTag.FindAllStringSubmatch(call[2], -1) {
		key, text := parameter[1], parameter[2]
		value, err := ordered.Parse([]byte(cmp.Or(map[string]string{"True": "true", "False": "false", "None": "null"}[text], text)))
		if schema := properties.Get(key); err != nil || allows(schema, "string") && (value.Kind != ordered.Null || !allows(schema, "null")) {
			value = ordered.StringOf(text)
		}
		arguments = arguments.With(key, value)
	}
	return call[1], arguments, nil
}

func allows(schema ordered.Value, kind string) bool {
	named := func(v ordered.Value) bool { return v.Text == kind }
	return named(schema.Get("type")) || slices.ContainsFunc(schema.Get("type").Items, named) ||
		slices.ContainsFunc(schema.Get("anyOf").Items, func(option ordered.Value) bool { return allows(option, kind) })
}

func gemmaBody(f *callForm, tool Tool) grammar.Expression {
	return grammar.Sequence(grammar.Literal("call:"+tool.Name+"{"), grammar.Until("}"+f.close, false, grammar.Sequence()))
}

var bareKey = regexp.MustCompile(`([{,])\s*([^\s{}\[\],:"][^{}\[\],:"]*):`)

// parseGemmaCall reads JSON whose keys have no quotes, and whose strings have a token for them and no escapes.
func parseGemmaCall(f *callForm, body string, _ []Tool) (string, ordered.Value, error) {
	name, rest, _ := strings.Cut(strings.TrimPrefix(body, "call:"), "{")
	parts := strings.Split("{"+rest, f.quote)
	for i, part := range parts {
		if parts[i] = bareKey.ReplaceAllString(part, `$1"$2":`); i%2 == 1 {
			parts[i] = ordered.StringOf(part).String()
		}
	}
	arguments, err := ordered.Parse(json.RawMessage(strings.Join(parts, "")))
	return name, arguments, err
}
