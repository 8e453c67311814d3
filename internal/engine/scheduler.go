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
	limit        int // on the cache's bytes
	live         []*Job
	active       []*Job // those that may be in this pass
	passes       int
	tokens, rows int // that it still has room for
	inPass       []*Job
	parts        []Part
	costs        passCosts
}

// NewScheduler takes over a runner. Finished sequences are kept as prefixes until the cache outgrows prefixBytes.
// Jobs take turns so that it stays within limitBytes.
func NewScheduler(runner *Runner, prefixBytes, limitBytes int) *Scheduler {
	return &Scheduler{turn: make(chan struct{}, 1), prefixes: newPrefixes(runner, min(prefixBytes, limitBytes)), limit: limitBytes}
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
	s.admit()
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
	clear(s.live)
	s.live = append(s.live[:0], s.jobs...)
}

// promptShare is the most tokens of prompts in a pass that others wait for. It keeps them to about ten steps' delay.
const promptShare = 64

// fillPass takes a token from each job that is generating, and then prompts. If there are no prompts,
// it adds guesses. It returns how many jobs are generating.
func (s *Scheduler) fillPass() (generating int) {
	s.inPass, s.parts = s.inPass[:0], s.parts[:0]
	s.tokens, s.rows = s.runner.maxTokens, MaxWanted
	prompts := slices.DeleteFunc(s.active, func(j *Job) bool {
		if j.isGenerating() {
			s.take(j)
		}
		return j.isGenerating()
	})
	if generating = len(s.parts); len(prompts) == 0 {
		s.addGuesses(min(s.tokens, s.rows))
	} else if generating > 0 {
		s.tokens = min(s.tokens, promptShare)
	}
	if s.passes++; s.passes%2 == 0 { // so a short prompt doesn't wait for a long one, nor a long one for ever
		slices.SortStableFunc(prompts, func(a, b *Job) int { return a.left() - b.left() })
	}
	for _, j := range prompts {
		s.take(j)
	}
	return generating
}

// take adds as much of a job to the pass as fits.
func (s *Scheduler) take(j *Job) {
	r, room := &j.request, min(s.rows, j.room())
	if s.tokens == 0 || room == 0 {
		return
	}
	if j.sequence == nil {
		if j.sequence = s.longest(r, s.live); !j.started {
			j.reused, j.started = j.sequence.Len(), true
		}
	}
	start := j.sequence.Len()
	firstWanted := max(start, r.FirstWanted)
	end := min(len(r.Tokens), start+s.tokens, firstWanted+room)
	part := Part{Sequence: j.sequence, Tokens: r.Tokens[start:end], Wanted: max(0, end-firstWanted)}
	s.inPass, s.parts = append(s.inPass, j), append(s.parts, part)
	s.tokens, s.rows = s.tokens-len(part.Tokens), s.rows-part.Wanted
}

// admit lists the jobs that can run and fit the limit together, oldest first; that one always does. The others wait.
// Their sequences become prefixes, which give way to what runs, and are then computed again to the same bits.
func (s *Scheduler) admit() {
	clear(s.active)
	s.active = s.active[:0]
	left := s.limit
	for _, wantRunnable := range []bool{true, false} {
		for _, j := range s.live {
			if (j.room() > 0) != wantRunnable || !wantRunnable && slices.Contains(s.active, j) {
				continue
			}
			left -= s.runner.bytesFor(len(j.request.Tokens) + mostGuesses)
			if wantRunnable && (left >= 0 || len(s.active) == 0) {
				s.active = append(s.active, j)
			} else if left < 0 && j.sequence != nil {
				j.request.FirstWanted = max(j.request.FirstWanted, j.sequence.Len())
				s.keep(j.sequence)
				j.sequence = nil
			}
		}
	}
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
