package sse_test

import (
	"bufio"
	"bytes"
	"errors"
	"io"
	"net/http"
	"net/http/httptest"
	"strings"
	"testing"
	"testing/iotest"
	"time"

	"github.com/waybill-gateway/waybill/dataplane/sse"
	"github.com/waybill-gateway/waybill/internal/receipt"
)

// reencode returns the events of a stream, and the reason if it ended badly.
func reencode(source io.Reader, limit int64) (string, receipt.Reason) {
	var out []byte
	for reader := sse.NewReader(source, limit); ; {
		event, err := reader.Next()
		if errors.Is(err, io.EOF) {
			return string(out), ""
		} else if err != nil {
			return string(out), receipt.AsRefusal(err, "not a refusal").Reason
		}
		out = append(out, event.Encode()...)
	}
}

var streams = []struct {
	in, out string
	reason  receipt.Reason
}{
	{in: "data:a\n\n", out: "data: a\n\n"},
	{in: "\uFEFFdata: a\r\ndata:  b\rdata\n\r\n", out: "data: a\ndata:  b\ndata: \n\n"},
	{in: "id: 1\nretry: 500\ndata:\n\ndata: {}\n\n", out: "id: 1\nretry: 500\ndata: \n\ndata: {}\n\n"},
	{in: "id\n\nevent: error\n\n", out: "id: \n\nevent: error\n\n"},
	{in: ": ping\n:\n\n\n", out: ": ping\n\n:\n\n"},
	{in: "data: a\n: note\ndata: b\n\n", out: ": note\ndata: a\ndata: b\n\n"},
	{in: "Data: a\nretry: 1s\nid: \x00\n\n", out: ""},
	{in: "data: 0123456789\n\n", out: "data: 0123456789\n\n"},
	{in: "data: 01234\ndata: 56789\n\n", reason: receipt.UpstreamInvalid},
	{in: "data: " + strings.Repeat("x", 9000), reason: receipt.UpstreamInvalid},
	{in: strings.Repeat("data\n", 9000), reason: receipt.UpstreamInvalid},
	{in: "data: a\n\ndata: b\n", out: "data: a\n\n", reason: receipt.UpstreamLost},
}

func TestReader(t *testing.T) {
	for _, c := range streams {
		if out, reason := reencode(strings.NewReader(c.in), 10); out != c.out || reason != c.reason {
			t.Errorf("%.40q gave %q, %q; want %q, %q", c.in, out, reason, c.out, c.reason)
		}
	}
}

func FuzzReaderIgnoresHowBytesArrive(f *testing.F) {
	for _, c := range streams {
		f.Add(c.in)
	}
	f.Fuzz(func(t *testing.T, in string) {
		whole, wholeReason := reencode(strings.NewReader(in), 100)
		bytewise, reason := reencode(iotest.OneByteReader(strings.NewReader(in)), 100)
		if whole != bytewise || wholeReason != reason {
			t.Fatalf("whole: %q, %q; byte by byte: %q, %q", whole, wholeReason, bytewise, reason)
		}
		if _, reason := reencode(strings.NewReader(whole), int64(len(whole))); reason != "" || strings.Contains(whole, "\r") {
			t.Fatalf("%q does not read back: %q", whole, reason)
		}
	})
}

func TestRelayFlushesEditsAndOutlivesTheServersWriteTimeout(t *testing.T) {
	upstream, agent := io.Pipe()
	defer agent.Close()
	server := httptest.NewUnstartedServer(http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) {
		stream := sse.Open(w, sse.Options{
			Heartbeat: 5 * time.Millisecond,
			Scrub:     func(data []byte) { copy(data, bytes.ReplaceAll(data, []byte("key"), []byte("***"))) },
		})
		defer stream.Close()
		_ = stream.Relay(sse.NewReader(upstream, 100), func(event *sse.Event) error {
			if string(event.Data) == "drop" {
				*event = sse.Event{}
			} else {
				event.Data = bytes.ToUpper(event.Data)
			}
			return nil
		})
	}))
	server.Config.WriteTimeout = time.Nanosecond
	server.Start()
	defer server.Close()

	response, err := server.Client().Get(server.URL)
	if err != nil || !sse.IsStream(response.Header) {
		t.Fatalf("the headers did not come before the first event: %v", err)
	}
	defer response.Body.Close()
	lines := bufio.NewScanner(response.Body)
	if lines.Scan(); lines.Text() != ": keep-alive" {
		t.Fatalf("got %q, want a heartbeat", lines.Text())
	}
	go func() { _, _ = io.WriteString(agent, "data: drop\n\nid: key\rdata: a\r\r") }()
	first := ""
	for (first == "" || first == ": keep-alive") && lines.Scan() {
		first = lines.Text()
	}
	if lines.Scan(); first != "id: ***" || lines.Text() != "data: A" {
		t.Errorf("got %q, %q", first, lines.Text())
	}
	agent.Close()
}
