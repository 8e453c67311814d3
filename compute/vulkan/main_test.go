//go:build cgo && (!darwin || vulkan)

package vulkan

import (
	"errors"
	"fmt"
	"log"
	"math"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/godwit/godwit/compute"
	"github.com/godwit/godwit/internal/testenv"
	"github.com/godwit/godwit/quant"
)

// validationLog is where the Khronos layer writes.
var validationLog string

// TestMain turns on the validation layer, with its checks of synchronization. The loader passes over a
// layer that is not installed; TestValidationSeesAHazardAndALeak then says so.
func TestMain(m *testing.M) {
	dir, err := os.MkdirTemp("", "godwit-vulkan")
	if err != nil {
		log.Fatal(err)
	}
	validationLog = filepath.Join(dir, "validation.log")
	settings := filepath.Join(dir, "vk_layer_settings.txt")
	var text strings.Builder
	for _, setting := range []string{
		"debug_action = VK_DBG_LAYER_ACTION_LOG_MSG", "report_flags = error,warn", "log_filename = " + validationLog,
		"enables = VK_VALIDATION_FEATURE_ENABLE_SYNCHRONIZATION_VALIDATION_EXT", "enable_message_limit = false",
		"message_id_filter = 0x7f1922d7", // new layers call "enables" deprecated, and old ones know nothing else
	} {
		fmt.Fprintln(&text, "khronos_validation."+setting)
	}
	if err := errors.Join(
		os.WriteFile(settings, []byte(text.String()), 0o600),
		os.Setenv("VK_LAYER_SETTINGS_PATH", settings),
		os.Setenv("VK_INSTANCE_LAYERS", "VK_LAYER_KHRONOS_validation"),
		os.Setenv("GODWIT_CACHE", dir),
		os.Setenv("MESA_SHADER_CACHE_DIR", dir), // Mesa's cache mixes up the code of different subgroup sizes
	); err != nil {
		log.Fatal(err)
	}
	m.Run()
	_ = os.RemoveAll(dir)
}

var logRead int

// complaints returns what the validation layer has said since the last call.
func complaints() string {
	text, _ := os.ReadFile(validationLog)
	fresh := text[logRead:]
	logRead = len(text)
	return string(fresh)
}

func testDevice(t testing.TB) *device {
	devices, err := usableDevices()
	if err != nil {
		testenv.Missing(t, err)
	}
	d := *devices[0]
	return &d
}

// openChecked opens a device. The test fails if the validation layer says anything, which it
// does of every object that is left when the device is closed.
func openChecked(t testing.TB, d *device) *Backend {
	b, err := open(d)
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() {
		if err := b.Close(); err != nil {
			t.Error(err)
		}
		if text := complaints(); text != "" {
			t.Errorf("validation: %.3000s", text)
		}
	})
	return b
}

func newBackend(t testing.TB) *Backend { return openChecked(t, testDevice(t)) }

func must[T any](value T, err error) T {
	if err != nil {
		panic(err)
	}
	return value
}

func noError(t testing.TB, errs ...error) {
	t.Helper()
	if err := errors.Join(errs...); err != nil {
		t.Fatal(err)
	}
}

func wantError(t testing.TB, err error, part string) {
	t.Helper()
	if err == nil || !strings.Contains(err.Error(), part) {
		t.Errorf("got the error %v, want one with %q", err, part)
	}
}

// result runs a tensor's program once, and returns its first values.
func result(t testing.TB, b compute.Backend, out *compute.Tensor, count int, sizes ...int) []float32 {
	t.Helper()
	p, values := must(b.Compile(out)), make([]float32, count)
	noError(t, p.Run(t.Context(), sizes...), p.Read(out, 0, compute.Bytes(values)), p.Close())
	return values
}

// wantClose checks the normalized squared error. NaN fails.
func wantClose(t testing.TB, got, want []float32, tolerance float64) {
	t.Helper()
	var wrong, total float64
	for i, w := range want {
		wrong, total = wrong+math.Pow(float64(got[i]-w), 2), total+math.Pow(float64(w), 2)
	}
	if !(wrong/total <= tolerance) {
		t.Errorf("the normalized squared error of %d values is %.3g, over %g", len(want), wrong/total, tolerance)
	}
}

func floats(b compute.Backend, g *compute.Graph, values []float32, shape ...compute.Dim) *compute.Tensor {
	return g.Variable("x", must(b.Import(compute.Bytes(values))), quant.F32, shape...)
}

func ints(b compute.Backend, g *compute.Graph, values ...int32) *compute.Tensor {
	return g.Variable("i", must(b.Import(compute.Bytes(slices.Clone(values)))), quant.I32, compute.Dim(len(values)))
}
