package cpu

import (
	"fmt"

	"github.com/godwit/godwit/internal/kernel"
)

// KernelSets names the kernel sets that this CPU runs, fastest first.
func KernelSets() (names []string) {
	for _, set := range kernel.Supported() {
		names = append(names, set.Name)
	}
	return names
}

// NewWithKernels is [New] with one of [KernelSets], whatever GODWIT_ISA allows.
func NewWithKernels(threads int, name string) (*Backend, error) {
	for _, set := range kernel.Supported() {
		if set.Name == name {
			b, err := New(threads)
			if err == nil {
				b.kernels = set
			}
			return b, err
		}
	}
	return nil, fmt.Errorf("this CPU has no kernel set %q (it has %v)", name, KernelSets())
}
