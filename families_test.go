package godwit_test

import (
	"context"
	"reflect"
	"strings"
	"testing"
	"time"

	"github.com/godwit/godwit"
	"github.com/godwit/godwit/internal/testenv"
)

// A recurrent state can be taken up only where a snapshot was kept, and Phi-3's long sequences share nothing with short ones.
func TestEveryFamilyReusesPrefixesAndKeepsItsBits(t *testing.T) {
	system, options := strings.Repeat("The bird sleeps. ", 5), []godwit.GenerateOption{godwit.MaxTokens(12), godwit.Seed(1), godwit.LogProbs(2), godwit.IgnoreEnd()}
	for _, name := range testenv.TinyTextModels {
		t.Run(name, func(t *testing.T) {
			shared := openTiny(t, name)
			for i, c := range []struct {
				rest   string
				reuses bool
			}{{strings.Repeat("1", 20), false}, {strings.Repeat("2", 20), false}, {strings.Repeat("3", 20), true}, {strings.Repeat("3", 19) + "45", true}, {strings.Repeat("4", 70), false}} {
				got, want := generate(t, shared, system+c.rest, options...), generate(t, openTiny(t, name), system+c.rest, options...)
				if !reflect.DeepEqual(got.LogProbs, want.LogProbs) || c.reuses && got.Reused < len(got.Prompt)-len(c.rest) {
					t.Errorf("call %d reused %d of %d tokens, and gave %v; want %v", i, got.Reused, len(got.Prompt), got.LogProbs, want.LogProbs)
				}
			}
		})
	}
}

// A pass that its caller abandons is run again by another, from the state before it.
func TestACancelledNeighbourLeavesARecurrentStateWhole(t *testing.T) {
	model, options := openTiny(t, "tiny-qwen35"), []godwit.GenerateOption{godwit.MaxTokens(300), godwit.Seed(1), godwit.IgnoreEnd()}
	want := generate(t, model, "Once", options...)
	ctx, stop := context.WithCancel(t.Context())
	defer stop()
	go func() {
		for ctx.Err() == nil {
			brief, cancel := context.WithTimeout(ctx, 300*time.Microsecond)
			_, _ = godwit.Collect(model.Generate(brief, strings.Repeat("x", 200)))
			cancel()
		}
	}()
	if got := generate(t, model, "Once", options...); got.Text != want.Text {
		t.Errorf("got %q, want %q", got.Text, want.Text)
	}
}
