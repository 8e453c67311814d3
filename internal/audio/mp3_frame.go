package audio

import (
	"bytes"
	"encoding/binary"
)

// An mp3Header is the first 4 bytes of a frame of MPEG audio.
type mp3Header uint32

const (
	mpeg25, mpeg2, mpeg1 = 0, 2, 3     // values of version
	mp3Sameness          = 0xfffe_0c00 // sync, version, layer and rate: what a stream's frames share
)

var mp3Kilobits = [2][15]int{
	{0, 32, 40, 48, 56, 64, 80, 96, 112, 128, 160, 192, 224, 256, 320}, // MPEG-1
	{0, 8, 16, 24, 32, 40, 48, 56, 64, 80, 96, 112, 128, 144, 160},
}

// mp3HeaderAt returns 0 unless b starts with a Layer III header that declares its bit rate.
func mp3HeaderAt(b []byte) mp3Header {
	if len(b) < 4 {
		return 0
	}
	h := mp3Header(binary.BigEndian.Uint32(b))
	if index := h >> 12 & 15; h&0xffe6_0000 != 0xffe2_0000 || h.version() == 1 || index == 0 || index == 15 || h>>10&3 == 3 {
		return 0
	}
	return h
}

func (h mp3Header) version() int { return int(h >> 19 & 3) }
func (h mp3Header) padding() int { return int(h >> 9 & 1) }

// intensityStereo is a mode of old encoders.
func (h mp3Header) intensityStereo() bool { return h>>6&3 == 1 && h>>4&1 == 1 }

func (h mp3Header) channels() int {
	if h>>6&3 == 3 {
		return 1
	}
	return 2
}

func (h mp3Header) rate() int {
	return [...]int{44100, 48000, 32000}[h>>10&3] / [...]int{mpeg25: 4, mpeg2: 2, mpeg1: 1}[h.version()]
}

func (h mp3Header) bitRate() int {
	if h.version() == mpeg1 {
		return 1000 * mp3Kilobits[0][h>>12&15]
	}
	return 1000 * mp3Kilobits[1][h>>12&15]
}

// samples returns how many a frame has in each channel.
func (h mp3Header) samples() int {
	if h.version() == mpeg1 {
		return 1152
	}
	return 576
}

func (h mp3Header) size() int { return h.samples()/8*h.bitRate()/h.rate() + h.padding() }

// sideEnd returns the size of the header and the side information.
func (h mp3Header) sideEnd() int {
	if h.version() == mpeg1 {
		return 4 + 2 + 15*h.channels()
	}
	return 4 + 1 + 8*h.channels()
}

// payloadStart is sideEnd, with the checksum if there is one.
func (h mp3Header) payloadStart() int { return h.sideEnd() + 2*int(^h>>16&1) }

// mp3Chain returns the headers of up to n like frames that follow one another from an offset,
// and whether the input ends with them.
func mp3Chain(in *input, offset, n int) (headers []mp3Header, ends bool) {
	for len(headers) < n {
		b := in.peek(offset + 4)
		if len(b) < offset+4 {
			return headers, len(b) == offset
		}
		h := mp3HeaderAt(b[offset:])
		if h == 0 || len(headers) > 0 && (h^headers[0])&mp3Sameness != 0 {
			return headers, bytes.HasPrefix(b[offset:], []byte("TAG"))
		}
		headers, offset = append(headers, h), offset+h.size()
	}
	return headers, false
}

// startsMP3 tells frames from bytes that happen to look like a header.
func startsMP3(in *input) bool {
	headers, ends := mp3Chain(in, 0, 3)
	return len(headers) == 3 || len(headers) > 0 && ends
}

// findMP3 moves to the first frame, if there is one near: a capture may start within a frame, and padding may follow a tag.
func findMP3(in *input) bool {
	const convincing = 10 // more frames than a packet of a video stream holds
	if startsMP3(in) {
		return true
	}
	for offset := 1; offset < bufferBytes/2 && len(in.peek(offset)) == offset; offset++ {
		if headers, _ := mp3Chain(in, offset, convincing); len(headers) == convincing {
			in.skip(int64(offset))
			return true
		}
	}
	return false
}

// An mp3Info is what encoders put in a first frame that holds no sound.
type mp3Info struct {
	frames         int64 // 0 if unknown
	delay, padding int64 // samples to drop at the start, and at the end
}

// parseMP3Info reads a Xing or Info frame with LAME's extension, or a VBRI frame.
func parseMP3Info(h mp3Header, frame []byte) (info mp3Info, found bool) {
	const decoderDelay = 529
	if len(frame) >= 54 && string(frame[36:40]) == "VBRI" {
		return mp3Info{frames: int64(binary.BigEndian.Uint32(frame[50:]))}, true
	}
	tag := frame[min(h.sideEnd(), len(frame)):]
	if len(tag) < 12 || string(tag[:4]) != "Xing" && string(tag[:4]) != "Info" {
		return info, false
	}
	flags, end := tag[7], 8
	if flags&1 != 0 {
		info.frames = int64(binary.BigEndian.Uint32(tag[8:]))
	}
	for bit, size := range [...]int{4, 4, 100, 4} { // frames, bytes, seek table, quality
		end += size * int(flags>>bit&1)
	}
	if lame := tag[min(end, len(tag)):]; len(lame) >= 24 && (string(lame[:4]) == "LAME" || string(lame[:3]) == "Lav") {
		gaps := int64(binary.BigEndian.Uint32(lame[20:]))
		info.delay, info.padding = gaps>>12&0xfff+decoderDelay, max(gaps&0xfff-decoderDelay, 0)
	}
	return info, true
}
