package godwit

import (
	"io"
	"iter"
	"strings"
)

// A Transcript is what was said in a recording.
type Transcript struct {
	// Language is the code of the language that is spoken first, such as "en". It is empty if nothing was said.
	Language string `json:"language"`
	// Text is all the segments. With split channels each turn is a line, led by its channel.
	Text string `json:"text"`
	// Confidence is the mean of the segments', weighted by the length of their text.
	Confidence float64   `json:"confidence"`
	Segments   []Segment `json:"segments"`
}

// A Segment is a phrase or sentence. Times are seconds from the start of the recording.
type Segment struct {
	Start float64 `json:"start"`
	End   float64 `json:"end"`
	// Text keeps the space that the model put before it, so that segments concatenate in any script.
	Text       string   `json:"text"`
	Language   string   `json:"language"`
	Confidence float64  `json:"confidence"`        // from 0 to 1
	Channel    int      `json:"channel,omitempty"` // from 1 if the channels were split, else 0
	Words      []Word   `json:"words"`             // if word times were asked for
	Decoding   Decoding `json:"-"`
}

// A Decoding has a segment's tokens, and the figures by which Whisper judged the 30 s window that it is from.
type Decoding struct {
	Tokens      []int32 // timestamps too
	WindowStart float64
	Temperature float64 // above 0 if the window was read again
	MeanLogProb float64
	Compression float64 // how many times zlib shrinks the text
	NoSpeech    float64 // a probability
}

// A Word is a word and its punctuation, or a character or two of a script without spaces.
// The words of a segment concatenate to its text.
type Word struct {
	Start      float64 `json:"start"`
	End        float64 `json:"end"`
	Text       string  `json:"text"`
	Confidence float64 `json:"confidence"` // from 0 to 1
}

// CollectTranscript runs a transcription to its end. With an error it also returns what came before.
func CollectTranscript(segments iter.Seq2[Segment, error]) (*Transcript, error) {
	var sum summary
	all := []Segment{}
	for segment, err := range segments {
		if err != nil {
			return sum.transcript(all), err
		}
		sum.add(segment)
		all = append(all, segment)
	}
	return sum.transcript(all), nil
}

// WriteText writes a line for each segment.
func (t *Transcript) WriteText(w io.Writer) error { return t.write(w, FormatText) }

// WriteSRT writes SubRip subtitles.
func (t *Transcript) WriteSRT(w io.Writer) error { return t.write(w, FormatSRT) }

// WriteVTT writes WebVTT subtitles.
func (t *Transcript) WriteVTT(w io.Writer) error { return t.write(w, FormatVTT) }

// WriteJSON writes one line of JSON.
func (t *Transcript) WriteJSON(w io.Writer) error { return t.write(w, FormatJSON) }

func (t *Transcript) write(w io.Writer, format TranscriptFormat) error {
	writer := &TranscriptWriter{out: w, format: format}
	for _, segment := range t.Segments {
		if err := writer.Write(segment); err != nil {
			return err
		}
	}
	return writer.finish(t)
}

// A summary works out a transcript's own fields from its segments.
type summary struct {
	language           string
	text               strings.Builder
	channel            int // of the last segment
	confidence, weight float64
}

func (s *summary) add(segment Segment) {
	if s.language == "" {
		s.language = segment.Language
	}
	if segment.Channel == s.channel {
		s.text.WriteString(segment.Text)
	} else {
		s.text.WriteString("\n" + channelLabel(segment.Channel) + strings.TrimSpace(segment.Text))
	}
	s.channel = segment.Channel
	s.confidence += float64(segment.Confidence * float64(len(segment.Text)))
	s.weight += float64(len(segment.Text))
}

func (s *summary) transcript(segments []Segment) *Transcript {
	return &Transcript{s.language, strings.TrimSpace(s.text.String()), s.confidence / max(s.weight, 1), segments}
}
