package hub_test

import (
	"errors"
	"syscall"
	"testing"

	"github.com/godwit/godwit/internal/hub/hubtest"
	"github.com/godwit/godwit/internal/testenv"
)

// A limit on this process's file size stands in for a full disk.
func TestFullDiskLeavesNothing(t *testing.T) {
	if !testenv.InOwnProcess(t) { // the limit would cut off go test's own log
		return
	}
	server := hubtest.New(t, weightFiles)
	client := newClient(t)
	s := snapshot(t, client, mainRef, false)

	var usual syscall.Rlimit
	if err := syscall.Getrlimit(syscall.RLIMIT_FSIZE, &usual); err != nil {
		t.Fatal(err)
	}
	if err := syscall.Setrlimit(syscall.RLIMIT_FSIZE, &syscall.Rlimit{Cur: uint64(len(weights) / 2), Max: usual.Max}); err != nil {
		t.Fatal(err)
	}
	err := s.Fetch(t.Context(), s.Files...)
	if err := syscall.Setrlimit(syscall.RLIMIT_FSIZE, &usual); err != nil {
		t.Fatal(err)
	}
	if left, downloads := filesUnder(client.Dir), server.Downloads(); !errors.Is(err, syscall.EFBIG) || len(left) > 0 || len(downloads) != 1 {
		t.Errorf("got error %v after %d attempts, and left %v", err, len(downloads), left)
	}
}
