package godwit_test

import (
	"bytes"
	"encoding/json"
	"errors"
	"io"
	"log"
	"math"
	"os"
	"reflect"
	"strings"
	"testing"

	"github.com/godwit/godwit"
)

func ExampleTranscript_WriteSRT() {
	call := godwit.Transcript{Segments: []godwit.Segment{
		{Start: 0.5, End: 4, Text: " Thank you for calling, how can I help you today?", Channel: 1},
		{Start: 4.2, End: 5, Text: " It's about my order.", Channel: 2},
	}}
	if err := call.WriteSRT(os.Stdout); err != nil {
		log.Fatal(err)
	}
	// Output:
	// 1
	// 00:00:00,500 --> 00:00:04,000
	// [1] Thank you for calling,
	// how can I help you today?
	//
	// 2
	// 00:00:04,200 --> 00:00:05,000
	// [2] It's about my order.
}

func transcriptOf(t *testing.T, segments ...godwit.Segment) *godwit.Transcript {
	t.Helper()
	transcript, err := godwit.CollectTranscript(func(yield func(godwit.Segment, error) bool) {
		for _, segment := range segments {
			yield(segment, nil)
		}
	})
	if err != nil {
		t.Fatal(err)
	}
	return transcript
}

// checkFormats compares the whole and the streaming writer with what is wanted.
func checkFormats(t *testing.T, transcript *godwit.Transcript, wants map[godwit.TranscriptFormat]string) {
	t.Helper()
	writers := map[godwit.TranscriptFormat]func(io.Writer) error{
		"txt": transcript.WriteText, "srt": transcript.WriteSRT, "vtt": transcript.WriteVTT, "json": transcript.WriteJSON,
	}
	for format, want := range wants {
		var whole, streamed strings.Builder
		w, err := godwit.NewTranscriptWriter(&streamed, format)
		if err != nil {
			t.Fatal(err)
		}
		for _, segment := range transcript.Segments {
			before := streamed.Len()
			if err := w.Write(segment); err != nil || streamed.Len() == before {
				t.Errorf("%s: a segment was held back: %v", format, err)
			}
		}
		if err := errors.Join(w.Close(), writers[format](&whole)); err != nil {
			t.Fatal(err)
		}
		if whole.String() != want || streamed.String() != want {
			t.Errorf("%s:\nwhole    %q\nstreamed %q\nwant     %q", format, &whole, &streamed, want)
		}
	}
}

func TestTranscriptFormats(t *testing.T) {
	words := []godwit.Word{{Start: 3725.25, End: 3725.5, Text: " Bye", Confidence: 1}}
	checkFormats(t, transcriptOf(t,
		godwit.Segment{Start: 0, End: 4.9996, Text: " Hi.", Language: "en", Confidence: 0.5},
		godwit.Segment{Start: 3724, End: 3727, Text: " Bye", Language: "en", Confidence: 1, Words: words},
	), map[godwit.TranscriptFormat]string{
		"txt": "Hi.\nBye\n",
		"srt": "1\n00:00:00,000 --> 00:00:05,000\nHi.\n\n2\n01:02:05,250 --> 01:02:05,500\nBye\n\n",
		"vtt": "WEBVTT\n\n00:00:00.000 --> 00:00:05.000\nHi.\n\n01:02:05.250 --> 01:02:05.500\nBye\n\n",
		"json": `{"segments":[{"start":0,"end":4.9996,"text":" Hi.","language":"en","confidence":0.5,"words":[]},` +
			`{"start":3724,"end":3727,"text":" Bye","language":"en","confidence":1,"words":[{"start":3725.25,"end":3725.5,"text":" Bye","confidence":1}]}],` +
			`"language":"en","text":"Hi. Bye","confidence":0.75}` + "\n",
	})
}

func TestEmptyTranscript(t *testing.T) {
	checkFormats(t, transcriptOf(t), map[godwit.TranscriptFormat]string{
		"txt": "", "srt": "", "vtt": "WEBVTT\n\n", "json": `{"segments":[],"language":"","text":"","confidence":0}` + "\n",
	})
}

func TestTranscribedTextStaysText(t *testing.T) {
	checkFormats(t, transcriptOf(t, godwit.Segment{End: 1, Text: "a --> <b>\r\n\r\nR&D {\\an8}\x1b"}), map[godwit.TranscriptFormat]string{
		"txt": "a --> <b> R&D {\\an8}\n",
		"srt": "1\n00:00:00,000 --> 00:00:01,000\na --\u2060> <\u2060b> R&D {\u2060\\an8}\n\n",
		"vtt": "WEBVTT\n\n00:00:00.000 --> 00:00:01.000\na --&gt; &lt;b&gt; R&amp;D {\\an8}\n\n",
	})
}

func TestEditedTextWinsOverItsWords(t *testing.T) {
	segment := godwit.Segment{Start: 1, End: 2, Text: " [redacted]", Words: []godwit.Word{{Start: 1, End: 2, Text: " 4111"}}}
	checkFormats(t, transcriptOf(t, segment), map[godwit.TranscriptFormat]string{"srt": "1\n00:00:01,000 --> 00:00:02,000\n[redacted]\n\n"})
}

func TestTranscriptJSONReadsBack(t *testing.T) {
	want := transcriptOf(t,
		godwit.Segment{Text: " <a>", Channel: 1, Language: "es", Words: []godwit.Word{}},
		godwit.Segment{Text: " \"b\"", Channel: 1, Words: []godwit.Word{}},
		godwit.Segment{Text: "日本", Channel: 2, Language: "ja", Words: []godwit.Word{}},
	)
	if want.Text != "[1] <a> \"b\"\n[2] 日本" || want.Language != "es" {
		t.Errorf("the text is %q, in %q", want.Text, want.Language)
	}
	var line bytes.Buffer
	var got godwit.Transcript
	if err := errors.Join(want.WriteJSON(&line), json.Unmarshal(line.Bytes(), &got)); err != nil {
		t.Fatal(err)
	}
	if !reflect.DeepEqual(&got, want) || strings.Count(line.String(), "\n") != 1 || !strings.Contains(line.String(), "<a>") {
		t.Errorf("got %s", &line)
	}
}

func TestTranscriptErrors(t *testing.T) {
	if _, err := godwit.NewTranscriptWriter(io.Discard, "lrc"); err == nil || !strings.Contains(err.Error(), "srt") {
		t.Errorf("an unknown format gave %v", err)
	}
	w, _ := godwit.NewTranscriptWriter(io.Discard, "SRT")
	if w.Close() != nil || w.Write(godwit.Segment{}) == nil {
		t.Error("a closed writer took a segment")
	}
	if transcriptOf(t, godwit.Segment{End: math.NaN()}).WriteJSON(io.Discard) == nil {
		t.Error("NaN was written as JSON")
	}
	source, sink := io.Pipe()
	_ = source.Close()
	if err := transcriptOf(t, godwit.Segment{Text: "a"}).WriteText(sink); !errors.Is(err, io.ErrClosedPipe) {
		t.Errorf("a failed write gave %v", err)
	}
	partial, err := godwit.CollectTranscript(func(yield func(godwit.Segment, error) bool) {
		_ = yield(godwit.Segment{Text: " a"}, nil) && yield(godwit.Segment{}, io.ErrNoProgress)
	})
	if partial.Text != "a" || err != io.ErrNoProgress {
		t.Errorf("got %+v, %v", partial, err)
	}
}
