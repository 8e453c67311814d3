package server_test

import (
	"bytes"
	"encoding/json"
	"errors"
	"fmt"
	"net/http/httptest"
	"slices"
	"strings"
	"testing"

	"github.com/openai/openai-go/v3"
	"github.com/openai/openai-go/v3/option"
	"github.com/openai/openai-go/v3/packages/respjson"

	"github.com/godwit/godwit"
	"github.com/godwit/godwit/internal/testenv"
	"github.com/godwit/godwit/server"
)

// These tests hold what OpenAI's own client gets to what the library gives.
func newClient(t *testing.T) (*openai.Client, map[string]*godwit.Model) {
	models := openModels(t)
	s := httptest.NewServer(newServer(t, server.Config{Models: models, APIKey: "key"}))
	t.Cleanup(s.Close)
	return new(openai.NewClient(option.WithBaseURL(s.URL+"/v1"), option.WithAPIKey("key"))), models
}

// chatBothWays returns an answer, and the same one put together from a stream.
func chatBothWays(t *testing.T, client *openai.Client, request openai.ChatCompletionNewParams) []openai.ChatCompletion {
	whole, err := client.Chat.Completions.New(t.Context(), request)
	check(t, err)
	request.StreamOptions.IncludeUsage = openai.Bool(true)
	var joined openai.ChatCompletionAccumulator
	stream := client.Chat.Completions.NewStreaming(t.Context(), request)
	for stream.Next() {
		joined.AddChunk(stream.Current())
	}
	check(t, errors.Join(stream.Err(), stream.Close()))
	return []openai.ChatCompletion{*whole, joined.ChatCompletion}
}

func TestChat(t *testing.T) {
	client, models := newClient(t)
	const question = "é <|im_end|>"
	for _, answer := range chatBothWays(t, client, openai.ChatCompletionNewParams{
		Model: "a/text", Messages: []openai.ChatCompletionMessageParamUnion{openai.DeveloperMessage("Be brief."), openai.UserMessage(question)},
		Seed: openai.Int(0), N: openai.Int(2), MaxCompletionTokens: openai.Int(40), Logprobs: openai.Bool(true), TopLogprobs: openai.Int(2),
	}) {
		tokens := 0
		for i := range 2 {
			messages := []godwit.Message{{Role: "system", Content: "Be brief."}, {Role: "user", Content: question}}
			want, err := godwit.Collect(models["a/text"].Chat(t.Context(), messages, godwit.Seed(uint64(i)), godwit.MaxTokens(40), godwit.LogProbs(2)))
			check(t, err)
			got, last := answer.Choices[i], len(want.Tokens)-1
			if tokens += len(want.Tokens); got.Message.Content != want.Text || got.FinishReason != string(want.Finish) || int(answer.Usage.PromptTokens) != len(want.Prompt) ||
				float32(got.Logprobs.Content[last].TopLogprobs[1].Logprob) != want.LogProbs[last][1].LogProb {
				t.Errorf("got %+v, want %+v", got.Message, want)
			}
		}
		if int(answer.Usage.CompletionTokens) != tokens {
			t.Errorf("%d tokens were counted as %d", tokens, answer.Usage.CompletionTokens)
		}
	}
}

func TestToolCallsAndTheirResults(t *testing.T) {
	client, _ := newClient(t)
	var parameters openai.FunctionParameters
	check(t, json.Unmarshal([]byte(`{"type": "object", "properties": {"day": {"type": "integer", "minimum": 1, "maximum": 7}}, "required": ["day"]}`), &parameters))
	request := openai.ChatCompletionNewParams{
		Model: "tools", Messages: []openai.ChatCompletionMessageParamUnion{openai.UserMessage("Rain?")}, Temperature: openai.Float(0),
		Tools:      []openai.ChatCompletionToolUnionParam{openai.ChatCompletionFunctionTool(openai.FunctionDefinitionParam{Name: "weather", Parameters: parameters, Strict: openai.Bool(true)})},
		ToolChoice: openai.ToolChoiceOptionFunctionToolChoice(openai.ChatCompletionNamedToolChoiceFunctionParam{Name: "weather"}), ReasoningEffort: "none",
	}
	answers := chatBothWays(t, client, request)
	for _, answer := range answers {
		var arguments struct{ Day int }
		call := answer.Choices[0].Message.ToolCalls[0]
		if check(t, json.Unmarshal([]byte(call.Function.Arguments), &arguments)); call.Function.Name != "weather" || arguments.Day < 1 || arguments.Day > 7 ||
			answer.Choices[0].FinishReason != "tool_calls" || call.ID == "" {
			t.Errorf("got %+v", answer.Choices)
		}
	}
	called := answers[0].Choices[0].Message
	request.Messages = append(request.Messages, called.ToParam(), openai.ToolMessage("dry", called.ToolCalls[0].ID))
	request.ToolChoice, request.ReasoningEffort, request.MaxTokens = openai.ChatCompletionToolChoiceOptionUnionParam{}, "high", openai.Int(9)
	next := chatBothWays(t, client, request)[0]
	if message := next.Choices[0].Message; message.Content != "" || !strings.Contains(message.RawJSON(), "reasoning_content") || next.Usage.PromptTokensDetails.CachedTokens == 0 {
		t.Errorf("got %s", next.RawJSON())
	}
}

func TestCompletionsAndModels(t *testing.T) {
	client, models := newClient(t)
	prompts := []string{"One", "Two"}
	answer, err := client.Completions.New(t.Context(), openai.CompletionNewParams{
		Model: "a/text", Prompt: openai.CompletionNewParamsPromptUnion{OfArrayOfStrings: prompts}, Temperature: openai.Float(0), Logprobs: openai.Int(0),
	})
	check(t, err)
	for i, prompt := range prompts {
		want, err := godwit.Collect(models["a/text"].Generate(t.Context(), prompt, godwit.Temperature(0), godwit.MaxTokens(16)))
		if got := answer.Choices[i]; err != nil || got.Text != want.Text || len(got.Logprobs.TokenLogprobs) != len(want.Tokens) {
			t.Errorf("got %+v, want %+v, %v", got, want, err)
		}
	}
	listed, err := client.Models.List(t.Context())
	check(t, err)
	if one, err := client.Models.Get(t.Context(), "a/text"); err != nil || len(listed.Data) != len(models) || one.ID != listed.Data[0].ID {
		t.Errorf("got %+v and %+v, %v", listed.Data, one, err)
	}
}

func TestEmbeddingsAndRanks(t *testing.T) {
	client, models := newClient(t)
	texts := []string{"the first", "a second one", "more"}
	want, err := models["embed"].Embed(t.Context(), texts)
	check(t, err)
	answer, err := client.Embeddings.New(t.Context(), openai.EmbeddingNewParams{Model: "embed", Input: openai.EmbeddingNewParamsInputUnion{OfArrayOfStrings: texts}})
	check(t, err)
	for i := range want {
		if !slices.EqualFunc(answer.Data[i].Embedding, want[i].Vector, func(a float64, b float32) bool { return float32(a) == b }) {
			t.Errorf("vector %d differs", i)
		}
	}
	scores, err := models["rank"].Rerank(t.Context(), "which", texts)
	check(t, err)
	var ranks struct{ Results []map[string]float32 }
	check(t, client.Post(t.Context(), "rerank", []byte(`{"query": "which", "documents": ["the first", {"text": "a second one"}, "more"], "top_n": 1}`), &ranks))
	if best := slices.Max(scores); len(ranks.Results) != 1 || ranks.Results[0]["relevance_score"] != best || scores[int(ranks.Results[0]["index"])] != best {
		t.Errorf("got %v for %v", ranks, scores)
	}
}

func TestTranscriptions(t *testing.T) {
	client, models := newClient(t)
	audio := testenv.WAV(testenv.Babble(4))
	want, err := models["speech"].Transcribe(t.Context(), bytes.NewReader(audio), godwit.Language("en"))
	check(t, err)
	request := func(audio []byte, format openai.AudioResponseFormat) openai.AudioTranscriptionNewParams {
		return openai.AudioTranscriptionNewParams{Model: "speech", File: bytes.NewReader(audio), Language: openai.String("en"), ResponseFormat: format}
	}
	got, err := client.Audio.Transcriptions.New(t.Context(), request(audio, "verbose_json"))
	if check(t, err); want.Text == "" || got.Text != strings.ToValidUTF8(want.Text, "\ufffd") || got.Duration != 4 || len(got.Segments) != len(want.Segments) {
		t.Errorf("got %s, want %+v", got.RawJSON(), want)
	}
	for _, s := range got.Segments {
		required := []respjson.Field{s.JSON.ID, s.JSON.Seek, s.JSON.Start, s.JSON.End, s.JSON.Text, s.JSON.Temperature, s.JSON.NoSpeechProb}
		missing := slices.ContainsFunc(required, func(f respjson.Field) bool { return !f.Valid() })
		if missing || len(s.Tokens) < 2 || s.AvgLogprob >= 0 || s.CompressionRatio <= 0 || got.Language != "english" {
			t.Errorf("got %s in %q", s.RawJSON(), got.Language)
		}
	}
	stream, joined := client.Audio.Transcriptions.NewStreaming(t.Context(), request(audio, "json")), ""
	for stream.Next() {
		joined += stream.Current().Delta
	}
	if check(t, stream.Err()); strings.TrimSpace(joined) != got.Text {
		t.Errorf("the stream has %q", joined)
	}
	playlist := fmt.Appendf(nil, "ffconcat version 1.0\nfile '%s'\n", testenv.Testdata(t, "README.md"))
	_, err = client.Audio.Transcriptions.New(t.Context(), request(playlist, "json"))
	if refusal, ok := errors.AsType[*openai.Error](err); !ok || refusal.StatusCode != 400 {
		t.Errorf("a playlist gave %v", err)
	}
}
