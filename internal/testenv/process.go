package testenv

import (
	"os"
	"os/exec"
	"strings"
	"testing"
)

const childVariable = "GODWIT_TEST_CHILD"

// InOwnProcess reports whether the test has a process to itself, and may change that process's limits.
// If it hasn't, it is run again in one, and the caller should return.
func InOwnProcess(t *testing.T) bool {
	if os.Getenv(childVariable) == t.Name() {
		return true
	}
	child := exec.CommandContext(t.Context(), os.Args[0], "-test.v", "-test.run=^"+t.Name()+"$")
	child.Env = append(os.Environ(), childVariable+"="+t.Name())
	if output, err := child.CombinedOutput(); err != nil || !strings.Contains(string(output), "--- PASS: "+t.Name()) {
		t.Errorf("in its own process: %v\n%s", err, output)
	}
	return false
}
