package atomicfile

import (
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
)

// CheckTarget refuses an output that can't be written, that is one of the inputs by any path or link,
// or that exists unless force is set.
func CheckTarget(out string, force bool, inputs ...string) error {
	if _, err := os.Stat(filepath.Dir(out)); err != nil {
		return fmt.Errorf("the folder of %s: %w", out, err)
	}
	old, err := os.Stat(out)
	if err != nil {
		return nil
	}
	if !old.Mode().IsRegular() {
		return fmt.Errorf("the output %s is a folder, pipe or device; name a file", out)
	}
	for _, path := range inputs {
		if input, err := os.Stat(path); err == nil && os.SameFile(input, old) {
			return fmt.Errorf("the output %s is the input %s; name another file", out, path)
		}
	}
	if !force {
		return fmt.Errorf("%s: %w; pass --force to replace it", out, fs.ErrExist)
	}
	return nil
}
