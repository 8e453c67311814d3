package engine

import "slices"

// maxIdle bounds the search for a prefix.
const maxIdle = 64

// prefixes keeps the sequences of ended jobs for later ones to start from.
type prefixes struct {
	runner *Runner
	idle   []*Sequence // least recently used first
}

func newPrefixes(runner *Runner, budget int) *prefixes {
	p := &prefixes{runner: runner}
	runner.pages.reclaim = func() bool { return runner.touchedBytes() >= budget && p.evict() }
	if runner.slots != nil {
		runner.slots.reclaim = runner.pages.reclaim
	}
	return p
}

func (p *prefixes) evict() bool {
	if len(p.idle) == 0 {
		return false
	}
	p.runner.Release(p.idle[0])
	p.idle = slices.Delete(p.idle, 0, 1)
	return true
}

// keep adds a sequence, in place of those that it extends.
func (p *prefixes) keep(s *Sequence) {
	p.runner.thin(s)
	p.idle = slices.DeleteFunc(p.idle, func(old *Sequence) bool {
		extended := commonLength(old.tokens, s.tokens) == old.Len()
		if extended {
			p.runner.Release(old)
		}
		return extended
	})
	if p.idle = append(p.idle, s); len(p.idle) > maxIdle {
		p.evict()
	}
}

// replyOpening is about the most tokens that a template puts before a reply, and leaves out once the reply is history.
const replyOpening = 8

// longest returns a new sequence with as much of the start of a request as an idle sequence or a job has.
func (p *prefixes) longest(r *Request, jobs []*Job) *Sequence {
	best, length, shared := &Sequence{long: p.runner.isLong(len(r.Tokens))}, 0, 0
	consider := func(s *Sequence) {
		if common := commonLength(s.tokens, r.Tokens[:r.FirstWanted]); s.long == best.long {
			if shared = max(shared, common); p.runner.reach(s, common) > length {
				best, length = s, p.runner.reach(s, common)
			}
		}
	}
	for _, s := range p.idle {
		consider(s)
	}
	for _, j := range jobs {
		if j.sequence != nil {
			consider(j.sequence)
		}
	}
	fork := p.runner.Fork(best)
	p.runner.Rewind(fork, length)
	if fork.keepAt = []int{len(r.Tokens) - replyOpening}; shared > length+replyOpening {
		fork.keepAt = append(fork.keepAt, shared)
	}
	return fork
}

func commonLength(a, b []int32) int {
	n := 0
	for n < min(len(a), len(b)) && a[n] == b[n] {
		n++
	}
	return n
}
