package convert_test

import (
	"bytes"
	"context"
	"encoding/binary"
	"errors"
	"fmt"
	"hash/crc32"
	"io"
	"math"
	"math/rand/v2"
	"os"
	"path/filepath"
	"runtime"
	"strconv"
	"strings"
	"testing"

	"github.com/godwit/godwit/gguf"
	"github.com/godwit/godwit/internal/convert"
)

// sameText compares numbers to float32's precision, and anything else exactly.
func sameText(got, want string) bool {
	x, errX := strconv.ParseFloat(got, 64)
	y, errY := strconv.ParseFloat(want, 64)
	return got == want || errX == nil && errY == nil && math.Abs(x-y) <= 1e-6*math.Abs(y)
}

func TestMatchesLlamaCppConverter(t *testing.T) {
	for _, model := range []string{"tiny-gpt2", "tiny-llama", "tiny-llama3", "tiny-yarn"} {
		recorded, err := os.ReadFile(filepath.Join("testdata", model+".txt"))
		check(t, err)
		for _, typ := range []convert.FileType{convert.F32, convert.F16, convert.BF16, convert.Q8_0} {
			t.Run(model+"/"+typ.String(), func(t *testing.T) {
				file, tensors := copyOf(t, model).file(typ), 0
				for line := range strings.Lines(string(recorded)) {
					switch fields := strings.Fields(line); {
					case fields[0] != typ.String():
					case fields[1] == "key":
						checkKey(t, file.Metadata, fields[2], fields[3], fields[4])
					default:
						checkTensor(t, file, fields[2], fields[3]+" "+fields[4], fields[5])
						tensors++
					}
				}
				if tensors != len(file.Tensors) {
					t.Errorf("got %d tensors, want %d", len(file.Tensors), tensors)
				}
			})
		}
	}
}

func checkKey(t *testing.T, meta *gguf.Metadata, key, typ, want string) {
	t.Helper()
	if key == "llama.rope.scaling.yarn_attn_factor" { // llama.cpp ignores it; see TestConfigs for the key that we write
		return
	}
	v, _ := meta.Get(key)
	if v.Type() != typ || !sameText(strings.Trim(v.String(), `"`), want) {
		t.Errorf("%s is %s %s, want %s %s", key, v.Type(), v, typ, want)
	}
}

func checkTensor(t *testing.T, file *gguf.File, name, form, content string) {
	t.Helper()
	tensor, ok := file.Tensor(name)
	if !ok {
		t.Fatalf("%s is missing", name)
	}
	shape := strings.NewReplacer("[", "", " ", "x", "]", "").Replace(fmt.Sprint(tensor.Shape))
	if got := tensor.Type.String() + " " + shape; got != form {
		t.Fatalf("%s is %s, want %s", name, got, form)
	}
	if name != "rope_freqs.weight" {
		if got := fmt.Sprintf("%08x", crc32.ChecksumIEEE(tensor.Data)); got != content {
			t.Errorf("%s has the checksum %s, want %s", name, got, content)
		}
		return
	}
	for i, want := range strings.Split(content, ",") { // computed in float32 there, and in float64 here
		if got := math.Float32frombits(binary.LittleEndian.Uint32(tensor.Data[4*i:])); !sameText(fmt.Sprint(got), want) {
			t.Errorf("%s[%d] is %v, want %s", name, i, got, want)
		}
	}
}

func TestConfigs(t *testing.T) {
	const yarn = `"rope_scaling": {"type": "yarn", "original_max_position_embeddings": 128`
	for _, c := range []struct{ fields, key, typ, want string }{
		{`"rope_scaling": {"type": "linear", "factor": 2}`, "rope.scaling.type", "string", "linear"},
		{`"rope_scaling": {"type": "linear", "factor": 2}`, "rope.scaling.factor", "float32", "2"},
		{`"rope_parameters": {"rope_type": "default", "rope_theta": 7}`, "rope.freq_base", "float32", "7"},
		{yarn + `, "factor": null}`, "rope.scaling.factor", "float32", "8"},
		{yarn + `, "factor": 4, "attention_factor": 1}`, "rope.scaling.attn_factor", "float32", "0.8782489"},
		{yarn + `, "factor": 4, "mscale": 2, "mscale_all_dim": 2}`, "rope.scaling.attn_factor", "float32", "0.8782489"},
		{`"model_type": "mistral", "sliding_window": 300`, "context_length", "uint32", "300"},
		{`"model_type": "mistral", "sliding_window": 2000`, "context_length", "uint32", "1024"},
		{`"model_type": "mistral", "max_position_embeddings": 9000`, "context_length", "uint32", "4096"},
		{`"model_type": "mistral", "max_position_embeddings": 9000, "sliding_window": null`, "context_length", "uint32", "9000"},
		{`"head_dim": null, "quantization_config": null`, "attention.key_length", "uint32", "16"},
	} {
		meta := copyOf(t, "tiny-llama").configure(c.fields).file(convert.F16).Metadata
		checkKey(t, meta, "llama."+c.key, c.typ, c.want)
	}
}

func TestRefusedConfigs(t *testing.T) {
	for model, cases := range map[string]map[string]string{
		"tiny-llama": {
			`"model_type": "mamba"`:                                         `"mamba" is not supported (supported: `,
			`"quantization_config": {"quant_method": "awq"}`:                "quantization_config",
			`"hidden_act": "relu"`:                                          `hidden_act "relu"`,
			`"is_causal": false`:                                            "is_causal",
			`"rope_scaling": {"type": "dynamic", "factor": 2}`:              `rope_type "dynamic"`,
			`"rope_scaling": {"type": "linear"}`:                            "RoPE factor is 0",
			`"rope_scaling": {"rope_type": "llama3"}`:                       "llama3 RoPE needs",
			`"rope_scaling": {"type": "yarn", "factor": 2, "beta_fast": 8}`: "beta_fast",
			`"rope_parameters": {"full_attention": {"rope_theta": 1}}`:      "each layer type",
			`"partial_rotary_factor": 0.5`:                                  "partial_rotary_factor",
			`"rope_theta": -1`:                                              "rope_theta is -1",
			`"num_attention_heads": 0`:                                      "num_attention_heads is 0",
			`"num_key_value_heads": 0`:                                      "num_key_value_heads is 0",
			`"num_key_value_heads": 3`:                                      "not a multiple",
			`"head_dim": 15`:                                                "odd",
			`"num_hidden_layers": 2000000000`:                               "num_hidden_layers is 2000000000",
			`"hidden_size": "wide"`:                                         "hidden_size",
			`"num_hidden_layers": 3`:                                        "lacks tensor layers.2.input_layernorm.weight",
			`"num_hidden_layers": 1`:                                        "has tensor model.layers.1.",
			`"tie_word_embeddings": false`:                                  "lacks tensor lm_head.weight",
			`"vocab_size": 16000000`:                                        "has shape [347 64], but config.json calls for [16000000 64]",
		},
		"tiny-gpt2": {
			`"activation_function": "gelu"`:           `activation_function "gelu"`,
			`"scale_attn_weights": false`:             "scale_attn_weights",
			`"scale_attn_by_inverse_layer_idx": true`: "scale_attn_by_inverse_layer_idx",
			`"add_cross_attention": true`:             "add_cross_attention",
			`"n_head": 0`:                             "n_head is 0",
			`"n_head": 5`:                             "not a multiple",
		},
	} {
		for fields, want := range cases {
			copyOf(t, model).configure(fields).wantRefusal(convert.F16, want)
		}
	}
	folder{t, t.TempDir()}.wantRefusal(convert.F16, "not a Hugging Face checkpoint")
}

func TestSamplingDefaults(t *testing.T) {
	f := copyOf(t, "tiny-llama")
	f.write("generation_config.json", []byte("\ufeff"+`{"temperature": 0.6, "top_k": 20, "top_p": null}`))
	meta := f.file(convert.F16).Metadata
	checkKey(t, meta, "general.sampling.temp", "float32", "0.6")
	checkKey(t, meta, "general.sampling.top_k", "int32", "20")
	if meta.Has("general.sampling.top_p") {
		t.Error("a null top_p was kept")
	}
	f.write("generation_config.json", []byte(`{"top_k": 0.5}`))
	f.wantRefusal(convert.F16, "top_k can't be 0.5")
}

func TestOtherWaysToSaveTheSameModel(t *testing.T) {
	want := copyOf(t, "tiny-gpt2").bytes(convert.Q8_0)
	for name, change := range map[string]func(weights){
		"no prefix": func(w weights) {
			for name, tensor := range w {
				delete(w, name)
				w[strings.TrimPrefix(name, "transformer.")] = tensor
			}
		},
		"mask": func(w weights) {
			w["transformer.h.0.attn.bias"] = savedTensor{Type: "BOOL", Shape: []int{3}, data: []byte{1, 1, 0}}
		},
		"the output matrix alone": func(w weights) {
			w["lm_head.weight"] = w["transformer.wte.weight"]
			delete(w, "transformer.wte.weight")
		},
	} {
		if !bytes.Equal(copyOf(t, "tiny-gpt2").edit(change).bytes(convert.Q8_0), want) {
			t.Errorf("%s: the file differs", name)
		}
	}
}

func TestBadWeights(t *testing.T) {
	const name = "model.layers.1.mlp.up_proj.weight"
	for _, c := range []struct {
		bits uint16
		typ  convert.FileType
		want string
	}{
		{0x7fc0, convert.Q8_0, "NaN"},
		{0x7fc0, convert.BF16, "NaN"},
		{0xff80, convert.F32, "-Inf"},
		{0x4780, convert.F16, "65536, which is too large for F16"},
	} {
		copyOf(t, "tiny-llama").
			edit(func(w weights) { binary.LittleEndian.PutUint16(w[name].data[2*(5*64+9):], c.bits) }).
			wantRefusal(c.typ, name+" (row 5 of blk.1.ffn_up.weight): it holds "+c.want)
	}
	copyOf(t, "tiny-llama").
		edit(func(w weights) { w[name] = savedTensor{Type: "F8_E4M3", Shape: w[name].Shape} }).
		wantRefusal(convert.F16, `type "F8_E4M3"`)
}

// A wide MLP spans several chunks, which the tiny checkpoints never do.
func TestLargeTransposedTensorOnAnyCoreCount(t *testing.T) {
	const width, inner = 64, 20000
	random := rand.New(rand.NewPCG(1, 2))
	tensor := func(shape ...int) savedTensor {
		values := make([]float32, inner*max(1, width*(len(shape)-1)))
		for i := range values {
			values[i] = random.Float32()
		}
		data, _ := binary.Append(nil, binary.LittleEndian, values)
		return savedTensor{Type: "F32", Shape: shape, data: data}
	}
	up := tensor(width, inner)
	f := copyOf(t, "tiny-gpt2").configure(`"n_inner": 20000`).edit(func(w weights) {
		for _, mlp := range []string{"transformer.h.0.mlp.", "transformer.h.1.mlp."} {
			w[mlp+"c_fc.weight"], w[mlp+"c_fc.bias"], w[mlp+"c_proj.weight"] = up, tensor(inner), tensor(inner, width)
		}
	})
	got, _ := f.file(convert.F32).Tensor("blk.1.ffn_up.weight")
	for i := range width * inner {
		if row, column := i/width, i%width; !bytes.Equal(got.Data[4*i:][:4], up.data[4*(column*inner+row):][:4]) {
			t.Fatalf("row %d differs at %d", row, column)
		}
	}
	defer runtime.GOMAXPROCS(runtime.GOMAXPROCS(1))
	want := f.bytes(convert.Q8_0)
	runtime.GOMAXPROCS(7)
	if !bytes.Equal(f.bytes(convert.Q8_0), want) {
		t.Error("the bytes depend on the number of cores")
	}
}

func TestProgress(t *testing.T) {
	f := copyOf(t, "tiny-llama")
	var want, last int64
	for _, tensor := range f.file(convert.Q8_0).Tensors {
		want += int64(len(tensor.Data))
	}
	check(t, convert.Checkpoint(t.Context(), f.dir, convert.Q8_0, io.Discard, func(done, total int64) {
		if done <= last || total != want {
			t.Errorf("%d of %d after %d of %d", done, total, last, want)
		}
		last = done
	}))
	if last != want {
		t.Errorf("ended at %d of %d", last, want)
	}
}

func TestStopsAtOnce(t *testing.T) {
	dir := copyOf(t, "tiny-llama").dir
	ctx, cancel := context.WithCancel(t.Context())
	defer cancel()
	calls := 0
	err := convert.Checkpoint(ctx, dir, convert.F16, io.Discard, func(_, _ int64) { calls++; cancel() })
	if !errors.Is(err, context.Canceled) || calls != 1 {
		t.Errorf("cancelled: got %v after %d chunks", err, calls)
	}

	out, err := os.Create(filepath.Join(t.TempDir(), "out.gguf"))
	check(t, err)
	calls = 0
	err = convert.Checkpoint(t.Context(), dir, convert.F16, out, func(_, _ int64) { calls++; _ = out.Close() })
	if !errors.Is(err, os.ErrClosed) || calls != 1 {
		t.Errorf("failed write: got %v after %d chunks", err, calls)
	}
}
