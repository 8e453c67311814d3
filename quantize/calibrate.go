package quantize

import (
	"context"
	"errors"
	"io"
)

// A Calibration says what text the model runs on.
type Calibration struct {
	// Text may be empty, and the model then writes its own.
	Text string
}

// A Divergence is the measured KL divergence of the output from the source, in nats per token.
type Divergence struct {
	KL     float64
	Tokens int
}

// calibrate writes the whole file, in place of j.plan.Write.
func (j *job) calibrate(context.Context, io.Writer) error {
	return errors.New("calibration is not implemented")
}
