package chat

import (
	"crypto/sha256"
	"encoding/json"
	"errors"
	"fmt"
	"strings"
	"unicode"

	"github.com/godwit/godwit/internal/ordered"
)

// A Reply takes streamed text apart into reasoning, content and calls. It holds back only what may start a marker,
// and white space that may stand beside one.
type Reply struct {
	Dialect
	tools  []Tool
	part   part
	held   string
	fresh  bool   // nothing of this part is out yet, and it follows a marker
	lastID string // ids follow from the prompt, so that a reply repeats exactly
}

type part int

const (
	opening part = iota
	inReasoning
	inContent
	inCall
)

// ErrIncomplete is wrapped by the error for a reply that ends within what must be whole.
var ErrIncomplete = errors.New("the output is incomplete")

// Events are what a piece of a reply completes.
type Events struct {
	Reasoning, Content string
	Calls              []ToolCall
}

// NewReply starts the reply to a prompt, in which the tools may be called.
func (d Dialect) NewReply(prompt string, tools []Tool) *Reply {
	r := &Reply{Dialect: d, tools: tools, lastID: prompt}
	if len(tools) == 0 {
		r.calls = nil
	}
	if d.isThinking(prompt) {
		r.part, r.fresh = inReasoning, true
	}
	return r
}

// Next takes a piece of valid UTF-8. With the last, it holds nothing back.
func (r *Reply) Next(text string, last bool) (events Events, err error) {
	r.held += text
	for moved := true; moved && err == nil; {
		switch r.part {
		case opening:
			moved = r.open(last)
		case inReasoning:
			if moved = r.until(&events.Reasoning, r.reasoning.close, last); moved {
				r.part = inContent
			}
		case inContent:
			marker := ""
			if r.calls != nil && r.calls.close != "" {
				marker = r.calls.open
			}
			if moved = r.until(&events.Content, marker, last); moved {
				r.part = inCall
			}
		case inCall:
			moved, err = r.call(&events, last)
		}
	}
	return events, err
}

// open waits until it is known whether the reply starts with reasoning, or is all one call.
func (r *Reply) open(last bool) bool {
	start, marker, next := r.held, "", inCall
	if r.Thinks() {
		start, marker, next = strings.TrimLeftFunc(r.held, unicode.IsSpace), r.reasoning.open, inReasoning
	} else if r.calls != nil && r.calls.close == "" {
		marker = r.calls.open
	}
	switch rest, found := strings.CutPrefix(start, marker); {
	case found && marker != "":
		r.held, r.part, r.fresh = rest, next, true
	case last || marker == "" || !strings.HasPrefix(marker, start):
		r.part = inContent
	}
	return r.part != opening
}

// until moves text to out, and reports whether it has passed the marker, which may be none.
func (r *Reply) until(out *string, marker string, last bool) (found bool) {
	if r.fresh {
		r.held = strings.TrimLeftFunc(r.held, unicode.IsSpace)
	}
	text, rest := r.held, ""
	if marker != "" {
		if text, rest, found = strings.Cut(r.held, marker); found {
			text = strings.TrimRightFunc(text, unicode.IsSpace)
		} else if !last {
			text = strings.TrimRightFunc(text[:possibleStart(text, marker)], unicode.IsSpace)
			rest = r.held[len(text):]
		}
	}
	*out, r.held, r.fresh = *out+text, rest, found || r.fresh && text == ""
	return found
}

// call ends at the first close marker before which it is whole: a string in it may hold one too.
func (r *Reply) call(events *Events, last bool) (moved bool, err error) {
	f := r.calls
	for end := 0; ; end += len(f.close) {
		at := strings.Index(r.held[end:], f.close)
		if f.close == "" && last {
			at = len(r.held)
		} else if at < 0 || f.close == "" {
			break
		}
		end += at
		if name, arguments, failure := f.parse(f, r.held[:end], r.tools); failure == nil && arguments.Kind == ordered.Object {
			r.lastID = fmt.Sprintf("call_%.12x", sha256.Sum256([]byte(r.lastID+r.held[:end])))
			events.Calls = append(events.Calls, ToolCall{r.lastID, name, json.RawMessage(arguments.String())})
			r.held, r.part, r.fresh = r.held[end+len(f.close):], inContent, true
			return true, nil
		} else if f.close == "" {
			break
		}
	}
	if last {
		return false, fmt.Errorf("%w: a call of a tool is not whole: %.200q", ErrIncomplete, r.held)
	}
	return false, nil
}
