package tokenizer

import (
	"errors"
	"fmt"
	"hash/maphash"
	"math/bits"
	"slices"
	"strconv"
	"strings"

	"github.com/godwit/godwit/gguf"
)

// maxTokens is 16 times the largest vocabulary in use.
const maxTokens = 1 << 22

// A kind is a value of tokenizer.ggml.token_type.
type kind uint8

const (
	kindNormal kind = iota + 1
	kindUnknown
	kindControl
	kindUserDefined // matched whole before any splitting, in untrusted text too
	kindUnused
	kindByte
)

func (k kind) isControl() bool { return k == kindControl || k == kindUnknown }

// A vocabulary is the tokens and their roles.
type vocabulary struct {
	tokens            []string // as the file spells them
	kinds             []kind
	bos, eos, unknown int32
	addBOS            bool
	ends, suppressed  []int32

	// An open-addressed table of id+1 by text, which fills several times faster than a map.
	// It omits control tokens, so that no merge can produce one.
	slots []int32
	seed  maphash.Seed
}

// defaults are what a scheme assumes of a file that doesn't say.
type defaults struct {
	bos, eos, unknown int32
	addBOS            bool
}

func loadVocabulary(meta *gguf.Metadata, assumed defaults) (*vocabulary, error) {
	tokens, err := meta.Strings(keyTokens)
	if err != nil {
		return nil, err
	}
	if len(tokens) == 0 || len(tokens) > maxTokens {
		return nil, fmt.Errorf("%s has %d tokens; it must have 1 to %d", keyTokens, len(tokens), maxTokens)
	}
	v := &vocabulary{tokens: tokens}
	if err := v.loadKinds(meta); err != nil {
		return nil, err
	}
	if err := v.loadRoles(meta, assumed); err != nil {
		return nil, err
	}
	v.buildIndex()
	return v, nil
}

func (v *vocabulary) has(id int32) bool { return id >= 0 && int(id) < len(v.tokens) }

func (v *vocabulary) isEnd(id int32) bool {
	_, found := slices.BinarySearch(v.ends, id)
	return found
}

func (v *vocabulary) loadKinds(meta *gguf.Metadata) error {
	v.kinds = slices.Repeat([]kind{kindNormal}, len(v.tokens))
	types, err := optional(meta.Ints, keyKinds, nil)
	if err != nil {
		return err
	}
	if meta.Has(keyKinds) && len(types) < len(v.tokens) {
		return fmt.Errorf("%s has %d entries for %d tokens", keyKinds, len(types), len(v.tokens))
	}
	for id, text := range v.tokens {
		if id < len(types) && types[id] >= int32(kindNormal) && types[id] <= int32(kindByte) {
			v.kinds[id] = kind(types[id])
		}
		if strings.HasPrefix(text, "[PAD") && text == paddingText(id) { // older converters typed these variously
			v.kinds[id] = kindUnused
		}
	}
	return nil
}

// paddingText names a token that only fills the vocabulary up to the embedding's rows.
func paddingText(id int) string { return "[PAD" + strconv.Itoa(id) + "]" }

func (v *vocabulary) loadRoles(meta *gguf.Metadata, assumed defaults) error {
	var errs []error
	one := func(key string, fallback int32) int32 {
		id, err := v.loadID(meta, key, fallback)
		errs = append(errs, err)
		return id
	}
	many := func(key string) []int32 {
		ids, err := v.loadIDs(meta, key)
		errs = append(errs, err)
		return ids
	}
	v.bos, v.eos, v.unknown = one(keyBOS, assumed.bos), one(keyEOS, assumed.eos), one(keyUnknown, assumed.unknown)
	one(keyPadding, None)
	v.ends = append(many(keyEnds), v.eos, one(keyEOT, None), one(keyEOM, None))
	v.suppressed = many(keySuppress)
	addBOS, err := optional(meta.Bool, keyAddBOS, assumed.addBOS && v.bos != None)
	if err := errors.Join(append(errs, err)...); err != nil {
		return err
	}
	if v.addBOS = addBOS; addBOS && v.bos == None {
		return fmt.Errorf("%s is set, but %s is missing", keyAddBOS, keyBOS)
	}

	named := v.findEndsByName()
	for _, id := range named {
		v.kinds[id] = kindControl
	}
	v.ends = sortedSet(append(v.ends, named...))
	for _, id := range append([]int32{v.bos}, v.ends...) {
		if id != None && v.kinds[id] == kindUserDefined {
			v.kinds[id] = kindControl
		}
	}
	for id, kind := range v.kinds {
		if kind == kindUnused && !v.isEnd(int32(id)) {
			v.suppressed = append(v.suppressed, int32(id))
		}
	}
	v.suppressed = sortedSet(v.suppressed)
	return nil
}

// findEndsByName finds the end-of-turn tokens. Most files declare only one of theirs.
func (v *vocabulary) findEndsByName() []int32 {
	var ends []int32
	hasCalls := false
	for id, text := range v.tokens {
		switch text {
		case "<|call|>", "<|calls|>":
			hasCalls = true
			fallthrough
		case "<|endoftext|>", "<|end_of_text|>", "<|im_end|>", "<|eot_id|>", "<|eom_id|>", "<|end|>", "<|return|>",
			"<|flush|>", "<end_of_turn>", "<end_of_utterance>", "<turn|>", "<|tool_response>", "<｜end▁of▁sentence｜>":
			ends = append(ends, int32(id))
		case "</s>", "<eos>", "<EOT>", "▁<EOT>", "[EOT]", "[EOS]", "[e~[":
			if v.kinds[id] == kindControl { // to Qwen and Gemma, </s> is HTML
				ends = append(ends, int32(id))
			}
		}
	}
	// In the Harmony format <|end|> closes one channel of a turn that goes on.
	return slices.DeleteFunc(ends, func(id int32) bool { return hasCalls && v.tokens[id] == "<|end|>" })
}

func sortedSet(ids []int32) []int32 {
	slices.Sort(ids)
	return slices.DeleteFunc(slices.Compact(ids), func(id int32) bool { return id == None })
}

func (v *vocabulary) loadID(meta *gguf.Metadata, key string, fallback int32) (int32, error) {
	if !v.has(fallback) {
		fallback = None
	}
	id, err := optional(meta.Int, key, int64(fallback))
	if err != nil || id == -1 || id == 1<<32-1 { // converters write "none" both ways
		return None, err
	}
	return int32(id), v.checkID(key, id)
}

func (v *vocabulary) loadIDs(meta *gguf.Metadata, key string) ([]int32, error) {
	ids, err := optional(meta.Ints, key, nil)
	for _, id := range ids {
		if err := v.checkID(key, int64(id)); err != nil {
			return nil, err
		}
	}
	return slices.Clone(ids), err
}

func (v *vocabulary) checkID(what string, id int64) error {
	if id < 0 || id >= int64(len(v.tokens)) {
		return fmt.Errorf("%s: token id %d is outside the vocabulary of %d", what, id, len(v.tokens))
	}
	return nil
}

// tableSize returns a power of two that keeps an open-addressed table at most two thirds full.
func tableSize(entries int) int { return 1 << bits.Len(uint(entries+entries/2)) }

func (v *vocabulary) buildIndex() {
	v.slots, v.seed = make([]int32, tableSize(len(v.tokens))), maphash.MakeSeed()
	for id, text := range v.tokens {
		if kind := v.kinds[id]; kind == kindNormal || kind == kindUserDefined {
			*v.slot(text) = int32(id) + 1
		}
	}
}

// slot returns the entry that holds text, or the empty one where it belongs.
func (v *vocabulary) slot(text string) *int32 {
	mask := uint64(len(v.slots) - 1)
	for i := maphash.String(v.seed, text); ; i++ {
		if slot := &v.slots[i&mask]; *slot == 0 || v.tokens[*slot-1] == text {
			return slot
		}
	}
}

// find returns the id of an ordinary token, or None.
func (v *vocabulary) find(text string) int32 { return *v.slot(text) - 1 }
