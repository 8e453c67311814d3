//go:build cgo && (!darwin || vulkan)

package computetest

import (
	"testing"

	"github.com/godwit/godwit/compute/vulkan"
	"github.com/godwit/godwit/internal/testenv"
)

func newVulkan(t *testing.T) *vulkan.Backend {
	t.Setenv("GODWIT_CACHE", t.TempDir())
	backend, err := vulkan.New(0)
	if err != nil {
		testenv.Missing(t, err)
	}
	t.Cleanup(func() { _ = backend.Close() })
	return backend
}

func TestAnOffByOneWriteFailsOnVulkan(t *testing.T) { plantOffByOne(t, newVulkan(t)) }

func TestOpsAndGradientsMatchPyTorchOnVulkan(t *testing.T) {
	matchPyTorch(t, newVulkan(t), Case.ForGPU)
}
