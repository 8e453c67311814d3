package finetune

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"

	"github.com/godwit/godwit/internal/chat"
	"github.com/godwit/godwit/tokenizer"
)

// A sequence is tokens, and for each whether it is learnt: predicted from those before it. The first never is.
type sequence struct {
	tokens []int32
	learnt []bool
}

// inputs is how many of the tokens go through the network. The last is only a target.
func (s sequence) inputs() int { return len(s.tokens) - 1 }

// An encoder turns examples into sequences.
type encoder struct {
	tokenizer              *tokenizer.Tokenizer
	template               func() (*chat.Template, error)
	textTokens, chatTokens int // the most inputs in a sequence
}

// encode returns the sequences in groups, which a validation split must not divide.
func (e *encoder) encode(ctx context.Context, examples []Example) (groups [][]sequence, err error) {
	for i, example := range examples {
		var turns []sequence
		switch {
		case ctx.Err() != nil:
			return nil, ctx.Err()
		case len(example.Messages) > 0:
			turns, err = e.encodeChat(ctx, example)
			groups = append(groups, turns)
		case example.Text == "":
			err = errors.New("it has neither messages nor text")
		default:
			groups = slices.AppendSeq(groups, slices.Chunk(e.encodeText(example.Text), 1))
		}
		if err != nil && example.Line > 0 {
			return nil, fmt.Errorf("line %d of the data: %w", example.Line, err)
		} else if err != nil {
			return nil, fmt.Errorf("example %d: %w", i+1, err)
		}
	}
	return groups, nil
}

// encodeText cuts a text, and the token that ends it, into pieces. Each starts as a prompt would.
func (e *encoder) encodeText(text string) (pieces []sequence) {
	tokens, start := e.tokenizer.Encode(text), []int32{}
	if end := e.tokenizer.EOS(); end != tokenizer.None {
		tokens = append(tokens, end)
	}
	step := e.textTokens // a piece's last token is the next one's first
	if e.tokenizer.AddsBOS() {
		start = append(start, e.tokenizer.BOS())
	}
	for first := 0; len(start)+len(tokens)-first > 1; first += step {
		piece := slices.Concat(start, tokens[first:min(len(tokens), first+step+1-len(start))])
		pieces = append(pieces, sequence{piece, slices.Repeat([]bool{true}, len(piece))})
	}
	return pieces
}

// encodeChat teaches each of the assistant's turns after the very prompt that a chat would give it.
// Turns share a sequence, unless the template writes a turn differently once it is past.
func (e *encoder) encodeChat(ctx context.Context, example Example) (sequences []sequence, err error) {
	var messages []chat.Message
	for _, m := range example.Messages {
		if messages = append(messages, chat.Message(m)); m.Role != "assistant" || len(messages) == 1 {
			continue
		}
		s, err := e.encodeTurn(ctx, messages)
		if err != nil {
			return nil, err
		}
		if last := len(sequences) - 1; last >= 0 && commonPrefix(sequences[last].tokens, s.tokens) == len(sequences[last].tokens) {
			copy(s.learnt, sequences[last].learnt)
			sequences = sequences[:last]
		}
		sequences = append(sequences, s)
	}
	if len(sequences) == 0 {
		return nil, errors.New(`no message with the role "assistant" answers another, so there is nothing to learn`)
	}
	return sequences, nil
}

// encodeTurn learns the last message, up to the token that would stop its generation.
func (e *encoder) encodeTurn(ctx context.Context, messages []chat.Message) (s sequence, err error) {
	template, err := e.template()
	if err != nil {
		return s, err
	}
	whole, wholeErr := template.Render(ctx, messages, chat.Options{NoGenerationPrompt: true})
	prompt, promptErr := template.Render(ctx, messages[:len(messages)-1], chat.Options{})
	if err := cmp.Or(wholeErr, promptErr); err != nil {
		return s, err
	}
	s.tokens = e.tokenizer.EncodePrompt(whole)
	start := max(1, commonPrefix(s.tokens, e.tokenizer.EncodePrompt(prompt)))
	if start >= len(s.tokens) {
		return s, errors.New("the model's chat template leaves out the assistant's turn")
	}
	if end := slices.IndexFunc(s.tokens[start:], e.tokenizer.IsEnd); end >= 0 {
		s.tokens = s.tokens[:start+end+1]
	} else if eos := e.tokenizer.EOS(); eos != tokenizer.None {
		s.tokens = append(s.tokens, eos)
	}
	if s.inputs() > e.chatTokens {
		return s, fmt.Errorf("the chat has %d tokens by message %d, and the context (--ctx-size) holds %d", s.inputs(), len(messages), e.chatTokens)
	}
	s.learnt = slices.Concat(make([]bool, start), slices.Repeat([]bool{true}, len(s.tokens)-start))
	return s, nil
}

func commonPrefix(a, b []int32) (n int) {
	for n < min(len(a), len(b)) && a[n] == b[n] {
		n++
	}
	return n
}
