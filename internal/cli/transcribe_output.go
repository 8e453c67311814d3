package cli

import (
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"
)

// A destination is a file, or stdout if its path is empty, and the inputs whose transcripts go there.
type destination struct {
	path   string
	inputs []string
}

// destinations says where each transcript goes. It refuses, before any work, an output that would lose something.
func (s *speechFlags) destinations(inputs []string, model string) (all []destination, err error) {
	if first := slices.Index(inputs, "-"); first >= 0 && slices.Contains(inputs[first+1:], "-") {
		return nil, usagef("stdin can be read only once")
	}
	info, err := os.Stat(s.output)
	switch isFolder := err == nil && info.IsDir() || s.output != "" && os.IsPathSeparator(s.output[len(s.output)-1]); {
	case isFolder:
		if all, err = s.inFolder(inputs); err != nil {
			return nil, err
		}
	case len(inputs) > 1 && s.isSubtitles():
		return nil, usagef("subtitles for several inputs need a file each; give a folder, as in -o subtitles/")
	case s.output == "" || s.output == "-":
		return []destination{{"", inputs}}, nil
	default:
		all = []destination{{s.output, inputs}}
	}
	for _, d := range all {
		if err := s.checkOutput(d.path, append([]string{model}, inputs...)); err != nil {
			return nil, err
		}
	}
	return all, nil
}

func (s *speechFlags) inFolder(inputs []string) (all []destination, err error) {
	taken := map[string]string{} // in lower case, as some file systems see names
	for _, input := range inputs {
		name := strings.TrimSuffix(filepath.Base(input), filepath.Ext(input))
		if input == "-" {
			name = "stdin"
		}
		path := filepath.Join(s.output, name+"."+s.format)
		if other, ok := taken[strings.ToLower(name)]; ok {
			return nil, usagef("%s and %s would both be written to %s", other, input, path)
		}
		taken[strings.ToLower(name)], all = input, append(all, destination{path, []string{input}})
	}
	return all, os.MkdirAll(s.output, 0o777)
}

func (s *speechFlags) checkOutput(path string, inputs []string) error {
	existing, err := os.Stat(path)
	if err != nil {
		return nil // writing reports what else is wrong
	}
	if !existing.Mode().IsRegular() {
		return fmt.Errorf("the output %s is a folder, pipe or device; name a file, or - for stdout", path)
	}
	for _, input := range inputs {
		info, err := os.Stat(input)
		if input == "-" {
			info, err = os.Stdin.Stat()
		}
		if err == nil && os.SameFile(info, existing) {
			return fmt.Errorf("the output %s is the input %s", path, input)
		}
	}
	if !s.force {
		return fmt.Errorf("%s exists; --force replaces it", path)
	}
	return nil
}
