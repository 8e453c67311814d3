package quantize_test

import (
	"bytes"
	"encoding/binary"
	"errors"
	"fmt"
	"hash/crc32"
	"math"
	"os"
	"path/filepath"
	"runtime"
	"slices"
	"testing"

	"github.com/godwit/godwit"
	"github.com/godwit/godwit/gguf"
	"github.com/godwit/godwit/internal/hub/hubtest"
	"github.com/godwit/godwit/internal/testenv"
	"github.com/godwit/godwit/quant"
	"github.com/godwit/godwit/quantize"
)

// The checksums pin our own output, so that a run on another CPU or kernel set shows any difference.
// When a search changes, so do they, and convert.Version has to go up.
func TestSameBytesOnEveryCPUAndThreadCount(t *testing.T) {
	defer runtime.GOMAXPROCS(runtime.GOMAXPROCS(5))
	model, imatrix := smallModel.write(t), smallModel.writeImatrix(t)
	for _, c := range []struct {
		options quantize.Options
		want    string
	}{
		{quantize.Options{Threads: 1}, "953f37b9"},
		{quantize.Options{Threads: 5}, "953f37b9"},
		{quantize.Options{Imatrix: imatrix}, "4cc5db5c"},
	} {
		sum := crc32.NewIEEE()
		for _, fileType := range quantize.Types() {
			out, _ := quantized(t, model, fileType, c.options)
			sum.Write(readFile(t, out))
		}
		if got := fmt.Sprintf("%08x", sum.Sum32()); got != c.want {
			t.Errorf("%+v: the checksum is %s, want %s", c.options, got, c.want)
		}
	}
}

func TestEveryRouteGivesTheSameFile(t *testing.T) {
	t.Setenv("GODWIT_CACHE", t.TempDir())
	checkpoint, files := testenv.Testdata(t, "tiny-gpt2"), map[string]string{}
	for _, name := range namesIn(t, checkpoint) {
		files[name] = string(readFile(t, filepath.Join(checkpoint, name)))
	}
	direct, _ := quantized(t, checkpoint, "q5_0", quantize.Options{})
	want := readFile(t, direct)
	floats, _ := quantized(t, checkpoint, "F32", quantize.Options{})
	archive := filepath.Join(t.TempDir(), "floats.gguf.zst")
	_, err := quantize.File(t.Context(), floats, archive, "F32", quantize.Options{})
	must(t, err)

	server := hubtest.New(t, files)
	server.Commit("gguf", map[string]string{"m-F32.gguf": string(readFile(t, floats)), "m-Q8_0.gguf": "not wanted"})
	for _, model := range []string{floats, archive, splitInTwo(t, readGGUF(t, floats)), "hf:" + hubtest.Repo, "hf:" + hubtest.Repo + "@gguf"} {
		if out, _ := quantized(t, model, "Q5_0", quantize.Options{}); !bytes.Equal(readFile(t, out), want) {
			t.Errorf("the file from %s differs", model)
		}
	}
	cached, err := godwit.Fetch(t.Context(), checkpoint, godwit.Type("Q5_0"))
	must(t, err)
	if !bytes.Equal(readFile(t, cached), want) {
		t.Error("the file that a run converts differs")
	}

	server.Commit("rounded", map[string]string{"m-Q5_0.gguf": string(want)})
	server.Requests()
	_ = wantRefusal(t, "hf:"+hubtest.Repo+"@rounded", "Q4_0", quantize.Options{}, "--allow-requantize")
	if got := server.Downloads(); len(got) > 0 {
		t.Errorf("downloaded %v before refusing", got)
	}
	quantized(t, "hf:"+hubtest.Repo+"@rounded", "Q4_0", quantize.Options{AllowRequantize: true})
}

// splitInTwo returns the path of the second part.
func splitInTwo(t *testing.T, file *gguf.File) (path string) {
	dir := t.TempDir()
	for i, meta := range []*gguf.Metadata{file.Metadata, new(gguf.Metadata)} {
		meta.Set("split.no", gguf.ValueOf(uint16(i)))
		meta.Set("split.count", gguf.ValueOf(uint16(2)))
		meta.Set("split.tensors.count", gguf.ValueOf(int32(len(file.Tensors))))
		tensors := [][]*gguf.Tensor{file.Tensors[:5], file.Tensors[5:]}[i]
		path = writeGGUF(t, filepath.Join(dir, fmt.Sprintf("m-%05d-of-00002.gguf", i+1)), meta, tensors)
	}
	return path
}

func TestRowsGetATypeThatFits(t *testing.T) {
	for _, c := range []struct {
		width    int
		fileType string
		want     quant.Type
	}{
		{384, "Q4_K_M", quant.Q5_0}, {576, "Q5_K_S", quant.Q5_1}, {896, "Q6_K", quant.Q8_0}, {576, "IQ4_XS", quant.IQ4_NL},
		{14, "Q4_K_M", quant.F16}, {14, "Q4_0", quant.F16}, {14, "Q8_0", quant.F16},
	} {
		m := smallModel
		m.width = c.width
		model := m.write(t)
		out, report := quantized(t, model, c.fileType, quantize.Options{})
		file := readGGUF(t, out)
		if tensor, _ := file.Tensor("blk.1.ffn_up.weight"); tensor.Type != c.want {
			t.Errorf("%+v: got %s", c, tensor.Type)
		}
		if got := report.Fallbacks(); len(got) != 11 || got[0].Name != "blk.0.attn_k.weight" || got[0].Type != c.want { // all but ffn_down
			t.Errorf("%+v: the fallbacks are %+v", c, got)
		}
		var bits, weights float64
		for _, tensor := range file.Tensors {
			bits, weights = bits+8*float64(len(tensor.Data)), weights+float64(len(valuesOf(t, tensor)))
		}
		_, dry := quantized(t, model, c.fileType, quantize.Options{DryRun: true})
		if report.BitsPerWeight != bits/weights || report.Size != file.Size || dry.Size != file.Size {
			t.Errorf("%+v: reported %v bits and %d or %d bytes, want %v and %d", c, report.BitsPerWeight, report.Size, dry.Size, bits/weights, file.Size)
		}
	}
}

func TestTensorTypesAndPure(t *testing.T) {
	model := smallModel.write(t)
	out, _ := quantized(t, model, "Q4_K_M", quantize.Options{Pure: true, TensorTypes: []quantize.TensorType{
		{Pattern: `^blk\.0\.ffn`, Type: quant.BF16}, {Pattern: "ffn_up|_norm", Type: quant.Q5_1},
	}})
	file := readGGUF(t, out)
	for name, want := range map[string]quant.Type{
		"blk.0.ffn_up": quant.BF16, "blk.1.ffn_up": quant.Q5_1, "blk.1.ffn_down": quant.Q4_K, "token_embd": quant.Q4_K, "output_norm": quant.F32,
	} {
		if tensor, _ := file.Tensor(name + ".weight"); tensor.Type != want {
			t.Errorf("%s is %s, want %s", name, tensor.Type, want)
		}
	}
	_ = wantRefusal(t, model, "Q4_0", quantize.Options{TensorTypes: []quantize.TensorType{{Pattern: "fnn_up", Type: quant.F16}}}, "matches no matrix")
}

func TestBadOptions(t *testing.T) {
	for want, options := range map[string]quantize.Options{
		"can't be negative":             {Threads: -1},
		"takes no imatrix":              {Imatrix: "x", Calibrate: &quantize.Calibration{}},
		"missing closing )":             {TensorTypes: []quantize.TensorType{{Pattern: "("}}},
		"can't encode tensor type Q2_K": {TensorTypes: []quantize.TensorType{{Pattern: ".", Type: quant.Q2_K}}},
	} {
		if err := wantRefusal(t, "absent.gguf", "Q4_0", options, want); !errors.Is(err, quantize.ErrOptions) {
			t.Errorf("%v is not ErrOptions", err)
		}
	}
	_ = wantRefusal(t, "absent.gguf", "Q3_K_M", quantize.Options{}, `"Q3_K_M" (supported: F32, F16, Q4_0`)
}

func TestRequantizing(t *testing.T) {
	model, _ := quantized(t, smallModel.write(t), "Q8_0", quantize.Options{Imatrix: smallModel.writeImatrix(t)})
	err := wantRefusal(t, model, "Q4_0", quantize.Options{}, "already Q8_0, and rounding twice loses more")
	if !errors.Is(err, quantize.ErrRequantize) {
		t.Errorf("%v is not ErrRequantize", err)
	}
	expanded, _ := quantized(t, model, "F32", quantize.Options{AllowRequantize: true})
	copied, _ := quantized(t, model, "Q8_0", quantize.Options{})
	for i, want := range readGGUF(t, model).Tensors {
		for _, path := range []string{expanded, copied} {
			file := readGGUF(t, path)
			if !slices.Equal(valuesOf(t, file.Tensors[i]), valuesOf(t, want)) || file.Metadata.Has("quantize.imatrix.file") {
				t.Fatalf("%s changed, or the old imatrix is still named", want.Name)
			}
		}
	}
}

func TestBadValuesNameTensorAndRow(t *testing.T) {
	m := smallModel
	m.layers, m.rows = 1, 700 // ffn_down is two chunks
	tensors := m.tensors()
	for _, c := range []struct {
		name, fileType string
		index          int
		value          float64
		want           string
	}{
		{"blk.0.ffn_down.weight", "Q4_K_M", 699*768 + 767, math.NaN(), "(row 699): it holds NaN"},
		{"blk.0.attn_k.weight", "Q8_0", 300 * 256, math.Inf(-1), "(row 300): it holds -Inf"},
		{"blk.0.attn_k.weight", "F32", 256, math.NaN(), "(row 1): it holds NaN"},
		{"blk.0.attn_k.weight", "Q4_1", 5, 1e6, "(row 0): it holds 1e+06, which is too large for Q4_1"},
		{"output_norm.weight", "Q8_0", 9, math.Inf(1), "(row 0): it holds +Inf"},
	} {
		data := tensors[slices.IndexFunc(tensors, func(t *gguf.Tensor) bool { return t.Name == c.name })].Data[4*c.index:][:4]
		binary.LittleEndian.PutUint32(data, math.Float32bits(float32(c.value)))
		model := writeGGUF(t, filepath.Join(t.TempDir(), "in.gguf"), m.metadata(), tensors)
		clear(data)
		_ = wantRefusal(t, model, c.fileType, quantize.Options{}, "tensor "+c.name+" "+c.want)
	}
}

func TestImatrixOfAnotherModel(t *testing.T) {
	model, wider := smallModel.write(t), smallModel
	wider.width = 512
	_ = wantRefusal(t, model, "Q4_0", quantize.Options{Imatrix: wider.writeImatrix(t)}, "512 values for tensor blk.0.attn_k.weight, which takes 256")
	_ = wantRefusal(t, model, "Q4_0", quantize.Options{Imatrix: model}, "not an imatrix")
	noLayers := smallModel
	noLayers.layers = 0
	_ = wantRefusal(t, noLayers.write(t), "Q4_0", quantize.Options{Imatrix: smallModel.writeImatrix(t)}, "none of its 12 entries")
}

func TestInputsThatAreNotModels(t *testing.T) {
	dir, whole := t.TempDir(), readFile(t, smallModel.write(t))
	for want, content := range map[string][]byte{
		"an empty file": nil, "a web page": []byte("<html>"), "is cut off": whole[:len(whole)/2],
	} {
		must(t, os.WriteFile(filepath.Join(dir, "in.gguf"), content, 0o666))
		_ = wantRefusal(t, filepath.Join(dir, "in.gguf"), "Q4_0", quantize.Options{}, want)
	}
	_ = wantRefusal(t, writeGGUF(t, filepath.Join(dir, "vocabulary.gguf"), smallModel.metadata(), nil), "Q4_0", quantize.Options{}, "has no tensors")
	unread := []*gguf.Tensor{{Name: "a.weight", Type: quant.IQ2_XXS, Shape: []int{2, 256}, Data: make([]byte, 132)}}
	_ = wantRefusal(t, writeGGUF(t, filepath.Join(dir, "iq2.gguf"), smallModel.metadata(), unread), "Q4_0",
		quantize.Options{AllowRequantize: true}, "IQ2_XXS is not supported")
}

// With no imatrix, a column whose input must be large gets a smaller error than the others.
func TestLargeInputsAreGuessedFromTheWeights(t *testing.T) {
	const loud = 7
	m := smallModel
	m.layers, m.rows, m.inner = 1, 256, 256
	gains := slices.Repeat([]float32{1}, m.width)
	tensors := append(m.tensors(), &gguf.Tensor{Name: "blk.0.ffn_norm.weight", Type: quant.F32, Shape: []int{m.width}, Data: bytesOf(gains)})
	named := func(name string) *gguf.Tensor {
		return tensors[slices.IndexFunc(tensors, func(t *gguf.Tensor) bool { return t.Name == name })]
	}
	gains[loud] = 30
	named("output_norm.weight").Data = bytesOf(gains)
	copy(named("blk.0.ffn_up.weight").Data[4*loud*m.width:], bytesOf(gains))
	model := writeGGUF(t, filepath.Join(t.TempDir(), "in.gguf"), m.metadata(), tensors)
	out, _ := quantized(t, model, "Q4_0", quantize.Options{Pure: true})

	for name, wantLess := range map[string]bool{"token_embd.weight": true, "blk.0.ffn_down.weight": true, "blk.0.attn_output.weight": false} {
		tensor, _ := readGGUF(t, out).Tensor(name)
		got, all, ofLoud := valuesOf(t, tensor), 0.0, 0.0
		for i, want := range valuesOf(t, named(name)) {
			miss := math.Pow(float64(got[i]-want), 2)
			if all += miss / 256; i%256 == loud {
				ofLoud += miss
			}
		}
		if ofLoud < 0.6*all != wantLess {
			t.Errorf("%s: the column's error is %.2f of the mean", name, ofLoud/all)
		}
	}
}
