package quantize_test

import (
	"bytes"
	"encoding/binary"
	"fmt"
	"math/rand/v2"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/godwit/godwit/gguf"
	"github.com/godwit/godwit/quant"
	"github.com/godwit/godwit/quantize"
)

func must(t testing.TB, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

// A madeUp model has the keys and names that a quantizer looks at, and can't be run.
type madeUp struct {
	architecture             string
	layers, keyHeads         int // of 8 heads
	experts                  int
	rows, width, inner       int
	separateOutput, fusedQKV bool
}

var smallModel = madeUp{architecture: "llama", layers: 2, keyHeads: 8, rows: 40, width: 256, inner: 768}

func (m madeUp) metadata() *gguf.Metadata {
	meta := new(gguf.Metadata)
	meta.Set("general.architecture", gguf.ValueOf(m.architecture))
	for _, size := range []struct {
		key string
		n   int
	}{
		{"block_count", m.layers}, {"context_length", 64}, {"embedding_length", m.width}, {"feed_forward_length", m.inner},
		{"attention.head_count", 8}, {"attention.head_count_kv", m.keyHeads},
		{"expert_count", m.experts}, {"expert_used_count", min(m.experts, 2)},
	} {
		meta.Set(m.architecture+"."+size.key, gguf.ValueOf(uint32(size.n)))
	}
	meta.Set(m.architecture+".attention.layer_norm_epsilon", gguf.ValueOf(float32(1e-5)))
	meta.Set(m.architecture+".attention.layer_norm_rms_epsilon", gguf.ValueOf(float32(1e-5)))
	return meta
}

// tensors are F32, and in the order of their names, as in a converted checkpoint: blk.10 is before blk.2.
func (m madeUp) tensors() (tensors []*gguf.Tensor) {
	rng := rand.New(rand.NewPCG(1, 2))
	add := func(name string, shape ...int) {
		count := 1
		for _, n := range shape {
			count *= n
		}
		tensors = append(tensors, &gguf.Tensor{Name: name + ".weight", Type: quant.F32, Shape: shape, Data: bytesOf(likeWeights(rng, count))})
	}
	add("token_embd", m.rows, m.width)
	add("position_embd", m.rows, m.width)
	add("output_norm", m.width)
	if m.separateOutput {
		add("output", m.rows, m.width)
	}
	for layer := range m.layers {
		block, names := fmt.Sprintf("blk.%d.", layer), []string{"attn_output", "attn_q", "attn_k", "attn_v"}
		if m.fusedQKV {
			names = []string{"attn_output", "attn_qkv"}
		}
		for _, name := range names {
			add(block+name, m.rows, m.width)
		}
		if m.experts == 0 {
			add(block+"ffn_up", m.rows, m.width)
			add(block+"ffn_down", m.rows, m.inner)
			continue
		}
		add(block+"ffn_gate_inp", m.experts, m.width)
		add(block+"ffn_up_exps", m.experts, m.rows, m.width)
		add(block+"ffn_down_exps", m.experts, m.rows, m.inner)
	}
	slices.SortFunc(tensors, func(a, b *gguf.Tensor) int { return strings.Compare(a.Name, b.Name) })
	return tensors
}

// likeWeights are bell-shaped with a few large ones. They come from integers, to be the same on every CPU.
func likeWeights(rng *rand.Rand, count int) []float32 {
	values := make([]float32, count)
	for i := range values {
		n := rng.IntN(4096) + rng.IntN(4096) - rng.IntN(4096) - rng.IntN(4096)
		if rng.IntN(40) == 0 {
			n *= 3
		}
		values[i] = float32(n) / (1 << 16)
	}
	return values
}

func bytesOf(values []float32) []byte {
	data, _ := binary.Append(nil, binary.LittleEndian, values)
	return data
}

func writeGGUF(t testing.TB, path string, meta *gguf.Metadata, tensors []*gguf.Tensor) string {
	t.Helper()
	var data bytes.Buffer
	w, err := gguf.NewWriter(&data, meta, tensors)
	must(t, err)
	for _, tensor := range tensors {
		_, err := w.Write(tensor.Data)
		must(t, err)
	}
	must(t, w.Close())
	must(t, os.WriteFile(path, data.Bytes(), 0o666))
	return path
}

func (m madeUp) write(t testing.TB) string {
	return writeGGUF(t, filepath.Join(t.TempDir(), "in.gguf"), m.metadata(), m.tensors())
}

// importanceOf spans a factor of 1,000, and differs between experts.
func importanceOf(tensor *gguf.Tensor) []float32 {
	count := tensor.Shape[len(tensor.Shape)-1]
	if len(tensor.Shape) == 3 {
		count *= tensor.Shape[0]
	}
	rng, values := rand.New(rand.NewPCG(3, 4)), make([]float32, count)
	for i := range values {
		values[i] = 1000 / float32(1+rng.IntN(1000))
	}
	return values
}

// writeImatrix writes the older format, with an entry for each layer's matrices.
func (m madeUp) writeImatrix(t testing.TB) string {
	le, tensors := binary.LittleEndian, slices.DeleteFunc(m.tensors(), func(t *gguf.Tensor) bool { return !strings.HasPrefix(t.Name, "blk.") })
	data := le.AppendUint32(nil, uint32(len(tensors)))
	for _, tensor := range tensors {
		values := importanceOf(tensor)
		data = append(le.AppendUint32(data, uint32(len(tensor.Name))), tensor.Name...)
		data = append(le.AppendUint32(le.AppendUint32(data, 1), uint32(len(values))), bytesOf(values)...)
	}
	path := filepath.Join(t.TempDir(), "imatrix.dat")
	must(t, os.WriteFile(path, data, 0o666))
	return path
}

func readFile(t testing.TB, path string) []byte {
	t.Helper()
	data, err := os.ReadFile(path)
	must(t, err)
	return data
}

func readGGUF(t testing.TB, path string) *gguf.File {
	t.Helper()
	file, err := gguf.FromBytes(readFile(t, path))
	must(t, err)
	return file
}

// quantized returns the path of a new file.
func quantized(t testing.TB, model, fileType string, options quantize.Options) (string, *quantize.Report) {
	t.Helper()
	out := filepath.Join(t.TempDir(), "out.gguf")
	report, err := quantize.File(t.Context(), model, out, fileType, options)
	must(t, err)
	return out, report
}

func valuesOf(t testing.TB, tensor *gguf.Tensor) []float32 {
	t.Helper()
	values := make([]float32, len(tensor.Data)/tensor.Type.BlockBytes()*tensor.Type.BlockSize())
	must(t, quant.Decode(tensor.Type, values, tensor.Data))
	return values
}

func namesIn(t testing.TB, dir string) (names []string) {
	t.Helper()
	entries, err := os.ReadDir(dir)
	must(t, err)
	for _, entry := range entries {
		names = append(names, entry.Name())
	}
	return names
}

// wantRefusal also checks that nothing is left behind.
func wantRefusal(t *testing.T, model, fileType string, options quantize.Options, want string) error {
	t.Helper()
	dir := t.TempDir()
	_, err := quantize.File(t.Context(), model, filepath.Join(dir, "out.gguf"), fileType, options)
	if left := namesIn(t, dir); err == nil || !strings.Contains(err.Error(), want) || len(left) > 0 {
		t.Errorf("got %v and left %v, want a refusal with %q", err, left, want)
	}
	return err
}
