package atomicfile

import (
	"bufio"
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"os/exec"
	"path/filepath"
	"runtime"
	"sync"
	"syscall"
	"testing"
	"time"
)

func oldTarget(t *testing.T) string {
	t.Helper()
	path := filepath.Join(t.TempDir(), "out")
	if err := os.WriteFile(path, []byte("old"), 0o600); err != nil {
		t.Fatal(err)
	}
	return path
}

// check compares path's content, and the number of files in its folder.
func check(t *testing.T, path, want string, files int) {
	t.Helper()
	if got, err := os.ReadFile(path); err != nil || string(got) != want {
		t.Errorf("content is %q, %v; want %q", got, err, want)
	}
	if entries, _ := os.ReadDir(filepath.Dir(path)); len(entries) != files {
		t.Errorf("the folder holds %v, want %d files", entries, files)
	}
}

func TestFailureLeavesNothing(t *testing.T) {
	path := oldTarget(t)
	err := Write(t.Context(), path, func(w io.Writer) error {
		_, _ = io.WriteString(w, "half")
		return syscall.ENOSPC
	})
	if !errors.Is(err, syscall.ENOSPC) {
		t.Error(err)
	}
	check(t, path, "old", 1)

	ctx, cancel := context.WithCancel(t.Context())
	err = Write(ctx, path, func(w io.Writer) error {
		cancel()
		if _, err := io.WriteString(w, "late"); err == nil {
			t.Error("a write after cancellation succeeded")
		}
		return nil
	})
	if !errors.Is(err, context.Canceled) {
		t.Error(err)
	}
	check(t, path, "old", 1)
}

func TestTargetKeepsItsNature(t *testing.T) {
	if runtime.GOOS == "windows" {
		t.Skip("needs Unix permissions and links")
	}
	path := oldTarget(t)
	if err := WriteFile(t.Context(), filepath.Dir(path), nil); err == nil {
		t.Error("a folder was replaced")
	}
	if err := os.Symlink(path, path+".link"); err != nil {
		t.Fatal(err)
	}
	if err := WriteFile(t.Context(), path+".link", []byte("new")); err != nil {
		t.Fatal(err)
	}
	check(t, path, "new", 2)
	if info, _ := os.Stat(path); info.Mode().Perm() != 0o600 {
		t.Errorf("a private file became %v", info.Mode())
	}
}

func TestResume(t *testing.T) {
	path := oldTarget(t)
	add := func(text string, result error) {
		t.Helper()
		err := Resume(t.Context(), path, func(partial *os.File) error {
			_, _ = io.ReadAll(partial)
			_, _ = partial.WriteString(text)
			return result
		})
		if (err != nil) != (result == io.ErrUnexpectedEOF) {
			t.Errorf("fill gave %v, and Resume %v", result, err)
		}
	}
	add("", ErrSkip)
	check(t, path, "old", 1)
	add("one ", io.ErrUnexpectedEOF)
	check(t, path, "old", 2)
	add("two", nil)
	check(t, path, "one two", 1)
}

func TestWritersTakeTurns(t *testing.T) {
	path := oldTarget(t)
	var writers sync.WaitGroup
	for range 8 {
		writers.Go(func() {
			for range 3 {
				err := Write(t.Context(), path, func(w io.Writer) error {
					old, _ := os.ReadFile(path)
					time.Sleep(time.Millisecond)
					_, err := w.Write(append(old, '+'))
					return err
				})
				if err != nil {
					t.Error(err)
				}
			}
		})
	}
	writers.Wait()
	check(t, path, "old++++++++++++++++++++++++", 1)
}

func TestHardKill(t *testing.T) {
	if path := os.Getenv("ATOMICFILE_TARGET"); path != "" { // the child
		t.Fatal(Write(t.Context(), path, func(w io.Writer) error {
			_, _ = io.WriteString(w, "a long leftover")
			fmt.Println("writing")
			time.Sleep(time.Minute)
			return nil
		}))
	}
	path := oldTarget(t)
	child := exec.CommandContext(t.Context(), os.Args[0], "-test.run=^TestHardKill$")
	child.Env = append(os.Environ(), "ATOMICFILE_TARGET="+path)
	out, err := child.StdoutPipe()
	if err == nil {
		err = child.Start()
	}
	if err != nil {
		t.Fatal(err)
	}
	if line, err := bufio.NewReader(out).ReadString('\n'); line != "writing\n" {
		t.Fatalf("the child said %q, %v", line, err)
	}

	ctx, cancel := context.WithTimeout(t.Context(), 60*time.Millisecond)
	defer cancel()
	if err := WriteFile(ctx, path, nil); !errors.Is(err, context.DeadlineExceeded) {
		t.Errorf("while another process writes: %v", err)
	}
	_ = child.Process.Kill()
	_ = child.Wait()
	check(t, path, "old", 3)
	if err := WriteFile(t.Context(), path, []byte("new")); err != nil {
		t.Fatal(err)
	}
	check(t, path, "new", 1)
}
