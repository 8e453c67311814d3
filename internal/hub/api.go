package hub

import (
	"context"
	"encoding/json"
	"fmt"
	"io"
	"net/http"
	"net/url"
	"regexp"
	"strings"
)

// A page of the listing has up to 1,000 entries of about 300 bytes.
const (
	maxPages     = 100
	maxPageBytes = 16 << 20
)

// commit asks which commit a revision is now.
func (s *session) commit(ctx context.Context, ref Ref) (string, error) {
	var info struct {
		SHA string `json:"sha"`
	}
	address := fmt.Sprintf("%s/api/models/%s/revision/%s", s.endpoint, ref.Repo, url.PathEscape(ref.Revision))
	if _, err := getJSON(ctx, s, address, &info); err != nil {
		return "", err
	}
	if !commitPattern.MatchString(info.SHA) {
		return "", fmt.Errorf("the hub gave %.80q, which is not a commit hash", info.SHA)
	}
	return info.SHA, nil
}

// list returns every file of a commit, in subfolders too.
func (s *session) list(ctx context.Context, repo, commit string) ([]File, error) {
	var files []File
	next := fmt.Sprintf("%s/api/models/%s/tree/%s?recursive=true", s.endpoint, repo, commit)
	for range maxPages {
		var page []struct {
			Type string `json:"type"`
			File
		}
		var err error
		if next, err = getJSON(ctx, s, next, &page); err != nil {
			return nil, err
		}
		for _, entry := range page {
			if entry.Type == "file" {
				files = append(files, entry.File)
			}
		}
		if next == "" {
			return files, nil
		}
	}
	return nil, fmt.Errorf("the list of files is longer than %d pages", maxPages)
}

var nextLink = regexp.MustCompile(`<([^>]*)>[^<]*;\s*rel="?next\b`)

// getJSON decodes one page into result, and returns the next page's address, if any.
func getJSON[T any](ctx context.Context, s *session, address string, result *T) (next string, err error) {
	read := func(resp *http.Response) error {
		body, err := io.ReadAll(io.LimitReader(resp.Body, maxPageBytes+1))
		if err != nil {
			return err
		}
		if len(body) > maxPageBytes {
			return fmt.Errorf("the hub's answer is larger than %d bytes", maxPageBytes)
		}
		if err := json.Unmarshal(body, result); err != nil {
			return fmt.Errorf("%s did not answer as a hub does: %w", s.endpoint.Host, err)
		}
		if match := nextLink.FindStringSubmatch(strings.Join(resp.Header.Values("Link"), ",")); match != nil {
			link, err := resp.Request.URL.Parse(match[1])
			if err != nil {
				return err
			}
			next = link.String()
		}
		return nil
	}
	err = s.retry(ctx, func() (bool, error) { return false, s.get(ctx, address, nil, read) })
	return next, err
}
