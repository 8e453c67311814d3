//go:build cgo && (!darwin || vulkan)

package cli

import (
	"errors"
	"strings"
	"testing"

	"github.com/godwit/godwit"
	"github.com/godwit/godwit/internal/testenv"
)

func vulkanSession(t *testing.T) (session, godwit.DeviceList) {
	s := newSession(t)
	list := callJSON[godwit.DeviceList](s, "run", "--list-devices")
	if len(list.Devices) == 1 {
		testenv.Missing(t, errors.New(list.Reason))
	}
	return s, list
}

func TestVulkanAutoTakesNoSoftwareDriver(t *testing.T) {
	_, list := vulkanSession(t)
	for _, d := range list.Devices {
		if d.ID == list.Auto && (d.Kind == "software" || d.Kind == "cpu" && list.Reason == "") {
			t.Errorf("auto takes %+v because %q", d, list.Reason)
		}
	}
}

func TestVulkanSplitStaysCloseToTheCPU(t *testing.T) {
	s, _ := vulkanSession(t)
	text := writeTemp(t, strings.Repeat("The quick brown fox jumps over the lazy dog. ", 8))
	for _, name := range []string{"tiny-llama", "tiny-gpt2"} {
		model := testenv.Testdata(t, name)
		split := []string{model, "--type", "F16", "--device", "vulkan", "--gpu-layers", "1"}
		score := callJSON[godwit.Score](s, append([]string{"bench", "perplexity", "-f", text, "-c", "32", "--chunks", "1", "--base", model}, split...)...)
		if !(score.KLDivergence < 0.003) || score.Tokens == 0 {
			t.Errorf("%s: got %+v", name, score)
		}
		work := callJSON[speeds](s, append([]string{"bench", "speed", "-p", "0", "-n", "3", "-r", "1"}, split...)...).PerToken
		if work == nil || work.Submissions != 1 || work.CPUOps == 0 || work.Dispatches == 0 || work.Uploaded == 0 || work.Downloaded == 0 {
			t.Errorf("%s: a token takes %+v", name, work)
		}
	}
}

func TestVulkanSplitGivesTheCPUsWords(t *testing.T) {
	s, _ := vulkanSession(t)
	args := []string{"run", testenv.Testdata(t, "tiny-whisper"), testenv.Shared(t, "audio/jfk.wav"), "--type", "F32", "--beam-size", "1", "-l", "en"}
	want, got := s.call(append(args, "--device", "cpu")...), s.call(append(args, "--device", "vulkan", "--gpu-layers", "1")...)
	if got.status != 0 || got.stdout != want.stdout || got.stdout == "" || !strings.Contains(got.stderr, "for 1 of") {
		t.Errorf("got %+v, want %+v", got, want)
	}
}
