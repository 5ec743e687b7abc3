package sse

import (
	"bytes"
	"errors"
	"io"
	"net/http"
	"sync"
	"time"

	"github.com/waybill-gateway/waybill/internal/receipt"
)

// A caller has writeTimeout to take each write, of at most writeBytes, and
// bodyTimeout for a whole reply or event. A stream as a whole has no deadline.
const (
	writeTimeout = 30 * time.Second
	bodyTimeout  = 2 * time.Minute
	writeBytes   = 256 << 10
	// smallBytes fit in the server's buffer, so a caller cannot stall their write.
	smallBytes = 4 << 10
)

// Options adjust a Stream.
type Options struct {
	// Heartbeat is the silence after which a comment is sent. Zero sends none.
	Heartbeat time.Duration
	// Scrub may overwrite, in place, the bytes of each event about to be sent.
	Scrub func([]byte)
}

// A Stream is a reply made of events. It queues nothing, so a slow caller slows
// the upstream down, and it has no goroutine of its own.
type Stream struct {
	options Options

	// mutex keeps heartbeats between events, and away from a finished handler.
	mutex     sync.Mutex
	writer    http.ResponseWriter
	heartbeat *time.Timer
	err       error
}

// Open sends the headers of a 200 reply at once. The handler must Close the
// stream before it returns.
func Open(w http.ResponseWriter, options Options) *Stream {
	header := w.Header()
	header.Set("Content-Type", ContentType)
	header.Set("Cache-Control", "no-store")
	header.Set("X-Accel-Buffering", "no") // for an nginx in front
	header.Del("Content-Length")
	w.WriteHeader(http.StatusOK)

	s := &Stream{options: options, writer: w}
	s.mutex.Lock()
	defer s.mutex.Unlock()
	if options.Heartbeat > 0 {
		s.heartbeat = time.AfterFunc(options.Heartbeat, func() { _ = s.Send(Event{Comment: []byte(" keep-alive")}) })
	}
	s.write(nil)
	return s
}

// Send writes and flushes one event. An error is a refusal for receipt.CallerLeft.
func (s *Stream) Send(event Event) error {
	encoded := event.Encode()
	if s.options.Scrub != nil {
		s.options.Scrub(encoded)
	}
	s.mutex.Lock()
	defer s.mutex.Unlock()
	if s.err == nil {
		s.write(encoded)
	}
	return s.err
}

func (s *Stream) write(data []byte) {
	if Flush(s.writer, data) != nil {
		s.err = receipt.Refuse(receipt.CallerLeft, "the caller left or stopped reading")
	} else if s.heartbeat != nil {
		s.heartbeat.Reset(s.options.Heartbeat)
	}
}

// Flush sends data to the caller now, and fails if the caller stops taking it.
func Flush(w http.ResponseWriter, data []byte) error {
	controller := http.NewResponseController(w)
	for more, begun := true, time.Now(); more; more = len(data) > 0 {
		_ = controller.SetWriteDeadline(begun.Add(min(time.Since(begun)+writeTimeout, bodyTimeout)))
		written, err := w.Write(data[:min(len(data), writeBytes)])
		if err != nil {
			return err
		}
		data = data[written:]
	}
	if err := controller.Flush(); err != nil {
		return err
	}
	// On HTTP/2 a deadline resets the stream even when nothing is being written.
	_ = controller.SetWriteDeadline(time.Time{})
	return nil
}

// WriteWhole writes all of a reply's body, and gives up on a caller that stops
// taking it, which would otherwise hold that memory for as long as it liked.
func WriteWhole(w http.ResponseWriter, body []byte) {
	if len(body) > smallBytes {
		_ = Flush(w, body)
	} else {
		_, _ = w.Write(body)
	}
}

// Relay sends on each event until the upstream's stream ends, which is no error.
// Each event with data first goes to edit, which may change it, hold it by
// blocking, drop it by setting it to the zero Event, or end the relay with an error.
func (s *Stream) Relay(upstream *Reader, edit func(*Event) error) error {
	for {
		event, err := upstream.Next()
		if errors.Is(err, io.EOF) {
			return nil
		}
		if err == nil && len(bytes.TrimSpace(event.Data)) > 0 {
			if err = edit(&event); err == nil && event.size() == 0 {
				continue
			}
		}
		if err == nil {
			err = s.Send(event)
		}
		if err != nil {
			return err
		}
	}
}

// Close stops the heartbeat. Nothing is written after it returns.
func (s *Stream) Close() {
	s.mutex.Lock()
	defer s.mutex.Unlock()
	if s.heartbeat != nil {
		s.heartbeat.Stop()
	}
	if s.err == nil {
		s.err = receipt.Refuse(receipt.CallerLeft, "the stream is closed")
	}
}
