package finetune

import (
	"bytes"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"path/filepath"
	"strings"
	"unicode/utf8"

	"golang.org/x/text/encoding/unicode"
	"golang.org/x/text/transform"

	"github.com/godwit/godwit"
)

// maxDataBytes bounds a data file. Its tokens are held in memory.
const maxDataBytes = 1 << 30

// An Example is a conversation, of which the assistant's turns are learnt, or else a text, which is learnt whole.
type Example struct {
	Messages []godwit.Message
	Text     string
	Line     int // in its file, for errors; may be 0
}

// ReadData reads training data: plain text, or a JSON object on each line, with "messages" or "text".
// The extension of name says which. If it is unknown, data that starts with a brace is JSON lines.
// A byte-order mark, CRLF, and blank lines around the records or the text change nothing.
func ReadData(r io.Reader, name string) ([]Example, error) {
	data, err := io.ReadAll(io.LimitReader(transform.NewReader(r, unicode.BOMOverride(transform.Nop)), maxDataBytes+1))
	switch {
	case err != nil:
		return nil, err
	case len(data) > maxDataBytes:
		return nil, fmt.Errorf("%s is over the limit of %d MiB", name, maxDataBytes>>20)
	case len(bytes.TrimSpace(data)) == 0:
		return nil, fmt.Errorf("%s is empty", name)
	}
	data = bytes.ReplaceAll(data, []byte("\r\n"), []byte("\n"))
	var examples []Example
	number, records := 0, hasRecords(name, data)
	for line := range bytes.Lines(data) {
		if number++; !utf8.Valid(line) {
			return nil, fmt.Errorf("%s: line %d is not UTF-8", name, number)
		}
		if line = bytes.TrimSpace(line); !records || len(line) == 0 {
			continue
		}
		example, err := parseRecord(line)
		if err != nil {
			return nil, fmt.Errorf("%s: line %d: %w", name, number, err)
		}
		example.Line = number
		examples = append(examples, example)
	}
	if !records {
		return []Example{{Text: string(bytes.Trim(data, "\n")), Line: 1}}, nil
	}
	return examples, nil
}

func hasRecords(name string, data []byte) bool {
	switch strings.ToLower(filepath.Ext(name)) {
	case ".jsonl", ".ndjson", ".json":
		return true
	case ".txt", ".md":
		return false
	}
	return bytes.TrimSpace(data)[0] == '{'
}

func parseRecord(line []byte) (Example, error) {
	var record struct {
		Messages []map[string]json.RawMessage
		Text     string
		Tools    []json.RawMessage
	}
	const forms = `want {"messages": [{"role": ..., "content": ...}, ...]} or {"text": ...}`
	if err := json.Unmarshal(line, &record); errors.As(err, new(*json.SyntaxError)) {
		return Example{}, fmt.Errorf("%w; each line must be one whole JSON object", err)
	} else if err != nil || len(record.Messages) == 0 && record.Text == "" {
		return Example{}, errors.New(forms)
	}
	if len(record.Tools) > 0 {
		return Example{}, errors.New(`"tools" are not supported`)
	}
	example := Example{Text: record.Text}
	for i, fields := range record.Messages {
		message, err := parseMessage(fields)
		if err != nil {
			return Example{}, fmt.Errorf("message %d: %w", i+1, err)
		}
		example.Messages = append(example.Messages, message)
	}
	return example, nil
}

// parseMessage refuses the fields that would change what is learnt, and that a Message can't hold.
func parseMessage(fields map[string]json.RawMessage) (m godwit.Message, err error) {
	for _, name := range []string{"tool_calls", "function_call", "weight"} {
		if value := string(fields[name]); value != "" && value != "null" && value != "[]" && value != "1" {
			return m, fmt.Errorf("%q is not supported", name)
		}
	}
	var role, content *string
	if errors.Join(json.Unmarshal(fields["role"], &role), json.Unmarshal(fields["content"], &content)) != nil || role == nil || content == nil {
		return m, errors.New(`"role" and "content" must be strings`)
	}
	return godwit.Message{Role: *role, Content: *content}, nil
}
