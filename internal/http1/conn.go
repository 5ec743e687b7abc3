// Package http1 serves an http.Handler on HTTP/1 connections, with net/http's own
// parser. It exists for speed. http.Server starts a goroutine and a read for every
// request, to learn whether the caller has left; here only a request that lasts pays
// for that.
//
// It leaves out what Waybill does not use: hijacking, trailers, informational
// responses other than 100 Continue, and guessing a Content-Type. A request's context
// is its connection's, so it does not end when the handler returns.
package http1

import (
	"bufio"
	"bytes"
	"context"
	"crypto/tls"
	"errors"
	"io"
	"log/slog"
	"math"
	"net"
	"net/http"
	"runtime/debug"
	"sync/atomic"
	"time"

	"golang.org/x/net/http/httpguts"
)

// Limits on a caller.
const (
	MaxHeaderBytes = 64 << 10
	HeaderTimeout  = 10 * time.Second
	// IdleTimeout is how long a request's body, or the next request, may take to come.
	IdleTimeout = 2 * time.Minute
	// WriteTimeout is how long a caller may take nothing of a response.
	WriteTimeout = 30 * time.Second
)

const (
	// watchAfter is how long a request runs before its caller's leaving is noticed.
	watchAfter = 50 * time.Millisecond
	// lingerTimeout is how long a caller that is still sending has to read the answer.
	lingerTimeout = 500 * time.Millisecond
)

// A gatherer can send the events of a stream that come together in one write.
type gatherer interface{ Gather(on bool) }

// A Conn is one connection, which carries one request at a time.
type Conn struct {
	socket  net.Conn
	handler http.Handler
	logger  *slog.Logger
	remote  string
	tls     *tls.ConnectionState
	ctx     context.Context
	cancel  context.CancelFunc
	date    date

	budget io.LimitedReader
	in     *bufio.Reader
	out    *bufio.Writer
	writer timedWriter
	// gatherer is what is under socket, or nil.
	gatherer gatherer

	// idle is taken by whichever comes first: the next request, or Drain.
	idle, draining atomic.Bool
	retiring       atomic.Bool

	// current is reused for each request. Once its body is read, watcher is set to
	// call watch, which alone may then use in, until it sends on watched.
	current exchange
	watcher *time.Timer
	watched chan error
}

// NewConn returns a connection to serve, whose requests' contexts come from ctx. If
// socket uses TLS, its handshake is done.
func NewConn(ctx context.Context, socket net.Conn, handler http.Handler, logger *slog.Logger) *Conn {
	c := &Conn{socket: socket, handler: handler, logger: logger, remote: socket.RemoteAddr().String(), watched: make(chan error, 1)}
	tcp := socket
	if secured, ok := socket.(*tls.Conn); ok {
		c.tls, tcp = new(secured.ConnectionState()), secured.NetConn()
	}
	c.gatherer, _ = tcp.(gatherer)
	c.budget = io.LimitedReader{R: socket, N: math.MaxInt64}
	c.writer.socket = socket
	c.ctx, c.cancel = context.WithCancel(ctx)
	c.in, c.out = bufio.NewReader(&c.budget), bufio.NewWriter(&c.writer)
	c.current.header = http.Header{}
	c.watcher = time.AfterFunc(math.MaxInt64, c.watch)
	return c
}

// Retire makes the next response the last, and says so in it. Unlike Drain, that
// cannot cross with a request on its way.
func (c *Conn) Retire() { c.retiring.Store(true) }

// Drain closes the connection as soon as no request is in progress.
func (c *Conn) Drain() {
	c.Retire()
	c.draining.Store(true)
	if c.idle.Swap(false) {
		_ = c.socket.Close()
	}
}

// Serve serves requests until the connection ends, and closes it.
func (c *Conn) Serve() {
	defer c.socket.Close()
	defer c.watcher.Stop()
	defer c.cancel()
	defer func() {
		if cause := recover(); cause != nil && cause != http.ErrAbortHandler { //nolint:errorlint // A panic's value is not wrapped.
			c.logger.Error("a handler panicked", "panic", cause, "stack", string(debug.Stack()))
		}
	}()
	_ = c.socket.SetReadDeadline(time.Now().Add(HeaderTimeout))
	for watching := false; c.await(watching); {
		request, status := c.read()
		if request == nil {
			c.reject(status)
			return
		}
		e := c.answer(request)
		if watching = e.bodyRead && !c.watcher.Stop(); e.closing {
			c.linger(!e.bodyRead)
			return
		}
	}
}

// await reports whether another request has begun.
func (c *Conn) await(watching bool) bool {
	if c.idle.Store(true); c.draining.Load() {
		return false
	}
	var err error
	if watching {
		// The watch has lifted the deadline, and its read is the wait for the next request.
		tooLong := time.AfterFunc(IdleTimeout, c.Drain)
		err = <-c.watched
		tooLong.Stop()
	} else {
		_, err = c.in.Peek(1)
	}
	return c.idle.Swap(false) && err == nil
}

// watch cancels the current request if its caller leaves.
func (c *Conn) watch() {
	_ = c.socket.SetReadDeadline(time.Time{})
	_, err := c.in.Peek(1)
	if err != nil {
		c.cancel()
	}
	c.watched <- err
}

// read returns the next request, or the status to reject it with.
func (c *Conn) read() (*http.Request, int) {
	// RFC 9112 section 2.2: some callers end a body with an empty line.
	if start, _ := c.in.Peek(min(2, c.in.Buffered())); string(start) == "\r\n" {
		_, _ = c.in.Discard(len(start))
	}
	if arrived, _ := c.in.Peek(c.in.Buffered()); !bytes.Contains(arrived, []byte("\r\n\r\n")) {
		_ = c.socket.SetReadDeadline(time.Now().Add(HeaderTimeout))
	}
	c.budget.N = MaxHeaderBytes
	request, err := http.ReadRequest(c.in)
	_, broken := errors.AsType[*net.OpError](err)
	switch {
	case err != nil && c.budget.N <= 0:
		return nil, http.StatusRequestHeaderFieldsTooLarge
	case broken || errors.Is(err, io.EOF):
		return nil, 0
	case err != nil || !wellFormed(request):
		return nil, http.StatusBadRequest
	}
	c.budget.N = math.MaxInt64
	_ = c.socket.SetReadDeadline(time.Now().Add(IdleTimeout))
	return request, 0
}

// wellFormed makes the checks that http.Server adds to http.ReadRequest's.
func wellFormed(request *http.Request) bool {
	for name := range request.Header {
		if !httpguts.ValidHeaderFieldName(name) {
			return false
		}
	}
	return request.ProtoMajor == 1 && httpguts.ValidHostHeader(request.Host) && (request.Host != "" || request.ProtoMinor == 0)
}

func (c *Conn) answer(request *http.Request) *exchange {
	e := &c.current
	e.begin(c, request)
	*request = *request.WithContext(c.ctx)
	request.RemoteAddr, request.TLS = c.remote, c.tls
	c.handler.ServeHTTP(e, request)
	e.finish()
	return e
}

func (c *Conn) reject(status int) {
	if status != 0 {
		_ = (&http.Response{StatusCode: status, ProtoMajor: 1, ProtoMinor: 1, Close: true}).Write(c.out)
		c.linger(c.out.Flush() == nil)
	}
}

// linger keeps a close with unread input from resetting the connection, which would
// take the answer with it.
func (c *Conn) linger(unread bool) {
	if closer, ok := c.socket.(interface{ CloseWrite() error }); ok && unread && closer.CloseWrite() == nil {
		_ = c.socket.SetReadDeadline(time.Now().Add(lingerTimeout))
		_, _ = io.Copy(io.Discard, c.socket)
	}
}
