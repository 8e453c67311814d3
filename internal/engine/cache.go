package engine

import (
	"context"
	"fmt"
	"math"
	"slices"

	"github.com/godwit/godwit/compute"
)

// A Sequence is tokens whose layer state is in the cache. The zero value is empty.
type Sequence struct {
	tokens    []int32
	pages     []int32
	snapshots []snapshot // of a recurrent state, by length; the last is the present one
	keepAt    []int      // the lengths at which a snapshot is worth keeping
	long      bool       // it is over the network's short context
}

// Len returns the number of tokens that the sequence has been through.
func (s *Sequence) Len() int { return len(s.tokens) }

// A cache holds every layer's state for all sequences: keys and values in pages, and recurrent states in slots.
// Both are shared between forks. A page is copied when one of them writes, and a slot is written only once.
type cache struct {
	shapes       []compute.KVShape
	pages, slots *store // there are no slots unless a layer is recurrent
}

// FirstCacheTokens is enough for most conversations. On the CPU, a buffer takes memory only where it is written.
const FirstCacheTokens = 4096

func newCache(backend compute.Backend, shapes []compute.KVShape, context int) (c *cache, err error) {
	c = &cache{shapes: shapes}
	var sizes []int
	for _, shape := range shapes {
		sizes = append(sizes, shape.PageBytes())
	}
	c.pages, err = newStore(backend, sizes, pagesFor(min(FirstCacheTokens, context)), math.MaxInt32/compute.PageTokens)
	return c, err
}

// bind returns each layer's cache in a graph, and adds the symbol for its capacity.
func (c *cache) bind(g *compute.Graph, name string) []compute.Cache {
	pages, caches := g.Symbol(name+" pages", c.pages.limit), make([]compute.Cache, len(c.shapes))
	for i, buffer := range c.pages.buffers {
		if buffer != nil {
			caches[i] = g.Cache(fmt.Sprintf("%s.%d", name, i), buffer, pages, c.shapes[i])
		}
	}
	return caches
}

func pagesFor(tokens int) int { return (tokens + compute.PageTokens - 1) / compute.PageTokens }

// touchedBytes returns the memory that has ever been written to.
func (c *cache) touchedBytes() int { return c.pages.touchedBytes() + c.slots.touchedBytes() }

// bytesFor returns about the most memory that a sequence of this length takes.
func (c *cache) bytesFor(tokens int) int {
	return pagesFor(tokens)*c.pages.placeBytes() + (mostKept+mostRecurrentGuesses+2)*c.slots.placeBytes()
}

// Fork returns a sequence that shares s's state so far.
func (c *cache) Fork(s *Sequence) *Sequence {
	fork := &Sequence{tokens: slices.Clone(s.tokens), pages: slices.Clone(s.pages[:pagesFor(s.Len())]), snapshots: slices.Clone(s.snapshots), long: s.long}
	for _, page := range fork.pages {
		c.pages.users[page]++
	}
	for _, kept := range fork.snapshots {
		c.slots.users[kept.slot]++
	}
	return fork
}

// Rewind forgets the tokens from a position on, and returns the position that it reached. With a recurrent layer, that is its last snapshot.
func (c *cache) Rewind(s *Sequence, position int) int {
	s.tokens = s.tokens[:c.reach(s, position)]
	for _, page := range slices.Backward(s.pages[pagesFor(s.Len()):]) {
		c.pages.drop(page)
	}
	s.pages = s.pages[:pagesFor(s.Len())]
	c.dropSnapshots(s, func(_ int, old snapshot) bool { return old.length > s.Len() })
	return s.Len()
}

// Release gives up the sequence's state and leaves it empty.
func (c *cache) Release(s *Sequence) { c.Rewind(s, 0) }

// reserve gives s pages of its own for this many more tokens.
func (c *cache) reserve(ctx context.Context, s *Sequence, tokens int) error {
	if last := s.Len() / compute.PageTokens; last < len(s.pages) && c.pages.users[s.pages[last]] > 1 {
		page, err := c.pages.take(ctx)
		if err != nil {
			return err
		}
		if err := c.pages.copy(page, s.pages[last]); err != nil {
			c.pages.drop(page)
			return err
		}
		c.pages.drop(s.pages[last])
		s.pages[last] = page
	}
	for len(s.pages) < pagesFor(s.Len()+tokens) {
		page, err := c.pages.take(ctx)
		if err != nil {
			return err
		}
		s.pages = append(s.pages, page)
	}
	return nil
}
