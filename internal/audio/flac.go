package audio

import (
	"bytes"
	"cmp"
	"encoding/binary"
	"errors"
	"io"
	"math/bits"
	"strings"

	"github.com/mewkiz/flac"
	"github.com/mewkiz/flac/frame"
)

type flacReader struct {
	in             *input
	channels, bits int
	left           int64 // frames that the header promises; negative if it doesn't
	samples        []float32
}

func openFLAC(in *input) (stream, error) {
	head := in.peek(26)
	if len(head) < 26 {
		return stream{}, headerError("FLAC", io.EOF)
	}
	// The first block packs 20 bits of rate, 3 of channels, 5 of depth and 36 of length.
	// It is read here so that ffmpeg can still have the stream from its start.
	info := binary.BigEndian.Uint64(head[18:])
	s := stream{rate: int(info >> 44), channels: int(info>>41&7) + 1, frames: int64(info & (1<<36 - 1))}
	r := &flacReader{in: in, channels: s.channels, bits: int(info>>36&31) + 1, left: cmp.Or(s.frames, -1)}
	if r.bits > 24 {
		return openFFmpeg(in, in, "FLAC of more than 24 bits")
	}
	if suitsFFmpeg(s) {
		return openLongFFmpeg(in, s, "FLAC")
	}
	err := decodeSafely("FLAC", func() error {
		_, err := flac.New(in.Reader) // it passes over the metadata, and shares the buffer
		return err
	})
	s.read = func() (samples []float32, err error) {
		err = decodeSafely("FLAC", func() (err error) { samples, err = r.next(); return err })
		return samples, err
	}
	return s, headerError("FLAC", err)
}

func (r *flacReader) next() ([]float32, error) {
	if next := string(r.in.peek(4)); r.left == 0 && next != "fLaC" || strings.HasPrefix(next, "TAG") {
		return nil, io.EOF // what follows is a tag
	}
	f, err := r.parseQuietly()
	if err != nil {
		return nil, err
	}
	if len(f.Subframes) != r.channels {
		return nil, errors.New("the number of channels changes")
	}
	r.left -= int64(f.BlockSize)
	r.samples = r.samples[:0]
	samples, scale := extend(&r.samples, int(f.BlockSize)*r.channels), 1/float32(int32(1)<<(r.bits-1))
	for c, channel := range f.Subframes {
		for i, x := range channel.Samples {
			samples[i*r.channels+c] = float32(x) * scale
		}
	}
	return samples, nil
}

func (r *flacReader) parse(source io.Reader) (*frame.Frame, error) {
	f, err := frame.New(source)
	if err != nil {
		return nil, err
	}
	f.BitsPerSample = cmp.Or(f.BitsPerSample, uint8(r.bits)) // zero refers to the stream's header
	return f, f.Parse()
}

// parseQuietly keeps the library from logging, as it does for each frame at 24 or 176.4 kHz.
// It sees a header without that rate, so the frame's checksum has to be tested here.
func (r *flacReader) parseQuietly() (*frame.Frame, error) {
	const rate176400, rate24000 = 2, 7
	if next := r.in.peek(3); len(next) < 3 || next[2]&15 != rate176400 && next[2]&15 != rate24000 {
		return r.parse(r.in)
	}
	var original bytes.Buffer
	source := io.TeeReader(r.in, &original)
	header := make([]byte, 5)
	if _, err := io.ReadFull(source, header); err != nil {
		return nil, err
	}
	// The frame's number is coded as in UTF-8. A block size may follow, and then a checksum.
	rest := make([]byte, max(bits.LeadingZeros8(^header[4]), 1)+map[byte]int{6: 1, 7: 2}[header[2]>>4])
	if _, err := io.ReadFull(source, rest); err != nil {
		return nil, err
	}
	header = append(header, rest[:len(rest)-1]...)
	header[2] &^= 15
	header = append(header, byte(crc(header, 0x0700)>>8))
	f, err := r.parse(io.MultiReader(bytes.NewReader(header), source))
	if f != nil && !errors.Is(err, io.ErrUnexpectedEOF) && crc(original.Bytes(), 0x8005) == 0 {
		return f, nil
	}
	return nil, cmp.Or(err, errors.New("a frame's checksum is wrong"))
}

// crc is FLAC's checksum of 16 bits, or that of 8 in the high byte.
func crc(data []byte, polynomial uint16) (sum uint16) {
	for _, b := range data {
		sum ^= uint16(b) << 8
		for range 8 {
			sum = sum<<1 ^ sum>>15*polynomial
		}
	}
	return sum
}
