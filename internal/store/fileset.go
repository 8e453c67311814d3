package store

import (
	"cmp"
	"context"
	"fmt"
	"maps"
	"path"
	"regexp"
	"slices"
	"strconv"
	"strings"

	"github.com/godwit/godwit/internal/convert"
	"github.com/godwit/godwit/internal/hub"
)

// A fileSet is one model in a repository of GGUF files: a file, or the parts of a split one.
type fileSet struct {
	name  string // the path, without the part number and the extension
	typ   string // from the name; "" if that gives none
	count int    // of the parts that it should have
	parts []hub.File
}

var (
	ggufName = regexp.MustCompile(`^(.*?)(?:-\d{5}-of-(\d{5}))?\.(?i:gguf)$`)
	// typeInName matches an upper-case path. The last type counts: F16-Q4_0 was made from F16.
	typeInName = regexp.MustCompile(`^(?:.*[-._/])?([IT]?Q\d(?:_(?:\d|K|NL|X*[SML]))*|BF16|FP?16|FP?32|(?:MX|NV)FP4(?:_MOE)?)(?:$|[-._/])`)
	// companion matches the projectors and draft heads that are published beside models.
	companion = regexp.MustCompile(`(?i)mmproj|^(mtp|eagle3|dflash|dspark)-`)
)

// defaultTypes is the order of preference: accurate and fast, then smaller, then larger.
var defaultTypes = []string{
	"Q8_0", "Q6_K", "Q5_K_M", "Q5_K_S", "Q4_K_M", "Q4_K_S", "Q5_1", "Q5_0", "IQ4_NL", "IQ4_XS", "Q4_1", "Q4_0",
	"F16", "BF16", "F32", "Q3_K_L", "Q3_K_M", "Q3_K_S", "Q2_K",
}

func typeOf(name string) string {
	name = strings.ToUpper(name)
	at := typeInName.FindStringSubmatchIndex(name)
	if at == nil {
		return ""
	}
	typ := convert.CanonicalType(name[at[2]:at[3]])
	if strings.HasSuffix(name[:at[2]], "UD-") { // Unsloth's own mixes stand beside the standard ones
		return "UD-" + typ
	}
	return typ
}

// findFileSets returns the models among files, by name.
func findFileSets(files []hub.File) []*fileSet {
	byName := map[string]*fileSet{}
	for _, file := range files {
		match := ggufName.FindStringSubmatch(file.Path)
		if match == nil {
			continue
		}
		name, base := match[1], path.Base(match[1])
		// A model may say "imatrix" too, beside its type.
		if companion.MatchString(base) || strings.Contains(strings.ToLower(base), "imatrix") && typeOf(base) == "" {
			continue
		}
		count, _ := strconv.Atoi(cmp.Or(match[2], "1"))
		key := fmt.Sprintf("%s\x00%05d", name, count)
		if byName[key] == nil {
			byName[key] = &fileSet{name: name, typ: typeOf(name), count: count}
		}
		byName[key].parts = append(byName[key].parts, file)
	}
	var sets []*fileSet
	for _, key := range slices.Sorted(maps.Keys(byName)) {
		set := byName[key]
		slices.SortFunc(set.parts, func(a, b hub.File) int { return cmp.Compare(a.Path, b.Path) })
		// Where a model is there both whole and split, the whole one came first.
		if len(sets) == 0 || sets[len(sets)-1].name != set.name {
			sets = append(sets, set)
		}
	}
	return sets
}

// pickFileSet finds the one model that has the wanted type or file name. Its
// errors continue a sentence that starts with the repository.
func pickFileSet(sets []*fileSet, wanted string) (*fileSet, error) {
	if wanted == "" {
		if len(sets) == 1 {
			return sets[0], nil
		}
		wanted = defaultType(sets)
	}
	var matches []*fileSet
	var labels, matchLabels []string
	for _, set := range sets {
		first := set.parts[0].Path
		if strings.EqualFold(wanted, first) {
			return set, nil
		}
		if set.typ == convert.CanonicalType(wanted) || strings.EqualFold(wanted, path.Base(first)) {
			matches, matchLabels = append(matches, set), append(matchLabels, first)
		}
		labels = append(labels, set.label())
	}
	switch len(matches) {
	case 0:
		slices.Sort(labels)
		return nil, fmt.Errorf("has no GGUF file of type %s; give one of these as the type: %q", wanted, slices.Compact(labels))
	case 1:
		return matches[0], nil
	}
	return nil, fmt.Errorf("has several GGUF files of type %s; give one of these as the type: %q", wanted, matchLabels)
}

// pickFloats finds the model with the widest floats.
func pickFloats(sets []*fileSet) (set *fileSet, err error) {
	for _, floats := range []string{"F32", "BF16", "F16"} {
		if set, err = pickFileSet(sets, floats); err == nil {
			break
		}
	}
	return set, err
}

func defaultType(sets []*fileSet) string {
	for _, typ := range defaultTypes {
		if slices.ContainsFunc(sets, func(set *fileSet) bool { return set.typ == typ }) {
			return typ
		}
	}
	return defaultTypes[0]
}

func (set *fileSet) label() string { return cmp.Or(set.typ, set.parts[0].Path) }

// fetch downloads every part, and returns the path of the first.
func (set *fileSet) fetch(ctx context.Context, snapshot *hub.Snapshot) (string, error) {
	if len(set.parts) != set.count {
		return "", fmt.Errorf("%s has %d of the %d parts of %q", snapshot.Ref, len(set.parts), set.count, set.name)
	}
	if err := snapshot.Fetch(ctx, set.parts...); err != nil {
		return "", err
	}
	first, _ := snapshot.Local(set.parts[0])
	return first, nil
}
