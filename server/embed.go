package server

import (
	"cmp"
	"context"
	"encoding/binary"
	"encoding/json"
	"net/http"
	"slices"

	"github.com/godwit/godwit"
)

// maxTexts is OpenAI's limit. It bounds the answer, which can be a thousand times the size of the request.
const maxTexts = 2048

type textsRequest struct {
	Model    string `json:"model"`
	Truncate bool   `json:"truncate"`
	User     string `json:"user"` // a label, which asks for nothing
}

func (t textsRequest) length() (option godwit.LengthOption) {
	if t.Truncate {
		return godwit.Truncated()
	}
	return option
}

func checkCount(field string, count int) error {
	if count < 1 || count > maxTexts {
		return invalidf("%s has %d texts, and must have from 1 to %d", field, count, maxTexts)
	}
	return nil
}

type embedRequest struct {
	textsRequest
	Input      oneOrMany[string] `json:"input"` // not token ids, which clients make with OpenAI's own tokenizer
	Format     string            `json:"encoding_format"`
	Dimensions *int              `json:"dimensions"`
	InputType  string            `json:"input_type"`
}

type embedding struct {
	Object string          `json:"object"`
	Index  int             `json:"index"`
	Vector json.RawMessage `json:"embedding"`
}

func (s *Server) embed(r *http.Request) (work, error) {
	request, err := readJSON[embedRequest](r)
	if err != nil {
		return nil, err
	}
	name, model, err := s.model(request.Model, godwit.KindEmbedding)
	all := []godwit.EmbedOption{request.length()}
	switch err = cmp.Or(err, checkCount("input", len(request.Input))); {
	case err != nil:
		return nil, err
	case request.Dimensions != nil && *request.Dimensions != model.Info().Width:
		return nil, invalidf("dimensions is %d, and the model's vectors have %d", *request.Dimensions, model.Info().Width)
	case !slices.Contains([]string{"", "float", "base64"}, request.Format):
		return nil, unsupported("the encoding_format " + request.Format)
	case request.InputType == "query":
		all = append(all, godwit.AsQuery())
	case request.InputType != "" && request.InputType != "document":
		return nil, invalidf("input_type is query or document")
	}
	return func(ctx context.Context, w *response) error {
		vectors, err := model.Embed(ctx, request.Input, all...)
		if err != nil {
			return err
		}
		answer := list[embedding]{Object: "list", Model: name, Usage: &usage{}}
		for i, v := range vectors {
			written, err := request.write(v.Vector)
			if err != nil {
				return err
			}
			answer.Data = append(answer.Data, embedding{"embedding", i, written})
			answer.Usage.Prompt, answer.Usage.Total = answer.Usage.Prompt+v.Tokens, answer.Usage.Total+v.Tokens
		}
		return sendJSON(w, answer)
	}, nil
}

func (e *embedRequest) write(vector []float32) (json.RawMessage, error) {
	if e.Format != "base64" {
		return json.Marshal(vector)
	}
	data, err := binary.Append(nil, binary.LittleEndian, vector)
	if err != nil {
		return nil, err
	}
	return json.Marshal(data)
}

// A rerankRequest is in the form that Cohere, Jina and llama.cpp share.
type rerankRequest struct {
	textsRequest
	Query           string `json:"query"`
	Documents       []text `json:"documents"`
	TopN            *int   `json:"top_n"`
	ReturnDocuments bool   `json:"return_documents"`
}

type ranked struct {
	Index    int             `json:"index"`
	Score    float32         `json:"relevance_score"`
	Document map[string]text `json:"document,omitempty"`
}

func (s *Server) rerank(r *http.Request) (work, error) {
	request, err := readJSON[rerankRequest](r)
	if err != nil {
		return nil, err
	}
	name, model, err := s.model(request.Model, godwit.KindReranker)
	top := *cmp.Or(request.TopN, new(maxTexts))
	if err = cmp.Or(err, checkCount("documents", len(request.Documents))); err != nil {
		return nil, err
	} else if request.Query == "" || top < 1 {
		return nil, invalidf("there must be a query, and top_n must be at least 1")
	}
	return func(ctx context.Context, w *response) error {
		scores, err := model.Rerank(ctx, request.Query, stringsOf(request.Documents), request.length())
		if err != nil {
			return err
		}
		results := make([]ranked, len(scores))
		for i, score := range scores {
			if results[i] = (ranked{Index: i, Score: score}); request.ReturnDocuments {
				results[i].Document = map[string]text{"text": request.Documents[i]}
			}
		}
		slices.SortStableFunc(results, func(a, b ranked) int { return cmp.Compare(b.Score, a.Score) })
		return sendJSON(w, struct {
			Model   string   `json:"model"`
			Results []ranked `json:"results"`
		}{name, results[:min(top, len(results))]})
	}, nil
}
