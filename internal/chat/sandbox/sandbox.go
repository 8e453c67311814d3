// Package sandbox renders an untrusted Jinja template as Transformers does, within limits.
//
// The Jinja library has no hooks and no limits. So a template is first rewritten: its strings
// become variables, and whatever can loop, recurse or make a value grow becomes a call
// to a function of ours, which follows Python's rules and counts the cost.
package sandbox

import (
	"context"
	"fmt"
	"maps"
	"time"

	"github.com/ardanlabs/jinja"
)

// A Template is safe for concurrent use.
type Template struct {
	compiled *jinja.Template
	literals []string
	maxTime  time.Duration
}

// Input is what one rendering needs.
type Input struct {
	Variables map[string]jinja.Value
	Now       time.Time // for strftime_now

	// Mark, if set, is applied to the template's own text and strings, so that the caller can tell
	// them in the output. It must swap characters one for one. Unmark undoes it wherever strings are
	// compared or searched, so that the template takes the same course as without marks.
	Mark, Unmark func(string) string
}

// Compile parses a template with trim_blocks, lstrip_blocks and loop controls on.
func Compile(source string) (*Template, error) {
	if len(source) > maxSourceBytes {
		return nil, fmt.Errorf("%w: it has %d bytes, and may have %d", ErrLimit, len(source), maxSourceBytes)
	}
	tags, err := lex(source)
	if err != nil {
		return nil, err
	}
	rewritten, literals, err := rewrite(tags)
	if err != nil {
		return nil, err
	}
	compiled, err := jinja.Compile(rewritten)
	return &Template{compiled: compiled, literals: literals, maxTime: maxTime}, err
}

// Render runs the template on the caller's goroutine.
func (t *Template) Render(ctx context.Context, in Input) (text string, err error) {
	ctx, cancel := context.WithTimeoutCause(ctx, t.maxTime, fmt.Errorf("%w: it ran for over %v", ErrLimit, t.maxTime))
	defer cancel()
	defer func() {
		if cause := recover(); cause != nil { // the library indexes and asserts without checking
			text, err = "", fmt.Errorf("a function or filter got arguments that it can't take: %v", cause)
		}
	}()
	if in.Mark == nil {
		in.Mark = func(s string) string { return s }
		in.Unmark = in.Mark
	}
	r := newRun(ctx, in)
	variables := r.functions()
	maps.Copy(variables, in.Variables)
	for i, literal := range t.literals {
		variables[literalName(i)] = jinja.NewString(in.Mark(literal))
	}
	if text, err = t.compiled.RenderValues(variables); err != nil {
		return "", err
	}
	if err := r.checkSize(len(text)); err != nil {
		return "", err
	}
	return text, nil
}
