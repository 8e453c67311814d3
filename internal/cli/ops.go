package cli

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/spf13/pflag"

	"github.com/godwit/godwit/compute"
	"github.com/godwit/godwit/compute/computetest"
	"github.com/godwit/godwit/internal/limits"
)

var opsCommand = command{
	name: "bench ops", arguments: "[MODEL]",
	summary: "Check or time every op and gradient on each backend; with a MODEL, compare its graph with the CPU's, node by node",
	examples: []string{
		"godwit bench ops",
		"godwit bench ops --device vulkan --op mul_mat --match Q4_K --mode perf",
		"godwit bench ops --mode grad",
		"godwit bench ops --mode support",
		"godwit bench ops model.gguf --device vulkan",
	},
	prepare: prepareOps,
}

type opsBench struct {
	*console
	model         *modelFlags
	ops           []string
	mode, match   string
	atLeast       time.Duration
	tokens        int
	json, verbose bool
	limits        limits.Limits // of the CPU, for perf
}

func prepareOps(c *console, flags *pflag.FlagSet) action {
	b := &opsBench{console: c, model: addSourceFlags(c, flags)}
	flags.StringVar(&b.mode, "mode", "test", "test, grad, perf or support")
	flags.StringVar(&b.model.device, "device", "", "auto, cpu, vulkan or vulkan:N (default: every kernel set and device; for perf, auto)")
	flags.StringSliceVar(&b.ops, "op", nil, "only these ops, by `NAME`, with commas between")
	flags.StringVar(&b.match, "match", "", "only the cases or nodes whose names hold this `TEXT`")
	flags.IntVarP(&b.model.threads, "threads", "t", 0, "threads (default: the CPUs that the process may use)")
	flags.DurationVar(&b.atLeast, "time", time.Second, "how long perf repeats each case")
	flags.IntVarP(&b.tokens, "n-prompt", "p", 17, "tokens in a MODEL's first pass; its second has one")
	flags.BoolVarP(&b.verbose, "verbose", "v", false, "print the passes too")
	flags.BoolVar(&b.json, "json", false, "print one JSON object for each result")
	return b.run
}

func (b *opsBench) run(ctx context.Context, args []string) error {
	hasModel := len(args) > 0 || b.model.name != ""
	switch {
	case !slices.Contains([]string{"test", "grad", "perf", "support"}, b.mode):
		return usagef("unknown mode %q (known: test, grad, perf, support)", b.mode)
	case hasModel && b.mode != "test":
		return usagef("a MODEL goes with --mode test")
	case b.model.threads < 0 || b.atLeast < 0 || b.tokens < 1:
		return usagef("--threads and --time can't be negative, and -p is at least 1")
	case hasModel:
		return b.compareModel(ctx, args)
	}
	cases, err := b.cases()
	if err != nil {
		return err
	}
	if b.mode == "support" {
		return b.printSupport(cases)
	}
	return b.tallyEach(func(t *tally, backend compute.Backend) error {
		if b.mode == "perf" && !t.target.isGPU {
			if b.limits, err = limits.Measure(ctx, b.model.threads, b.atLeast); err != nil {
				return err
			}
			b.notef("[%s]\n", b.limits)
		}
		for _, c := range cases {
			result := b.runCase(ctx, c, t.target, backend)
			if err := cmp.Or(ctx.Err(), t.add(result)); err != nil {
				return err
			}
		}
		return nil
	})
}

func (b *opsBench) wants(op, name string) bool {
	isOp := func(wanted string) bool { return strings.EqualFold(wanted, op) }
	return (b.ops == nil || slices.ContainsFunc(b.ops, isOp)) && strings.Contains(strings.ToLower(name), strings.ToLower(b.match))
}

func (b *opsBench) cases() (wanted []computetest.Case, err error) {
	all, known := computetest.Cases(), []string(nil)
	switch b.mode {
	case "grad":
		all = computetest.GradientCases()
	case "perf":
		all = computetest.PerfCases()
	}
	for _, c := range all {
		if known = append(known, c.Op()); b.wants(c.Op(), c.Name) {
			wanted = append(wanted, c)
		}
	}
	slices.Sort(known)
	for _, op := range b.ops {
		if !slices.Contains(known, strings.ToLower(op)) {
			return nil, usagef("unknown op %q (known: %s)", op, strings.Join(slices.Compact(known), ", "))
		}
	}
	if len(wanted) == 0 {
		return nil, usagef("no case has %q in its name; --mode support lists them", b.match)
	}
	return wanted, nil
}

func (b *opsBench) runCase(ctx context.Context, c computetest.Case, target opsTarget, backend compute.Backend) opResult {
	if b.mode == "perf" {
		speed, err := c.Time(ctx, backend, b.atLeast)
		result := newOpResult(c.Name, err)
		if nanoseconds := float64(speed.Time); err == nil {
			result.Microseconds, result.GBPS, result.GFLOPS = nanoseconds/1000, float64(speed.Bytes)/nanoseconds, float64(speed.Flops)/nanoseconds
			if !target.isGPU {
				result.Share, result.Limit = b.limits.Share(result.GBPS, result.GFLOPS, speed.Bits)
			}
		}
		return result
	}
	if target.isGPU {
		c = c.ForGPU()
	}
	return newOpResult(c.Name, c.Check(ctx, backend))
}

func (b *opsBench) printSupport(cases []computetest.Case) error {
	rows := []string{"case"}
	for _, c := range cases {
		rows = append(rows, c.Name)
	}
	err := b.eachTarget(func(target opsTarget, backend compute.Backend) (err error) {
		rows[0] += "\t" + target.name
		for i, c := range cases {
			support := string(c.Support(backend))
			if rows[i+1] += "\t" + support; b.json && err == nil {
				err = printJSON(b.console, opResult{Device: target.name, Case: c.Name, Result: support})
			}
		}
		return err
	})
	if err != nil || b.json {
		return err
	}
	return b.printTable(rows)
}

// An opResult is one case or node on one backend.
type opResult struct {
	Device       string  `json:"device"`
	Case         string  `json:"case"`
	Result       string  `json:"result"`
	Error        string  `json:"error,omitempty"`
	Difference   float64 `json:"normalized_squared_error,omitempty"`
	Microseconds float64 `json:"microseconds,omitempty"`
	GBPS         float64 `json:"gb_per_second,omitempty"`
	GFLOPS       float64 `json:"gflops,omitempty"`
	Share        float64 `json:"share_of_limit,omitempty"`
	Limit        string  `json:"limit,omitempty"`
}

// timing returns the columns of a result of perf.
func (r opResult) timing() string {
	text := fmt.Sprintf("%10.1f µs %8.1f GB/s %17s", r.Microseconds, r.GBPS, "")
	if r.GFLOPS > 0 {
		text = fmt.Sprintf("%s %8.1f GFLOP/s", strings.TrimRight(text, " "), r.GFLOPS)
	}
	if r.Limit != "" {
		text += fmt.Sprintf(" %4.0f%% of %s", 100*r.Share, r.Limit)
	}
	return strings.TrimRight(text, " ")
}

const (
	passed  = "pass"
	failed  = "FAIL"
	skipped = "skip"
)

func newOpResult(name string, err error) opResult {
	switch {
	case err == nil:
		return opResult{Case: name, Result: passed}
	case errors.Is(err, computetest.ErrUnsupported):
		return opResult{Case: name, Result: skipped, Error: err.Error()}
	}
	return opResult{Case: name, Result: failed, Error: err.Error()}
}

// A tally prints and counts the results on one backend.
type tally struct {
	*opsBench
	target opsTarget
	counts map[string]int
}

func (t *tally) add(r opResult) error {
	t.counts[r.Result]++
	switch r.Device = t.target.name; {
	case t.json:
		return printJSON(t.console, r)
	case r.Error != "":
		return t.printf("%s %s %s: %s\n", r.Result, r.Device, r.Case, strings.ReplaceAll(r.Error, "\n", "; "))
	case r.GBPS > 0:
		return t.printf("%s %-44s %s\n", r.Device, r.Case, r.timing())
	case t.verbose && r.Difference > 0:
		return t.printf("%s %s %s: %.2g\n", r.Result, r.Device, r.Case, r.Difference)
	case t.verbose:
		return t.printf("%s %s %s\n", r.Result, r.Device, r.Case)
	}
	return nil
}

// tallyEach runs the checks on each backend. It fails if one fails, or if a backend passes none.
func (b *opsBench) tallyEach(check func(*tally, compute.Backend) error) error {
	var failures []error
	err := b.eachTarget(func(target opsTarget, backend compute.Backend) error {
		t := &tally{b, target, map[string]int{}}
		if err := check(t, backend); err != nil {
			return err
		}
		summary := fmt.Sprintf("%s: %d passed, %d failed, %d skipped", target.description, t.counts[passed], t.counts[failed], t.counts[skipped])
		if t.counts[failed] > 0 || t.counts[passed] == 0 {
			failures = append(failures, errors.New(summary))
		}
		if b.json || b.mode == "perf" {
			return nil
		}
		return b.printf("%s\n", summary)
	})
	return errors.Join(append(failures, err)...)
}
