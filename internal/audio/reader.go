// Package audio turns recordings into the 16 kHz samples that speech models take, as they arrive
// and in constant memory, and finds the parts that may be speech.
package audio

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"

	"github.com/godwit/godwit/internal/fault"
	"github.com/godwit/godwit/internal/kernel"
)

// SampleRate is the rate of a Reader's samples, in hertz.
const SampleRate = 16000

const (
	minRate, maxRate = 1000, 768_000
	maxChannels      = 256
	runLength        = SampleRate / 10
	runsAhead        = 300 // a model's window, so that a live source isn't held up while one is transcribed
)

// ErrNoSamples is returned for a recording of no length.
var ErrNoSamples = errors.New("the audio has no samples")

// A stream is decoded audio at its own rate.
type stream struct {
	rate, channels int
	frames         int64                     // samples in each channel, estimated; 0 if unknown
	read           func() ([]float32, error) // whole interleaved frames, valid until the next call; then io.EOF
}

// A Reader gives a recording's samples. It decodes ahead on a goroutine of its own.
type Reader struct {
	ctx    context.Context
	cancel context.CancelFunc
	tracks int
	length int64
	runs   chan [][]float32
	done   chan struct{}
	err    error // set before runs is closed
}

// Open reads the header of a recording of any known format. With split, each channel
// is a track; otherwise they are mixed into one. The caller must close the Reader.
func Open(ctx context.Context, source io.Reader, split bool) (*Reader, error) {
	if source == nil {
		return nil, errors.New("the audio reader is nil")
	}
	return start(ctx, split, func(ctx context.Context, convert func(stream) error) error {
		in := newInput(ctx, source)
		err := fault.Guard(func() error {
			s, err := openAny(in)
			if err != nil {
				return err
			}
			return convert(s)
		})
		if cause := in.close(); cause != nil { // decoders take a failed read for the end, or for damage
			return fmt.Errorf("reading the audio: %w", cause)
		}
		return err
	})
}

// FromSamples is Open for interleaved samples from -1 to 1.
func FromSamples(ctx context.Context, samples []float32, rate, channels int, split bool) (*Reader, error) {
	if channels < 1 || len(samples)%channels != 0 {
		return nil, fmt.Errorf("%d samples don't divide into %d channels", len(samples), channels)
	}
	s := stream{rate, channels, int64(len(samples) / channels), func() ([]float32, error) {
		if len(samples) == 0 {
			return nil, io.EOF
		}
		next := samples[:min(len(samples), 4096*channels)]
		samples = samples[len(next):]
		return next, nil
	}}
	return start(ctx, split, func(_ context.Context, convert func(stream) error) error { return convert(s) })
}

// start runs decode on a goroutine, and waits until it has passed its stream to convert, or failed.
func start(ctx context.Context, split bool, decode func(ctx context.Context, convert func(stream) error) error) (*Reader, error) {
	r := &Reader{runs: make(chan [][]float32, runsAhead), done: make(chan struct{})}
	r.ctx, r.cancel = context.WithCancel(ctx)
	opened := make(chan struct{})
	go func() {
		r.err = decode(r.ctx, func(s stream) error {
			if err := s.check(); err != nil {
				return err
			}
			r.tracks, r.length = 1, int64(float64(s.frames)*SampleRate/float64(s.rate))
			if split {
				r.tracks = s.channels
			}
			close(opened)
			return r.convert(s)
		})
		close(r.runs)
		close(r.done)
	}()
	select {
	case <-opened:
	case <-r.done:
	}
	if err := ctx.Err(); err != nil || r.tracks == 0 {
		r.Close()
		return nil, cmp.Or(err, r.err)
	}
	return r, nil
}

func (s stream) check() error {
	if s.rate < minRate || s.rate > maxRate {
		return fmt.Errorf("the audio has a sample rate of %d Hz; %d to %d are supported", s.rate, minRate, maxRate)
	}
	if s.channels < 1 || s.channels > maxChannels {
		return fmt.Errorf("the audio has %d channels; 1 to %d are supported", s.channels, maxChannels)
	}
	return nil
}

// convert sends all of s, and returns io.EOF. What came before a failure is sent too.
func (r *Reader) convert(s stream) error {
	resampler, mixer := newResampler(s.rate, s.channels), newMixer(s.channels)
	var frames int64
	for {
		samples, err := s.read()
		if !(kernel.Default().SumSquares(samples, 0) < 1e24) { // beyond that, the spectrum overflows
			samples, err = nil, errors.New("a sample is NaN, infinite or far out of range")
		}
		frames += int64(len(samples) / s.channels)
		resampler.write(samples)
		if err != nil {
			resampler.finish()
		}
		for resampler.buffered() >= runLength || err != nil && resampler.buffered() > 0 {
			run := resampler.take(runLength)
			if r.tracks < len(run) {
				run = [][]float32{mixer.mix(run)}
			}
			select {
			case r.runs <- run:
			case <-r.ctx.Done():
				return r.ctx.Err()
			}
		}
		switch {
		case err == io.EOF && frames == 0:
			return ErrNoSamples
		case err == io.EOF:
			return err
		case err != nil:
			return fmt.Errorf("after %.1f s of audio: %w", float64(frames)/float64(s.rate), err)
		case r.ctx.Err() != nil:
			return r.ctx.Err()
		}
	}
}

// Tracks returns 1, or the number of channels if they are split.
func (r *Reader) Tracks() int { return r.tracks }

// Length estimates the samples in a track, for showing progress. It is 0 if unknown.
func (r *Reader) Length() int64 { return r.length }

// Next returns the next samples of each track, which the caller may keep. After the last it returns io.EOF.
func (r *Reader) Next() ([][]float32, error) {
	run, ok := <-r.runs // cancellation closes it
	switch {
	case r.ctx.Err() != nil:
		return nil, r.ctx.Err()
	case !ok && r.err == io.EOF:
		return nil, io.EOF
	case !ok:
		return nil, fault.BadInput(r.err)
	}
	return run, nil
}

// Ready reports whether Next would return at once.
func (r *Reader) Ready() bool {
	select {
	case <-r.done:
		return true
	default:
		return len(r.runs) > 0
	}
}

// Close stops decoding, and ends any ffmpeg. It doesn't close the source. A Read that is blocked in
// a source without deadlines is left to return by itself, and no other follows it.
func (r *Reader) Close() {
	r.cancel()
	<-r.done
}
