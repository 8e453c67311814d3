package compute

import (
	"errors"
	"fmt"
	"slices"
)

// Schedule returns the nodes that a backend must run for the outputs, in the order that they were
// built. Variables and views are left out. A fused op that is not supported gives way to its
// composed form. It also returns, for each output, a packed tensor that holds it.
func Schedule(supports func(*Tensor) bool, outputs ...*Tensor) (nodes, packed []*Tensor, err error) {
	if len(outputs) == 0 || slices.Contains(outputs, nil) {
		return nil, nil, errors.New("there is no output to compile")
	}
	g := outputs[0].Graph
	for _, out := range outputs {
		if out.Graph != g {
			return nil, nil, errors.New("the outputs are from different graphs")
		}
		if out.Storage != out && !out.InPlace() || out.Op == OpVariable {
			out = out.Copy()
		}
		packed = append(packed, out)
	}
	s := scheduler{supports: supports, seen: map[*Tensor]bool{}}
	if err := s.add(packed); err != nil {
		return nil, nil, err
	}
	return s.nodes, packed, nil
}

type scheduler struct {
	supports func(*Tensor) bool
	seen     map[*Tensor]bool
	nodes    []*Tensor
}

func (s *scheduler) add(outputs []*Tensor) error {
	if err := outputs[0].Graph.err; err != nil {
		return err
	}
	for _, n := range s.unseenAncestors(outputs) {
		switch {
		case n.Op == OpVariable || n.Op == OpView:
		case s.supports(n):
			s.nodes = append(s.nodes, n)
		case n.compose == nil:
			return fmt.Errorf("the backend doesn't support %s", n.Describe())
		default:
			standIn := *n // fills n's storage, where later nodes look
			standIn.Op, standIn.Inputs, standIn.compose = OpCopy, []*Tensor{n.compose()}, nil
			if err := s.add(standIn.Inputs); err != nil {
				return err
			}
			s.nodes = append(s.nodes, &standIn)
		}
	}
	return nil
}

// Ancestors returns the tensors and all that they are made from, in the order that they were built.
func Ancestors(tensors ...*Tensor) []*Tensor {
	return (&scheduler{seen: map[*Tensor]bool{}}).unseenAncestors(tensors)
}

func (s *scheduler) unseenAncestors(outputs []*Tensor) (found []*Tensor) {
	for pending := slices.Clone(outputs); len(pending) > 0; {
		n := pending[len(pending)-1]
		pending = pending[:len(pending)-1]
		if !s.seen[n] {
			s.seen[n] = true
			found, pending = append(found, n), append(pending, n.Inputs...)
		}
	}
	slices.SortFunc(found, func(a, b *Tensor) int { return a.order - b.order })
	return found
}
