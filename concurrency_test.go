package godwit_test

import (
	"context"
	"errors"
	"fmt"
	"os"
	"runtime"
	"strings"
	"sync"
	"testing"

	"github.com/godwit/godwit"
	"github.com/godwit/godwit/gguf"
)

func TestConcurrentCallsGiveTheirOwnText(t *testing.T) {
	const calls = 80
	prompt := func(i int) string { return strings.Repeat("A shared start. ", 10*(i%3)) + fmt.Sprint("Call ", i) }
	options := func(i int) []godwit.GenerateOption {
		return []godwit.GenerateOption{godwit.Seed(uint64(i)), godwit.MaxTokens(10 + i), godwit.IgnoreEnd()}
	}
	alone, shared := openTiny(t, "tiny-llama", godwit.PrefixCache(0), godwit.Threads(1)), openTiny(t, "tiny-llama", godwit.BatchSize(48))
	results, errs := make([]godwit.Result, calls), make([]error, calls)
	var running sync.WaitGroup
	for i := range calls {
		running.Go(func() { results[i], errs[i] = godwit.Collect(shared.Generate(t.Context(), prompt(i), options(i)...)) })
		running.Go(func() {
			for _, err := range shared.Generate(t.Context(), prompt(i+1)) {
				if err != nil {
					t.Error(err)
				}
				break
			}
		})
	}
	running.Wait()
	check(t, errors.Join(errs...))
	reused := 0
	for i, got := range results {
		if want := generate(t, alone, prompt(i), options(i)...); got.Text != want.Text {
			t.Errorf("call %d gave %q, and alone %q", i, got.Text, want.Text)
		}
		reused += got.Reused
	}
	if reused < calls*10 {
		t.Errorf("only %d tokens were reused", reused)
	}
}

func TestACallCanBeMadeFromAnothersLoop(t *testing.T) {
	model, inner := openTiny(t, "tiny-llama"), 0
	for _, err := range model.Generate(t.Context(), "Outer", godwit.MaxTokens(3), godwit.IgnoreEnd()) {
		check(t, err)
		inner += len(generate(t, model, "Inner", godwit.MaxTokens(40), godwit.IgnoreEnd()).Tokens)
	}
	if inner != 120 {
		t.Errorf("the inner calls gave %d tokens", inner)
	}
}

func TestCancellationEndsTheCallAtOnce(t *testing.T) {
	ctx, cancel := context.WithCancel(t.Context())
	defer cancel()
	var errs []error
	for _, err := range openTiny(t, "tiny-llama").Generate(ctx, "Once", godwit.IgnoreEnd()) {
		errs = append(errs, err)
		cancel()
	}
	if len(errs) != 2 || errs[0] != nil || !errors.Is(errs[1], context.Canceled) {
		t.Errorf("got %v", errs)
	}
}

func TestCloseDuringCalls(t *testing.T) {
	model := openTiny(t, "tiny-llama", godwit.Threads(3))
	var started, running sync.WaitGroup
	for i := range 8 {
		started.Add(1)
		running.Go(func() {
			begun := sync.OnceFunc(started.Done)
			for {
				for _, err := range model.Generate(t.Context(), fmt.Sprint(i), godwit.IgnoreEnd()) {
					if begun(); err != nil {
						if !errors.Is(err, godwit.ErrClosed) {
							t.Error(err)
						}
						return
					}
				}
			}
		})
	}
	started.Wait()
	check(t, model.Close())
	running.Wait()
	_, tokenizeErr := model.Tokenize("a")
	_, generateErr := godwit.Collect(model.GenerateTokens(t.Context(), []int32{1}))
	if !errors.Is(tokenizeErr, godwit.ErrClosed) || !errors.Is(generateErr, godwit.ErrClosed) {
		t.Errorf("after Close: %v and %v", tokenizeErr, generateErr)
	}
}

func TestOpenAndCloseLeakNothing(t *testing.T) {
	good, bad := saved(t, edited(t, "tiny-llama", func(*gguf.File) {})), saved(t, edited(t, "tiny-llama", setKey("tokenizer.ggml.pre", "unheard")))
	cycle := func() {
		model, err := godwit.Open(t.Context(), good, godwit.Threads(4))
		check(t, err)
		for _, err := range model.Generate(t.Context(), "Once") {
			if !errors.Is(err, godwit.ErrClosed) {
				check(t, err)
			}
			check(t, model.Close())
		}
		_, err = godwit.Open(t.Context(), bad, godwit.Threads(4))
		wantError(t, err, "unheard")
	}
	cycle()
	goroutines, pages := runtime.NumGoroutine(), mappedPages(t)
	files, _ := os.ReadDir("/proc/self/fd")
	for range 1000 {
		cycle()
	}
	const runtimeSlack = 200 << 20 // for new threads and heap; a leaked model maps 1.5 MB
	if runtime.NumGoroutine() > goroutines+3 || (mappedPages(t)-pages)*os.Getpagesize() > runtimeSlack {
		t.Errorf("goroutines went from %d to %d, and mapped pages from %d to %d", goroutines, runtime.NumGoroutine(), pages, mappedPages(t))
	}
	if now, _ := os.ReadDir("/proc/self/fd"); len(now) > len(files) {
		t.Errorf("open files went from %d to %d", len(files), len(now))
	}
	if maps, _ := os.ReadFile("/proc/self/maps"); strings.Contains(string(maps), good) || strings.Contains(string(maps), bad) {
		t.Error("a model file is still mapped")
	}
}

// mappedPages returns the process's writable private memory on Linux, and 0 elsewhere.
func mappedPages(t *testing.T) (pages int) {
	if runtime.GOOS != "linux" {
		return 0
	}
	statm, err := os.ReadFile("/proc/self/statm")
	check(t, err)
	_, err = fmt.Sscan(strings.Fields(string(statm))[5], &pages)
	check(t, err)
	return pages
}
