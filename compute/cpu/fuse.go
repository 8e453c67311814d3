package cpu

import (
	"slices"

	"github.com/godwit/godwit/compute"
)

// A chain is a matmul and the elementwise nodes that follow it alone. They are applied to each tile
// while it is in the cache, and give the same bits as they would apart.
type chain struct {
	matmul *compute.Tensor
	links  []link
}

// A link applies node to the chain so far and to other, or to the result of a sibling chain.
type link struct {
	node    *compute.Tensor
	other   *compute.Tensor
	sibling *chain
}

func (c *chain) result() *compute.Tensor {
	if len(c.links) == 0 {
		return c.matmul
	}
	return c.links[len(c.links)-1].node
}

// A fuser finds the nodes that one matmul step can take in.
type fuser struct {
	nodes     []*compute.Tensor
	users     map[*compute.Tensor][]*compute.Tensor // by storage; nil stands for the program's caller
	lastWrite map[*compute.Tensor]int               // by storage: 1 + the index of the node
	fused     map[*compute.Tensor]bool
}

func newFuser(nodes, outputs []*compute.Tensor) *fuser {
	f := &fuser{nodes, map[*compute.Tensor][]*compute.Tensor{}, map[*compute.Tensor]int{}, map[*compute.Tensor]bool{}}
	for i, node := range nodes {
		for _, written := range node.Changed() {
			f.lastWrite[written] = i + 1
		}
		for _, in := range node.Inputs {
			f.users[in.Storage] = append(f.users[in.Storage], node)
		}
	}
	for _, out := range outputs {
		f.users[out] = append(f.users[out], nil)
	}
	return f
}

// fuse returns the chains that run at the matmul nodes[at]: its own, and those of later matmuls of the
// same input, which is then encoded once.
func (f *fuser) fuse(at int) []*chain {
	first := f.nodes[at]
	chains := []*chain{{matmul: first}}
	if len(first.Shape) > 2 {
		return chains
	}
	ready := func(t *compute.Tensor) bool { return f.lastWrite[t.Storage] <= at }
	x := first.Inputs[0]
	for _, n := range f.users[x.Storage] {
		if n != nil && n != first && n.Op == compute.OpMatMul && !f.fused[n] && len(n.Shape) == 2 &&
			n.Inputs[0] == x && n.Precise == first.Precise && ready(x) && ready(n.Inputs[1]) {
			chains = append(chains, &chain{matmul: n})
			f.fused[n] = true
		}
	}
	f.fused[first] = true
	for _, c := range chains {
		for node, other := f.follower(c); node != nil && ready(other); node, other = f.follower(c) {
			f.link(c, link{node: node, other: other})
		}
	}
	return f.pair(chains)
}

// pair joins chains whose results meet in one node, as the halves of a gated MLP do.
func (f *fuser) pair(chains []*chain) []*chain {
	for _, c := range chains {
		node, other := f.follower(c)
		for _, sibling := range chains {
			if node != nil && !f.fused[node] && sibling.result() == other && len(f.users[other]) == 1 &&
				slices.Equal(other.Shape, node.Shape) && !c.hasSibling() && !sibling.hasSibling() {
				f.link(c, link{node: node, sibling: sibling})
			}
		}
	}
	joined := slices.Clone(chains)
	for _, c := range chains {
		if c.hasSibling() {
			joined = slices.DeleteFunc(joined, func(d *chain) bool { return d == c.links[len(c.links)-1].sibling })
		}
	}
	return joined
}

func (c *chain) hasSibling() bool { return len(c.links) > 0 && c.links[len(c.links)-1].sibling != nil }

func (f *fuser) link(c *chain, l link) {
	c.links = append(c.links, l)
	f.fused[l.node] = true
}

// follower returns the one user of the chain's result, if it is elementwise and takes that result
// first or in either order, and its other operand. A node of one operand has the matmul's input as a stand-in.
func (f *fuser) follower(c *chain) (node, other *compute.Tensor) {
	result := c.result()
	if len(f.users[result]) != 1 || f.users[result][0] == nil {
		return nil, nil
	}
	node = f.users[result][0]
	if _, elementwise := mapOps[node.Op]; !elementwise || !slices.Equal(node.Shape, result.Shape) {
		return nil, nil
	}
	switch commutes := node.Op == compute.OpAdd || node.Op == compute.OpMul; {
	case len(node.Inputs) == 1 && node.Inputs[0] == result:
		return node, c.matmul.Inputs[0]
	case node.Inputs[0] == result:
		other = node.Inputs[1]
	case commutes && node.Inputs[1] == result:
		other = node.Inputs[0]
	default:
		return nil, nil
	}
	if last := len(other.Shape) - 1; last < 0 || other.Shape[last] != result.Shape[1] || other.Strides[last] != 1 {
		return nil, nil
	}
	return node, other
}
