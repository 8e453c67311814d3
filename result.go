package godwit

import (
	"iter"
	"strings"

	"github.com/godwit/godwit/internal/engine"
	"github.com/godwit/godwit/sampler"
	"github.com/godwit/godwit/tokenizer"
)

// A FinishReason says why a generation ended.
type FinishReason string

const (
	// FinishStop means an end token or a stop string.
	FinishStop FinishReason = "stop"
	// FinishLength means [MaxTokens] or a full context.
	FinishLength FinishReason = "length"
	// FinishToolCalls means that the reply is over, and has called tools.
	FinishToolCalls FinishReason = "tool_calls"
)

// NoToken is the Token of a last piece that only ends the text, as the one for an end token does.
const NoToken = tokenizer.None

// A LogProb is a token's ID and its LogProb, the natural logarithm of its probability.
type LogProb = sampler.LogProb

// A Piece is one step of a generation.
type Piece struct {
	// Text is valid UTF-8. It is empty while a character, or what may be a stop string, is incomplete.
	Text      string
	Reasoning string     // of a chat, which is no part of its Text
	ToolCalls []ToolCall // that this token completes
	Token     int32
	LogProb   float32      // of the token, with LogProbs
	LogProbs  []LogProb    // if asked for; likeliest first
	Finish    FinishReason // set in the last piece alone

	Prompt  []int32 // the prompt's ids, in every piece; don't change them
	Reused  int     // how many of them were in the cache
	Guesses Guesses // so far
}

// Guesses counts the tokens that speculation Tried, and those of them that were Right.
type Guesses = engine.Guesses

// A Result is a whole generation.
type Result struct {
	Prompt    []int32      `json:"prompt_tokens"`
	Reused    int          `json:"reused_tokens"`
	Tokens    []int32      `json:"tokens"` // without the end token
	Text      string       `json:"text"`
	Reasoning string       `json:"reasoning,omitempty"`
	ToolCalls []ToolCall   `json:"tool_calls,omitempty"`
	Finish    FinishReason `json:"finish_reason"`
	LogProbs  [][]LogProb  `json:"logprobs,omitempty"` // by token
	Guesses   Guesses      `json:"guesses"`
}

// Message returns the result as the assistant's turn, for the next call of a chat.
func (r Result) Message() Message {
	return Message{Role: "assistant", Content: r.Text, Reasoning: r.Reasoning, ToolCalls: r.ToolCalls}
}

// Collect runs a generation to its end. With an error it also returns what came before.
func Collect(pieces iter.Seq2[Piece, error]) (Result, error) {
	result := Result{Tokens: []int32{}}
	var text, reasoning strings.Builder
	for piece, err := range pieces {
		if err != nil {
			return result, err
		}
		text.WriteString(piece.Text)
		reasoning.WriteString(piece.Reasoning)
		result.Reasoning, result.ToolCalls = reasoning.String(), append(result.ToolCalls, piece.ToolCalls...)
		result.Prompt, result.Reused, result.Text, result.Finish = piece.Prompt, piece.Reused, text.String(), piece.Finish
		if result.Guesses = piece.Guesses; piece.Token != NoToken {
			result.Tokens = append(result.Tokens, piece.Token)
		}
		if piece.LogProbs != nil {
			result.LogProbs = append(result.LogProbs, piece.LogProbs)
		}
	}
	return result, nil
}
