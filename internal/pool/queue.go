package pool

import "sync/atomic"

// A queue is one worker's run of chunks. It takes them from the front, so that it streams through
// memory, and idle workers take them from the back. The team's size is in the same word as the
// bounds, so that a worker who is late from one region can't join another that has no room for it.
type queue struct {
	word atomic.Uint64 // threads:16, end:24, front:24
	_    [56]byte
}

func (q *queue) fill(front, end, threads int) {
	q.word.Store(uint64(threads)<<48 | uint64(end)<<24 | uint64(front))
}

func (q *queue) take(worker int, fromFront bool) (chunk int, ok bool) {
	for {
		word := q.word.Load()
		front, end := int(word&MaxChunks), int(word>>24&MaxChunks)
		switch {
		case front == end || worker >= int(word>>48):
			return 0, false
		case fromFront && q.word.CompareAndSwap(word, word+1):
			return front, true
		case !fromFront && q.word.CompareAndSwap(word, word-1<<24):
			return end - 1, true
		}
	}
}
