package main

import (
	"fmt"
	"slices"
)

// allocate numbers the program's registers by linear scan. It never spills: a kernel that
// needs more registers than the machine has is a kernel to redesign.
//
// A result may share the register of an operand that dies with it, so an emitter reads all
// operands before it writes the result.
func (p *program) allocate() {
	first, last := p.lifetimes()
	busy := map[bool][]*register{
		true:  make([]*register, p.vectorRegisters-p.reservedVectors),
		false: make([]*register, len(p.scalarRegisters)),
	}
	for i, in := range p.code {
		r := in.dst
		if r == nil || first[r] != i {
			continue
		}
		file := busy[r.vector]
		r.number = slices.IndexFunc(file, func(owner *register) bool { return owner == nil || last[owner] <= i })
		if r.number < 0 {
			panic(fmt.Sprintf("%s: out of registers (vector: %t) at instruction %d", p.name, r.vector, i))
		}
		file[r.number] = r
	}
}

// lifetimes returns the first and last instruction that needs each register.
func (p *program) lifetimes() (first, last map[*register]int) {
	first, last = map[*register]int{}, map[*register]int{}
	labels := map[int]int{}
	for i, in := range p.code {
		for _, r := range in.registers() {
			if _, seen := first[r]; !seen {
				first[r] = i
			}
			last[r] = i
		}
		top, backward := labels[in.label]
		switch {
		case in.op == opLabel:
			labels[in.label] = i
		case backward: // what enters a loop must survive all of it
			for r := range first {
				if first[r] < top && last[r] > top {
					last[r] = i
				}
			}
		}
	}
	return first, last
}
