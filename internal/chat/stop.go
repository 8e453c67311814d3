package chat

import (
	"fmt"
	"strings"
	"unicode/utf8"
)

// A StopFilter cuts streamed text before the first stop string to be completed (the longest, if
// several end together). However the text is cut into pieces, what comes out joins to the same.
type StopFilter struct {
	stops   []string
	held    string // text that may be the start of a stop string
	stopped bool
}

// NewStopFilter refuses a stop string that is empty or not UTF-8. With none, all text passes.
func NewStopFilter(stops []string) (*StopFilter, error) {
	for _, stop := range stops {
		if stop == "" || !utf8.ValidString(stop) {
			return nil, fmt.Errorf("the stop string %q is empty or not UTF-8", stop)
		}
	}
	return &StopFilter{stops: stops}, nil
}

// Next takes a piece of valid UTF-8. It returns the text that is now safe to show,
// also valid UTF-8, and whether a stop string has ended the text.
func (f *StopFilter) Next(piece string) (text string, stopped bool) {
	if f.stopped {
		return "", true
	}
	text = f.held + piece
	cut, end := len(text), len(text)+1
	for _, stop := range f.stops {
		if at := strings.Index(text, stop); at >= 0 && (at+len(stop) < end || at+len(stop) == end && at < cut) {
			cut, end, f.stopped = at, at+len(stop), true
		}
	}
	if f.stopped {
		f.held = ""
		return text[:cut], true
	}
	for _, stop := range f.stops {
		cut = min(cut, possibleStart(text, stop))
	}
	f.held = text[cut:]
	return text[:cut], false
}

// possibleStart returns where the longest end of text begins that more text could make into the marker.
func possibleStart(text, marker string) int {
	at := max(0, len(text)-len(marker)+1)
	for !strings.HasPrefix(marker, text[at:]) {
		at++
	}
	return at
}

// Flush returns the text that was held back. Call it when the text ends for another reason.
func (f *StopFilter) Flush() string {
	held := f.held
	f.held = ""
	return held
}
