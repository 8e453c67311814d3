package sandbox

import (
	"fmt"
	"slices"
	"strconv"
	"strings"
	"unicode/utf8"

	"github.com/ardanlabs/jinja"
)

// method calls a method of the first argument. As in Transformers, none changes its receiver.
func (r *run) method(name string, a arguments) (jinja.Value, error) {
	receiver := a.listed[0]
	switch {
	case receiver.IsString():
		return r.made(r.stringMethod(name, receiver.AsString(), a.rest()))
	case !receiver.IsDict():
	case name == "get":
		if value, ok := receiver.AsDict().Get(r.Unmark(str(a.listed[1]))); ok {
			return value, nil
		}
		return append(a.listed[2:], jinja.None())[0], nil
	case name == "items":
		return r.filter(name, a)
	case name == "keys":
		return r.iterate(receiver)
	case name == "values":
		dict := receiver.AsDict()
		return r.made(jinja.NewList(mapItems(dict.Keys, func(key string) jinja.Value { return dict.Data[key] })), nil)
	case name == "cycle" && receiver.AsDict().Data[name].IsCallable(): // of loop
		return receiver.AsDict().Data[name].AsCallable().Fn(a.listed[1:], nil)
	}
	return receiver, fmt.Errorf("the method %s of %.40s is not supported", name, receiver)
}

func (r *run) stringMethod(name, text string, a arguments) (jinja.Value, error) {
	switch name {
	case "strip", "lstrip", "rstrip":
		return jinja.NewString(r.strip(name, text, a.get(0, "chars"))), nil
	case "split", "rsplit":
		return r.split(name, text, a.get(0, "sep"), integer(a.get(1, "maxsplit"), -1))
	case "replace":
		text, old := r.findable(text, str(a.get(0, "old")))
		replacement := str(a.get(1, "new"))
		if err := r.spend(strings.Count(text, old), len(replacement)); err != nil {
			return jinja.Undefined(), err
		}
		return jinja.NewString(strings.Replace(text, old, replacement, integer(a.get(2, "count"), -1))), nil
	case "format":
		return r.format(text, a)
	case "join":
		return r.filter(name, arguments{listed: []jinja.Value{a.listed[0], jinja.NewString(text)}})
	case "upper", "lower", "title", "capitalize":
		return r.filter(name, arguments{listed: []jinja.Value{jinja.NewString(text)}})
	}
	if len(a.listed) == 1 {
		if result, ok := search(name, r.Unmark(text), r.plain(a.listed[0])); ok {
			return result, nil
		}
	}
	return jinja.Undefined(), fmt.Errorf("the string method %s with %d arguments is not supported", name, len(a.listed))
}

// search has the methods that look for something in text.
func search(name, text string, wanted jinja.Value) (result jinja.Value, ok bool) {
	switch name {
	case "startswith", "endswith":
		choices, has := []jinja.Value{wanted}, strings.HasPrefix
		if wanted.IsList() {
			choices = wanted.AsList().Items
		}
		if name == "endswith" {
			has = strings.HasSuffix
		}
		return jinja.NewBool(slices.ContainsFunc(choices, func(v jinja.Value) bool { return has(text, v.AsString()) })), true
	case "count":
		return jinja.NewInt(int64(strings.Count(text, wanted.AsString()))), true
	case "find", "rfind":
		at := strings.Index(text, wanted.AsString())
		if name == "rfind" {
			at = strings.LastIndex(text, wanted.AsString())
		}
		if at > 0 {
			at = utf8.RuneCountInString(text[:at])
		}
		return jinja.NewInt(int64(at)), true
	}
	return result, false
}

// findable unmarks a string that is about to be cut out of text, there too.
func (r *run) findable(text, wanted string) (newText, newWanted string) {
	plain := r.Unmark(wanted)
	if plain != wanted {
		text = strings.ReplaceAll(text, wanted, plain)
	}
	return text, plain
}

func (r *run) strip(name, text string, chars jinja.Value) string {
	strips := isSpace
	if !isAbsent(chars) {
		set := map[rune]bool{}
		for _, char := range chars.AsString() + r.Unmark(chars.AsString()) {
			set[char] = true
		}
		strips = func(char rune) bool { return set[char] }
	}
	if name != "rstrip" {
		text = strings.TrimLeftFunc(text, strips)
	}
	if name != "lstrip" {
		text = strings.TrimRightFunc(text, strips)
	}
	return text
}

func (r *run) split(name, text string, separator jinja.Value, cuts int) (jinja.Value, error) {
	if isAbsent(separator) {
		if cuts >= 0 {
			return separator, fmt.Errorf("%s with maxsplit and no separator is not supported", name)
		}
		return stringList(strings.FieldsFunc(text, isSpace)), nil
	}
	text, sep := r.findable(text, separator.AsString())
	if sep == "" {
		return separator, fmt.Errorf("%s: the separator is empty", name)
	}
	if all := strings.Count(text, sep); cuts < 0 || cuts > all {
		cuts = all
	}
	if err := r.spend(cuts, itemBytes); err != nil {
		return separator, err
	}
	if name == "split" {
		return stringList(strings.SplitN(text, sep, cuts+1)), nil
	}
	parts := make([]string, cuts+1)
	for ; cuts > 0; cuts-- {
		text, parts[cuts], _ = strings.CutLast(text, sep)
	}
	parts[0] = text
	return stringList(parts), nil
}

// format is str.format with {}, {0} and {name}.
func (r *run) format(format string, a arguments) (jinja.Value, error) {
	var out strings.Builder
	for next := 0; ; {
		at := strings.IndexAny(format, "{}")
		if at < 0 {
			return jinja.NewString(out.String() + format), nil
		}
		out.WriteString(format[:at])
		if format = format[at:]; len(format) > 1 && format[1] == format[0] {
			out.WriteByte(format[0])
			format = format[2:]
			continue
		}
		field, rest, closed := strings.Cut(format[1:], "}")
		value, ok := a.named[field]
		position, err := strconv.Atoi(field)
		if field == "" {
			position, err, next = next, nil, next+1
		}
		if err == nil && position >= 0 && position < len(a.listed) {
			value, ok = a.listed[position], true
		}
		if !ok || !closed || format[0] == '}' {
			return value, fmt.Errorf("format: %.20q has no argument or is not supported", format)
		}
		out.WriteString(str(value))
		if err := r.checkSize(out.Len()); err != nil {
			return value, err
		}
		format = rest
	}
}
