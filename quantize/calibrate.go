package quantize

import (
	"cmp"
	"context"
	"fmt"
	"io"
	"path/filepath"
	"runtime"

	"github.com/godwit/godwit/internal/calibrate"
	"github.com/godwit/godwit/internal/pool"
)

// A Calibration runs a text model on some text, and rounds each matrix so that its errors cancel on
// such text. Until it ends, it needs room beside the output for a Q8_0 copy of the model.
type Calibration struct {
	// Text may be empty, and the model then writes its own. Otherwise it needs 1,024 tokens.
	Text string
	// Tokens is the most to calibrate on, from 1,024 to about a million; 0 is DefaultCalibrationTokens.
	// Time and memory grow with it.
	Tokens int
}

// DefaultCalibrationTokens is 48 sequences of 512.
const DefaultCalibrationTokens = 24576

const maxCalibrationTokens = 1 << 20

// A Divergence is the measured KL divergence of the output from the source, in nats per token,
// on a part of the text that was not calibrated on.
type Divergence struct {
	KL     float64
	Tokens int
}

func (c *Calibration) check() error {
	if c != nil && c.Tokens != 0 && (c.Tokens < calibrate.MinTokens || c.Tokens > maxCalibrationTokens) {
		return fmt.Errorf("can't calibrate on %d tokens; give %d to %d", c.Tokens, calibrate.MinTokens, maxCalibrationTokens)
	}
	return nil
}

// calibrate writes the whole file, in place of j.plan.Write.
func (j *job) calibrate(ctx context.Context, w io.Writer) error {
	result, err := calibrate.Write(ctx, w, j.plan, calibrate.Options{
		Text:       j.options.Calibrate.Text,
		Tokens:     cmp.Or(j.options.Calibrate.Tokens, DefaultCalibrationTokens),
		Threads:    cmp.Or(j.options.Threads, min(runtime.GOMAXPROCS(0), pool.MaxThreads)),
		ScratchDir: filepath.Dir(j.out),
		Progress:   j.progress,
	})
	j.report.Divergence = new(Divergence(result))
	return err
}
