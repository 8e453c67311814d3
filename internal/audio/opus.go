package audio

import (
	"bytes"
	"errors"
	"io"
	"math"

	"github.com/pion/opus"
	"github.com/pion/opus/pkg/oggreader"

	"github.com/godwit/godwit/internal/kernel"
)

const (
	opusClock      = 48000                   // Ogg Opus counts samples at this rate
	opusHeadBytes  = 19                      // of the first packet, for one or two channels
	opusMostFrames = SampleRate * 120 / 1000 // in a packet
)

// An opusReader decodes Ogg Opus straight to SampleRate.
type opusReader struct {
	packets  *oggreader.OggReader
	decoder  opus.Decoder
	channels int
	skip     int // frames of the encoder's delay that are still to drop
	gain     float32
	samples  []float32
}

func openOpus(in *input) (stream, error) {
	if head := in.peek(28 + opusHeadBytes); len(head) == 28+opusHeadBytes && head[len(head)-1] != 0 {
		return openFFmpeg(in, in, "Opus with a channel mapping")
	}
	r := &opusReader{}
	err := decodeSafely("Opus", func() (err error) {
		var head *oggreader.OggHeader
		if r.packets, head, err = oggreader.NewWith(in); err != nil {
			return err
		}
		r.channels = int(head.Channels)
		return r.begin(head.PreSkip, head.OutputGain)
	})
	if err != nil {
		return stream{}, headerError("Opus", err)
	}
	r.samples = make([]float32, opusMostFrames*r.channels)
	return stream{SampleRate, r.channels, lastGranule(in) / (opusClock / SampleRate), func() (samples []float32, err error) {
		err = decodeSafely("Opus", func() (err error) { samples, err = r.next(); return err })
		if err == io.EOF && len(in.peek(1)) > 0 { // the library reports a lost page as an end
			err = errors.New("the Opus data is damaged: a page is missing")
		}
		return samples, err
	}}, nil
}

func (r *opusReader) begin(preSkip, gain uint16) (err error) {
	r.skip = int(preSkip) / (opusClock / SampleRate)
	r.gain = float32(math.Pow(10, float64(int16(gain))/(20*256))) // it counts 256ths of a decibel
	r.decoder, err = opus.NewDecoderWithOutput(SampleRate, r.channels)
	return err
}

func (r *opusReader) next() ([]float32, error) {
	packet, _, err := r.packets.ParseNextPacket()
	switch {
	case err != nil:
		return nil, err
	case len(packet) == 0 || bytes.HasPrefix(packet, []byte("OpusTags")):
		return nil, nil
	case len(packet) >= opusHeadBytes && bytes.HasPrefix(packet, []byte("OpusHead")): // a chained stream
		return nil, r.begin(le.Uint16(packet[10:]), le.Uint16(packet[16:]))
	}
	frames, err := r.decoder.DecodeToFloat32(packet, r.samples)
	if err != nil {
		return nil, err
	}
	skipped := min(r.skip, frames)
	r.skip -= skipped
	samples := r.samples[skipped*r.channels : frames*r.channels]
	kernel.Default().Affine(samples, samples, 0, r.gain)
	return samples, nil
}

// lastGranule returns the sample count in a file's last page, or 0.
func lastGranule(in *input) int64 {
	if in.file == nil {
		return 0
	}
	tail := make([]byte, min(in.size, bufferBytes))
	n, _ := in.file.ReadAt(tail, in.size-int64(len(tail)))
	if page := bytes.LastIndex(tail[:n], []byte("OggS\x00")); page >= 0 && page+14 <= n {
		return min(max(int64(le.Uint64(tail[page+6:])), 0), 1<<40)
	}
	return 0
}
