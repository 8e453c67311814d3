package audio

import (
	"bytes"
	"encoding/binary"
	"fmt"
	"io"
	"slices"

	"github.com/hajimehoshi/go-mp3"
)

// An mp3Reader gives the library one whole frame at a time. Left alone, the library
// would decode tags as sound, keep the encoder's delay, and take some frames for a byte too short.
type mp3Reader struct {
	in        *input
	first     mp3Header
	info      mp3Info
	position  int64        // samples decoded since info
	frame     bytes.Buffer // what the library reads next
	reservoir []byte       // the end of the payloads so far
	decoder   *mp3.Decoder
	pcm       [4 * 1152]byte // 16-bit stereo, whatever the frame has
	samples   [2 * 1152]float32
}

// openMP3 starts at a frame.
func openMP3(in *input) (stream, error) {
	headers, _ := mp3Chain(in, 0, 16)
	h := headers[0]
	s := stream{rate: h.rate(), channels: h.channels(), frames: in.size * 8 * int64(h.rate()) / int64(h.bitRate())}
	if info, _ := parseMP3Info(h, in.peek(h.size())); info.frames > 0 {
		s.frames = max(info.frames*int64(h.samples())-info.delay-info.padding, 0)
	}
	switch {
	case h.version() == mpeg25:
		return openLongFFmpeg(in, s, fmt.Sprintf("MP3 at %d Hz (MPEG-2.5)", s.rate))
	case slices.ContainsFunc(headers, mp3Header.intensityStereo):
		return openLongFFmpeg(in, s, "MP3 with intensity stereo")
	case slices.ContainsFunc(headers, func(h mp3Header) bool { return h.misread() && !h.widens() }):
		return openLongFFmpeg(in, s, fmt.Sprintf("MP3 at %d Hz and %d kbit/s", s.rate, headers[len(headers)-1].bitRate()/1000))
	case suitsFFmpeg(s):
		return openLongFFmpeg(in, s, "MP3")
	}
	s.read = (&mp3Reader{in: in, first: h}).next
	return s, nil
}

func (r *mp3Reader) next() ([]float32, error) {
	h, frame := r.nextFrame()
	switch {
	case h == 0:
		return nil, io.EOF
	case h.rate() != r.first.rate():
		return nil, fmt.Errorf("the MP3's sample rate changes from %d to %d Hz", r.first.rate(), h.rate())
	case h.misread() && !h.widens():
		return nil, fmt.Errorf("the MP3 changes to %d kbit/s, which is not supported at %d Hz", h.bitRate()/1000, h.rate())
	}
	if info, found := parseMP3Info(h, frame); found { // joined files have one each
		r.info, r.position = info, 0
		return nil, nil
	}
	r.queue(h, frame)
	pcm := r.pcm[:4*h.samples()]
	err := decodeSafely("MP3", func() (err error) {
		if r.decoder == nil {
			if r.decoder, err = mp3.NewDecoder(&r.frame); err != nil {
				return err
			}
		}
		if _, err = io.ReadFull(r.decoder, pcm); err != nil {
			return fmt.Errorf("%v", err) // the frame is whole, so not even io.EOF means the end
		}
		return nil
	})
	if err != nil {
		return nil, err
	}
	return r.toSamples(r.trim(pcm)), nil
}

// nextFrame passes over tags and junk. The frame is valid until the next read; at the end the header is 0.
func (r *mp3Reader) nextFrame() (mp3Header, []byte) {
	for inStep := true; len(r.in.peek(4)) == 4; inStep = false {
		skipID3(r.in)
		h := mp3HeaderAt(r.in.peek(4))
		if h != 0 && (inStep && (h^r.first)&mp3Sameness == 0 || startsMP3(r.in)) {
			frame := r.in.peek(h.size())
			if len(frame) < h.size() {
				break
			}
			_, _ = r.in.Discard(len(frame))
			return h, frame
		}
		_, _ = r.in.Discard(1)
	}
	return 0, nil
}

// mp3Reservoir is how far back in the payloads an MPEG-2 frame's data may start.
const mp3Reservoir = 255

// misread reports a frame whose size the library gets wrong: it halves MPEG-2's padding byte. That shows at 22.05 kHz.
func (h mp3Header) misread() bool {
	return h.version() == mpeg2 && (144*h.bitRate()/h.rate()+h.padding())/2 != h.size()
}

// widest returns the header with the highest bit rate and no padding.
func (h mp3Header) widest() mp3Header { return h&^0xf200 | 14<<12 }

func (h mp3Header) widens() bool { return h.size()+mp3Reservoir <= h.widest().size() }

// queue hands the library a frame. One that it would misread is widened, and
// ends with a copy of the reservoir, where the next frame looks for it.
func (r *mp3Reader) queue(h mp3Header, frame []byte) {
	r.reservoir = append(r.reservoir, frame[min(h.payloadStart(), len(frame)):]...)
	r.reservoir = r.reservoir[:copy(r.reservoir, r.reservoir[max(len(r.reservoir)-mp3Reservoir, 0):])]
	r.frame.Reset()
	if h.misread() {
		wide := make([]byte, h.widest().size())
		copy(wide, frame)
		binary.BigEndian.PutUint32(wide, uint32(h.widest()))
		copy(wide[len(wide)-len(r.reservoir):], r.reservoir)
		frame = wide
	}
	r.frame.Write(frame)
}

// trim drops the encoder's delay and padding. Frames past the declared count belong to a joined file, and stay.
func (r *mp3Reader) trim(pcm []byte) []byte {
	start, count := r.position, int64(len(pcm)/4)
	r.position += count
	from, to := min(max(r.info.delay-start, 0), count), count
	if total := r.info.frames * count; start < total {
		to = min(max(total-r.info.padding-start, from), count)
	}
	return pcm[4*from : 4*to]
}

func (r *mp3Reader) toSamples(pcm []byte) []float32 {
	samples := r.samples[:len(pcm)/2]
	decodeInt16(samples, pcm)
	if r.first.channels() == 2 {
		return samples
	}
	for i := range len(samples) / 2 {
		samples[i] = (samples[2*i] + samples[2*i+1]) / 2
	}
	return samples[:len(samples)/2]
}
