package sandbox

import (
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"
	"sync"

	"github.com/ardanlabs/jinja"
)

// A libraryFilter describes a filter that the library runs for us.
type libraryFilter struct {
	maxListed int      // arguments that it honours, after its input
	named     []string // likewise
	onItems   bool     // its input is a sequence, and it may handle every argument once for each item
	compares  bool     // and every other item
	passes    bool     // it makes nothing new
}

var libraryFilters = map[string]libraryFilter{
	"default": {maxListed: 2, named: []string{"boolean"}, passes: true},
	"d":       {maxListed: 2, named: []string{"boolean"}, passes: true},
	"length":  {}, "count": {}, "safe": {passes: true}, "items": {}, "reverse": {}, "wordcount": {},
	"upper": {}, "lower": {}, "title": {}, "capitalize": {}, "escape": {}, "e": {},
	"int": {}, "float": {}, "abs": {}, "round": {maxListed: 1, named: []string{"precision"}},
	"first": {onItems: true, passes: true}, "last": {onItems: true, passes: true},
	"list": {onItems: true, passes: true}, "unique": {onItems: true}, "sum": {onItems: true},
	"min": {onItems: true, compares: true}, "max": {onItems: true, compares: true},
	"sort":     {onItems: true, compares: true, named: []string{"reverse"}},
	"dictsort": {named: []string{"reverse"}},
	"join":     {onItems: true, maxListed: 1, named: []string{"d", "attribute"}},
	"map":      {onItems: true, named: []string{"attribute", "default"}},
	"select":   {onItems: true, maxListed: 2}, "selectattr": {onItems: true, maxListed: 3},
	"reject": {onItems: true, maxListed: 2}, "rejectattr": {onItems: true, maxListed: 3},
}

// libraryFunctions fetches those filters, which the library shows to templates alone.
var libraryFunctions = sync.OnceValues(func() (map[string]jinja.Value, error) {
	source := "{{ keep("
	for name := range libraryFilters {
		source += name + "=__filter_" + name + ","
	}
	template, err := jinja.Compile(source + ") }}")
	if err != nil {
		return nil, err
	}
	var functions map[string]jinja.Value
	_, err = template.RenderValues(map[string]jinja.Value{
		"keep": jinja.NewCallable("keep", func(_ []jinja.Value, named map[string]jinja.Value) (jinja.Value, error) {
			functions = named
			return jinja.Undefined(), nil
		}),
	})
	return functions, err
})

// filter applies a filter to the first argument.
func (r *run) filter(name string, a arguments) (jinja.Value, error) {
	input := a.listed[0]
	switch {
	case name == "string":
		return r.made(jinja.NewString(str(input)), nil)
	case name == "trim":
		return r.made(r.stringMethod("strip", str(input), a.rest()))
	case name == "replace":
		return r.made(r.stringMethod(name, str(input), a.rest()))
	case name == "indent":
		return r.made(r.indent(str(input), a.rest()))
	case name == "tojson":
		return r.made(r.toJSON(input, a.rest()))
	case name == "map" && len(a.listed) > 1:
		return r.made(r.mapFilter(input, a.rest()))
	}
	return r.libraryFilter(name, a)
}

func (r *run) libraryFilter(name string, a arguments) (jinja.Value, error) {
	functions, err := libraryFunctions()
	spec, ok := libraryFilters[name]
	if !ok || err != nil {
		return jinja.Undefined(), errors.Join(fmt.Errorf("the filter %s is not supported", name), err)
	}
	named := slices.Collect(maps.Keys(a.named))
	if len(a.listed)-1 > spec.maxListed || slices.ContainsFunc(named, func(n string) bool { return !slices.Contains(spec.named, n) }) {
		return jinja.Undefined(), fmt.Errorf("the filter %s is not supported with these arguments", name)
	}
	selects := strings.HasPrefix(name, "select") || strings.HasPrefix(name, "reject")
	if (selects || name == "map") && !a.listed[0].IsTruthy() { // None too
		return jinja.NewList(nil), nil
	}
	if spec.onItems {
		if a.listed[0], err = r.iterate(a.listed[0]); err != nil {
			return jinja.Undefined(), err
		}
		perItem := slices.AppendSeq(slices.Clone(a.listed[1:]), maps.Values(a.named))
		if spec.compares {
			perItem = append(perItem, a.listed[0])
		}
		size, err := r.measure(jinja.NewList(perItem), 0)
		if err := errors.Join(err, r.spend(a.listed[0].AsList().Len(), size)); err != nil {
			return jinja.Undefined(), err
		}
	}
	if selects {
		a.listed = append(a.listed[:1:1], mapItems(a.listed[1:], r.plain)...)
		// The library needs a test to be named, even the default one.
		if byAttribute := strings.HasSuffix(name, "attr"); !byAttribute && len(a.listed) == 1 {
			a.listed = append(a.listed, jinja.NewString(""))
		} else if byAttribute && len(a.listed) == 2 {
			a.listed = append(a.listed, jinja.NewString("truthy"))
		}
	}
	result, err := functions[name].AsCallable().Fn(a.listed, a.named)
	if spec.passes {
		return result, err
	}
	return r.made(result, err)
}

// mapFilter is map with the name of a filter.
func (r *run) mapFilter(input jinja.Value, a arguments) (jinja.Value, error) {
	list, err := r.iterate(input)
	if err != nil {
		return input, err
	}
	if str(a.listed[0]) == "map" { // it would recurse without a call
		return input, errors.New("map can't apply map")
	}
	items := slices.Clone(list.AsList().Items)
	for i, item := range items {
		items[i], err = r.filter(str(a.listed[0]), arguments{append([]jinja.Value{item}, a.listed[1:]...), a.named})
		if err != nil {
			return input, err
		}
		if err := r.step(); err != nil {
			return input, err
		}
	}
	return jinja.NewList(items), nil
}

// indentation reads a width or the indentation itself.
func (r *run) indentation(v jinja.Value, fallback int) (string, error) {
	if v.IsString() {
		return v.AsString(), nil
	}
	width := max(0, integer(v, fallback))
	if err := r.spend(width, 1); err != nil {
		return "", err
	}
	return strings.Repeat(" ", width), nil
}

func (r *run) indent(text string, a arguments) (jinja.Value, error) {
	pad, err := r.indentation(a.get(0, "width"), 4)
	if err := errors.Join(err, r.spend(strings.Count(text, "\n")+1, len(pad)+itemBytes)); err != nil {
		return jinja.Undefined(), err
	}
	lines := strings.Split(text, "\n")
	for i, line := range lines {
		if i == 0 && a.get(1, "first").IsTruthy() || i > 0 && (line != "" || a.get(2, "blank").IsTruthy()) {
			lines[i] = pad + line
		}
	}
	return jinja.NewString(strings.Join(lines, "\n")), nil
}
