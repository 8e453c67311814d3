package engine

import (
	"context"
	"errors"
	"slices"
	"sync"

	"github.com/godwit/godwit/internal/fault"
)

// ErrClosed is the error of a job whose scheduler was closed.
var ErrClosed = errors.New("the model is closed")

// A Scheduler puts concurrent jobs into shared passes, and starts each from the longest cached prefix.
// It has no goroutine: a caller who waits for an output takes a turn at running a pass for all.
type Scheduler struct {
	lock   sync.Mutex
	jobs   []*Job // oldest first
	closed bool

	turn chan struct{} // held while running a pass; guards the rest
	*prefixes
	active []*Job
	inPass []*Job
	parts  []Part
}

// NewScheduler takes over a runner. Finished sequences are kept as prefixes until the cache outgrows prefixBytes.
func NewScheduler(runner *Runner, prefixBytes int) *Scheduler {
	return &Scheduler{turn: make(chan struct{}, 1), prefixes: newPrefixes(runner, prefixBytes)}
}

// Close ends every job with ErrClosed, and returns when the runner is no longer in use. It must be called once.
func (s *Scheduler) Close() {
	s.lock.Lock()
	s.closed = true
	for _, j := range s.jobs {
		j.cancel(ErrClosed)
	}
	s.jobs = nil
	s.lock.Unlock()
	s.turn <- struct{}{}
}

// step runs one pass. If ctx ends first, the pass is dropped, and another caller will run it again.
func (s *Scheduler) step(ctx context.Context) {
	s.retire()
	s.fillPass()
	err := fault.Guard(func() error {
		if err := s.runner.Forward(ctx, s.parts); err != nil {
			return err
		}
		s.deliver()
		return nil
	})
	if err != nil && ctx.Err() == nil {
		for _, j := range s.inPass {
			j.finish(err)
		}
	}
}

// retire keeps the sequences of ended jobs as prefixes, and lists the other jobs.
func (s *Scheduler) retire() {
	s.lock.Lock()
	defer s.lock.Unlock()
	s.jobs = slices.DeleteFunc(s.jobs, func(j *Job) bool {
		ended := j.finished || j.ctx.Err() != nil
		if ended && j.sequence != nil {
			s.keep(j.sequence)
		}
		return ended
	})
	clear(s.active)
	s.active = append(s.active[:0], s.jobs...)
}

// fillPass takes a token from each job that is generating, and then prompts, oldest first.
func (s *Scheduler) fillPass() {
	s.inPass, s.parts = s.inPass[:0], s.parts[:0]
	tokens, rows := s.runner.maxTokens, MaxWanted
	for _, wantGenerating := range []bool{true, false} {
		for _, j := range s.active {
			r := &j.request
			generating := j.sequence != nil && j.sequence.Len()+1 == len(r.Tokens)
			room := min(rows, cap(j.outputs)-len(j.outputs))
			if generating != wantGenerating || tokens == 0 || room == 0 {
				continue
			}
			if j.sequence == nil {
				j.sequence = s.longest(r.Tokens[:r.FirstWanted], s.active)
				j.reused = j.sequence.Len()
			}
			start := j.sequence.Len()
			firstWanted := max(start, r.FirstWanted)
			end := min(len(r.Tokens), start+tokens, firstWanted+room)
			part := Part{Sequence: j.sequence, Tokens: r.Tokens[start:end], Wanted: max(0, end-firstWanted)}
			s.inPass, s.parts = append(s.inPass, j), append(s.parts, part)
			tokens, rows = tokens-len(part.Tokens), rows-part.Wanted
		}
	}
}

func (s *Scheduler) deliver() {
	row := 0
	for i, j := range s.inPass {
		for position := j.sequence.Len() - s.parts[i].Wanted; position < j.sequence.Len(); position++ {
			logits, err := s.runner.Logits(row)
			if row++; err == nil && !j.finished {
				err = j.deliver(logits, position)
			}
			if err != nil {
				j.finish(err)
			}
		}
	}
}
