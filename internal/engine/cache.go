package engine

import (
	"cmp"
	"context"
	"fmt"
	"math"
	"slices"

	"github.com/godwit/godwit/compute"
)

// A Sequence is tokens whose layer state is in the cache. The zero value is empty.
type Sequence struct {
	tokens []int32
	pages  []int32
}

// Len returns the number of tokens that the sequence has been through.
func (s *Sequence) Len() int { return len(s.tokens) }

// A cache holds every layer's state for all sequences. A page has the same number in every layer.
// Pages are shared between forks, and copied when one of them writes.
type cache struct {
	layers   []cacheLayer
	capacity int     // pages that the buffers hold
	limit    int     // on the capacity
	users    []int32 // by page, of those ever used
	free     []int32

	// reclaim may release sequences, so that their pages are used again before new memory is.
	// It reports whether it did.
	reclaim func() bool
}

type cacheLayer struct {
	buffer    compute.Buffer
	shape     compute.KVShape
	pageBytes int
}

// FirstCacheTokens is enough for most conversations. On the CPU, a buffer takes memory only where it is written.
const FirstCacheTokens = 4096

func newCache(backend compute.Backend, shapes []compute.KVShape, context int) (*cache, error) {
	c := &cache{capacity: pagesFor(min(FirstCacheTokens, context)), limit: math.MaxInt32 / compute.PageTokens}
	for _, shape := range shapes {
		buffer, err := backend.Allocate(c.capacity * shape.PageBytes())
		if err != nil {
			return nil, err
		}
		c.layers = append(c.layers, cacheLayer{buffer, shape, shape.PageBytes()})
		c.limit = min(c.limit, math.MaxInt>>4/shape.PageBytes())
	}
	return c, nil
}

// bind returns each layer's cache in a graph, and adds the symbol for its capacity.
func (c *cache) bind(g *compute.Graph, name string) (caches []compute.Cache) {
	pages := g.Symbol(name+" pages", c.limit)
	for i, layer := range c.layers {
		caches = append(caches, g.Cache(fmt.Sprintf("%s.%d", name, i), layer.buffer, pages, layer.shape))
	}
	return caches
}

func pagesFor(tokens int) int { return (tokens + compute.PageTokens - 1) / compute.PageTokens }

// touchedBytes returns the memory that pages have ever been written to.
func (c *cache) touchedBytes() (bytes int) {
	for _, layer := range c.layers {
		bytes += len(c.users) * layer.pageBytes
	}
	return bytes
}

// Fork returns a sequence that shares s's state so far.
func (c *cache) Fork(s *Sequence) *Sequence {
	fork := &Sequence{slices.Clone(s.tokens), slices.Clone(s.pages[:pagesFor(s.Len())])}
	for _, page := range fork.pages {
		c.users[page]++
	}
	return fork
}

// Rewind forgets the tokens from a position on, and returns the position that it reached.
func (c *cache) Rewind(s *Sequence, position int) int {
	s.tokens = s.tokens[:min(position, s.Len())]
	for _, page := range slices.Backward(s.pages[pagesFor(s.Len()):]) {
		c.drop(page)
	}
	s.pages = s.pages[:pagesFor(s.Len())]
	return s.Len()
}

// Release gives up the sequence's pages and leaves it empty.
func (c *cache) Release(s *Sequence) { c.Rewind(s, 0) }

func (c *cache) drop(page int32) {
	if c.users[page]--; c.users[page] == 0 {
		c.free = append(c.free, page)
	}
}

// reserve gives s pages of its own for this many more tokens.
func (c *cache) reserve(ctx context.Context, s *Sequence, tokens int) error {
	if last := s.Len() / compute.PageTokens; last < len(s.pages) && c.users[s.pages[last]] > 1 {
		page, err := c.take(ctx)
		if err != nil {
			return err
		}
		if err := c.copyPage(page, s.pages[last]); err != nil {
			c.drop(page)
			return err
		}
		c.drop(s.pages[last])
		s.pages[last] = page
	}
	for len(s.pages) < pagesFor(s.Len()+tokens) {
		page, err := c.take(ctx)
		if err != nil {
			return err
		}
		s.pages = append(s.pages, page)
	}
	return nil
}

func (c *cache) take(ctx context.Context) (int32, error) {
	for len(c.free) == 0 && c.reclaim != nil && c.reclaim() {
	}
	if len(c.free) == 0 {
		if err := c.grow(ctx, len(c.users)+1); err != nil {
			return 0, fmt.Errorf("growing the KV cache: %w", err)
		}
		c.free, c.users = append(c.free, int32(len(c.users))), append(c.users, 0)
	}
	page := c.free[len(c.free)-1]
	c.free, c.users[page] = c.free[:len(c.free)-1], 1
	return page, nil
}

func (c *cache) grow(ctx context.Context, pages int) error {
	if pages <= c.capacity {
		return nil
	}
	if pages > c.limit {
		return fmt.Errorf("it is at its limit of %d tokens", c.limit*compute.PageTokens)
	}
	capacity := min(2*c.capacity, c.limit)
	for _, layer := range c.layers {
		if err := cmp.Or(layer.buffer.Grow(capacity*layer.pageBytes), ctx.Err()); err != nil {
			return err
		}
	}
	c.capacity = capacity
	return nil
}

func (c *cache) copyPage(dst, src int32) error {
	for _, layer := range c.layers {
		if err := compute.Move(layer.buffer, int(dst)*layer.pageBytes, int(src)*layer.pageBytes, layer.pageBytes); err != nil {
			return err
		}
	}
	return nil
}
