package whisper_test

import (
	"bytes"
	"encoding/binary"
	"encoding/json"
	"errors"
	"os"
	"slices"
	"strings"
	"testing"

	"github.com/godwit/godwit/compute/cpu"
	"github.com/godwit/godwit/gguf"
	"github.com/godwit/godwit/internal/testenv"
	"github.com/godwit/godwit/models"
	"github.com/godwit/godwit/models/whisper"
	"github.com/godwit/godwit/tokenizer"
)

func readBytes(t testing.TB, path string) []byte {
	data, err := os.ReadFile(path)
	if err != nil {
		t.Fatal(err)
	}
	return data
}

func tinyBin(t testing.TB) []byte { return readBytes(t, testenv.Testdata(t, "tiny-whisper-q5_1.bin")) }

func TestBinIsUsedInPlace(t *testing.T) {
	data := tinyBin(t)
	file, err := gguf.FromBytes(data, models.Formats()...)
	if err != nil {
		t.Fatal(err)
	}
	clear(data)
	for _, tensor := range file.Tensors {
		if len(tensor.Data) == 0 || slices.Max(tensor.Data) > 0 {
			t.Errorf("%s is a copy", tensor.Name)
		}
	}
}

func TestBinMergesAsTiktokenDoes(t *testing.T) {
	var want struct {
		Prompt string
		IDs    []int32 `json:"prompt_ids"`
	}
	file, err := gguf.FromBytes(tinyBin(t), models.Formats()...)
	if err := errors.Join(err, json.Unmarshal(readBytes(t, testenv.Testdata(t, "tiny-whisper.json")), &want)); err != nil {
		t.Fatal(err)
	}
	tok, err := tokenizer.New(file.Metadata)
	if err != nil {
		t.Fatal(err)
	}
	if got := tok.Encode(" " + strings.TrimSpace(want.Prompt)); !slices.Equal(got, want.IDs) {
		t.Errorf("got %v, want %v", got, want.IDs)
	}
}

func TestACutOffBinSaysSo(t *testing.T) {
	data := tinyBin(t)
	firstTensor := bytes.Index(data, []byte("encoder.positional_embedding")) - 20
	lastTensor := bytes.LastIndex(data, []byte("decoder.ln.bias")) - 16
	cuts := []int{firstTensor - 1, firstTensor + 1, lastTensor, len(data) - 1}
	for cut := 1; cut < len(data); cut += 1 + cut/60 {
		cuts = append(cuts, cut)
	}
	for _, cut := range cuts {
		_, err := gguf.FromBytes(data[:cut], models.Formats()...)
		if cut >= 5 && cut < 56 { // the tiny vocabulary's size doesn't show whose file it is
			_, err = gguf.FromBytes(slices.Concat([]byte("lmgg\x99\xca\x00\x00"), data[8:])[:cut], models.Formats()...)
		}
		var truncated *gguf.TruncatedError
		if !errors.As(err, &truncated) || truncated.Have != int64(cut) || truncated.Need <= int64(cut) || truncated.Need > int64(len(data)) {
			t.Fatalf("cut at %d of %d: %v", cut, len(data), err)
		}
	}
}

func TestABadBinIsNamed(t *testing.T) {
	data := tinyBin(t)
	name := bytes.Index(data, []byte("decoder.ln.bias"))
	for _, c := range []struct {
		at, value int
		want      string
	}{
		{4, 100, "tokens for a vocabulary of 100"},
		{12, 0, "d_model is 0"},
		{20, 1 << 30, "encoder_layers is 1073741824"},
		{20, 1, "is no part of the network"},
		{24, 100, "its header calls for [100 32]"},
		{28, 64, "they must be equal"},
		{44, 1009, "quantize the model again"},
		{48, 80, "mel filters are 80 by 201"},
		{52, 7, "an old ggml container"},
		{name - 16, 9, "9 dimensions"},
		{name - 12, -5, "a length is -5"},
		{name - 8, 99, "decoder.ln.bias"},
		{name - 4, -1, "can't have the shape"},
	} {
		bad := slices.Clone(data)
		binary.LittleEndian.PutUint32(bad[c.at:], uint32(c.value))
		if _, err := gguf.FromBytes(bad, models.Formats()...); err == nil || !strings.Contains(err.Error(), c.want) {
			t.Errorf("%d at byte %d: got %v, want %q", c.value, c.at, err, c.want)
		}
	}
}

func TestRealBinVocabularyIsOpenAIs(t *testing.T) {
	file, err := gguf.FromBytes(readBytes(t, testenv.Shared(t, "audio/whisper-tiny-no-weights.bin")), models.Formats()...)
	if err != nil {
		t.Fatal(err)
	}
	tok, err := tokenizer.New(file.Metadata)
	if err != nil {
		t.Fatal(err)
	}
	// From openai-whisper's own tokenizer. This old file has lost the tokens that are part of a character.
	want := []int32{2491, 13, 8538, 311, 517, 1641, 427, 6495, 23145, 34466, 8465, 0}
	if got := tok.Encode(" Dr. Smith's unhappiest Kubernetes 12345!"); !slices.Equal(got, want) {
		t.Errorf("got %v, want %v", got, want)
	}
	v, err := whisper.NewVocabulary(tok, 51865)
	if err != nil {
		t.Fatal(err)
	}
	got := []int32{v.End, v.Start, v.Translate, v.Transcribe, v.Previous, v.NoSpeech, v.NoTimestamps, v.FirstTime}
	if want := []int32{50257, 50258, 50358, 50359, 50361, 50362, 50363, 50364}; !slices.Equal(got, want) || len(v.Languages) != 99 || v.Languages[3] != "es" {
		t.Errorf("got %v and the languages %v", got, v.Languages)
	}
	banned := []int32{
		1, 2, 7, 8, 9, 10, 14, 25, 26, 27, 28, 29, 31, 58, 59, 60, 61, 62, 63, 90, 91, 92, 93, 359, 503, 522, 542, 873, 893, 902,
		918, 922, 931, 1350, 1853, 1982, 2460, 2627, 3246, 3253, 3268, 3536, 3846, 3961, 4183, 4667, 6585, 6647, 7273,
		9061, 9383, 10428, 10929, 11938, 12033, 12331, 12562, 13793, 14157, 14635, 15265, 15618, 16553, 16604, 18362, 18956,
		20075, 21675, 22520, 26130, 26161, 26435, 28279, 29464, 31650, 32302, 32470, 36865, 42863, 47425, 49870, 50254,
	}
	beyondASCII := func(id int32) bool { return strings.ContainsFunc(tok.Text(id), func(r rune) bool { return r > 127 }) }
	if !slices.Equal(slices.DeleteFunc(v.NonSpeech, beyondASCII), slices.DeleteFunc(banned, beyondASCII)) {
		t.Errorf("banned %v, want %v", v.NonSpeech, banned)
	}
}

// The English models and large-v3 differ from the others only in the size that the header gives.
func TestControlTokensFollowFromTheSize(t *testing.T) {
	data := readBytes(t, testenv.Shared(t, "audio/whisper-tiny-no-weights.bin"))
	for size, want := range map[int][4]int{51864: {50256, 50357, 50363, 0}, 51866: {50257, 50359, 50365, 100}} {
		binary.LittleEndian.PutUint32(data[4:], uint32(size))
		file, err := gguf.FromBytes(data, models.Formats()...)
		if err != nil {
			t.Fatal(err)
		}
		tok, err := tokenizer.New(file.Metadata)
		if err != nil {
			t.Fatal(err)
		}
		v, err := whisper.NewVocabulary(tok, size)
		if err != nil {
			t.Fatal(err)
		}
		if got := [4]int{int(v.End), int(v.Translate), int(v.FirstTime), len(v.Languages)}; got != want {
			t.Errorf("%d tokens: got %v, want %v", size, got, want)
		}
	}
}

// FuzzBin writes a patch over the tiny file and cuts it, since the whole is too large to mutate well.
func FuzzBin(f *testing.F) {
	whole := tinyBin(f)
	f.Add(uint32(4), []byte{1, 2, 3, 4}, uint32(0))
	f.Add(uint32(56+4*128*201), []byte{0xff, 0xff, 0xff, 0x7f}, uint32(0))
	f.Add(uint32(bytes.Index(whole, []byte("decoder.ln.bias"))-16), []byte{2}, uint32(3))
	f.Fuzz(func(t *testing.T, at uint32, patch []byte, cut uint32) {
		data := slices.Clone(whole[:len(whole)-int(cut%uint32(len(whole)))])
		copy(data[int(at%uint32(len(data))):], patch)
		file, err := gguf.FromBytes(data, models.Formats()...)
		if err != nil {
			if strings.Contains(err.Error(), "internal error") { // a recovered panic
				t.Fatal(err)
			}
			return
		}
		backend, err := cpu.New(1)
		if err != nil {
			t.Fatal(err)
		}
		network, err := models.Load(t.Context(), file, backend)
		if tok, tokErr := tokenizer.New(file.Metadata); err == nil && tokErr == nil {
			if _, err := whisper.NewVocabulary(tok, network.Spec().Logits); err != nil {
				t.Errorf("the reader made a vocabulary that is refused: %v", err)
			}
		}
		if err := backend.Close(); err != nil {
			t.Fatal(err)
		}
	})
}
