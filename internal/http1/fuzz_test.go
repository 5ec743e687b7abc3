package http1_test

import (
	"fmt"
	"io"
	"net"
	"net/http"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/waybill-gateway/waybill/internal/http1"
)

// A recording is a connection on which all has been sent. It is its own listener too.
type recording struct {
	net.Conn
	sent     io.Reader
	accepted bool
	closed   chan struct{}
}

func record(sent string) *recording {
	return &recording{sent: strings.NewReader(sent), closed: make(chan struct{}, 8)}
}

func (r *recording) Read(p []byte) (int, error)     { return r.sent.Read(p) }
func (*recording) Write(p []byte) (int, error)      { return len(p), nil }
func (r *recording) Close() error                   { r.closed <- struct{}{}; return nil }
func (*recording) LocalAddr() net.Addr              { return new(net.TCPAddr) }
func (*recording) RemoteAddr() net.Addr             { return new(net.TCPAddr) }
func (*recording) Addr() net.Addr                   { return new(net.TCPAddr) }
func (*recording) SetReadDeadline(time.Time) error  { return nil }
func (*recording) SetWriteDeadline(time.Time) error { return nil }

func (r *recording) Accept() (net.Conn, error) {
	if r.accepted {
		<-r.closed
		return nil, net.ErrClosed
	}
	r.accepted = true
	return r, nil
}

// handled describes each request that a server finds.
func handled(serve func(http.Handler)) (requests []string) {
	serve(http.HandlerFunc(func(_ http.ResponseWriter, r *http.Request) {
		request := fmt.Sprintf("%q %q %q %q", r.Method, r.Host, r.RequestURI, r.Header)
		if r.URL.Path != "/unread" {
			body, err := io.ReadAll(r.Body)
			request += fmt.Sprintf(" %q %v", body, err != nil)
		}
		requests = append(requests, request)
	}))
	return requests
}

// Either may hang up sooner than the other, but they never cut the same bytes into different requests.
func FuzzRequestsAreThoseThatNetHTTPFinds(f *testing.F) {
	const next = "GET /next HTTP/1.1\r\nHost: h\r\n\r\n"
	f.Add("POST / HTTP/1.1\r\nHost: h\r\nContent-Length: 5\r\n\r\nhello\r\n" + next)
	f.Add("POST / HTTP/1.1\r\nHost: h\r\nTransfer-Encoding: chunked\r\n\r\n2\r\nhe\r\n0\r\nA: b\r\n\r\n" + next)
	f.Add("POST /unread HTTP/1.1\r\nHost: h\r\nContent-Length: 31\r\n\r\n" + next + next)
	f.Add("PUT http://h/ HTTP/1.1\r\nHost: h\r\nExpect: 100-continue\r\nContent-Length: 1\r\n\r\na" + next)
	f.Add("HEAD / HTTP/1.0\r\nConnection: keep-alive\r\n\r\n" + next)
	f.Fuzz(func(t *testing.T, sent string) {
		got := handled(func(handler http.Handler) { http1.NewConn(t.Context(), record(sent), handler, quiet).Serve() })
		want := handled(func(handler http.Handler) {
			_ = (&http.Server{Handler: handler, DisableGeneralOptionsHandler: true}).Serve(record(sent))
		})
		if both := min(len(got), len(want)); !slices.Equal(got[:both], want[:both]) {
			t.Fatalf("%q:\n got %s\nwant %s", sent, got, want)
		}
	})
}
