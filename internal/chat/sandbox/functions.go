package sandbox

import (
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"

	"github.com/ardanlabs/jinja"
)

// arguments are those of one call.
type arguments struct {
	listed []jinja.Value
	named  map[string]jinja.Value
}

// get returns the argument at a position or with a name, or Undefined.
func (a arguments) get(position int, name string) jinja.Value {
	if position < len(a.listed) {
		return a.listed[position]
	}
	return a.named[name]
}

func (a arguments) rest() arguments { return arguments{a.listed[1:], a.named} }

// isAbsent reports whether an argument was left out or is None.
func isAbsent(v jinja.Value) bool { return v.IsUndefined() || v.IsNone() }

// integer reads an optional argument.
func integer(v jinja.Value, fallback int) int {
	if isAbsent(v) {
		return fallback
	}
	return int(v.AsInt())
}

type function func(a arguments) (jinja.Value, error)

// functions returns what the rewritten template calls, and the globals of Transformers.
func (r *run) functions() map[string]jinja.Value {
	functions := map[string]function{
		reserved + "step":    func(arguments) (jinja.Value, error) { return jinja.Undefined(), nil },
		reserved + "print":   func(a arguments) (jinja.Value, error) { return r.made(jinja.NewString(str(a.listed[0])), nil) },
		reserved + "made":    func(a arguments) (jinja.Value, error) { return r.made(a.listed[0], nil) },
		reserved + "plain":   func(a arguments) (jinja.Value, error) { return r.plain(a.listed[0]), nil },
		reserved + "iterate": func(a arguments) (jinja.Value, error) { return r.iterate(a.listed[0]) },
		reserved + "slice":   func(a arguments) (jinja.Value, error) { return r.made(slice(a.listed[0], a.rest())) },
		reserved + "filter":  func(a arguments) (jinja.Value, error) { return r.filter(a.listed[0].AsString(), a.rest()) },
		reserved + "method":  func(a arguments) (jinja.Value, error) { return r.method(a.listed[0].AsString(), a.rest()) },
		reserved + "operate": func(a arguments) (jinja.Value, error) {
			return r.made(r.operate(a.listed[0].AsString(), a.listed[1], a.listed[2]))
		},
		reserved + "isIterable": func(a arguments) (jinja.Value, error) {
			v := a.listed[0]
			return jinja.NewBool(v.IsString() || v.IsList() || v.IsDict() || v.IsUndefined()), nil
		},
		reserved + "call":  r.call,
		reserved + "store": r.store,

		"namespace":    r.namespace,
		"range":        r.integerRange,
		"strftime_now": r.strftimeNow,
		"raise_exception": func(a arguments) (jinja.Value, error) {
			return jinja.Undefined(), errors.New(r.Unmark(str(a.get(0, "message"))))
		},
	}
	values := make(map[string]jinja.Value, len(functions))
	for name, f := range functions {
		values[name] = jinja.NewCallable(name, func(listed []jinja.Value, named map[string]jinja.Value) (jinja.Value, error) {
			if err := r.step(); err != nil {
				return jinja.Undefined(), err
			}
			return f(arguments{listed, named})
		})
	}
	return values
}

// call calls a macro or global.
func (r *run) call(a arguments) (jinja.Value, error) {
	// A method, such as str.replace, that was kept in a variable would be the library's unbounded one.
	if f := a.listed[0]; !f.IsCallable() || strings.Contains(f.AsCallable().Name, ".") {
		return f, fmt.Errorf("%.40s can't be called", f)
	}
	if r.callDepth++; r.callDepth > maxDepth {
		return jinja.Undefined(), fmt.Errorf("%w: it nests calls over %d deep", ErrLimit, maxDepth)
	}
	defer func() { r.callDepth-- }()
	return r.made(a.listed[0].AsCallable().Fn(a.listed[1:], a.named))
}

func (r *run) namespace(a arguments) (jinja.Value, error) {
	if len(a.listed) > 0 {
		return jinja.Undefined(), errors.New("namespace takes named arguments alone")
	}
	namespace := jinja.NewDict()
	for _, name := range slices.Sorted(maps.Keys(a.named)) {
		namespace.AsDict().Set(name, a.named[name])
	}
	r.namespaces[namespace.AsDict()] = true
	return namespace, r.spend(16, itemBytes) // an empty one is kept too
}

// store is {% set namespace.name = value %}.
func (r *run) store(a arguments) (jinja.Value, error) {
	namespace, name, value := a.listed[0], a.listed[1].AsString(), a.listed[2]
	if !namespace.IsDict() || !r.namespaces[namespace.AsDict()] {
		return jinja.Undefined(), fmt.Errorf("%s is set on something that is not a namespace", name)
	}
	if !namespace.AsDict().Has(name) {
		r.bytesLeft -= 2 * itemBytes
	}
	namespace.AsDict().Set(name, value)
	_, err := r.measure(namespace, 0)
	return jinja.Undefined(), err
}

func (r *run) integerRange(a arguments) (jinja.Value, error) {
	start, stop, step := int64(0), a.listed[0].AsInt(), int64(1)
	if len(a.listed) > 1 {
		start, stop, step = stop, a.listed[1].AsInt(), int64(integer(a.get(2, "step"), 1))
	}
	var items []jinja.Value
	for i := start; step >= 0 && i < stop || step < 0 && i > stop; i += step {
		if len(items) == maxRange {
			return jinja.Undefined(), fmt.Errorf("%w: a range has over %d items", ErrLimit, maxRange)
		}
		items = append(items, jinja.NewInt(i))
	}
	return jinja.NewList(items), nil
}

var timeLayouts = map[string]string{
	"Y": "2006", "y": "06", "m": "01", "-m": "1", "B": "January", "b": "Jan", "d": "02", "-d": "2", "e": "_2", "j": "002",
	"A": "Monday", "a": "Mon", "H": "15", "I": "03", "-I": "3", "M": "04", "S": "05", "p": "PM",
	"F": "2006-01-02", "T": "15:04:05", "%": "%", "Z": "", "z": "", // Transformers' time has no zone
}

func (r *run) strftimeNow(a arguments) (jinja.Value, error) {
	var out strings.Builder
	for format := r.Unmark(a.get(0, "format").AsString()); format != ""; {
		text, rest, found := strings.Cut(format, "%")
		if out.WriteString(text); !found {
			break
		}
		code := rest[:min(len(rest), 1+len(rest)-len(strings.TrimPrefix(rest, "-")))]
		layout, ok := timeLayouts[code]
		if !ok {
			return jinja.Undefined(), fmt.Errorf("strftime_now: %%%s is not supported", code)
		}
		out.WriteString(r.Now.Format(layout))
		format = rest[len(code):]
	}
	return jinja.NewString(out.String()), nil
}

// plain returns v without marks.
func (r *run) plain(v jinja.Value) jinja.Value {
	switch {
	case v.IsString():
		return jinja.NewString(r.Unmark(v.AsString()))
	case v.IsList():
		return jinja.NewList(mapItems(v.AsList().Items, r.plain))
	case v.IsDict():
		dict := jinja.NewDict()
		for _, key := range v.AsDict().Keys {
			dict.AsDict().Set(key, r.plain(v.AsDict().Data[key]))
		}
		return dict
	}
	return v
}

func mapItems[T any](items []T, convert func(T) jinja.Value) []jinja.Value {
	values := make([]jinja.Value, len(items))
	for i, item := range items {
		values[i] = convert(item)
	}
	return values
}

func stringList(texts []string) jinja.Value { return jinja.NewList(mapItems(texts, jinja.NewString)) }

// iterate returns the list of what a loop over v visits.
func (r *run) iterate(v jinja.Value) (jinja.Value, error) {
	switch {
	case v.IsList():
		return v, nil
	case v.IsDict():
		return r.made(stringList(v.AsDict().Keys), nil)
	case v.IsString():
		if err := r.spend(len(v.AsString()), itemBytes); err != nil {
			return v, err
		}
		return stringList(strings.Split(v.AsString(), "")), nil
	case !v.IsUndefined():
		return v, fmt.Errorf("%.40s is not iterable", v)
	}
	return jinja.NewList(nil), nil
}
