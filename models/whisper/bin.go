package whisper

import (
	"encoding/binary"
	"fmt"
	"math"
	"slices"

	"github.com/godwit/godwit/gguf"
	"github.com/godwit/godwit/internal/shape"
	"github.com/godwit/godwit/quant"
	"github.com/godwit/godwit/tokenizer"
)

// whisper.cpp's .bin file is a magic number, 11 sizes, the mel filters, the tokens, and then tensors
// until it ends. All is little-endian, with no padding.
const (
	binMagic       = "lmgg"
	binHeaderBytes = 4 + 11*4 + 2*4 // with the shape of the filters
	spectrumBins   = 201
	// binQuantization is the version of ggml's block layouts, in the thousands of the header's last size.
	binQuantization = 2
)

// FiltersKey has a .bin file's mel filters, [bands, 201]. Without it they are computed.
const FiltersKey = "whisper.encoder.mel_filters"

// isBin tells whisper.cpp's files from the old text models that share their magic number: by
// the filters' width, or in a file cut off before that, by the upper bytes of the vocabulary's size.
func isBin(data []byte) bool {
	if len(data) >= binHeaderBytes {
		return string(data[:4]) == binMagic && binary.LittleEndian.Uint32(data[binHeaderBytes-4:]) == spectrumBins
	}
	for i, want := range []byte(binMagic + "?\xca\x00\x00")[:min(len(data), 8)] {
		if data[i] != want && want != '?' {
			return false
		}
	}
	return len(data) > 0
}

// A binParser keeps its first error, and reads zeros from then on.
type binParser struct {
	data []byte
	pos  int
	err  error
}

func parseBin(data []byte) (*gguf.Metadata, []*gguf.Tensor, error) {
	p, meta := &binParser{data: data}, new(gguf.Metadata)
	meta.Set("general.architecture", gguf.ValueOf(Architecture))
	meta.Set("general.type", gguf.ValueOf("model"))
	s, quantization := p.header(meta)
	p.filters(s.Bands, meta)
	p.vocabulary(s.Vocabulary, meta)
	if p.err != nil || p.pos == len(data) { // whisper.cpp's test files have no tensors
		return meta, nil, p.err
	}
	tensors := p.tensors(append(s.tensors(), s.embedding()))
	if quantization != binQuantization && slices.ContainsFunc(tensors, func(t *gguf.Tensor) bool { return t.Type.IsQuantized() }) {
		p.failf("its blocks have the layout of version %d, not %d; quantize the model again", quantization, binQuantization)
	}
	return meta, tensors, p.err
}

func (p *binParser) header(meta *gguf.Metadata) (s sizes, quantization int) {
	var decoderWidth, fileType int
	p.take(len(binMagic))
	for _, field := range []*int{
		&s.Vocabulary, &s.AudioPositions, &s.Width, &s.EncoderHeads, &s.EncoderLayers,
		&s.Context, &decoderWidth, &s.DecoderHeads, &s.DecoderLayers, &s.Bands, &fileType,
	} {
		*field = p.int()
	}
	s.EncoderHidden, s.DecoderHidden = 4*s.Width, 4*s.Width
	if err := s.setMetadata(meta); err != nil {
		p.failf("%v", err)
	}
	if decoderWidth != s.Width {
		p.failf("its encoder is %d wide and its decoder %d; they must be equal", s.Width, decoderWidth)
	}
	return s, fileType / 1000
}

func (p *binParser) filters(bands int, meta *gguf.Metadata) {
	if rows, columns := p.int(), p.int(); rows != bands || columns != spectrumBins {
		p.failf("its mel filters are %d by %d, not %d by %d", rows, columns, bands, spectrumBins)
	}
	data := p.take(4 * bands * spectrumBins)
	filters := make([]float32, len(data)/4)
	for i := range filters {
		filters[i] = math.Float32frombits(binary.LittleEndian.Uint32(data[4*i:]))
	}
	meta.Set(FiltersKey, gguf.ArrayOf(filters))
}

// vocabulary reads the text tokens. The control tokens follow from the size, whether the file lists any or not.
func (p *binParser) vocabulary(size int, meta *gguf.Metadata) {
	controls := controlTokens(size)
	count, texts := p.int(), size-Timestamps-len(controls)
	if texts < 1 || count < texts || count > size {
		p.failf("it lists %d tokens for a vocabulary of %d", count, size)
	}
	if !p.need(4 * count) {
		return
	}
	next := func() []byte { return p.take(p.int()) }
	tokenizer.FromRanks(texts, next, controls, meta)
	for range count - texts {
		next()
	}
}

// tensors returns the wanted tensors in their order, under GGUF's names.
func (p *binParser) tensors(wanted []tensor) []*gguf.Tensor {
	tensors, index := make([]*gguf.Tensor, len(wanted)), make(map[string]int, len(wanted))
	for i, t := range wanted {
		index[t.openAI] = i
	}
	for found := 0; found < len(wanted) || p.pos < len(p.data); found++ {
		t := p.tensor()
		i, known := index[t.Name]
		switch {
		case !known:
			p.failf("tensor %.80q is no part of the network that its header describes", t.Name)
		case tensors[i] != nil:
			p.failf("tensor %s appears twice", t.Name)
		case !slices.Equal(t.Shape, wanted[i].shape):
			p.failf("tensor %s has the shape %v, and its header calls for %v", t.Name, t.Shape, wanted[i].shape)
		}
		if p.err != nil {
			return nil
		}
		t.Name, tensors[i] = wanted[i].gguf, t
	}
	return tensors
}

func (p *binParser) tensor() *gguf.Tensor {
	dimensions, nameBytes, t := p.int(), p.int(), &gguf.Tensor{Type: quant.Type(p.int())}
	if dimensions < 1 || dimensions > 4 {
		p.failf("a tensor has %d dimensions", dimensions)
		return t
	}
	t.Shape = make([]int, dimensions)
	for i := range slices.Backward(t.Shape) {
		t.Shape[i] = p.int()
	}
	t.Name = string(p.take(nameBytes))
	if dimensions == 2 && t.Shape[1] == 1 { // a convolution's bias
		t.Shape = t.Shape[:1]
	}
	values, possible := shape.Values(t.Shape)
	switch err := t.Type.CheckDecodable(); {
	case err != nil:
		p.failf("tensor %.80q: %v", t.Name, err)
	case !possible || shape.RowSize(t.Shape)%t.Type.BlockSize() != 0:
		p.failf("tensor %.80q can't have the shape %v in %s", t.Name, t.Shape, t.Type)
	default:
		t.Data = p.take(t.Type.RowBytes(values))
	}
	return t
}

func (p *binParser) failf(format string, args ...any) {
	if p.err == nil {
		p.err = fmt.Errorf("invalid whisper.cpp file: "+format, args...)
	}
}

// need reports whether n more bytes can be read.
func (p *binParser) need(n int) bool {
	if n < 0 {
		p.failf("a length is %d", n)
	}
	if p.err == nil && n > len(p.data)-p.pos {
		p.err = &gguf.TruncatedError{Have: int64(len(p.data)), Need: int64(p.pos) + int64(n)}
	}
	return p.err == nil
}

func (p *binParser) take(n int) []byte {
	if !p.need(n) {
		return nil
	}
	p.pos += n
	return p.data[p.pos-n : p.pos : p.pos]
}

func (p *binParser) int() int {
	if data := p.take(4); data != nil {
		return int(int32(binary.LittleEndian.Uint32(data)))
	}
	return 0
}
