// Package compute describes tensor computations as graphs, for a [Backend] to compile once and run
// many times.
//
// Shapes are in NumPy order, and binary ops broadcast by NumPy's rule. A dimension may be a symbol,
// whose size is given at each run. Building an op always returns a tensor: the first mistake is
// kept, and comes back from Compile with the op and its shapes.
//
// [Gradients] adds the ops of a backward pass to a graph, and package optim those that update its parameters.
package compute

import (
	"fmt"
	"strings"
)

// A Graph is a computation being built. The zero value is empty. It is not safe for concurrent use.
type Graph struct {
	symbols []symbol
	tensors int
	err     error
}

type symbol struct {
	name    string
	largest int
}

// A Dim is the size of an axis: a count, or a symbol made by [Graph.Symbol].
type Dim int

// A Shape lists dimensions, slowest first.
type Shape []Dim

// MaxRank is the most dimensions that a tensor has.
const MaxRank = 5

// firstSymbol is far from -1, so that a size that went negative is not taken for a symbol.
const firstSymbol = -1 << 30

// Symbol returns a dimension whose size, from 0 to largest, is given at each run. Memory is laid
// out for the largest size; only what a run uses is computed.
func (g *Graph) Symbol(name string, largest int) Dim {
	if largest < 1 {
		g.fail(fmt.Errorf("symbol %s: its largest size is %d", name, largest))
	}
	g.symbols = append(g.symbols, symbol{name, largest})
	return Dim(firstSymbol + len(g.symbols) - 1)
}

// IsSymbol reports whether the size is given at each run.
func (d Dim) IsSymbol() bool { return d < 0 }

// Size returns the dimension's size in a run with these sizes for the symbols.
func (d Dim) Size(sizes []int) int {
	if d.IsSymbol() {
		return sizes[d-firstSymbol]
	}
	return int(d)
}

// Largest returns the dimension's largest size, or -1 if it is not one of this graph's.
func (g *Graph) Largest(d Dim) int {
	if !d.IsSymbol() {
		return int(d)
	}
	if i := int(d - firstSymbol); i >= 0 && i < len(g.symbols) {
		return g.symbols[i].largest
	}
	return -1
}

// CheckSizes checks a run's sizes: one for each symbol, in the order that they were made.
func (g *Graph) CheckSizes(sizes []int) error {
	if len(sizes) != len(g.symbols) {
		return fmt.Errorf("the graph has %d symbols, and the run gives %d sizes", len(g.symbols), len(sizes))
	}
	for i, s := range g.symbols {
		if sizes[i] < 0 || sizes[i] > s.largest {
			return fmt.Errorf("%s is %d, outside 0 to %d", s.name, sizes[i], s.largest)
		}
	}
	return nil
}

// Err returns the first mistake made in building the graph.
func (g *Graph) Err() error { return g.err }

func (g *Graph) fail(err error) {
	if g.err == nil {
		g.err = err
	}
}

func (g *Graph) format(shape Shape) string {
	dims := make([]string, len(shape))
	for i, d := range shape {
		dims[i] = fmt.Sprint(int(d))
		if d.IsSymbol() && g.Largest(d) > 0 {
			dims[i] = g.symbols[d-firstSymbol].name
		}
	}
	return "[" + strings.Join(dims, ", ") + "]"
}
