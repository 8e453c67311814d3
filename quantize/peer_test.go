package quantize_test

import (
	"encoding/json"
	"flag"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"strconv"
	"strings"
	"testing"

	"github.com/godwit/godwit/gguf"
	"github.com/godwit/godwit/quantize"
)

var peer = flag.String("record", "", "the path of a llama-quantize, from which to record testdata anew")

// A recorded set has what was measured of llama-quantize's output in each case.
type recorded[T string | float64] struct {
	t     *testing.T
	cases map[string]T
}

func openRecorded[T string | float64](t *testing.T, name string) recorded[T] {
	r, path := recorded[T]{t, map[string]T{}}, filepath.Join("testdata", name)
	if *peer == "" {
		must(t, json.Unmarshal(readFile(t, path), &r.cases))
		return r
	}
	t.Cleanup(func() {
		text, err := json.MarshalIndent(r.cases, "", "")
		must(t, err)
		must(t, os.WriteFile(path, append(text, '\n'), 0o666))
	})
	return r
}

// compare measures our output for one case, and gives llama-quantize's figure beside it.
func (r recorded[T]) compare(name, model, fileType string, options quantize.Options, measure func(*gguf.File) T) (got, want T) {
	r.t.Helper()
	name = fmt.Sprintf("%s %s, imatrix: %t", name, fileType, options.Imatrix != "")
	out, _ := quantized(r.t, model, fileType, options)
	got = measure(readGGUF(r.t, out))
	if *peer != "" {
		args := []string{model, out, fileType, "1"}
		if options.Imatrix != "" {
			args = append([]string{"--imatrix", options.Imatrix}, args...)
		}
		if options.Pure {
			args = append([]string{"--pure"}, args...)
		}
		if log, err := exec.Command(*peer, args...).CombinedOutput(); err != nil {
			r.t.Fatalf("%s: %v\n%s", name, err, log)
		}
		r.cases[name] = measure(readGGUF(r.t, out))
	}
	want, ok := r.cases[name]
	if !ok {
		r.t.Fatalf("%s is not recorded", name)
	}
	return got, want
}

func TestMixesMatchLlamaQuantize(t *testing.T) {
	r := openRecorded[string](t, "mixes.json")
	for name, m := range map[string]madeUp{
		"tied":    {architecture: "llama", layers: 18, keyHeads: 8, width: 256, inner: 256},
		"grouped": {architecture: "llama", layers: 16, keyHeads: 2, width: 256, inner: 256, separateOutput: true},
		"narrow":  {architecture: "llama", layers: 11, keyHeads: 2, width: 576, inner: 512},
		"70B":     {architecture: "llama", layers: 80, keyHeads: 1, width: 256, inner: 256, fusedQKV: true},
		"experts": {architecture: "llama", layers: 9, keyHeads: 2, width: 256, inner: 896, experts: 8},
		"gpt2":    {architecture: "gpt2", layers: 12, keyHeads: 8, width: 256, inner: 256, fusedQKV: true},
		"falcon":  {architecture: "falcon", layers: 17, keyHeads: 1, width: 256, inner: 256, fusedQKV: true, separateOutput: true},
	} {
		m.rows = 2
		model, imatrix, tensors := m.write(t), m.writeImatrix(t), m.tensors()
		describe := func(file *gguf.File) string { // the file's type, then one digit of base 36 for each tensor's
			id, _ := file.Metadata.Get("general.file_type")
			text := id.String() + " "
			for _, want := range tensors {
				tensor, _ := file.Tensor(want.Name)
				text += strconv.FormatInt(int64(tensor.Type), 36)
			}
			return text
		}
		for _, fileType := range quantize.Types() {
			for _, options := range []quantize.Options{{}, {Imatrix: imatrix}} {
				if options.Imatrix != "" && name != "tied" && name != "experts" {
					continue
				}
				if got, want := r.compare(name, model, fileType, options, describe); got != want {
					t.Errorf("%s %s %+v: got\n%s, want\n%s", name, fileType, options, got, want)
				}
			}
		}
	}
}

func TestErrorsAreBelowLlamaQuantize(t *testing.T) {
	r, m := openRecorded[float64](t, "errors.json"), smallModel
	m.experts, m.rows = 3, 16
	model, imatrix, tensors := m.write(t), m.writeImatrix(t), m.tensors()
	for _, options := range []quantize.Options{{Pure: true}, {Pure: true, Imatrix: imatrix}} {
		squaredError := func(file *gguf.File) (sum float64) {
			for _, source := range tensors {
				if !strings.HasPrefix(source.Name, "blk.") {
					continue
				}
				tensor, _ := file.Tensor(source.Name)
				got, importance, columns := valuesOf(t, tensor), importanceOf(source), source.Shape[len(source.Shape)-1]
				for i, want := range valuesOf(t, source) {
					miss := float64(got[i]-want) * float64(got[i]-want)
					if options.Imatrix != "" {
						miss *= float64(importance[i/(m.rows*columns)*columns+i%columns])
					}
					sum += miss
				}
			}
			return sum
		}
		for _, fileType := range []string{"Q4_0", "Q4_1", "Q5_0", "Q5_1", "Q4_K_S", "Q5_K_S", "Q6_K", "IQ4_NL", "IQ4_XS"} {
			got, want := r.compare("pure", model, fileType, options, squaredError)
			t.Logf("%s, imatrix %t: %.3f of llama-quantize's error", fileType, options.Imatrix != "", got/want)
			if !(got < want) {
				t.Errorf("%s, imatrix %q: the squared error is %g, and llama-quantize's is %g", fileType, options.Imatrix, got, want)
			}
		}
	}
}
