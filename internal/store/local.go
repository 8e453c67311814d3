package store

import (
	"context"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"regexp"
	"strings"

	"github.com/godwit/godwit/internal/hub"
)

// checkpointPart matches the files that stand for their whole folder.
var checkpointPart = regexp.MustCompile(`^(config\.json|model(-\d+-of-\d+)?\.safetensors(\.index\.json)?)$`)

// checkpointFolder returns the checkpoint that path is or belongs to, or "" for another file.
func checkpointFolder(path string) (string, error) {
	info, err := os.Stat(path)
	if err != nil {
		return "", withHubHint(path, err)
	}
	dir := path
	if !info.IsDir() {
		switch name := filepath.Base(path); {
		case checkpointPart.MatchString(name):
			dir = filepath.Dir(path)
		case strings.HasSuffix(name, ".safetensors"): // its folder may hold another model
			return "", fmt.Errorf("%s holds only weights: name a checkpoint folder, with %s, %s and the tokenizer",
				path, hub.ConfigFile, hub.WeightsFile)
		default:
			return "", nil
		}
	}
	if _, err := os.Stat(filepath.Join(dir, hub.ConfigFile)); errors.Is(err, fs.ErrNotExist) {
		if files, _ := fs.Glob(os.DirFS(dir), "*.gguf"); len(files) > 0 {
			return "", fmt.Errorf("%s is a folder: name a file in it, such as %s", dir, filepath.Join(dir, files[0]))
		}
		return "", fmt.Errorf("%s is not a checkpoint folder: it has no %s", dir, hub.ConfigFile)
	}
	return dir, nil
}

// withHubHint suggests the prefix for a missing path that looks like a repository or its page.
func withHubHint(path string, err error) error {
	ref, refErr := hub.ParseRef(strings.TrimPrefix(path, "https://huggingface.co/"))
	if refErr != nil || strings.Contains(path, ".gguf") {
		return err
	}
	return fmt.Errorf("%w; for the model on the Hugging Face hub, write %s%s", err, hubPrefix, ref)
}

func realPath(path string) (string, error) {
	path, err := filepath.Abs(path)
	if err != nil {
		return "", err
	}
	return filepath.EvalSymlinks(path)
}

func resolveFolder(ctx context.Context, dir string, opts Options) (string, error) {
	source, err := realPath(dir)
	if err != nil {
		return "", err
	}
	revision, err := folderRevision(source)
	if err != nil {
		return "", err
	}
	c, err := newConversion(source, revision, opts)
	if err != nil {
		return "", err
	}
	return c.run(ctx, dir, filepath.Base(source))
}

// folderRevision changes when a file that a conversion might read does.
func folderRevision(dir string) (string, error) {
	entries, err := os.ReadDir(dir)
	if err != nil {
		return "", err
	}
	var revision strings.Builder
	for _, entry := range entries {
		name := entry.Name()
		if name == filepath.Dir(hub.PoolingFile) {
			name = hub.PoolingFile
		}
		if strings.HasPrefix(name, ".") || strings.Contains(name, ".gguf") {
			continue
		}
		// Stat follows links, of which the hub's own cache is made.
		if info, err := os.Stat(filepath.Join(dir, name)); err == nil && !info.IsDir() {
			revision.WriteString(fileRevision(info))
		}
	}
	return revision.String(), nil
}

func fileRevision(info fs.FileInfo) string {
	return fmt.Sprintf("%q %d %d\n", info.Name(), info.Size(), info.ModTime().UnixNano())
}
