package tokenizer

import (
	"bytes"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"maps"
	"slices"
	"strconv"
	"strings"

	"github.com/godwit/godwit/gguf"
)

// maxFileBytes is several times the largest tokenizer.json in use.
const maxFileBytes = 256 << 20

// FromCheckpoint sets the tokenizer.* keys, the chat template among them, from a Hugging Face
// folder. vocabSize is the number of embedding rows; unused tokens pad the vocabulary up to it.
// A tokenizer that New could not reproduce is refused, and then meta is left as it was.
func FromCheckpoint(dir fs.FS, vocabSize int, meta *gguf.Metadata) error {
	c := checkpoint{dir: dir, keys: map[string]gguf.Value{}}
	if err := c.convert(vocabSize); err != nil {
		return fmt.Errorf("tokenizer: %w", err)
	}
	var trial gguf.Metadata
	c.store(&trial)
	if _, err := New(&trial); err != nil {
		return err
	}
	c.store(meta)
	return nil
}

// A checkpoint is a conversion in progress.
type checkpoint struct {
	dir    fs.FS
	file   tokenizerFile
	config tokenizerConfig
	tokens []string
	kinds  []int32
	keys   map[string]gguf.Value
}

func (c *checkpoint) store(meta *gguf.Metadata) {
	for _, key := range slices.Sorted(maps.Keys(c.keys)) {
		meta.Set(key, c.keys[key])
	}
}

func (c *checkpoint) convert(vocabSize int) error {
	if vocabSize <= 0 || vocabSize > maxTokens {
		return fmt.Errorf("the vocabulary size is %d; it must be 1 to %d", vocabSize, maxTokens)
	}
	if _, err := fs.Stat(c.dir, "tokenizer.json"); err != nil {
		return fmt.Errorf("the checkpoint needs a tokenizer.json, which Transformers' save_pretrained writes: %w", err)
	}
	// Where both name a special token, tokenizer_config.json wins.
	err := errors.Join(c.readJSON("tokenizer.json", &c.file),
		c.readJSON("special_tokens_map.json", &c.config), c.readJSON("tokenizer_config.json", &c.config))
	if err != nil {
		return err
	}
	if err := c.file.Model.check(); err != nil {
		return err
	}
	if err := c.convertTokens(vocabSize); err != nil {
		return err
	}
	if err := errors.Join(c.convertScheme(), c.convertRoles(), c.convertTemplates()); err != nil {
		return err
	}
	if c.file.Model.isWordPiece() {
		c.markWords()
	}
	c.keys[keyTokens], c.keys[keyKinds] = gguf.ArrayOf(c.tokens), gguf.ArrayOf(c.kinds)
	return nil
}

// readFile returns nil for a file that isn't there.
func (c *checkpoint) readFile(name string) ([]byte, error) {
	file, err := c.dir.Open(name)
	if errors.Is(err, fs.ErrNotExist) {
		return nil, nil
	} else if err != nil {
		return nil, err
	}
	data, err := io.ReadAll(io.LimitReader(file, maxFileBytes+1))
	if len(data) > maxFileBytes {
		err = fmt.Errorf("%s is over the limit of %d bytes", name, maxFileBytes)
	} else if bytes.HasPrefix(data, []byte("version https://git-lfs")) {
		err = fmt.Errorf("%s is a Git LFS pointer, not the file: run git lfs pull", name)
	}
	return bytes.TrimPrefix(data, []byte("\ufeff")), errors.Join(err, file.Close())
}

func (c *checkpoint) readJSON(name string, into any) error {
	data, err := c.readFile(name)
	if data == nil || err != nil {
		return err
	}
	if err := json.Unmarshal(data, into); err != nil {
		return fmt.Errorf("%s: %w", name, err)
	}
	return nil
}

func (c *checkpoint) convertTokens(size int) error {
	c.tokens, c.kinds = make([]string, size), slices.Repeat([]int32{int32(kindUnused)}, size)
	for id := range c.tokens {
		c.tokens[id] = paddingText(id)
	}
	var vocab map[string]int
	if err := json.Unmarshal(c.file.Model.Vocab, &vocab); err != nil {
		return fmt.Errorf("tokenizer.json: model.vocab: %w", err)
	}
	for text, id := range vocab {
		if id < 0 || id >= size {
			return fmt.Errorf("tokenizer.json has a token with id %d, but the model has %d embedding rows", id, size)
		}
		if c.kinds[id] != int32(kindUnused) {
			return fmt.Errorf("tokenizer.json has two tokens with id %d", id)
		}
		c.tokens[id], c.kinds[id] = text, int32(kindNormal)
	}
	return c.convertAddedTokens()
}

func (c *checkpoint) convertAddedTokens() error {
	added := map[int]addedTokenEntry{}
	for _, token := range c.file.AddedTokens {
		added[token.ID] = token
	}
	for number, token := range c.config.AddedTokens {
		id, err := strconv.Atoi(number)
		if err != nil {
			return fmt.Errorf("tokenizer_config.json: added_tokens_decoder: %w", err)
		}
		token.Special = token.Special || added[id].Special
		added[id] = token
	}
	stripLeft, stripRight := []int32{}, []int32{}
	for _, id := range slices.Sorted(maps.Keys(added)) {
		token := added[id]
		control := token.Special || looksLikeControl(token.Content)
		switch {
		case id >= len(c.tokens) && control: // such as a padding token that was given no row
			continue
		case id < 0 || id >= len(c.tokens):
			return fmt.Errorf("added token %q has id %d, but the model has %d embedding rows", token.Content, id, len(c.tokens))
		case token.SingleWord:
			return fmt.Errorf("added token %q: single_word is not supported", token.Content)
		}
		c.tokens[id], c.kinds[id] = token.Content, int32(kindUserDefined)
		if control {
			c.kinds[id] = int32(kindControl)
		}
		if token.StripLeft {
			stripLeft = append(stripLeft, int32(id))
		}
		if token.StripRight {
			stripRight = append(stripRight, int32(id))
		}
	}
	if len(stripLeft)+len(stripRight) > 0 {
		c.keys[keyStripLeft], c.keys[keyStripRight] = gguf.ArrayOf(stripLeft), gguf.ArrayOf(stripRight)
	}
	return nil
}

// looksLikeControl catches the turn markers that some checkpoints forget to flag as special.
func looksLikeControl(text string) bool {
	return strings.HasPrefix(text, "<|") && strings.HasSuffix(text, "|>") ||
		strings.HasPrefix(text, "<｜") && strings.HasSuffix(text, "｜>")
}

// convertRoles finds BOS, the end tokens and the like.
func (c *checkpoint) convertRoles() error {
	var model, generation modelConfig
	err := errors.Join(c.readJSON("config.json", &model), c.readJSON("generation_config.json", &generation))
	if err != nil {
		return err
	}
	idOf := func(name tokenName, declared ...int32) int32 {
		if id := slices.Index(c.tokens, string(name)); name != "" && id >= 0 {
			c.kinds[id] = int32(kindControl) // Transformers makes every named token special
			return int32(id)
		}
		if i := slices.IndexFunc(declared, func(id int32) bool { return id >= 0 && int(id) < len(c.tokens) }); i >= 0 {
			return declared[i]
		}
		return None
	}
	opening, err := c.file.PostProcessor.openingToken()
	if err != nil {
		return err
	}
	addBOS := opening != ""
	if addBOS {
		c.config.BOS = opening
	} else if c.config.AddBOS != nil {
		addBOS = *c.config.AddBOS
	}
	ends := slices.Concat(generation.EOS, model.EOS)
	roles := map[string]int32{
		keyBOS:     idOf(c.config.BOS, slices.Concat(generation.BOS, model.BOS)...),
		keyEOS:     idOf(c.config.EOS, ends...),
		keyPadding: idOf(c.config.Padding),
		keyUnknown: idOf(c.config.Unknown),
	}
	if id := idOf(c.file.Model.Unknown); id != None {
		roles[keyUnknown], c.kinds[id] = id, int32(kindUnknown)
	}
	// A config.json often keeps its class's default id, which a generation_config.json overrides.
	if len(generation.EOS) > 0 {
		ends = generation.EOS
	}
	ends = slices.DeleteFunc(sortedSet(ends), func(id int32) bool {
		return id == roles[keyEOS] || id < 0 || int(id) >= len(c.tokens) // it could never be sampled
	})
	if len(ends) > 0 {
		c.keys[keyEnds] = gguf.ArrayOf(ends)
	}
	for i, key := range []string{keyEOT, keyEOM}[:min(2, len(ends))] { // all that llama.cpp reads
		roles[key] = ends[i]
	}
	for key, id := range roles {
		if id != None {
			c.keys[key] = gguf.ValueOf(uint32(id))
		}
	}
	if len(generation.Suppress) > 0 {
		c.keys[keySuppress] = gguf.ArrayOf([]int32(generation.Suppress))
	}
	c.keys[keyAddBOS] = gguf.ValueOf(addBOS && roles[keyBOS] != None)
	return nil
}

func (c *checkpoint) convertTemplates() error {
	var names []string
	for _, named := range c.config.ChatTemplates {
		key := keyChatTemplate
		if named.Name != "default" {
			key, names = key+"."+named.Name, append(names, named.Name)
		}
		c.keys[key] = gguf.ValueOf(named.Template)
	}
	if len(names) > 0 {
		c.keys[keyChatNames] = gguf.ArrayOf(names)
	}
	source, err := c.readFile("chat_template.jinja")
	if len(source) > 0 {
		c.keys[keyChatTemplate] = gguf.ValueOf(string(source))
	}
	return err
}
