package tokenizer

// A merger joins neighbouring symbols, best pair first and leftmost among equals, in
// O(n log n). It is the core of both schemes, and keeps its buffers from word to word.
type merger struct {
	symbols []symbol
	queue   []uint64 // a min-heap of rank<<32 | index; an entry is stale once the symbol's rank differs
	word    string   // the text that symbol offsets refer to
	scratch []byte
}

type symbol struct {
	id         int32
	start, end int32 // bytes of the word
	prev, next int32 // indexes, -1 at the ends
	pair             // with the next symbol
}

// A pair is the token that two symbols would become. The lowest rank merges first; 0 never does.
type pair struct {
	rank   uint32
	merged int32
}

type pairFinder interface {
	findPair(word string, left, right *symbol) pair
}

func (m *merger) reset(word string) {
	m.symbols, m.word = m.symbols[:0], word
}

func (m *merger) add(id int32, start, end int) {
	i := int32(len(m.symbols))
	m.symbols = append(m.symbols, symbol{id: id, start: int32(start), end: int32(end), prev: i - 1, next: i + 1})
}

// merge leaves in m.symbols those that no pair joins any further.
func (m *merger) merge(finder pairFinder) {
	symbols := m.symbols
	if len(symbols) < 2 {
		return
	}
	symbols[len(symbols)-1].next = -1
	for i := range len(symbols) - 1 {
		m.offer(finder, int32(i))
	}
	for len(m.queue) > 0 {
		entry := m.pop()
		i := int32(uint32(entry))
		left := &symbols[i]
		if left.rank != uint32(entry>>32) {
			continue
		}
		right := &symbols[left.next]
		left.id, left.end, left.next = left.merged, right.end, right.next
		left.rank, right.rank = 0, 0
		if left.next >= 0 {
			symbols[left.next].prev = i
			m.offer(finder, i)
		}
		if left.prev >= 0 {
			m.offer(finder, left.prev)
		}
	}
	kept := 0
	for i := int32(0); i >= 0; i = symbols[i].next {
		symbols[kept] = symbols[i]
		kept++
	}
	m.symbols = symbols[:kept]
}

// offer queues symbol i with its successor, if they make a token.
// The heap is written out because container/heap allocates for each entry.
func (m *merger) offer(finder pairFinder, i int32) {
	left := &m.symbols[i]
	if left.pair = finder.findPair(m.word, left, &m.symbols[left.next]); left.rank == 0 {
		return
	}
	entry := uint64(left.rank)<<32 | uint64(i)
	m.queue = append(m.queue, entry)
	at := len(m.queue) - 1
	for ; at > 0 && m.queue[(at-1)/2] > entry; at = (at - 1) / 2 {
		m.queue[at] = m.queue[(at-1)/2]
	}
	m.queue[at] = entry
}

func (m *merger) pop() uint64 {
	size := len(m.queue) - 1
	best, last := m.queue[0], m.queue[size]
	at := 0
	for child := 1; child < size; child = 2*at + 1 {
		if m.queue[child+1] < m.queue[child] {
			child++
		}
		if m.queue[child] >= last {
			break
		}
		m.queue[at], at = m.queue[child], child
	}
	m.queue[at] = last
	m.queue = m.queue[:size]
	return best
}
