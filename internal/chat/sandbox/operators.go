package sandbox

import (
	"errors"
	"fmt"
	"math"
	"slices"
	"strconv"
	"strings"

	"github.com/ardanlabs/jinja"
)

// operate applies an arithmetic operator or ~ by Python's rules.
func (r *run) operate(op string, a, b jinja.Value) (jinja.Value, error) {
	if op == "*" && a.IsInt() && !b.IsNumber() {
		a, b = b, a
	}
	switch {
	case op == "~" || op == "+" && a.IsString() && b.IsString():
		return jinja.NewString(str(a) + str(b)), nil
	case op == "+" && a.IsList() && b.IsList():
		return jinja.NewList(slices.Concat(a.AsList().Items, b.AsList().Items)), nil
	case op == "*" && b.IsInt() && (a.IsString() || a.IsList()):
		count := max(0, int(b.AsInt()))
		size, err := r.measure(a, 0)
		if err := errors.Join(err, r.spend(count, max(size, 1))); err != nil {
			return a, err
		}
		if a.IsString() {
			return jinja.NewString(strings.Repeat(a.AsString(), count)), nil
		}
		return jinja.NewList(slices.Repeat(a.AsList().Items, count)), nil
	case (a.IsNumber() || a.IsBool()) && (b.IsNumber() || b.IsBool()):
		return arithmetic(op, a, b)
	}
	return a, fmt.Errorf("%s can't be applied to %.40s and %.40s", op, a, b)
}

// arithmetic works in float64, which is exact for the integers that it accepts.
func arithmetic(op string, a, b jinja.Value) (jinja.Value, error) {
	x, y := number(a), number(b)
	var result float64
	switch op {
	case "+":
		result = x + y
	case "-":
		result = x - y
	case "*":
		result = x * y
	case "/":
		result = x / y
	case "//":
		result = math.Floor(x / y)
	case "%":
		result = x - float64(y*math.Floor(x/y))
	case "**":
		result = math.Pow(x, y)
	}
	if !(math.Abs(result) < 1<<53) {
		return a, fmt.Errorf("%s %s %s is out of range", a, op, b)
	}
	if a.IsFloat() || b.IsFloat() || op == "/" || op == "**" && y < 0 {
		return jinja.NewFloat(result), nil
	}
	return jinja.NewInt(int64(result)), nil
}

func number(v jinja.Value) float64 {
	switch {
	case v.IsFloat():
		return v.AsFloat()
	case v.IsInt():
		return float64(v.AsInt())
	case v.IsTruthy():
		return 1
	}
	return 0
}

// str is Python's str.
func str(v jinja.Value) string {
	switch {
	case v.IsString():
		return v.AsString()
	case v.IsUndefined():
		return ""
	case v.IsList() || v.IsDict():
		return represent(v)
	case v.IsFloat():
		if size := math.Abs(v.AsFloat()); size != 0 && (size < 1e-4 || size >= 1e16) {
			return strconv.FormatFloat(v.AsFloat(), 'e', -1, 64)
		} else if size == math.Trunc(size) {
			return strconv.FormatFloat(v.AsFloat(), 'f', 1, 64)
		}
		return strconv.FormatFloat(v.AsFloat(), 'f', -1, 64)
	}
	return v.String()
}

// slice is v[start:stop:step].
func slice(v jinja.Value, bounds arguments) (jinja.Value, error) {
	switch {
	case integer(bounds.listed[2], 1) == 0:
		return v, errors.New("a slice's step can't be zero")
	case v.IsString():
		return jinja.NewString(string(sliceItems([]rune(v.AsString()), bounds))), nil
	case v.IsList():
		return jinja.NewList(sliceItems(v.AsList().Items, bounds)), nil
	}
	return jinja.Undefined(), nil
}

func sliceItems[T any](items []T, bounds arguments) []T {
	n := len(items)
	step := max(-n-1, min(n+1, integer(bounds.listed[2], 1)))
	first, last := 0, n // where the bounds default to, and are held within
	if step < 0 {
		first, last = n-1, -1
	}
	bound := func(v jinja.Value, fallback int) int {
		at := integer(v, fallback)
		if at < 0 && !isAbsent(v) {
			at += n
		}
		return max(min(first, last), min(max(first, last), at))
	}
	var picked []T
	for i, stop := bound(bounds.listed[0], first), bound(bounds.listed[1], last); (stop-i)*step > 0; i += step {
		picked = append(picked, items[i])
	}
	return picked
}
