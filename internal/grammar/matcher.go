package grammar

import (
	"encoding/binary"
	"errors"
	"slices"
	"strings"

	"github.com/godwit/godwit/sampler"
)

// A Vocabulary is tokens in the order of their bytes, so that those with a common start are tried together.
type Vocabulary struct {
	texts  []string // by id
	sorted []sortedToken
}

type sortedToken struct {
	id     int32
	shared int32 // bytes, with the token before
}

// NewVocabulary takes each token's bytes. One with none is never allowed.
func NewVocabulary(texts []string) *Vocabulary {
	v := &Vocabulary{texts: texts}
	for id, text := range texts {
		if text != "" {
			v.sorted = append(v.sorted, sortedToken{id: int32(id)})
		}
	}
	slices.SortFunc(v.sorted, func(a, b sortedToken) int { return strings.Compare(texts[a.id], texts[b.id]) })
	for i := 1; i < len(v.sorted); i++ {
		t, before := &v.sorted[i], texts[v.sorted[i-1].id]
		for int(t.shared) < len(before) && before[t.shared] == texts[t.id][t.shared] {
			t.shared++
		}
	}
	return v
}

// A Matcher follows one text through a grammar. It finds the states of an automaton as it first needs them.
type Matcher struct {
	*Grammar
	vocabulary *Vocabulary
	current    *state
	states     map[string]*state
	frames     []place // the stacks of calls, each as where to return and the rest of it
	frameOf    map[place]int32
	work       int // for this token
	mask       sampler.Mask
}

// A place is a node, and the stack of calls that led there. Stack 0 is empty.
type place struct{ node, stack int32 }

// A state is all the places that a text may have reached, each of which takes a byte.
type state struct {
	places   []place
	complete bool
	next     [256]*state // nil until known
}

var rejected = &state{}

const (
	maxWork   = 1 << 21 // places visited for one token: some tens of milliseconds
	maxStates = 1 << 12 // that are remembered from one token to the next
)

// ErrAmbiguous reports a grammar that can read a text in too many ways.
var ErrAmbiguous = errors.New("the grammar is too ambiguous: a text matches it in too many ways")

// NewMatcher starts a text.
func (g *Grammar) NewMatcher(v *Vocabulary) *Matcher {
	m := &Matcher{Grammar: g, vocabulary: v, states: map[string]*state{}, frames: []place{{}}, frameOf: map[place]int32{}, mask: sampler.NewMask(len(v.texts))}
	m.current = m.stateFrom([]place{{node: g.start}})
	return m
}

// stateFrom follows forks, calls and returns.
func (m *Matcher) stateFrom(pending []place) *state {
	var places []place
	var key []byte
	seen, complete := map[place]bool{}, false
	for ; len(pending) > 0 && m.work <= maxWork; m.work++ {
		at := pending[len(pending)-1]
		if pending = pending[:len(pending)-1]; seen[at] {
			continue
		}
		seen[at] = true
		switch n := m.nodes[at.node]; {
		case n.kind == byteNode:
			places, key = append(places, at), binary.LittleEndian.AppendUint64(key, uint64(at.node)<<32|uint64(at.stack))
		case n.kind == forkNode:
			pending = append(pending, place{n.other, at.stack}, place{n.next, at.stack})
		case n.kind == callNode:
			pending = append(pending, place{n.other, m.push(n.next, at.stack)})
		case n.kind == returnNode && at.stack > 0:
			pending = append(pending, m.frames[at.stack])
		case n.kind == returnNode:
			complete = true
		}
	}
	if complete {
		key = append(key, 0)
	}
	if len(key) == 0 {
		return rejected
	}
	if m.states[string(key)] == nil {
		m.states[string(key)], m.work = &state{places: places, complete: complete}, m.work+64
	}
	return m.states[string(key)]
}

func (m *Matcher) push(node, stack int32) int32 {
	if node == ruleEnd { // a rule that ends in a call needs no return
		return stack
	}
	top := place{node, stack}
	if m.frameOf[top] == 0 {
		m.frameOf[top], m.frames = int32(len(m.frames)), append(m.frames, top)
	}
	return m.frameOf[top]
}

func (m *Matcher) after(s *state, c byte) *state {
	if s.next[c] == nil {
		var moved []place
		for _, at := range s.places {
			if n := m.nodes[at.node]; n.low <= c && c <= n.high {
				moved = append(moved, place{n.next, at.stack})
			}
		}
		if m.work += len(s.places) / 16; len(moved) == 0 || m.work > maxWork {
			s.next[c] = rejected
		} else {
			s.next[c] = m.stateFrom(moved)
		}
	}
	return s.next[c]
}

// Accept adds a token to the text, if it is allowed.
func (m *Matcher) Accept(id int32) (allowed bool, err error) {
	s := m.current
	for text := m.vocabulary.texts[id]; text != "" && s != rejected; text = text[1:] {
		s = m.after(s, text[0])
	}
	if m.work > maxWork {
		return false, ErrAmbiguous
	} else if s == rejected || m.vocabulary.texts[id] == "" {
		return false, nil
	}
	if m.current, m.work = s, 0; len(m.states) > maxStates {
		m.current, m.states = &state{places: s.places, complete: s.complete}, map[string]*state{}
	}
	return true, nil
}

// Allowed returns the tokens that Accept would take. It is valid until the next call.
func (m *Matcher) Allowed() (sampler.Mask, error) {
	clear(m.mask)
	path := []*state{m.current} // after each byte of the last token that was allowed
	for _, t := range m.vocabulary.sorted {
		if int(t.shared) >= len(path) {
			continue
		}
		text := m.vocabulary.texts[t.id]
		for path = path[:t.shared+1]; len(path) <= len(text); {
			s := m.after(path[len(path)-1], text[len(path)-1])
			if s == rejected {
				break
			}
			path = append(path, s)
		}
		if len(path) > len(text) {
			m.mask.Allow(t.id)
		}
	}
	if m.work > maxWork {
		return nil, ErrAmbiguous
	}
	return m.mask, nil
}

// IsComplete reports whether the text may end here.
func (m *Matcher) IsComplete() bool { return m.current.complete }

// IsOver reports whether it must.
func (m *Matcher) IsOver() bool { return len(m.current.places) == 0 }
