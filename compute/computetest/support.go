package computetest

import (
	"errors"
	"fmt"
	"slices"

	"github.com/godwit/godwit/compute"
	"github.com/godwit/godwit/quant"
)

// Support is how much of a case a backend runs.
type Support string

// The levels of support.
const (
	Native      Support = "yes"
	Composed    Support = "composed" // a fused op runs as simpler ones
	Unsupported Support = "no"
)

// Support asks a backend about the case, without running it.
func (c Case) Support(backend compute.Backend) Support {
	out := c.outline()
	if checkSupport(backend, out) != nil {
		return Unsupported
	}
	nodes, _, _ := compute.Schedule(func(*compute.Tensor) bool { return true }, out)
	if slices.ContainsFunc(nodes, func(n *compute.Tensor) bool { return !backend.Supports(n) }) {
		return Composed
	}
	return Native
}

func checkSupport(backend compute.Backend, out *compute.Tensor) error {
	if _, _, err := compute.Schedule(backend.Supports, out); err != nil {
		return fmt.Errorf("%w: %w", ErrUnsupported, err)
	}
	return nil
}

// A GPU may round a product's operands to F16, fuse multiply-adds, flush subnormals, and approximate
// exp, sin and division. It must still sum in F32.
const (
	gpuFloat   = 1e-7
	gpuProduct = 1e-5
)

// ForGPU returns the case with a tolerance that is fair to a GPU, and no looser than ggml's.
func (c Case) ForGPU() Case {
	for _, n := range compute.Ancestors(c.outline()) {
		switch {
		case n.Op == compute.OpMatMul || n.Op == compute.OpAttention:
			c.Tolerance = max(c.Tolerance, gpuProduct)
		case c.Tolerance != exact || n.Type != quant.F32 && n.Type != quant.I32:
			c.Tolerance = max(c.Tolerance, gpuFloat)
		}
	}
	return c
}

// outline builds the case's graph with no memory behind it.
func (c Case) outline() *compute.Tensor { return c.build(newBuilder(nil)) }

// noBuffer stands for a variable's memory in an outline.
type noBuffer struct{}

func (noBuffer) Read(int, []byte) error  { return errors.ErrUnsupported }
func (noBuffer) Write(int, []byte) error { return errors.ErrUnsupported }
func (noBuffer) Grow(int) error          { return errors.ErrUnsupported }
func (noBuffer) Free() error             { return nil }
