package pool

import (
	"runtime"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"
)

type taskFunc func(worker, chunk int)

func (f taskFunc) Run(worker, chunk int) { f(worker, chunk) }

func TestTeamsOfDifferentSizesShareTheWorkers(t *testing.T) {
	var users sync.WaitGroup
	for _, threads := range []int{1, 2, 3, 7} {
		users.Go(func() {
			team := NewTeam(threads)
			defer team.Close()
			busy := make([]atomic.Bool, threads)
			for chunks := range 300 {
				runs := make([]int, chunks)
				err := team.Run(taskFunc(func(worker, chunk int) {
					if busy[worker].Swap(true) {
						t.Errorf("worker %d ran twice at once", worker)
					}
					runs[chunk]++
					runtime.Gosched()
					busy[worker].Store(false)
				}), chunks)
				for chunk, n := range runs {
					if n != 1 || err != nil {
						t.Errorf("%d threads: chunk %d of %d ran %d times, error %v", threads, chunk, chunks, n, err)
						return
					}
				}
			}
		})
	}
	users.Wait()
}

func TestParkedWorkersWakeAndAStalledOneHoldsOnlyItsChunk(t *testing.T) {
	team := NewTeam(3)
	defer team.Close()
	for _, w := range shared.workers {
		for !w.parked.Load() { // idle, it must use no CPU
			time.Sleep(time.Millisecond)
		}
	}
	const chunks = 64
	var others sync.WaitGroup
	others.Add(chunks - 1)
	err := team.Run(taskFunc(func(_, chunk int) {
		if chunk == 0 {
			others.Wait()
		} else {
			others.Done()
		}
	}), chunks)
	if err != nil {
		t.Fatal(err)
	}
}

func TestAPanicIsAnErrorAndTheTeamGoesOn(t *testing.T) {
	for _, threads := range []int{1, 4} {
		team := NewTeam(threads)
		err := team.Run(taskFunc(func(_, chunk int) {
			if chunk%5 == 4 {
				panic("planted")
			}
		}), 100)
		if err == nil || !strings.Contains(err.Error(), "planted") {
			t.Errorf("got %v", err)
		}
		if err := team.Run(taskFunc(func(int, int) {}), 100); err != nil {
			t.Errorf("the next region failed: %v", err)
		}
		team.Close()
	}
}

func BenchmarkEmptyRegion(b *testing.B) {
	team := NewTeam(runtime.GOMAXPROCS(0))
	defer team.Close()
	for b.Loop() {
		_ = team.Run(taskFunc(func(int, int) {}), team.Threads())
	}
}
