package sandbox

import (
	"context"
	"errors"
	"runtime"
	"strings"
	"testing"
	"time"
)

// What templates render to is tested in package chat, against Transformers.

func render(ctx context.Context, source string) error {
	template, err := Compile(source)
	if err == nil {
		_, err = template.Render(ctx, Input{})
	}
	return err
}

func TestHostileTemplatesHitALimit(t *testing.T) {
	const (
		big  = "{% set big = 'a\n' * 500000 %}"
		many = "{% set many = range(50000)|list %}"
	)
	repeated := func(start, next string) string {
		return "{% set ns = namespace(v=" + start + ") %}{% for i in range(999) %}{% set ns.v = " + next + " %}{% endfor %}"
	}
	for _, source := range []string{
		"{% macro f() %}{{ f() }}{% endmacro %}{{ f() }}",
		"{% macro f(x=f()) %}{% endmacro %}{{ f() }}",
		"{% macro f() %}{{ 'abc'[f():] }}{% endmacro %}{{ f() }}",
		"{{ range(999999999999) }}",
		"{{ range(0, 1, 0) }}",
		"{{ 'a' * 999999999999 }}",
		"{{ 999999999999 * [] }}",
		repeated("'a'", "ns.v + ns.v"),
		repeated("'a'", "ns.v ~ ns.v"),
		repeated("'a'", "'{0}{0}'.format(ns.v)"),
		repeated("'\"'", "ns.v|tojson"),
		repeated("1", "[ns.v, ns.v]"),
		repeated("1", "dict(a=ns.v, b=ns.v)"),
		repeated("1", "[ns.v]"),
		big + "{% for i in range(99999) %}{{ big }}{% endfor %}",
		big + "{{ big }}{{ big }}{{ big }}{{ big }}{{ big }}",
		big + "{{ big.replace('a', big) }}",
		big + "{{ big|replace('', big) }}",
		big + "{{ big|indent(99999) }}",
		big + "{{ big|list }}",
		big + "{{ ('{0}' * 9999).format(big) }}",
		big + many + "{{ many|join(big) }}",
		big + many + "{{ many|tojson(separators=(big, big)) }}",
		many + "{{ many|select('in', many) }}",
		many + "{{ many|map('indent', 999999, true) }}",
		"{{ [[1]]|tojson(indent=999999999999) }}",
		"{{ " + strings.Repeat("(", 500) + " }}",
		"{{ 1" + strings.Repeat(" + 1", 5000) + " }}",
		strings.Repeat("{% if true %}", 500),
		strings.Repeat("a", maxSourceBytes+1),
	} {
		var before, after runtime.MemStats
		runtime.ReadMemStats(&before)
		err := render(t.Context(), source)
		runtime.ReadMemStats(&after)
		if !errors.Is(err, ErrLimit) || strings.Contains(err.Error(), "ran for") {
			t.Errorf("%.200q: got %v, want a limit of size or depth", source, err)
		}
		if allocated := after.TotalAlloc - before.TotalAlloc; allocated > 512<<20 {
			t.Errorf("%.200q allocated %d bytes", source, allocated)
		}
	}
}

func TestWaysAroundTheLimitsAreRefused(t *testing.T) {
	for source, want := range map[string]string{
		"{% include 'sandbox.go' %}":                               "include",
		"{% import 'sandbox.go' as x %}":                           "import",
		"{% extends 'sandbox.go' %}":                               "extends",
		"{% set ns = namespace() %}{% set ns.me = ns %}{{ ns }}":   "namespace inside",
		"{% set ns = namespace() %}{% set ns.me = [ns] %}{{ ns }}": "namespace inside",
		"{% set d = {} %}{% set d.me = d %}":                       "not a namespace",
		"{% set l = [] %}{{ l.append(l) }}":                        "append",
		"{% set l = [] %}{% set f = l.append %}{{ f(l) }}":         "can't be called",
		"{% set l = [] %}{% set f = l.append %}{{ l|f }}":          "filter f",
		"{{ __filter_indent('a', 9, true) }}":                      "reserved",
		"{% macro godwit_step() %}{% endmacro %}":                  "reserved",
		"{{ range('a') }}":                                         "arguments",
	} {
		if err := render(t.Context(), source); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("%q: got %v, want %q", source, err, want)
		}
	}
}

var endless = []string{
	"{% set r = range(99999) %}{% for a in r %}{% for b in r %}{% for c in r %}{% endfor %}{% endfor %}{% endfor %}",
	"{% macro f(n) %}{% if n and (f(n - 1) or f(n - 1)) %}{% endif %}{% endmacro %}{{ f(60) }}",
}

func TestEndlessTemplatesStopWithTheContext(t *testing.T) {
	for _, source := range endless {
		ctx, cancel := context.WithTimeout(t.Context(), 20*time.Millisecond)
		if err := render(ctx, source); !errors.Is(err, context.DeadlineExceeded) {
			t.Errorf("%q: got %v", source, err)
		}
		cancel()
	}
}

func TestEndlessTemplatesStopByThemselves(t *testing.T) {
	template, err := Compile(endless[0])
	if err != nil {
		t.Fatal(err)
	}
	template.maxTime = 20 * time.Millisecond
	if _, err := template.Render(t.Context(), Input{}); !errors.Is(err, ErrLimit) {
		t.Errorf("got %v", err)
	}
}
