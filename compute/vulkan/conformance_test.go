//go:build cgo && (!darwin || vulkan)

package vulkan

import (
	"crypto/sha256"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	vk "github.com/vulkan-go/vulkan"

	"github.com/godwit/godwit/compute"
	"github.com/godwit/godwit/compute/computetest"
	"github.com/godwit/godwit/internal/testenv"
)

func TestConformance(t *testing.T) {
	b := newBackend(t)
	t.Log(b)
	for _, c := range append(computetest.Cases(), computetest.GradientCases()...) {
		if support := c.Support(b); support == computetest.Unsupported { // it would be skipped
			t.Errorf("%s is %s", c.Name, support)
		}
	}
	computetest.RunGPU(t, b)
	if len(b.memory.chunks) != 1 || len(b.programs) != 0 {
		t.Errorf("%d programs and %d allocations are left; want only the staging memory", len(b.programs), len(b.memory.chunks))
	}
	t.Run("matrix units", func(t *testing.T) {
		if b.hasMatrices() != b.compiled(cooperativeMatmul) || b.hasMatrices() != b.compiled(cooperativeAttention) {
			t.Error("the matrix units were not used")
		}
	})
}

func (b *Backend) compiled(shader string) bool {
	_, ok := b.pipelines.modules[shader]
	return ok
}

func TestAnOffByOneWriteFailsConformance(t *testing.T) {
	cases := computetest.Cases()
	c := cases[slices.IndexFunc(cases, func(c computetest.Case) bool { return c.Name == "scale/long rows" })]
	err := c.ForGPU().Check(t.Context(), offByOne{newBackend(t)})
	wantError(t, err, "stray write at byte 180020 ")
}

// offByOne makes the first shader run one value past the end of each row.
type offByOne struct{ *Backend }

func (b offByOne) Compile(outputs ...*compute.Tensor) (compute.Program, error) {
	compiled, err := b.Backend.Compile(outputs...)
	if err == nil {
		first := &compiled.(*program).steps[0]
		emit, shape := first.emit, outputs[0].Shape
		first.emit = func(pl *planner) {
			shape[1]++
			emit(pl)
			shape[1]--
		}
	}
	return compiled, err
}

// Silence from the validation layer counts only if it is there.
func TestValidationSeesAHazardAndALeak(t *testing.T) {
	b := newBackend(t)
	r := must(b.zeros(1 << 20))
	vk.CmdFillBuffer(b.queue.transfers, r.chunk.buffer, 0, 4, 1) // with no barrier after the zeros
	hazard := complaints()
	must(create("a fence", vk.CreateFence, b.queue.handle, &vk.FenceCreateInfo{SType: vk.StructureTypeFenceCreateInfo}))
	noError(t, b.Close())
	switch leak := complaints(); {
	case hazard == "" && leak == "":
		testenv.Missing(t, fmt.Errorf("the layer %s is not installed", os.Getenv("VK_INSTANCE_LAYERS")))
	case !strings.Contains(hazard, "WRITE-AFTER-WRITE") || !strings.Contains(leak, "not been destroyed"):
		t.Errorf("got %q and %q", hazard, leak)
	}
}

// Mesa's software driver reads its subgroup size from the environment, once.
func TestOtherSubgroupSizes(t *testing.T) {
	d := testDevice(t)
	if !strings.HasPrefix(d.name, "llvmpipe") {
		t.Skipf("%s has one subgroup size", d.name)
	}
	for _, size := range []int{4, 16} {
		t.Run(fmt.Sprint(size), func(t *testing.T) {
			if size == 16 && d.hasMatrices() {
				t.Skip("Mesa 26 crashes at this width as it compiles: in its lowering of matrices, and in lp_build_pack")
			}
			child := exec.CommandContext(t.Context(), os.Args[0], "-test.v", "-test.run", "TestFusedLayers/(GPT-2|Llama$)")
			child.Env = append(os.Environ(), fmt.Sprint("LP_NATIVE_VECTOR_WIDTH=", 32*size))
			if out, err := child.CombinedOutput(); err != nil || !strings.Contains(string(out), fmt.Sprintf("subgroups of %d\n", size)) {
				t.Errorf("%v\n%s", err, out)
			}
		})
	}
}

func TestShadersAreCompiledFromTheseSources(t *testing.T) {
	sum := sha256.New()
	for _, name := range append(must(filepath.Glob("shaders/*.comp")), must(filepath.Glob("shaders/*.glsl"))...) {
		sum.Write(must(os.ReadFile(name)))
	}
	if fmt.Sprintf("%x\n", sum.Sum(nil)) != string(must(os.ReadFile("shaders/sources.sha256"))) {
		t.Error("the shaders have changed: run go generate ./compute/vulkan")
	}
}
