package engine

import (
	"context"
	"errors"
	"slices"
	"sync"
	"time"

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
	costs  passCosts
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
	generating := s.fillPass()
	err := fault.Guard(func() error {
		start := time.Now()
		if err := s.runner.Forward(ctx, s.parts); err != nil {
			return err
		}
		if generating == 1 && len(s.parts) == 1 {
			s.costs.observe(len(s.parts[0].Tokens), time.Since(start))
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
// If there are no prompts, it adds guesses. It returns how many jobs are generating.
func (s *Scheduler) fillPass() (generating int) {
	s.inPass, s.parts = s.inPass[:0], s.parts[:0]
	tokens, rows := s.runner.maxTokens, MaxWanted
	for _, wantGenerating := range []bool{true, false} {
		generating = len(s.parts)
		for _, j := range s.active {
			r := &j.request
			room := min(rows, j.room())
			if j.isGenerating() != wantGenerating || tokens == 0 || room == 0 {
				continue
			}
			if j.sequence == nil {
				j.sequence = s.longest(r, s.active)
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
	if generating == len(s.parts) {
		s.addGuesses(min(tokens, rows))
	}
	return generating
}

func (s *Scheduler) addGuesses(room int) {
	for i, j := range s.inPass {
		r, part := &j.request, &s.parts[i]
		most := min(mostGuesses, room, j.room()-1, r.GuessUpTo-len(r.Tokens))
		if s.runner.slots != nil {
			most = min(most, mostRecurrentGuesses)
		}
		if !j.sequence.long && s.runner.isLong(len(r.Tokens)+most) {
			most = 0
		}
		longer := j.guesser.appendGuesses(r.Tokens, most, s.costs.breakEven(len(s.parts)))
		part.Guesses = len(longer) - len(r.Tokens)
		part.Tokens, part.Wanted, room = longer[len(r.Tokens)-1:], part.Wanted+part.Guesses, room-part.Guesses
	}
}

// deliver gives each job its rows of logits, up to its first wrong guess, where its sequence is cut off.
func (s *Scheduler) deliver() {
	firstRow := 0
	for i, j := range s.inPass {
		first := j.sequence.Len() - s.parts[i].Wanted
		j.guesses.Tried += s.parts[i].Guesses
		position := first
		for ; !j.finished && j.hasRun(position); position++ {
			logits, err := s.runner.Logits(firstRow + position - first)
			if err == nil {
				err = j.deliver(logits, position)
			}
			if err != nil {
				j.finish(err)
			}
		}
		if r := &j.request; !j.finished && !j.sequence.long && s.runner.isLong(len(r.Tokens)) { // all of it runs again
			position, j.sequence.long, r.FirstWanted = 0, true, len(r.Tokens)-1
		}
		s.runner.Rewind(j.sequence, position)
		firstRow += s.parts[i].Wanted
	}
}
