package atomicfile

import (
	"context"
	"fmt"
	"os"
	"time"

	"github.com/gofrs/flock"
)

const lockPoll = 25 * time.Millisecond

// Lock waits until no other goroutine or process holds path, which need not
// exist. The system releases the lock of a process that dies.
func Lock(ctx context.Context, path string) (unlock func(), err error) {
	for {
		lock := flock.New(path+lockSuffix, flock.SetPermissions(0o666))
		if _, err := lock.TryLockContext(ctx, lockPoll); err != nil {
			return nil, fmt.Errorf("writing %s: %w", path, err)
		}
		held, err := lock.Stat()
		if err != nil {
			_ = lock.Unlock()
			return nil, err
		}
		// Each holder deletes the lock file, so the one just won may be gone.
		if named, err := os.Stat(lock.Path()); err == nil && os.SameFile(held, named) {
			return func() { release(lock) }, nil
		}
		_ = lock.Unlock()
	}
}

// release deletes the lock file while no one else can hold it: on Unix before
// unlocking, and on Windows, which won't delete an open file, after.
func release(lock *flock.Flock) {
	err := os.Remove(lock.Path())
	_ = lock.Unlock()
	if err != nil && !os.IsNotExist(err) {
		_ = os.Remove(lock.Path())
	}
}
