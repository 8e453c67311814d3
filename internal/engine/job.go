package engine

import (
	"context"
	"io"
	"slices"

	"github.com/godwit/godwit/sampler"
)

// A Request is a sequence to run, and what to make of its logits.
type Request struct {
	Tokens []int32
	// FirstWanted is the first position whose logits Consume gets. All later ones follow.
	FirstWanted int
	// Consume is given the logits after the tokens so far, on some caller's goroutine, and may keep
	// neither. When they are the last token's, the output's Token is appended unless it is Last.
	Consume func(logits []float32, tokens []int32) (Output, error)
	// Ahead is how many outputs may wait for the reader before the sequence pauses.
	Ahead int
	// GuessUpTo is the length up to which passes may also run guesses at the next tokens.
	GuessUpTo int
}

// An Output is the result of one row of logits.
type Output struct {
	Token    int32
	LogProb  float32 // of the token, beside those of the likeliest
	LogProbs []sampler.LogProb
	Logits   []float32
	Last     bool
	Whole    bool    // with Last: the text is over, and not cut off
	Guesses  Guesses // so far
}

// Guesses counts the tokens that a job's passes ran on a guess, and those of them that were right.
type Guesses struct {
	Tried int `json:"tried"`
	Right int `json:"right"`
}

// A Job is a request in progress, for one goroutine to read.
type Job struct {
	scheduler *Scheduler
	ctx       context.Context
	cancel    context.CancelCauseFunc
	outputs   chan Output // closed after the last, or after err is set
	err       error
	reused    int

	// The rest belongs to whoever runs passes.
	request           Request
	sequence          *Sequence
	started, finished bool
	guesser           guesser
	guesses           Guesses
}

// Start queues a request. Its tokens must be in range. The caller must Close the job.
func (s *Scheduler) Start(ctx context.Context, request Request) (*Job, error) {
	request.Tokens = slices.Clone(request.Tokens)
	j := &Job{scheduler: s, request: request, outputs: make(chan Output, request.Ahead)}
	s.lock.Lock()
	defer s.lock.Unlock()
	if s.closed {
		return nil, ErrClosed
	}
	j.ctx, j.cancel = context.WithCancelCause(ctx)
	s.jobs = append(s.jobs, j)
	return j, nil
}

// Next returns the next output, or io.EOF after the last. While it waits it runs passes, for
// every job, unless another caller is doing so.
func (j *Job) Next() (Output, error) {
	for j.ctx.Err() == nil {
		select {
		case out, ok := <-j.outputs:
			if !ok {
				return Output{}, j.err
			}
			return out, nil
		case j.scheduler.turn <- struct{}{}:
			if len(j.outputs) == 0 && !j.finished && j.ctx.Err() == nil {
				j.scheduler.step(j.ctx)
			}
			<-j.scheduler.turn
		case <-j.ctx.Done():
		}
	}
	return Output{}, j.interruption()
}

func (j *Job) interruption() error {
	if context.Cause(j.ctx) == ErrClosed {
		return ErrClosed
	}
	return j.ctx.Err()
}

// Reused returns how many of the request's tokens were already in the cache. It is known once Next has returned an output.
func (j *Job) Reused() int { return j.reused }

// Close ends the job. The next pass takes back its sequence, as a prefix for later jobs.
func (j *Job) Close() { j.cancel(nil) }

// deliver hands a row of logits to the request, and its output to the reader.
func (j *Job) deliver(logits []float32, position int) error {
	r := &j.request
	out, err := r.Consume(logits, r.Tokens[:position+1])
	if err != nil {
		return err
	}
	if position+1 == len(r.Tokens) {
		if r.Tokens = append(r.Tokens, out.Token); r.GuessUpTo > 0 {
			j.guesser.observe(r.Tokens)
		}
		if j.hasRun(position + 1) {
			j.guesses.Right++
		}
	}
	out.Guesses = j.guesses
	j.outputs <- out
	if out.Last {
		return io.EOF
	}
	return nil
}

func (j *Job) room() int { return cap(j.outputs) - len(j.outputs) }

// left returns how many of the request's tokens are not known to have run.
func (j *Job) left() int {
	if j.sequence == nil {
		return len(j.request.Tokens)
	}
	return len(j.request.Tokens) - j.sequence.Len()
}

func (j *Job) isGenerating() bool {
	return j.sequence != nil && j.left() == 1
}

// hasRun reports whether the sequence has the request's token at a position, and not a wrong guess.
func (j *Job) hasRun(position int) bool {
	return position < min(j.sequence.Len(), len(j.request.Tokens)) && j.sequence.tokens[position] == j.request.Tokens[position]
}

func (j *Job) finish(err error) {
	if !j.finished {
		j.err, j.finished = err, true
		close(j.outputs)
	}
}
