package cli

import (
	"context"
	"time"

	"github.com/spf13/pflag"

	"github.com/godwit/godwit/internal/limits"
)

var limitsCommand = command{
	name:     "bench limits",
	summary:  "Measure this CPU's int8 and f32 peaks, and its memory's bandwidth",
	examples: []string{"godwit bench limits", "godwit bench limits -t 1 --json"},
	prepare:  prepareLimits,
}

func prepareLimits(c *console, flags *pflag.FlagSet) action {
	threads := flags.IntP("threads", "t", 0, "threads (default: the CPUs that the process may use)")
	duration := flags.Duration("time", 2*time.Second, "how long to measure")
	asJSON := flags.Bool("json", false, "print one JSON object")
	return func(ctx context.Context, args []string) error {
		switch {
		case len(args) > 0:
			return usagef("bench limits takes no arguments, and got %q", args[0])
		case *threads < 0 || *duration < 0:
			return usagef("--threads and --time can't be negative")
		}
		measured, err := limits.Measure(ctx, *threads, *duration)
		switch {
		case err != nil:
			return err
		case *asJSON:
			return printJSON(c, measured)
		}
		return c.printf("%s\n", measured)
	}
}
