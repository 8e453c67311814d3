// Package pool is the one set of workers that runs every parallel region in the process.
//
// A token has hundreds of regions of a few microseconds, too short for channels. So workers spin
// briefly before they park, the caller works too, and a region ends when its chunks are done,
// whoever did them: a worker that never arrives delays nothing.
package pool

import (
	"sync"
	"sync/atomic"

	"github.com/godwit/godwit/internal/fault"
)

const (
	// MaxThreads is the most threads that a team may have.
	MaxThreads = 512
	// MaxChunks is the most chunks that a region may have.
	MaxChunks = 1<<24 - 1
)

// A Task is the work of a region. No two calls run at once with the same worker, which is less
// than the team's threads.
type Task interface{ Run(worker, chunk int) }

// A Team is one user's claim on the workers. They exit when the last team is closed.
type Team struct{ threads int }

// shared is the state of the workers. Fields that different cores write lie on different cache lines.
var shared struct {
	lock    sync.Mutex // held for a whole region, and to start or stop workers
	teams   int
	workers []*sleeper // worker i+1; the caller is worker 0
	exited  sync.WaitGroup
	caller  sleeper
	failure atomic.Pointer[error]
	_       [64]byte

	region   atomic.Uint64 // count:48, threads:16, for idle workers to watch
	stopping atomic.Bool
	task     Task // may be read only while holding a chunk
	_        [64]byte

	undone atomic.Int64
	_      [64]byte

	queues [MaxThreads]queue
}

// NewTeam returns a team of 1 to MaxThreads threads, the caller's included.
func NewTeam(threads int) *Team {
	shared.lock.Lock()
	defer shared.lock.Unlock()
	if shared.teams++; shared.caller.wakeup == nil {
		shared.caller.wakeup = make(chan struct{}, 1)
	}
	for id := len(shared.workers) + 1; id < threads; id++ {
		self := &sleeper{wakeup: make(chan struct{}, 1)}
		shared.workers = append(shared.workers, self)
		shared.exited.Go(func() { serve(id, self) })
	}
	return &Team{threads}
}

// Close gives up the claim. It must be called once, and not during Run.
func (t *Team) Close() {
	shared.lock.Lock()
	defer shared.lock.Unlock()
	if shared.teams--; shared.teams > 0 {
		return
	}
	shared.stopping.Store(true)
	for _, w := range shared.workers {
		w.wake()
	}
	shared.exited.Wait()
	shared.workers = nil
	shared.stopping.Store(false)
}

// Threads returns the size of the team.
func (t *Team) Threads() int { return t.threads }

// FirstChunk returns the chunk that a worker starts with. It goes on through consecutive ones.
func (t *Team) FirstChunk(worker, chunks int) int { return worker * chunks / min(t.threads, chunks) }

// Run calls task for every chunk, and returns when all are done. A panic or a memory fault in one
// comes back as an error. Regions of different callers take turns.
func (t *Team) Run(task Task, chunks int) error {
	threads := min(t.threads, chunks)
	if threads <= 1 {
		return fault.Guard(func() error {
			for chunk := range chunks {
				task.Run(0, chunk)
			}
			return nil
		})
	}
	shared.lock.Lock()
	defer shared.lock.Unlock()
	shared.task = task
	shared.undone.Store(int64(chunks))
	for w := threads - 1; w >= 0; w-- {
		shared.queues[w].fill(t.FirstChunk(w, chunks), t.FirstChunk(w+1, chunks), threads)
	}
	shared.region.Store((shared.region.Load()>>16+1)<<16 | uint64(threads))
	for _, w := range shared.workers[:threads-1] {
		w.wake()
	}
	work(0, threads)
	shared.caller.await(func() bool { return shared.undone.Load() == 0 })
	if err := shared.failure.Load(); err != nil {
		shared.failure.Store(nil)
		return *err
	}
	return nil
}

func serve(id int, self *sleeper) {
	for seen := uint64(0); !shared.stopping.Load(); {
		self.await(func() bool {
			region := shared.region.Load()
			return region != seen && id < int(uint16(region)) || shared.stopping.Load()
		})
		seen = shared.region.Load()
		work(id, int(uint16(seen)))
	}
}

// work does the worker's own chunks, and then the others'.
func work(id, threads int) {
	taken := 0
	drain := func() error {
		for i := range threads {
			q := &shared.queues[(id+i)%threads]
			for chunk, ok := q.take(id, i == 0); ok; chunk, ok = q.take(id, i == 0) {
				taken++
				shared.task.Run(id, chunk)
			}
		}
		return nil
	}
	for err := fault.Guard(drain); err != nil; err = fault.Guard(drain) {
		shared.failure.CompareAndSwap(nil, new(err))
	}
	if taken > 0 && shared.undone.Add(-int64(taken)) == 0 {
		shared.caller.wake()
	}
}
