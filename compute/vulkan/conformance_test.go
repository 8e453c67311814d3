//go:build cgo && (!darwin || vulkan)

package vulkan

import (
	"testing"

	"github.com/godwit/godwit/compute/computetest"
)

func TestConformance(t *testing.T) {
	b := newBackend(t)
	t.Log(b)
	computetest.RunGPU(t, b)
	if len(b.memory.chunks) != 1 || len(b.programs) != 0 {
		t.Errorf("%d programs and %d allocations are left; want only the staging memory", len(b.programs), len(b.memory.chunks))
	}
}
