package cli

import (
	"strings"
	"testing"

	"github.com/godwit/godwit"
	"github.com/godwit/godwit/compute"
	"github.com/godwit/godwit/internal/device/devicetest"
	"github.com/godwit/godwit/internal/testenv"
)

// expect runs a command, and looks for text in all that it prints.
func (s session) expect(status int, text string, args ...string) {
	s.t.Helper()
	if got := s.call(args...); got.status != status || !strings.Contains(got.stdout+got.stderr, text) {
		s.t.Errorf("%v: got %+v, want %d and %q", args, got, status, text)
	}
}

func TestDeviceFlags(t *testing.T) {
	s, model := newSession(t), testenv.Testdata(t, "tiny-llama")
	driver := devicetest.GPU(t, 8<<30)
	s.expect(0, "vulkan:0  stand-in, discrete, 8192 MiB free\nauto      vulkan:0\n", "run", "--list-devices")
	s.expect(0, "[vulkan:0 (stand-in, discrete) for 1 of", "run", model, "a", "-n1", "--gpu-layers", "1")
	s.expect(1, "not available", "run", "hf:never/fetched", "a", "--device", "vulkan:1")
	s.expect(2, "--gpu-layers", "run", model, "a", "--device", "cpu", "--gpu-layers", "1")
	s.expect(2, "use --gpu-layers", "run", model, "a", "-ngl", "1")
	driver.Taken = 8 << 30
	s.expect(0, "out of memory]", "run", model, "a", "-n1")

	driver.List[0].Kind = compute.Software
	if list := callJSON[godwit.DeviceList](s, "run", "--list-devices"); list.Auto != "cpu" || !strings.Contains(list.Reason, "software") {
		t.Errorf("got %+v", list)
	}
	if got := s.call("run", model, "a", "-n1"); got.status != 0 || strings.Contains(got.stderr, "vulkan") {
		t.Errorf("a machine with no GPU gave %+v", got)
	}
}

func TestSpeedReportsTheDevicesWork(t *testing.T) {
	s, model := newSession(t), testenv.Testdata(t, "tiny-llama")
	devicetest.GPU(t, 8<<30)
	logits := callJSON[godwit.Info](s, "run", "--info", model).Vocabulary
	args := []string{"bench", "speed", model, "-p", "8", "-n", "4", "-r", "2"}
	got := callJSON[speeds](s, args...)
	for _, work := range []*deviceWork{got.PerPrompt, got.PerToken} {
		if work == nil || work.Submissions != 1 || work.Dispatches < 10 || work.Downloaded != float64(4*logits) || work.CPUOps != 0 {
			t.Errorf("got %+v", work)
		}
	}
	s.expect(0, "1 submissions", args...)
	if got := callJSON[speeds](s, append(args, "--device", "cpu")...); got.PerToken != nil {
		t.Errorf("the CPU gave %+v", got.PerToken)
	}
}

func TestBenchOps(t *testing.T) {
	s := newSession(t)
	driver := devicetest.GPU(t, 8<<30)
	expect := func(status int, text string, args ...string) {
		t.Helper()
		s.expect(status, text, append([]string{"bench", "ops"}, args...)...)
	}
	expect(0, "cpu:generic: 2 passed, 0 failed, 0 skipped\nvulkan:0 (stand-in, discrete): 2 passed", "--op", "rope", "--match", "head")
	expect(0, "GB/s", "--mode", "perf", "--op", "add", "--match", "batch 1", "--time", "0")
	expect(0, " 0 failed", "--device", "vulkan", testenv.Testdata(t, "tiny-llama"))
	expect(0, "im2col(", "--device", "vulkan", "-v", testenv.Testdata(t, "tiny-whisper"))
	expect(0, "% of memory", "--mode", "perf", "--device", "cpu", "--op", "relu", "--time", "0")
	expect(0, "cpu:generic: 2 passed, 0 failed", "--mode", "grad", "--op", "pool2d")
	s.expect(0, `"int8_gops":`, "bench", "limits", "--json", "--time", "0")
	s.expect(2, "can't be negative", "bench", "limits", "-t", "-1")
	expect(2, "known: abs, acc, adamw, add, ", "--op", "ad")
	expect(2, "no case", "--match", "nothing at all")
	expect(1, "not available", "--device", "vulkan:3")

	driver.Declines = compute.OpRotate
	expect(1, "0 passed, 0 failed, 2 skipped", "--device", "vulkan", "--op", "rope", "--match", "head")
	expect(0, `"result":"no"`, "--mode", "support", "--op", "rope", "--json")
	driver.GivesNaN.Store(true)
	expect(1, "FAIL vulkan:0 add/scalar", "--op", "add")
	expect(1, "FAIL vulkan:0 add/both broadcast", "--mode", "grad", "--op", "add")
	expect(1, "is NaN", "--device", "vulkan", testenv.Testdata(t, "tiny-llama"))
}
