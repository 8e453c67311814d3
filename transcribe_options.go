package godwit

import "github.com/godwit/godwit/internal/speech"

// A TranscribeOption adjusts one transcription.
type TranscribeOption func(*transcribeSettings)

type transcribeSettings struct {
	speech.Options
	split bool
}

// DefaultBeamSize is the [BeamSize] of a call that sets none.
const DefaultBeamSize = 5

func newTranscribeSettings(options []TranscribeOption) *transcribeSettings {
	s := &transcribeSettings{Beams: DefaultBeamSize}
	for _, option := range options {
		option(s)
	}
	return s
}

// Language says what is spoken, as a code ("es") or in English ("Spanish"). By default, or with
// "auto", it is detected on the first speech.
func Language(language string) TranscribeOption {
	return func(s *transcribeSettings) { s.Language = language }
}

// Translate gives the text in English.
func Translate() TranscribeOption { return func(s *transcribeSettings) { s.Translate = true } }

// BeamSize sets how many readings are followed at once, from 1, which is greedy and fastest, to 16.
func BeamSize(beams int) TranscribeOption { return func(s *transcribeSettings) { s.Beams = beams } }

// NoFallback keeps a window's first reading even if it loops or is unlikely. By default such a
// window is read again at rising temperatures.
func NoFallback() TranscribeOption { return func(s *transcribeSettings) { s.NoFallback = true } }

// InitialPrompt is text that seems to come before the audio, to suggest names, spelling and style.
// It may have up to 223 tokens.
func InitialPrompt(text string) TranscribeOption {
	return func(s *transcribeSettings) { s.Prompt = text }
}

// WordTimes gives each segment its words with their times. It changes no text.
func WordTimes() TranscribeOption { return func(s *transcribeSettings) { s.WordTimes = true } }

// SplitChannels transcribes each channel apart, as for the two sides of a call. By default they are mixed.
func SplitChannels() TranscribeOption { return func(s *transcribeSettings) { s.split = true } }

// OnTranscribed reports the seconds of audio that are done and those expected, which are 0 if the
// audio doesn't say. It is called on the caller's goroutine.
func OnTranscribed(report func(done, total float64)) TranscribeOption {
	return func(s *transcribeSettings) {
		if s.Progress = nil; report != nil {
			s.Progress = func(done, total int64) { report(seconds(done), seconds(total)) }
		}
	}
}
