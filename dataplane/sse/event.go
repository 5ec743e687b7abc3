// Package sse reads, writes and relays server-sent events, as the HTML standard
// defines them.
package sse

import (
	"bytes"
	"net/http"
	"strings"
)

// ContentType is the media type of an event stream.
const ContentType = "text/event-stream"

// An Event is one block of a stream, or the comment before one. A nil field was
// not sent, which differs from an empty one.
type Event struct {
	// Comment and Data may hold line feeds.
	Comment []byte
	Type    []byte
	ID      []byte
	Retry   []byte
	Data    []byte
}

// IsStream reports whether the headers are those of an event stream.
func IsStream(header http.Header) bool {
	mediaType, _, _ := strings.Cut(header.Get("Content-Type"), ";")
	return strings.EqualFold(strings.TrimSpace(mediaType), ContentType)
}

// Encode returns the event in the one form that every client reads alike,
// whatever line endings it came with.
func (e Event) Encode() []byte {
	out := make([]byte, 0, len(e.Comment)+len(e.Type)+len(e.ID)+len(e.Retry)+len(e.Data)+32)
	out = appendField(out, ":", e.Comment)
	out = appendField(out, "event: ", e.Type)
	out = appendField(out, "id: ", e.ID)
	out = appendField(out, "retry: ", e.Retry)
	out = appendField(out, "data: ", e.Data)
	return append(out, '\n')
}

func appendField(out []byte, prefix string, value []byte) []byte {
	if value == nil {
		return out
	}
	for {
		end := lineEnd(value)
		if end < 0 {
			return append(append(append(out, prefix...), value...), '\n')
		}
		out = append(append(append(out, prefix...), value[:end]...), '\n')
		value = value[end+1:]
	}
}

// lineEnd returns the index of the first CR or LF, or -1. It looks in short steps,
// so that a text with only one of the two is not searched again for every line.
func lineEnd(text []byte) int {
	const step = 512
	for at := 0; at < len(text); at += step {
		window := text[at:min(at+step, len(text))]
		end := bytes.IndexByte(window, '\n')
		if end >= 0 {
			window = window[:end]
		}
		if cr := bytes.IndexByte(window, '\r'); cr >= 0 {
			end = cr
		}
		if end >= 0 {
			return at + end
		}
	}
	return -1
}
