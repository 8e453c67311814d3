package limits

import (
	"context"
	"errors"
	"testing"
	"time"
)

func TestShareIsOfTheLimitThatBinds(t *testing.T) {
	l := Limits{Int8: 2000, Float: 500, Memory: 80}
	for _, c := range []struct {
		gb, gflops float64
		bits       int
		share      float64
		limit      string
	}{{40, 0, 32, 0.5, "memory"}, {8, 250, 32, 0.5, "f32"}, {8, 500, 16, 0.5, "int16"}, {8, 500, 8, 0.25, "int8"}, {60, 500, 8, 0.75, "memory"}} {
		if share, limit := l.Share(c.gb, c.gflops, c.bits); share != c.share || limit != c.limit {
			t.Errorf("%+v: got %g of %s", c, share, limit)
		}
	}
}

func TestMeasure(t *testing.T) {
	if l, err := Measure(t.Context(), 2, 0); err != nil || !(min(l.Int8, l.Float, l.Memory) > 0) || l.Threads != 2 {
		t.Errorf("got %v, %v", l, err)
	}
	if _, err := Measure(t.Context(), 9999, 0); err == nil {
		t.Error("9999 threads were accepted")
	}
	cancelled, cancel := context.WithCancel(t.Context())
	cancel()
	if _, err := Measure(cancelled, 1, time.Hour); !errors.Is(err, context.Canceled) {
		t.Errorf("a cancelled measurement gave %v", err)
	}
}
