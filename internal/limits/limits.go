// Package limits measures what no op on this CPU can pass: its peaks of arithmetic, and its memory's bandwidth.
package limits

import (
	"context"
	"errors"
	"fmt"
	"runtime"
	"sync/atomic"
	"time"

	"github.com/godwit/godwit/internal/kernel"
	"github.com/godwit/godwit/internal/pool"
)

// Limits are in billions a second. A multiplication and its addition are two operations.
type Limits struct {
	Kernels string  `json:"kernels"`
	Threads int     `json:"threads"`
	Int8    float64 `json:"int8_gops"`
	Float   float64 `json:"f32_gflops"`
	Memory  float64 `json:"memory_gb_per_second"` // read
}

func (l Limits) String() string {
	return fmt.Sprintf("%s, %d threads: int8 %.0f Gop/s, f32 %.0f GFLOP/s, memory %.1f GB/s", l.Kernels, l.Threads, l.Int8, l.Float, l.Memory)
}

// Share returns how near an op comes to the limit that binds it, and the name of that. Its numbers have this many bits.
func (l Limits) Share(gbPerSecond, gflops float64, bits int) (share float64, limit string) {
	peak, name := l.Float, "f32"
	switch {
	case bits == 8:
		peak, name = l.Int8, "int8"
	case bits == 16 && l.Kernels != "neon": // where they are no faster than floats
		peak, name = max(l.Float, l.Int8/2), "int16"
	}
	if gflops/peak > gbPerSecond/l.Memory {
		return gflops / peak, name
	}
	return gbPerSecond / l.Memory, "memory"
}

// Memory is read in pieces, of which there are more than most caches hold.
const pieceFloats, pieces = 256 << 10, 512

// Measure takes about the given time, with the selected kernels on this many threads. Zero means GOMAXPROCS.
// Each limit is the best of several rounds, since other work can only lower it.
func Measure(ctx context.Context, threads int, duration time.Duration) (Limits, error) {
	if threads == 0 {
		threads = min(runtime.GOMAXPROCS(0), pool.MaxThreads)
	}
	set, err := kernel.Select()
	if threads < 0 || threads > pool.MaxThreads {
		err = fmt.Errorf("threads is %d, outside 1 to %d", threads, pool.MaxThreads)
	}
	if err != nil {
		return Limits{}, err
	}
	team, l := pool.NewTeam(threads), Limits{Kernels: set.Name, Threads: threads}
	defer team.Close()
	best := func(limit *float64, chunks int, work func(chunk int) int) error {
		r, start := &round{work: work}, time.Now()
		err := team.Run(r, chunks)
		*limit = max(*limit, float64(r.done.Load())/float64(max(1, time.Since(start))))
		return err
	}

	memory := make([]float32, pieces*pieceFloats)
	piece := func(i int) []float32 { return memory[i*pieceFloats:][:pieceFloats] }
	err = team.Run(&round{work: func(i int) int { // a page that was never written is not in memory
		set.Affine(piece(i), piece(i), 1, 1)
		return 0
	}}, pieces)
	for start := time.Now(); err == nil && (l.Memory == 0 || time.Since(start) < duration); {
		const calls = 512 // some milliseconds
		err = errors.Join(ctx.Err(),
			best(&l.Int8, calls*threads, func(int) int { return 2 * set.PeakBytes() }),
			best(&l.Float, calls*threads, func(int) int { return 2 * set.PeakFloats() }),
			best(&l.Memory, pieces, func(i int) int { return 4 * int(set.Stream(piece(i))) })) // the values are all 1
	}
	return l, err
}

// A round counts the work of its chunks.
type round struct {
	work func(chunk int) int
	done atomic.Int64
}

func (r *round) Run(_, chunk int) { r.done.Add(int64(r.work(chunk))) }
