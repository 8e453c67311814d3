package hub

import (
	"fmt"
	"net/url"
	"path/filepath"
	"regexp"
	"strings"
)

// DefaultRevision is the branch that a Ref without a revision names.
const DefaultRevision = "main"

// A Ref names a model repository at a branch, tag or commit.
type Ref struct {
	Repo     string // owner/name
	Revision string
}

var (
	repoPattern   = regexp.MustCompile(`^\w(?:[\w.-]{0,94}\w)?/\w(?:[\w.-]{0,94}\w)?$`)
	commitPattern = regexp.MustCompile(`^[0-9a-f]{40}$`)
)

// ParseRef reads "owner/name" or "owner/name@revision".
func ParseRef(s string) (Ref, error) {
	repo, revision, hasRevision := strings.Cut(s, "@")
	if !hasRevision {
		revision = DefaultRevision
	}
	ref := Ref{repo, revision}
	return ref, ref.validate()
}

// validate makes sure that both parts are safe in a URL and in a path.
func (r Ref) validate() error {
	if !repoPattern.MatchString(r.Repo) {
		return fmt.Errorf("%q is not a repository name: want owner/name or owner/name@revision", r.Repo)
	}
	if name := r.revisionFile(); name == "." || !filepath.IsLocal(name) {
		return fmt.Errorf("%q is not a branch, tag or commit", r.Revision)
	}
	return nil
}

// revisionFile is the revision as one file name: it may hold slashes.
func (r Ref) revisionFile() string { return url.QueryEscape(r.Revision) }

// String is the inverse of ParseRef.
func (r Ref) String() string {
	if r.Revision == DefaultRevision {
		return r.Repo
	}
	return r.Repo + "@" + r.Revision
}
