package kernel

import (
	"math"
	"math/rand/v2"
	"os"
	"testing"
)

func eachSet(t *testing.T, test func(t *testing.T, s *Set, rng *rand.Rand)) {
	for _, s := range Supported() {
		t.Run(s.Name, func(t *testing.T) { test(t, s, rand.New(rand.NewPCG(1, 2))) })
	}
}

func randomFloats(t testing.TB, rng *rand.Rand, n int, spread float64) []float32 {
	x := guarded[float32](t, n)
	for i := range x {
		x[i] = float32(rng.NormFloat64() * spread)
	}
	return x
}

func checkSameBits(t *testing.T, what string, got, want []float32) {
	t.Helper()
	for i := range want {
		if got[i] != want[i] { // NaN fails too
			t.Fatalf("%s: value %d is %g, and the twin's is %g", what, i, got[i], want[i])
		}
	}
}

func checkClose(t *testing.T, what string, got float32, want, tolerance float64) {
	t.Helper()
	if !(math.Abs(float64(got)-want) <= tolerance) {
		t.Fatalf("%s: got %g, want %g within %g", what, got, want, tolerance)
	}
}

// A run under an emulator must not pass by testing plain Go alone.
func TestWantedSetIsSupported(t *testing.T) {
	want := os.Getenv("GODWIT_TEST_WANT_ISA")
	if want == "" {
		t.Skip("GODWIT_TEST_WANT_ISA is not set")
	}
	if got := Supported()[0].Name; got != want {
		t.Fatalf("the fastest set is %s, want %s", got, want)
	}
}

func TestSelect(t *testing.T) {
	t.Setenv("GODWIT_ISA", "Generic")
	if s, err := Select(); s != Generic || err != nil {
		t.Errorf("got %s, %v", s.Name, err)
	}
	t.Setenv("GODWIT_ISA", "avx2")
	if s, _ := Select(); s.Name != "avx2" && s != Generic {
		t.Errorf("a cap of avx2 gave %s", s.Name)
	}
	t.Setenv("GODWIT_ISA", "sse9")
	if _, err := Select(); err == nil {
		t.Error("an unknown name was accepted")
	}
}
