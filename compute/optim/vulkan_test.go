//go:build cgo && (!darwin || vulkan)

package optim_test

import (
	"testing"

	"github.com/godwit/godwit/compute/vulkan"
	"github.com/godwit/godwit/internal/testenv"
)

func TestHundredStepsMatchPyTorchOnVulkan(t *testing.T) {
	t.Setenv("GODWIT_CACHE", t.TempDir())
	backend, err := vulkan.New(0)
	if err != nil {
		testenv.Missing(t, err)
	}
	defer backend.Close()
	matchPyTorch(t, backend)
}
