package testenv

import (
	"os"
	"runtime"
	"sync"
	"testing"

	"github.com/godwit/godwit/internal/hub/hubtest"
)

// recorder notes how a test would have ended.
type recorder struct {
	testing.TB
	outcome string
}

func (r *recorder) Skipf(string, ...any)  { r.end("skip") }
func (r *recorder) Fatalf(string, ...any) { r.end("fail") }

func (r *recorder) end(outcome string) {
	r.outcome = outcome
	runtime.Goexit()
}

func TestAbsentDataFailsOnlyInCI(t *testing.T) {
	hubtest.New(t, nil)
	for ci, want := range map[string]string{"": "skip", "true": "fail"} {
		t.Setenv("CI", ci)
		for _, find := range []func(testing.TB, string) string{Shared, Checkpoint} {
			r := &recorder{TB: t}
			var test sync.WaitGroup
			test.Go(func() { find(r, "absent/absent") })
			if test.Wait(); r.outcome != want {
				t.Errorf("with CI=%q, the outcome is %q; want %s", ci, r.outcome, want)
			}
		}
	}
}

func TestTestdataIgnoresTheWorkingDirectory(t *testing.T) {
	t.Chdir(t.TempDir())
	if _, err := os.Stat(Testdata(t, "tiny-llama/config.json")); err != nil {
		t.Error(err)
	}
}
