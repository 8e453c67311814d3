package pool

import (
	"runtime"
	"sync/atomic"

	"github.com/godwit/godwit/internal/kernel"
)

// A sleeper is a goroutine that can wait for a condition.
type sleeper struct {
	parked atomic.Bool
	wakeup chan struct{}
}

// await spins for a few hundred microseconds and then parks. While it spins it offers its
// processor to other goroutines, which may be workers that hold a chunk.
func (s *sleeper) await(ready func() bool) {
	const yields, spinsPerYield = 16, 1024
	for range yields {
		for range spinsPerYield {
			if ready() {
				return
			}
			kernel.Pause()
		}
		runtime.Gosched()
	}
	for s.parked.Store(true); !ready(); s.parked.Store(true) {
		<-s.wakeup
	}
	s.parked.Store(false)
}

// wake is called after the condition became true. A token left over costs one more look at it.
func (s *sleeper) wake() {
	if s.parked.Load() && s.parked.Swap(false) {
		select {
		case s.wakeup <- struct{}{}:
		default:
		}
	}
}
