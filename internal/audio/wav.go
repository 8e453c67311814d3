package audio

import (
	"bufio"
	"bytes"
	"encoding/binary"
	"errors"
	"fmt"
	"io"
	"math"
)

var le = binary.LittleEndian

const unknownSize = math.MaxInt64

// openWAV reads chunks until it has both the format and the samples.
func openWAV(in *input) (stream, error) {
	format, data, size, err := findWAVChunks(in)
	if err != nil {
		return stream{}, headerError("WAV", err)
	}
	tag, channels, rate := le.Uint16(format), int(le.Uint16(format[2:])), int(le.Uint32(format[4:]))
	frameBytes, bits := int(le.Uint16(format[12:])), int(le.Uint16(format[14:]))
	if tag == wavExtensible && len(format) >= 26 {
		tag = le.Uint16(format[24:]) // the start of a GUID
	}
	s := stream{rate: rate, channels: channels}
	if err := s.check(); err != nil {
		return s, err
	}
	width := (bits + 7) / 8
	if padded := frameBytes / channels; padded > width && padded <= 4 && bits > 16 {
		width = padded // 24 bits in 4 bytes
	}
	decode := pcmDecoders[pcmKind{tag, width}]
	if decode == nil {
		name, known := wavCodecs[tag]
		if !known {
			name = fmt.Sprintf("codec %#04x of %d bits", tag, bits)
		}
		return openFFmpeg(in, io.MultiReader(wavHeader(format), data), name+" in WAV")
	}
	frameBytes = width * channels
	if in.size > 0 {
		size = min(size, in.size)
	}
	if size != unknownSize {
		s.frames = size / int64(frameBytes)
	}
	s.read = readPCM(bufio.NewReaderSize(data, bufferBytes), frameBytes, width, decode)
	return s, nil
}

// findWAVChunks returns the body of the fmt chunk, and a reader of the data chunk with its declared size.
func findWAVChunks(in *input) (format []byte, data io.Reader, dataSize int64, err error) {
	var header [12]byte
	if _, err := io.ReadFull(in, header[:]); err != nil {
		return nil, nil, 0, err
	}
	left := declaredSize(le.Uint32(header[4:])) - 4
	longSize := int64(unknownSize) // RF64 keeps the data's size in a chunk of its own
	for format == nil || data == nil {
		if _, err := io.ReadFull(in, header[:8]); err != nil {
			return nil, nil, 0, err
		}
		size := int64(le.Uint32(header[4:]))
		left -= 8 + size
		switch string(header[:4]) {
		case "fmt ":
			if size < 16 || size > 1024 {
				return nil, nil, 0, fmt.Errorf("the WAV file's format chunk has %d bytes", size)
			}
			format = make([]byte, size)
			if _, err := io.ReadFull(in, format); err != nil {
				return nil, nil, 0, err
			}
		case "ds64":
			if body := in.peek(16); len(body) == 16 && int64(le.Uint64(body[8:])) > 0 {
				longSize = int64(le.Uint64(body[8:]))
			}
			in.skip(size)
		case "data":
			empty := size == 0 && left >= 8 && left < 1<<30 && isChunkName(in.peek(4))
			if dataSize = size; declaredSize(uint32(size)) == unknownSize && !empty {
				dataSize = longSize
			}
			data = io.LimitReader(in, dataSize)
			if format != nil {
				return format, data, dataSize, nil
			}
			if dataSize == unknownSize {
				return nil, nil, 0, errors.New("the WAV file has no format chunk before its samples")
			}
			if data, err = in.spool(data); err != nil {
				return nil, nil, 0, err
			}
		default:
			in.skip(size)
		}
		if size%2 == 1 && !isChunkName(in.peek(4)) { // some writers leave the padding out
			in.skip(1)
		}
	}
	return format, data, dataSize, nil
}

// declaredSize knows what writers that can't seek back put for a size: zero, or about 2^31 or 2^32.
func declaredSize(size uint32) int64 {
	if size == 0 || size >= 0x7ff0_0000 && size <= 0x8000_0100 || size >= 0xfff0_0000 {
		return unknownSize
	}
	return int64(size)
}

func isChunkName(name []byte) bool {
	return len(name) == 4 && !bytes.ContainsFunc(name, func(r rune) bool { return r < ' ' || r > '~' })
}

// wavHeader starts a WAV stream of unknown length.
func wavHeader(format []byte) io.Reader {
	format = append(format, make([]byte, len(format)%2)...)
	header := le.AppendUint32([]byte("RIFF\xff\xff\xff\xffWAVEfmt "), uint32(len(format)))
	return bytes.NewReader(append(append(header, format...), "data\xff\xff\xff\xff"...))
}
