package testenv

import (
	"context"
	"os"
	"path/filepath"
	"testing"
	"time"

	"github.com/godwit/godwit/internal/hub"
)

// probeTimeout is how long a test outside CI waits to learn that there is no network.
const probeTimeout = 5 * time.Second

// Checkpoint returns the folder of a hub checkpoint, such as
// "openai-community/gpt2". It is downloaded once, into godwit-test in the
// user's cache folder. Tests must not write there.
func Checkpoint(t testing.TB, repo string) string {
	t.Helper()
	ref, err := hub.ParseRef(repo)
	if err != nil {
		t.Fatal(err)
	}
	dir, err := fetchCheckpoint(t.Context(), ref)
	if err != nil {
		Missing(t, err)
	}
	return dir
}

func fetchCheckpoint(ctx context.Context, ref hub.Ref) (string, error) {
	cache, err := os.UserCacheDir()
	if err != nil {
		return "", err
	}
	client := hub.New(filepath.Join(cache, "godwit-test"))
	probeCtx, retries := ctx, client.Retries
	if !inCI() {
		var cancel context.CancelFunc
		probeCtx, cancel = context.WithTimeout(ctx, probeTimeout)
		defer cancel()
		client.Retries = 0
	}
	snapshot, err := client.Snapshot(probeCtx, ref, false)
	if err != nil {
		return "", err
	}
	client.Retries = retries
	return snapshot.Dir(), snapshot.FetchCheckpoint(ctx, nil)
}
