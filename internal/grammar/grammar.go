package grammar

import (
	"cmp"
	"errors"
	"fmt"
)

// The limits on a description, far above what people write.
const (
	maxSourceBytes = 1 << 20
	maxNodes       = 1 << 20
	maxNesting     = 128
)

type nodeKind uint8

const (
	returnNode nodeKind = iota
	deadNode
	byteNode // from low to high, and on to next
	forkNode // to both next and other
	callNode // to other, and from there back to next
)

type node struct {
	kind        nodeKind
	low, high   byte
	next, other int32
}

// The first two nodes of every grammar.
const (
	ruleEnd int32 = iota
	deadEnd
)

// A Grammar is safe for concurrent use. Every path from its start can reach its end.
type Grammar struct {
	nodes []node
	start int32
}

type builder struct {
	nodes   []node
	entries map[*rule]int32
	pending []*rule
	work    int
}

func (b *builder) isFull() bool {
	b.work++
	return b.work > 4*maxNodes || len(b.nodes) > maxNodes
}

func (b *builder) add(n node) int32 {
	b.nodes = append(b.nodes, n)
	return int32(len(b.nodes) - 1)
}

func (b *builder) fork(first, second int32) int32 {
	if second == deadEnd {
		return first
	}
	return b.add(node{kind: forkNode, next: first, other: second})
}

func (b *builder) entryOf(r *rule) int32 {
	if b.entries[r] == 0 {
		b.entries[r], b.pending = b.add(node{kind: forkNode, other: deadEnd}), append(b.pending, r)
	}
	return b.entries[r]
}

// Compile refuses an expression that has no text, is too large, or has a rule that can start with itself.
func Compile(e Expression) (*Grammar, error) {
	b := &builder{nodes: []node{{kind: returnNode}, {kind: deadNode}}, entries: map[*rule]int32{}}
	start := e(b, ruleEnd)
	for i := 0; i < len(b.pending) && !b.isFull(); i++ {
		r := b.pending[i]
		first := r.body(b, ruleEnd)
		b.nodes[b.entries[r]].next = first
	}
	if b.isFull() {
		return nil, fmt.Errorf("it takes over %d states; lower its counts", maxNodes)
	}
	g := &Grammar{b.nodes, start}
	for i, finishes := range g.finishing(true) {
		if !finishes {
			g.nodes[i].kind = deadNode
		}
	}
	if g.nodes[start].kind == deadNode {
		return nil, errors.New("no text can match it")
	}
	if r := b.leftRecursive(g); r != nil {
		return nil, fmt.Errorf("%s can start with itself (left recursion)", cmp.Or(r.name, "a rule"))
	}
	return g, nil
}

// finishing returns which nodes can reach the end of their rule, with bytes or without any.
func (g *Grammar) finishing(withBytes bool) []bool {
	users := make([][]int32, len(g.nodes))
	for i, n := range g.nodes {
		if n.kind > byteNode || n.kind == byteNode && withBytes {
			users[n.next] = append(users[n.next], int32(i))
		}
		if n.kind > byteNode {
			users[n.other] = append(users[n.other], int32(i))
		}
	}
	finishes := make([]bool, len(g.nodes))
	finishes[ruleEnd] = true
	for found := []int32{ruleEnd}; len(found) > 0; found = found[1:] {
		for _, user := range users[found[0]] {
			if n := g.nodes[user]; !finishes[user] && (n.kind != callNode || finishes[n.next] && finishes[n.other]) {
				finishes[user], found = true, append(found, user)
			}
		}
	}
	return finishes
}

// leftRecursive returns a rule from which calls go on for ever without a byte, or nil.
func (b *builder) leftRecursive(g *Grammar) *rule {
	empty, seen := g.finishing(false), make([]bool, len(g.nodes))
	callers, calls := map[int32][]int32{}, map[int32]int{}
	var settled []int32
	for _, r := range b.pending {
		entry := b.entries[r]
		for pending := []int32{entry}; len(pending) > 0; pending = pending[1:] {
			n := g.nodes[pending[0]]
			switch {
			case seen[pending[0]]:
			case n.kind == forkNode:
				pending = append(pending, n.next, n.other)
			case n.kind == callNode:
				if callers[n.other], calls[entry] = append(callers[n.other], entry), calls[entry]+1; empty[n.other] {
					pending = append(pending, n.next)
				}
			}
			seen[pending[0]] = true
		}
		if calls[entry] == 0 {
			settled = append(settled, entry)
		}
	}
	for ; len(settled) > 0; settled = settled[1:] {
		for _, caller := range callers[settled[0]] {
			if calls[caller]--; calls[caller] == 0 {
				settled = append(settled, caller)
			}
		}
	}
	var found *rule
	for _, r := range b.pending { // the last found is the nearest to the cycle
		if calls[b.entries[r]] > 0 && (found == nil || r.name != "") {
			found = r
		}
	}
	return found
}
