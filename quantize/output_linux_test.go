package quantize_test

import (
	"errors"
	"os"
	"syscall"
	"testing"

	"github.com/godwit/godwit/internal/testenv"
	"github.com/godwit/godwit/quantize"
)

// A limit on this process's file size stands in for a full disk.
func TestFullDiskLeavesTheOldOutput(t *testing.T) {
	if !testenv.InOwnProcess(t) { // the limit would cut off go test's own log
		return
	}
	var usual syscall.Rlimit
	must(t, syscall.Getrlimit(syscall.RLIMIT_FSIZE, &usual))
	for _, c := range []struct {
		model, out  string
		calibration *quantize.Calibration
	}{
		{smallModel.write(t), "out.gguf", nil},
		{smallModel.write(t), "out.gguf.zst", nil},
		{testenv.Testdata(t, "tiny-llama"), "calibrated.gguf", &quantize.Calibration{Tokens: 1024}},
	} {
		out, checkUntouched := oldOutput(t, c.out)
		must(t, syscall.Setrlimit(syscall.RLIMIT_FSIZE, &syscall.Rlimit{Cur: 30_000, Max: usual.Max}))
		_, err := quantize.File(t.Context(), c.model, out, "Q8_0", quantize.Options{Force: true, Calibrate: c.calibration})
		must(t, syscall.Setrlimit(syscall.RLIMIT_FSIZE, &usual))
		if !errors.Is(err, syscall.EFBIG) {
			t.Errorf("%s: got %v", c.out, err)
		}
		checkUntouched()
	}
}

func TestInputShrinks(t *testing.T) {
	model := smallModel.write(t)
	shrink := func(quantize.Progress) { must(t, os.Truncate(model, 0)) }
	_ = wantRefusal(t, model, "Q4_0", quantize.Options{Threads: 1, Progress: shrink}, "shrank")
}
