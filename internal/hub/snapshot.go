package hub

import (
	"context"
	"encoding/json"
	"fmt"
	"io/fs"
	"os"
	"path"
	"path/filepath"
	"strings"

	"github.com/godwit/godwit/internal/atomicfile"
)

// The cache has, under OWNER/NAME:
//
//	refs/REVISION   the commit that a branch or tag was when last fetched
//	COMMIT.json     the commit's list of files
//	COMMIT/         those of its files that were fetched

// A File is an entry of a repository, as the hub lists it.
type File struct {
	Path    string `json:"path"` // with slashes; untrusted
	Size    int64  `json:"size"`
	GitHash string `json:"oid"` // for an LFS file, that of its pointer
	LFS     struct {
		SHA256 string `json:"oid"`
	} `json:"lfs,omitzero"`
}

// A Snapshot is one commit of a repository.
type Snapshot struct {
	Ref    Ref // as it was asked for
	Commit string
	Files  []File

	client   *Client
	recorded bool // the cache already maps Ref to Commit
}

// Snapshot returns the commit that ref had when its files were last fetched,
// with no request. Without one, or with refresh, it asks the hub.
func (c *Client) Snapshot(ctx context.Context, ref Ref, refresh bool) (*Snapshot, error) {
	if err := ref.validate(); err != nil {
		return nil, err
	}
	cached := c.cached(ref)
	if cached != nil && (!refresh || c.Offline || ref.Revision == cached.Commit) {
		return cached, nil
	}
	latest, err := c.latest(ctx, ref, cached)
	if err != nil {
		return nil, fmt.Errorf("looking up %s: %w", ref, err)
	}
	return latest, nil
}

func (c *Client) latest(ctx context.Context, ref Ref, cached *Snapshot) (*Snapshot, error) {
	session, err := c.connect()
	if err != nil {
		return nil, err
	}
	defer session.close()
	latest := &Snapshot{Ref: ref, client: c}
	if latest.Commit, err = session.commit(ctx, ref); err != nil {
		return nil, err
	}
	if cached != nil && cached.Commit == latest.Commit {
		return cached, nil
	}
	if latest.Files, err = session.list(ctx, ref.Repo, latest.Commit); err != nil {
		return nil, err
	}
	if cached != nil {
		latest.linkUnchanged(cached)
	}
	return latest, nil
}

// cached returns nil if the records are absent or damaged: the hub replaces them.
func (c *Client) cached(ref Ref) *Snapshot {
	s := &Snapshot{Ref: ref, Commit: ref.Revision, client: c, recorded: true}
	if commit, err := os.ReadFile(s.refPath()); err == nil {
		s.Commit = string(commit)
	}
	if !commitPattern.MatchString(s.Commit) {
		return nil
	}
	listing, err := os.ReadFile(s.listingPath())
	if err != nil || json.Unmarshal(listing, &s.Files) != nil {
		return nil
	}
	return s
}

// Cached returns every snapshot in the cache. Its Ref has the default revision
// where that names it, and else the commit.
func (c *Client) Cached() []*Snapshot {
	var snapshots []*Snapshot
	listings, _ := fs.Glob(os.DirFS(c.Dir), "*/*/*.json") // fails only for a bad pattern
	for _, listing := range listings {
		repo, commit := path.Dir(listing), strings.TrimSuffix(path.Base(listing), ".json")
		for _, revision := range []string{DefaultRevision, commit} {
			if s := c.cached(Ref{repo, revision}); s != nil && s.Commit == commit {
				snapshots = append(snapshots, s)
				break
			}
		}
	}
	return snapshots
}

// record makes s what its Ref means in the cache. It follows the download, so
// that a refresh that fails leaves the old commit in use.
func (s *Snapshot) record(ctx context.Context) error {
	if s.recorded {
		return nil
	}
	listing, err := json.Marshal(s.Files)
	if err != nil {
		return err
	}
	if err := os.MkdirAll(filepath.Dir(s.refPath()), 0o777); err != nil {
		return err
	}
	if err := atomicfile.WriteFile(ctx, s.listingPath(), listing); err != nil {
		return err
	}
	return atomicfile.WriteFile(ctx, s.refPath(), []byte(s.Commit))
}

// linkUnchanged shares files with an older commit, so that an edit of the
// README costs no download. A file that can't be linked is downloaded.
func (s *Snapshot) linkUnchanged(old *Snapshot) {
	for _, file := range old.Files {
		from, present := old.Local(file)
		if !present {
			continue
		}
		if now, _ := s.File(file.Path); now == file {
			to, _ := s.Local(file)
			_ = os.MkdirAll(filepath.Dir(to), 0o777)
			_ = os.Link(from, to)
		}
	}
}

// File finds a file in the listing.
func (s *Snapshot) File(path string) (File, bool) {
	for _, file := range s.Files {
		if file.Path == path {
			return file, true
		}
	}
	return File{}, false
}

// Local returns a file's place in the cache, and whether it is there. The path
// is empty for a name that would lead out of Dir.
func (s *Snapshot) Local(file File) (path string, present bool) {
	rel, err := filepath.Localize(file.Path)
	if err != nil {
		return "", false
	}
	path = filepath.Join(s.Dir(), rel)
	info, err := os.Stat(path)
	return path, err == nil && info.Size() == file.Size
}

// Dir is the folder of the fetched files.
func (s *Snapshot) Dir() string { return filepath.Join(s.client.Dir, s.Ref.Repo, s.Commit) }

func (s *Snapshot) listingPath() string { return s.Dir() + ".json" }

func (s *Snapshot) refPath() string {
	return filepath.Join(s.client.Dir, s.Ref.Repo, "refs", s.Ref.revisionFile())
}
