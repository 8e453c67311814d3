package audio

import (
	"bufio"
	"math"

	"github.com/zaf/g711"
)

// WAV's codec tags.
const (
	wavInteger    = 0x0001
	wavFloat      = 0x0003
	wavALaw       = 0x0006
	wavMuLaw      = 0x0007
	wavExtensible = 0xfffe
)

// wavCodecs name the common tags that need ffmpeg.
var wavCodecs = map[uint16]string{
	0x0002: "Microsoft ADPCM", 0x0011: "IMA ADPCM", 0x0031: "GSM", 0x0045: "G.726", 0x0050: "MP2", 0x0055: "MP3", 0x028f: "G.722",
}

type pcmKind struct {
	tag   uint16
	bytes int // of a sample
}

// pcmDecoders fill dst from src. Samples of fewer bits than their bytes hold are at the top, so they need no decoder of their own.
var pcmDecoders = map[pcmKind]func(dst []float32, src []byte){
	{wavInteger, 1}: bytewise(func(b byte) int16 { return (int16(b) - 128) << 8 }),
	{wavALaw, 1}:    bytewise(g711.DecodeAlawFrame),
	{wavMuLaw, 1}:   bytewise(g711.DecodeUlawFrame),
	{wavInteger, 2}: decodeInt16,
	{wavInteger, 3}: func(dst []float32, src []byte) {
		for i := range dst {
			b := src[3*i : 3*i+3]
			dst[i] = float32(int32(b[0])<<8|int32(b[1])<<16|int32(b[2])<<24) / (1 << 31)
		}
	},
	{wavInteger, 4}: func(dst []float32, src []byte) {
		for i := range dst {
			dst[i] = float32(int32(le.Uint32(src[4*i:4*i+4]))) / (1 << 31)
		}
	},
	{wavFloat, 4}: func(dst []float32, src []byte) {
		for i := range dst {
			dst[i] = math.Float32frombits(le.Uint32(src[4*i : 4*i+4]))
		}
	},
	{wavFloat, 8}: func(dst []float32, src []byte) {
		for i := range dst {
			dst[i] = float32(math.Float64frombits(le.Uint64(src[8*i : 8*i+8])))
		}
	},
}

func decodeInt16(dst []float32, src []byte) {
	for i := range dst {
		dst[i] = float32(int16(le.Uint16(src[2*i:2*i+2]))) / (1 << 15)
	}
}

func bytewise(expand func(byte) int16) func(dst []float32, src []byte) {
	return func(dst []float32, src []byte) {
		for i := range dst {
			dst[i] = float32(expand(src[i])) / (1 << 15)
		}
	}
}

// readPCM returns a stream's read function, which decodes the whole frames that have arrived.
func readPCM(data *bufio.Reader, frameBytes, sampleBytes int, decode func(dst []float32, src []byte)) func() ([]float32, error) {
	buffer := make([]float32, data.Size()/sampleBytes)
	return func() ([]float32, error) {
		if _, err := data.Peek(frameBytes); err != nil {
			return nil, err
		}
		src, _ := data.Peek(data.Buffered() / frameBytes * frameBytes)
		samples := buffer[:len(src)/sampleBytes]
		decode(samples, src)
		_, err := data.Discard(len(src))
		return samples, err
	}
}
