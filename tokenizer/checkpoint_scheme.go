package tokenizer

import (
	"cmp"
	"encoding/binary"
	"errors"
	"fmt"
	"math"
	"slices"
	"strings"

	"github.com/godwit/godwit/gguf"
)

// convertScheme recognises the scheme from the steps of tokenizer.json.
func (c *checkpoint) convertScheme() error {
	normalizers, splitters := c.file.Normalizer.flatten(), c.file.PreTokenizer.flatten()
	if c.file.Model.isWordPiece() {
		return c.convertWordPiece(normalizers, splitters)
	}
	if slices.ContainsFunc(splitters, func(s *step) bool { return s.Type == "ByteLevel" }) {
		return c.convertByteLevel(normalizers, splitters)
	}
	return c.convertSentencePiece(normalizers, splitters)
}

func unsupported(what string, s *step) error {
	name := s.Type
	if pattern := s.Pattern.Regex + s.Pattern.String; pattern != "" {
		name += " `" + pattern + "`"
	}
	return fmt.Errorf("tokenizer.json: the %s %s is not supported with these settings and neighbours", what, name)
}

func (c *checkpoint) convertWordPiece(normalizers, splitters []*step) error {
	if len(normalizers) != 1 || normalizers[0].Type != "BertNormalizer" || !isOn(normalizers[0].CleanText) || !isOn(normalizers[0].SplitsChinese) ||
		len(splitters) != 1 || splitters[0].Type != "BertPreTokenizer" {
		return errors.New("tokenizer.json: WordPiece is supported with BERT's own normalizer and pre-tokenizer")
	}
	separator := slices.Index(c.tokens, string(cmp.Or(c.config.Separator, "[SEP]")))
	if separator < 0 {
		return errors.New("tokenizer.json: the vocabulary has no separator")
	}
	lowercase := isOn(cmp.Or(c.config.Lowercase, normalizers[0].Lowercase))
	c.keys[keyModel], c.keys[keySeparator] = gguf.ValueOf(modelWordPiece), gguf.ValueOf(uint32(separator))
	c.keys[keyLowercase], c.keys[keyStripAccents] = gguf.ValueOf(lowercase), gguf.ValueOf(*cmp.Or(normalizers[0].StripAccents, &lowercase))
	return nil
}

// markWords respells WordPiece's tokens as GGUF has them.
func (c *checkpoint) markWords() {
	for id, text := range c.tokens {
		if rest, continues := strings.CutPrefix(text, "##"); c.kinds[id] != int32(kindNormal) {
			continue
		} else if c.tokens[id] = spaceMark + text; continues {
			c.tokens[id] = rest
		}
	}
}

func (c *checkpoint) convertByteLevel(normalizers, splitters []*step) error {
	for _, s := range normalizers {
		if s.Type != "NFC" {
			return unsupported("normalizer", s)
		}
	}
	pre, err := recognisePretokenizer(splitters)
	if err != nil {
		return err
	}
	merges := make([]string, len(c.file.Model.Merges))
	for i, merge := range c.file.Model.Merges {
		merges[i] = string(merge)
	}
	c.keys[keyModel], c.keys[keyPre] = gguf.ValueOf(modelBPE), gguf.ValueOf(pre.names[0])
	c.keys[keyMerges] = gguf.ArrayOf(merges)
	if nfc := len(normalizers) > 0; nfc != pre.nfc {
		c.keys[keyNFC] = gguf.ValueOf(nfc)
	}
	if whole := c.file.Model.IgnoreMerges; whole != pre.wholeWords {
		c.keys[keyWholeWords] = gguf.ValueOf(whole)
	}
	return nil
}

// recognisePretokenizer accepts ByteLevel alone, after Digits, or without its own pattern after a Split.
func recognisePretokenizer(steps []*step) (pretokenizer, error) {
	first, last := steps[0], steps[len(steps)-1]
	switch {
	case last.Type != "ByteLevel":
		return pretokenizer{}, unsupported("pre-tokenizer", last)
	case isOn(last.AddPrefixSpace):
		return pretokenizer{}, errors.New("tokenizer.json: ByteLevel with add_prefix_space is not supported")
	case len(steps) == 1 && isOn(last.UseRegex):
		return findPretokenizer("gpt-2")
	case len(steps) == 2 && isOn(last.UseRegex) && first.Type == "Digits" && first.IndividualDigits:
		return findPretokenizer("smollm")
	case len(steps) == 2 && !isOn(last.UseRegex) && first.keepsMatches():
		// Some files hold the line breaks themselves where others hold their escapes.
		pattern := strings.NewReplacer("\r", `\r`, "\n", `\n`).Replace(first.Pattern.Regex)
		for _, pre := range pretokenizers {
			if len(pre.stages) == 1 && pre.pattern == pattern {
				return pre, nil
			}
		}
	}
	return pretokenizer{}, fmt.Errorf("%w; those of gpt-2, smollm, llama-bpe, qwen2, qwen35, gpt-4o and tekken are",
		unsupported("pre-tokenizer", first))
}

// keepsMatches reports whether a step makes a word of each match. Our patterns leave nothing between matches.
func (s *step) keepsMatches() bool {
	return s.Type == "Split" && (s.Behavior == "Isolated" || s.Behavior == "Removed" && s.Invert)
}

// convertSentencePiece accepts both forms that Transformers has written: Prepend and Replace, or Metaspace.
func (c *checkpoint) convertSentencePiece(normalizers, splitters []*step) error {
	var marksSpaces, addSpace bool
	for _, s := range normalizers {
		switch {
		case s.Type == "Prepend" && s.Prepend == spaceMark && !addSpace:
			addSpace = true
			for _, token := range c.file.AddedTokens { // such a token would be matched only after a space
				if token.Normalized && !token.Special && !looksLikeControl(token.Content) {
					return fmt.Errorf("added token %q: normalized is not supported with the normalizer Prepend", token.Content)
				}
			}
		case s.Type == "Replace" && s.Pattern.String == " " && s.Content == spaceMark:
			marksSpaces = true
		default:
			return unsupported("normalizer", s)
		}
	}
	for _, s := range splitters {
		switch {
		case s.Type == "Split" && s.Pattern.String == " " && marksSpaces: // no space is left to split at
		case s.Type == "Metaspace" && s.Replacement == spaceMark && !isOn(s.Split) && !addSpace:
			marksSpaces = true
			if addSpace = s.PrependScheme != "never"; addSpace {
				c.keys[keyPrepend] = gguf.ValueOf(s.PrependScheme)
			}
		default:
			return unsupported("pre-tokenizer", s)
		}
	}
	if model := c.file.Model; !marksSpaces || !model.ByteFallback || model.IgnoreMerges {
		return errors.New("tokenizer.json: BPE is supported with a ByteLevel pre-tokenizer, " +
			"or as SentencePiece has it: with ▁ for a space, with byte_fallback and without ignore_merges")
	}
	for id, text := range c.tokens {
		if _, ok := parseByteToken(text); ok && c.kinds[id] == int32(kindNormal) {
			c.kinds[id] = int32(kindByte)
		}
	}
	scores, err := c.scores()
	c.keys[keyModel], c.keys[keyPre] = gguf.ValueOf(modelSentencePiece), gguf.ValueOf("default")
	c.keys[keyScores], c.keys[keyAddSpace] = gguf.ArrayOf(scores), gguf.ValueOf(addSpace)
	return err
}

// scores are those of tokenizer.model or, without one, follow the order of the merges.
func (c *checkpoint) scores() ([]float32, error) {
	model, err := c.readFile("tokenizer.model")
	if err != nil {
		return nil, err
	}
	byText := map[string]float32{}
	if model == nil {
		for rank, merge := range slices.Backward(c.file.Model.Merges) {
			byText[strings.Replace(string(merge), " ", "", 1)] = -float32(rank)
		}
	} else if err := readPieceScores(model, byText); err != nil {
		return nil, fmt.Errorf("tokenizer.model: %w", err)
	}
	scores := make([]float32, len(c.tokens))
	for id, text := range c.tokens {
		score, ok := byText[text]
		if !ok {
			score = -1e9
		}
		scores[id] = score
	}
	return scores, nil
}

var errNotSentencePiece = errors.New("not a whole SentencePiece model")

// readPieceScores reads SentencePiece's ModelProto. Its field 1 repeats a piece: text (1) and score (2).
func readPieceScores(model []byte, scores map[string]float32) error {
	err := eachProtoField(model, func(number uint64, piece []byte) error {
		if number != 1 {
			return nil
		}
		var text string
		var score float32
		err := eachProtoField(piece, func(number uint64, value []byte) error {
			if number == 1 {
				text = string(value)
			} else if number == 2 && len(value) == 4 {
				score = math.Float32frombits(binary.LittleEndian.Uint32(value))
			}
			return nil
		})
		scores[text] = score
		return err
	})
	if len(scores) == 0 {
		return errNotSentencePiece
	}
	return err
}

func eachProtoField(message []byte, visit func(number uint64, value []byte) error) error {
	for len(message) > 0 {
		tag, n := binary.Uvarint(message)
		if n <= 0 {
			return errNotSentencePiece
		}
		message = message[n:]
		size, n := binary.Uvarint(message)
		switch wireType := tag & 7; {
		case wireType == 0 && n > 0:
			size = uint64(n)
		case wireType == 1:
			size = 8
		case wireType == 2 && n > 0:
			message = message[n:]
		case wireType == 5:
			size = 4
		default:
			return errNotSentencePiece
		}
		if size > uint64(len(message)) {
			return errNotSentencePiece
		}
		if err := visit(tag>>3, message[:size]); err != nil {
			return err
		}
		message = message[size:]
	}
	return nil
}
