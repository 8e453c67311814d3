package chat

import (
	"errors"
	"slices"
	"strings"

	"github.com/godwit/godwit/internal/grammar"
)

// A Dialect is how a model marks its reasoning and its calls of tools. Its template shows which it has.
type Dialect struct {
	reasoning markers
	calls     *callForm // nil if it has none that we know
	// CanSwitchThinking reports whether [Options].Thinking does anything.
	CanSwitchThinking bool
}

type markers struct{ open, close string }

const thinkingSwitch = "enable_thinking"

var errNoTools = errors.New("the model's template has no tools, or calls them in a form that is not supported")

func dialectOf(source string) (d Dialect) {
	has := func(texts ...string) bool {
		return !slices.ContainsFunc(texts, func(text string) bool { return !strings.Contains(source, text) })
	}
	switch d.CanSwitchThinking = has(thinkingSwitch); {
	case has("<|channel>"):
		d.reasoning = markers{"<|channel>thought", "<channel|>"}
	case has("<think>") || has("</think>"):
		d.reasoning = markers{"<think>", "</think>"}
	}
	switch {
	case !has("tools"):
	case has("<|tool_call>"):
		d.calls = gemmaCalls
	case has("<tool_call>", "<function=", "<parameter="):
		d.calls = parameterCalls
	case has("<tool_call>", "arguments") && !has("<arg_key>"):
		d.calls = taggedCalls
	case has("<|start_header_id|>", `"parameters"`):
		d.calls = bareCalls
	}
	return d
}

// Thinks reports whether the model marks any reasoning.
func (d Dialect) Thinks() bool { return d.reasoning.open != "" }

// Shows reports whether a control token is part of a marker, so that a reply's text must have it.
func (d Dialect) Shows(token string) bool {
	all := []string{d.reasoning.open, d.reasoning.close}
	if d.calls != nil {
		all = append(all, d.calls.open, d.calls.close, d.calls.quote)
	}
	return token != "" && slices.ContainsFunc(all, func(marker string) bool { return strings.HasPrefix(marker, token) })
}

// A Plan is what a reply may hold.
type Plan struct {
	Answer   grammar.Expression // nil for any text
	Tools    []Tool
	MustCall bool
	OneCall  bool
	MayThink bool
}

// Grammar returns the replies that a plan allows after a prompt, or nil if it allows all.
func (d Dialect) Grammar(plan Plan, prompt string) (grammar.Expression, error) {
	reply := plan.Answer
	if len(plan.Tools) > 0 {
		if d.calls == nil {
			return nil, errNoTools
		}
		var err error
		if reply, err = d.calls.reply(plan); err != nil {
			return nil, err
		}
	}
	if reply == nil || !d.Thinks() {
		return reply, nil
	}
	reply = grammar.Define(reply)
	afterThought := grammar.Until(d.reasoning.close, false, grammar.Sequence(lineBreaks, reply))
	switch {
	case d.isThinking(prompt):
		return afterThought, nil
	case plan.MayThink:
		return grammar.Choice(reply, grammar.Sequence(lineBreaks, grammar.Literal(d.reasoning.open), afterThought)), nil
	}
	return reply, nil
}

var lineBreaks = grammar.Repeat(grammar.Literal("\n"), 0, 2)

// isThinking reports whether a prompt ends by opening the reasoning.
func (d Dialect) isThinking(prompt string) bool {
	return d.Thinks() && strings.HasSuffix(strings.TrimSpace(prompt), d.reasoning.open)
}
