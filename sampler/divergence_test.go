package sampler

import (
	"math"
	"testing"
)

func TestDivergence(t *testing.T) {
	// Halves against a quarter and three quarters.
	got, err := Divergence([]float32{7, 7}, []float32{0, float32(math.Log(3))})
	if want := math.Log(4.0/3) / 2; err != nil || !(math.Abs(got-want) < 1e-6) {
		t.Errorf("got %v, %v; want %v", got, err, want)
	}
	for _, q := range [][]float32{{0}, {0, float32(math.NaN())}} {
		if _, err := Divergence([]float32{0, 0}, q); err == nil {
			t.Errorf("%v was accepted", q)
		}
	}
}
