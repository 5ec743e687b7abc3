package http1

import (
	"errors"
	"io"
	"net/http"
	"net/http/httputil"
	"strconv"
	"strings"
	"time"
)

// An unread body is skipped, to keep its connection, if it is this small and this prompt.
const (
	maxSkippedBytes = 256 << 10
	skipTimeout     = 50 * time.Millisecond
)

// An exchange is one request and its response. It is the handler's
// http.ResponseWriter, and stands in front of the request's body.
type exchange struct {
	conn    *Conn
	request *http.Request

	body io.Reader
	// expecting is set while the caller waits for 100 Continue.
	expecting, bodyRead bool

	header http.Header
	// content takes the response's body once its head is written.
	content io.Writer
	// unwritten is what is left of the Content-Length, or -1 if there is none.
	unwritten        int64
	chunked, closing bool
	// readDeadline is the handler's, and is undone before the next request.
	readDeadline bool
}

func (e *exchange) begin(conn *Conn, request *http.Request) {
	clear(e.header)
	*e = exchange{conn: conn, request: request, body: request.Body, header: e.header}
	e.closing = request.Close || request.ProtoMinor == 0
	if request.Body == http.NoBody {
		e.endBody()
		return
	}
	expect := request.Header["Expect"]
	e.expecting = len(expect) > 0 && strings.EqualFold(expect[0], "100-continue") && request.ProtoMinor > 0
	request.Body = (*requestBody)(e)
}

func (e *exchange) endBody() {
	if e.bodyRead = true; e.readDeadline {
		_ = e.conn.socket.SetReadDeadline(time.Now().Add(IdleTimeout))
	}
	e.conn.watcher.Reset(watchAfter)
}

type requestBody exchange

func (b *requestBody) Read(p []byte) (int, error) {
	e := (*exchange)(b)
	switch {
	case e.bodyRead:
		return 0, io.EOF
	case e.expecting && e.content == nil:
		e.expecting = false
		_, _ = e.conn.out.WriteString("HTTP/1.1 100 Continue\r\n\r\n")
		_ = e.conn.out.Flush()
	}
	n, err := e.body.Read(p)
	if errors.Is(err, io.EOF) {
		e.endBody()
	} else if err != nil {
		// Where the next request would begin is no longer known.
		e.closing = true
	}
	return n, err
}

func (*requestBody) Close() error { return nil }

func (e *exchange) Header() http.Header { return e.header }

func (e *exchange) WriteHeader(status int) {
	if e.content != nil || status < http.StatusOK {
		return
	}
	if !e.bodyRead && !e.expecting && !e.closing && e.request.ContentLength <= maxSkippedBytes {
		_ = e.SetReadDeadline(time.Now().Add(skipTimeout))
		_, _ = io.CopyN(io.Discard, (*requestBody)(e), maxSkippedBytes+1)
	}
	if e.closing = e.closing || !e.bodyRead || e.conn.retiring.Load(); e.closing {
		e.header["Connection"] = []string{"close"}
	}
	e.frame(status)

	_, _ = e.conn.out.Write(appendHead(e.conn.out.AvailableBuffer(), status, e.conn.date.now(), e.header))
}

// frame chooses how the caller will find the end of the response.
func (e *exchange) frame(status int) {
	e.content, e.unwritten = e.conn.out, -1
	if status == http.StatusNoContent || status == http.StatusNotModified || e.request.Method == http.MethodHead {
		e.content = io.Discard
		return
	}
	if stated := e.header["Content-Length"]; len(stated) == 1 {
		if length, err := strconv.ParseUint(stated[0], 10, 63); err == nil {
			e.unwritten = int64(length)
			return
		}
	}
	delete(e.header, "Content-Length")
	if e.chunked = e.request.ProtoMinor > 0; e.chunked {
		e.header["Transfer-Encoding"] = []string{"chunked"}
		e.content = httputil.NewChunkedWriter(e.conn.out)
	}
}

func (e *exchange) Write(p []byte) (int, error) {
	e.WriteHeader(http.StatusOK)
	if e.unwritten >= 0 {
		if int64(len(p)) > e.unwritten {
			return 0, http.ErrContentLength
		}
		e.unwritten -= int64(len(p))
	}
	return e.content.Write(p)
}

func (e *exchange) finish() {
	e.WriteHeader(http.StatusOK)
	if e.chunked {
		_, _ = e.conn.out.WriteString("0\r\n\r\n")
	}
	if e.conn.out.Flush() != nil || e.unwritten > 0 {
		e.closing = true
	}
	e.gather(false)
	if e.conn.writer.fixed.Load() {
		_ = e.conn.writer.setDeadline(time.Time{})
	}
}

func (e *exchange) gather(on bool) {
	if e.chunked && e.conn.gatherer != nil {
		e.conn.gatherer.Gather(on)
	}
}

// The rest is for http.Flusher and http.ResponseController.

func (e *exchange) Flush() { _ = e.FlushError() }

func (e *exchange) FlushError() error {
	e.WriteHeader(http.StatusOK)
	e.gather(true)
	return e.conn.out.Flush()
}

// SetReadDeadline bounds the reading of the body, and so does nothing once that is done.
func (e *exchange) SetReadDeadline(deadline time.Time) error {
	if e.bodyRead {
		return nil
	}
	e.readDeadline = true
	return e.conn.socket.SetReadDeadline(deadline)
}

func (e *exchange) SetWriteDeadline(deadline time.Time) error {
	return e.conn.writer.setDeadline(deadline)
}
