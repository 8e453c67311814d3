package split

import (
	"slices"

	"github.com/godwit/godwit/compute"
)

// keepsWhole reports whether a node is scheduled as it is. A fused op that the device lacks gives way
// to its composed form, which saves two crossings. Attention doesn't: its composed form takes memory
// for every token's whole context.
func (b *Backend) keepsWhole(node *compute.Tensor) bool {
	if b.sides[Device].Supports(node) {
		return true
	}
	return b.sides[Host].Supports(node) && (node.CacheOperand() != nil || node.Composed() == nil)
}

// assign gives each node its side.
func (b *Backend) assign(nodes []*compute.Tensor) []Side {
	caches := b.assignCaches(nodes)
	updaters, home := b.assignUpdates(nodes)
	wanted := make([]Side, len(nodes))
	current := Either // the nodes before the first with a side of its own get that one
	for i, node := range nodes {
		if wanted[i] = b.placeOf(node); current == Either {
			current = wanted[i]
		}
	}
	if current == Either {
		current = Device
	}
	sides := make([]Side, len(nodes))
	for i, node := range nodes {
		if wanted[i] != Either {
			current = wanted[i]
		}
		switch cache := node.CacheOperand(); {
		case cache != nil:
			sides[i] = caches[cache.Buffer]
		case updaters[node]:
			sides[i] = home
		case b.sides[current].Supports(node):
			sides[i] = current
		default:
			sides[i] = 1 - current
		}
	}
	return sides
}

// placeOf returns the side of a node's largest variable that has one, its cache aside.
func (b *Backend) placeOf(node *compute.Tensor) Side {
	side, largest := Either, 0
	for _, in := range node.Inputs {
		if v := in.Storage; v.Op == compute.OpVariable && v != node.CacheOperand() && v.Bytes() > largest && b.place(v) != Either {
			side, largest = b.place(v), v.Bytes()
		}
	}
	return side
}

// assignCaches puts each cache on one side with all of its ops, since a page's order is a backend's own.
func (b *Backend) assignCaches(nodes []*compute.Tensor) map[compute.Buffer]Side {
	sides := map[compute.Buffer]Side{}
	for _, node := range nodes {
		cache := node.CacheOperand()
		if cache == nil {
			continue
		}
		if own, ok := cache.Buffer.(*buffer); ok && own.homeSide() != Either {
			sides[own] = own.homeSide()
		} else if b.place(cache) == Host || !b.sides[Device].Supports(node) {
			sides[cache.Buffer] = Host
		}
	}
	return sides // the zero value is Device
}

// assignUpdates finds the nodes that use a variable, other than a cache, that programs write. Such a
// variable has one copy, so they all get one side: the device, unless something needs the host.
func (b *Backend) assignUpdates(nodes []*compute.Tensor) (users map[*compute.Tensor]bool, side Side) {
	written := map[compute.Buffer]bool{}
	for _, node := range nodes {
		if node.InPlace() && node.CacheOperand() == nil {
			for _, v := range node.Changed() {
				written[v.Buffer] = true
			}
		}
	}
	homeOf := func(t *compute.Tensor) Side {
		if own, ok := t.Storage.Buffer.(*buffer); ok && t.Storage.Op == compute.OpVariable {
			return own.homeSide()
		}
		return Either
	}
	users, side = map[*compute.Tensor]bool{}, Device
	for _, node := range nodes {
		users[node] = node.CacheOperand() == nil &&
			slices.ContainsFunc(node.Inputs, func(in *compute.Tensor) bool { return written[in.Storage.Buffer] || homeOf(in) != Either })
		atHost := func(in *compute.Tensor) bool {
			return homeOf(in) == Host || homeOf(in) == Either && written[in.Storage.Buffer] && b.place(in.Storage) == Host
		}
		if users[node] && (!b.sides[Device].Supports(node) || slices.ContainsFunc(node.Inputs, atHost)) {
			side = Host
		}
	}
	return users, side
}
