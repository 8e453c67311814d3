package engine

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"io"
	"math"
	"math/rand/v2"
	"slices"
	"testing"

	"github.com/godwit/godwit/compute/cpu"
	"github.com/godwit/godwit/gguf"
	"github.com/godwit/godwit/internal/convert"
	"github.com/godwit/godwit/internal/kernel"
	"github.com/godwit/godwit/internal/testenv"
	"github.com/godwit/godwit/models"
)

func check(t testing.TB, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func tinyModel(t testing.TB, name string, weights convert.FileType) *gguf.File {
	var data bytes.Buffer
	check(t, convert.Checkpoint(t.Context(), testenv.Testdata(t, name), weights, &data, nil))
	file, err := gguf.FromBytes(data.Bytes())
	check(t, err)
	return file
}

func newTestRunner(t testing.TB, file *gguf.File, threads int) *Runner {
	backend, err := cpu.New(threads)
	check(t, err)
	t.Cleanup(func() { check(t, backend.Close()) })
	network, err := models.Load(t.Context(), file, backend)
	check(t, err)
	r, err := NewRunner(backend, network, 600)
	check(t, err)
	return r
}

func randomTokens(seed uint64, n int) []int32 {
	rng, tokens := rand.New(rand.NewPCG(seed, 0)), make([]int32, n)
	for i := range tokens {
		tokens[i] = rng.Int32N(256)
	}
	return tokens
}

// feed runs tokens in batches, between the parts that beside gives, and returns the last logits of each batch by position.
func feed(t *testing.T, r *Runner, s *Sequence, tokens []int32, batch int, beside func() []Part) map[int][]float32 {
	logits := map[int][]float32{}
	for chunk := range slices.Chunk(tokens, batch) {
		parts, wanted := beside(), min(len(chunk), 5)
		check(t, r.Forward(t.Context(), slices.Insert(parts, len(parts)/2, Part{s, chunk, wanted, nil, 0})))
		for i := range wanted {
			row, err := r.Logits(len(parts)/2 + i)
			check(t, err)
			logits[s.Len()-wanted+i] = slices.Clone(row)
		}
	}
	return logits
}

func alone() []Part { return nil }

func TestLogitsHaveTheSameBits(t *testing.T) {
	for _, set := range kernel.Supported() {
		for _, name := range testenv.TinyTextModels {
			weights := convert.Q8_0
			if name == "tiny-gpt2" {
				weights = convert.F16
			} else if name != "tiny-llama" && set != kernel.Supported()[0] {
				continue
			}
			t.Run(set.Name+"/"+name, func(t *testing.T) {
				t.Setenv("GODWIT_ISA", set.Name)
				testSameBits(t, tinyModel(t, name, weights))
			})
		}
	}
}

func testSameBits(t *testing.T, file *gguf.File) {
	r := newTestRunner(t, file, 1)
	tokens := randomTokens(1, min(r.spec.Context, 600))
	want := feed(t, r, &Sequence{}, tokens, 1, alone)
	same := func(what string, got map[int][]float32) {
		t.Helper()
		for position, row := range got {
			if !slices.Equal(row, want[position]) { // NaN fails too
				t.Fatalf("%s: the logits at position %d differ", what, position)
			}
		}
	}
	for _, threads := range []int{1, 2, 3, 7} {
		r = newTestRunner(t, file, threads)
		for _, batch := range []int{1, 7, 512} {
			same(fmt.Sprintf("%d threads, batches of %d", threads, batch), feed(t, r, &Sequence{}, tokens, batch, alone))
		}
	}

	before, after := &Sequence{}, &Sequence{}
	same("beside other sequences", feed(t, r, &Sequence{}, tokens, 31, func() []Part {
		return []Part{{before, randomTokens(uint64(before.Len()), 1), 1, nil, 0}, {after, randomTokens(uint64(after.Len()), 9), 1, nil, 0}}
	}))

	parent := &Sequence{keepAt: []int{37}}
	feed(t, r, parent, tokens[:100], 512, alone)
	child, stray := r.Fork(parent), r.Fork(parent)
	feed(t, r, stray, randomTokens(2, 90), 512, alone)
	same("a fork", feed(t, r, child, tokens[100:], 7, alone))
	same("its parent", feed(t, r, parent, tokens[100:], 50, alone))
	if reached := r.Rewind(stray, 37); reached != 37 {
		t.Fatalf("Rewind reached %d", reached)
	}
	same("a rewind", feed(t, r, stray, tokens[37:], 7, alone))
	r.Release(parent)
	r.Release(child)
	same("pages used before", feed(t, r, &Sequence{}, tokens, 7, alone))
}

func TestTheCacheGrowsAndGivesPagesBack(t *testing.T) {
	r := newTestRunner(t, tinyModel(t, "tiny-gpt2", convert.Q8_0), 2)
	tokens, first := randomTokens(1, 200), r.pages.capacity
	want := feed(t, r, &Sequence{}, tokens, 512, alone)
	var sequences []*Sequence
	for range 3 * first {
		sequences = append(sequences, &Sequence{})
		feed(t, r, sequences[len(sequences)-1], tokens[:199], 512, alone)
	}
	if got := feed(t, r, sequences[0], tokens[199:], 1, alone); r.pages.capacity <= first || !slices.Equal(got[199], want[199]) {
		t.Errorf("growing from %d pages to %d lost the state", first, r.pages.capacity)
	}
	for _, s := range sequences {
		r.Release(s)
	}
	if used := len(r.pages.users) - len(r.pages.free); used != pagesFor(200) {
		t.Errorf("%d pages are in use, want %d", used, pagesFor(200))
	}
}

func TestAGeneratedTokenAllocatesNothing(t *testing.T) {
	r := newTestRunner(t, tinyModel(t, "tiny-llama", convert.Q8_0), 2)
	s := &Sequence{}
	feed(t, r, s, randomTokens(1, 600), 512, alone)
	r.Rewind(s, 10)
	parts := []Part{{s, []int32{5}, 1, nil, 0}}
	if n := testing.AllocsPerRun(100, func() { check(t, r.Forward(t.Context(), parts)) }); n != 0 {
		t.Errorf("a pass allocates %v times", n)
	}
}

func greedy(prompt []int32, count int) Request {
	return Request{Tokens: prompt, FirstWanted: len(prompt) - 1, Ahead: 4, Consume: func(logits []float32, tokens []int32) (Output, error) {
		return Output{Token: int32(slices.Index(logits, slices.Max(logits))), Last: len(tokens) == len(prompt)+count-1}, nil
	}}
}

func start(ctx context.Context, t *testing.T, s *Scheduler, request Request) *Job {
	j, err := s.Start(ctx, request)
	check(t, err)
	t.Cleanup(j.Close)
	return j
}

func drain(t *testing.T, j *Job) (tokens []int32) {
	for {
		out, err := j.Next()
		if errors.Is(err, io.EOF) {
			return tokens
		}
		check(t, err)
		tokens = append(tokens, out.Token)
	}
}

func TestJobsSharePassesAndASlowReaderPausesOnlyItself(t *testing.T) {
	file := tinyModel(t, "tiny-llama", convert.Q8_0)
	want := drain(t, start(t.Context(), t, NewScheduler(newTestRunner(t, file, 1), 0, math.MaxInt), greedy(randomTokens(1, 20), 30)))

	s := NewScheduler(newTestRunner(t, file, 2), 0, math.MaxInt)
	slow, fast := start(t.Context(), t, s, greedy(randomTokens(1, 20), 30)), start(t.Context(), t, s, greedy(randomTokens(2, 9), 50))
	if got := drain(t, fast); len(got) != 50 {
		t.Fatalf("the fast reader got %d tokens", len(got))
	}
	if len(slow.outputs) != 4 || slow.sequence.Len() != 23 {
		t.Errorf("the unread job has %d outputs and %d tokens; want it 4 ahead", len(slow.outputs), slow.sequence.Len())
	}
	if got := drain(t, slow); !slices.Equal(got, want) {
		t.Errorf("got %v, and alone %v", got, want)
	}
}

func TestOneJobsEndLeavesTheOthersWhole(t *testing.T) {
	s := NewScheduler(newTestRunner(t, tinyModel(t, "tiny-llama", convert.Q8_0), 2), 0, math.MaxInt)
	want := drain(t, start(t.Context(), t, s, greedy(randomTokens(1, 20), 10)))

	planted, failing := errors.New("planted"), greedy(randomTokens(2, 5), 10)
	failing.Consume = func([]float32, []int32) (Output, error) { return Output{}, planted }
	failed, bystander := start(t.Context(), t, s, failing), start(t.Context(), t, s, greedy(randomTokens(1, 20), 10))
	cancelled, cancel := context.WithCancel(t.Context())
	cancel()
	s.step(cancelled) // a caller who gives up in the middle of everyone's pass
	if _, err := failed.Next(); err != planted {
		t.Errorf("got %v", err)
	}
	if got := drain(t, bystander); !slices.Equal(got, want) {
		t.Errorf("got %v, want %v", got, want)
	}
}

func TestPrefixesStayWithinTheirBudget(t *testing.T) {
	file := tinyModel(t, "tiny-llama", convert.Q8_0)
	for budget, wantReused := range map[int]int{0: 0, 1 << 30: 99} {
		s := NewScheduler(newTestRunner(t, file, 2), budget, math.MaxInt)
		for seed := range uint64(10) {
			drain(t, start(t.Context(), t, s, greedy(append([]int32{int32(seed)}, randomTokens(seed, 99)...), 3)))
		}
		if budget == 0 && len(s.runner.pages.users) != 2 {
			t.Errorf("with no budget, %d pages were touched", len(s.runner.pages.users))
		}
		again := start(t.Context(), t, s, greedy(append([]int32{3}, randomTokens(3, 99)...), 3))
		if drain(t, again); again.Reused() != wantReused {
			t.Errorf("with a budget of %d, %d tokens were reused", budget, again.Reused())
		}
	}
}
