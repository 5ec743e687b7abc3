package sse

import (
	"bufio"
	"bytes"
	"errors"
	"io"

	"github.com/waybill-gateway/waybill/internal/receipt"
)

// framingBytes is what an event may hold besides its data before it is too large.
const framingBytes = 4 << 10

// A Reader reads an upstream's events. Between events it holds one small buffer.
type Reader struct {
	body   io.Reader
	source *bufio.Reader
	limit  int64
	begun  bool
	// afterCR says that an LF would be the rest of the last line ending.
	afterCR bool
}

// NewReader returns a reader of events whose data is at most limit bytes.
func NewReader(source io.Reader, limit int64) *Reader {
	return &Reader{body: source, source: bufio.NewReader(source), limit: limit}
}

// Recycle tells a body that accounts for its memory that all read from it so far has
// been passed on.
func Recycle(body io.Reader) {
	if metered, ok := body.(interface{ Recycle() }); ok {
		metered.Recycle()
	}
}

// Next returns the next event as soon as it is whole, in memory of its own.
// Comments and events with no data are returned too; fields that the standard
// tells clients to ignore are not. The error is io.EOF at a clean end, and
// otherwise a *receipt.Refusal: the source's own, if it gave one.
func (r *Reader) Next() (Event, error) {
	Recycle(r.body)
	var event Event
	room, started := r.limit+framingBytes, false
	for {
		line, err := r.readLine(room - event.size())
		switch {
		case errors.Is(err, io.EOF) && !started && len(line) == 0:
			return Event{}, io.EOF
		case err != nil:
			return Event{}, receipt.RefusalOr(err, receipt.UpstreamLost, "the upstream's stream broke off")
		case len(line) == 0 && started:
			if int64(len(event.Data)) > r.limit {
				return Event{}, r.tooLarge()
			}
			return event, nil
		case len(line) == 0:
		case line[0] == ':' && !started:
			// A keep-alive need not be followed by a blank line.
			return Event{Comment: line[1:]}, nil
		default:
			started = event.add(line) || started
		}
	}
}

func (e *Event) size() int64 {
	return int64(len(e.Comment) + len(e.Type) + len(e.ID) + len(e.Retry) + len(e.Data))
}

// add takes in one line, and reports whether it meant anything.
func (e *Event) add(line []byte) bool {
	name, value, found := bytes.Cut(line, []byte(":"))
	if !found {
		value = []byte{}
	}
	if len(name) > 0 {
		value = bytes.TrimPrefix(value, []byte(" "))
	}
	switch {
	case len(name) == 0:
		e.Comment = addLine(e.Comment, value)
	case string(name) == "data":
		e.Data = addLine(e.Data, value)
	case string(name) == "event":
		e.Type = value
	case string(name) == "id" && bytes.IndexByte(value, 0) < 0:
		e.ID = value
	case string(name) == "retry" && len(value) > 0 && len(bytes.Trim(value, "0123456789")) == 0:
		e.Retry = value
	default:
		return false
	}
	return true
}

func addLine(lines, line []byte) []byte {
	if lines == nil {
		return line
	}
	return append(append(lines, '\n'), line...)
}

// readLine returns a line ended by CR, LF or CRLF. It never waits to learn which.
func (r *Reader) readLine(room int64) ([]byte, error) {
	var line []byte
	for {
		if _, err := r.source.Peek(1); err != nil {
			return line, err
		}
		buffered, _ := r.source.Peek(r.source.Buffered())
		if r.afterCR && buffered[0] == '\n' {
			r.afterCR = false
			_, _ = r.source.Discard(1)
			continue
		}
		end := lineEnd(buffered)
		r.afterCR = end >= 0 && buffered[end] == '\r'
		used := len(buffered)
		if end >= 0 {
			buffered, used = buffered[:end], end+1
		}
		if int64(len(line)+len(buffered)) > room {
			return nil, r.tooLarge()
		}
		line = append(line, buffered...)
		_, _ = r.source.Discard(used)
		if end < 0 {
			continue
		}
		if !r.begun {
			r.begun, line = true, bytes.TrimPrefix(line, []byte("\uFEFF"))
		}
		return line, nil
	}
}

func (r *Reader) tooLarge() error {
	return receipt.Refuse(receipt.UpstreamInvalid, "an event is over the limit of %d bytes", r.limit)
}
