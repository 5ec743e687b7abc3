package upstream

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"io"
	"math"
	"net/http"
	"strconv"
	"strings"
	"sync"
	"time"

	"github.com/waybill-gateway/waybill/dataplane/sse"
	"github.com/waybill-gateway/waybill/internal/receipt"
)

// inlineBodyBytes is the largest body that is copied so as to share a write with
// the headers.
const inlineBodyBytes = 32 << 10

var writeBuffers = sync.Pool{New: func() any { return new(bytes.Buffer) }}

func (c *Client) doHTTP1(ctx context.Context, request *Request) (*http.Response, error) {
	head := writeBuffers.Get().(*bytes.Buffer)
	head.Reset()
	if err := c.writeHead(head, request); err != nil {
		return nil, err
	}
	pool := c.poolFor(request.URL)
	conn, err := pool.take(ctx)
	if err != nil {
		return nil, unsent(ctx, err)
	}
	_ = conn.SetDeadline(time.Now().Add(c.timeout))
	stop := context.AfterFunc(ctx, conn.abort)

	writeErr := conn.send(head, request.Body)
	writeBuffers.Put(head)
	if request.Written != nil {
		request.Written()
	}
	// A server may answer and hang up without reading the body, as with a 413.
	response, err := conn.receive()
	if err != nil {
		stop()
		conn.abort()
		return nil, interrupted(ctx, err)
	}
	if response.StatusCode == http.StatusOK && sse.IsStream(response.Header) {
		_ = conn.SetDeadline(time.Time{})
	}
	response.Body = &http1Body{
		ctx: ctx, source: response.Body, conn: conn, pool: pool, stop: stop,
		keep: writeErr == nil && !response.Close, drained: response.Body == http.NoBody,
	}
	return response, nil
}

func (c *Client) writeHead(head *bytes.Buffer, request *Request) error {
	line := func(parts ...string) {
		for _, part := range parts {
			head.WriteString(part)
		}
		head.WriteString("\r\n")
	}
	target := request.URL.RequestURI()
	if breaksLine(target) || strings.Contains(target, " ") {
		return errBrokenLine
	}
	line(request.Method, " ", target, " HTTP/1.1")
	line("Host: ", c.Host(request.URL))
	line("Accept-Encoding: identity")
	if len(request.Body) > 0 || request.Method == http.MethodPost {
		line("Content-Length: ", strconv.Itoa(len(request.Body)))
	}
	for name, values := range request.Header {
		for _, value := range values {
			if breaksLine(name) || breaksLine(value) {
				return errBrokenLine
			}
			line(name, ": ", value)
		}
	}
	if request.AppendProof != nil {
		head.WriteString(receipt.ProofHeader + ": ")
		proof, err := request.AppendProof(head.AvailableBuffer())
		if err != nil {
			return errors.Join(ErrNotSent, err)
		}
		head.Write(proof)
		line()
	}
	line()
	return nil
}

var errBrokenLine = fmt.Errorf("%w: %w", ErrNotSent, receipt.Refuse(receipt.MalformedRequest, "a header or the path would break its line"))

func breaksLine(text string) bool {
	return strings.IndexByte(text, '\n') >= 0 || strings.IndexByte(text, '\r') >= 0
}

func (c *conn) send(head *bytes.Buffer, body []byte) error {
	if len(body) <= inlineBodyBytes {
		head.Write(body)
		body = nil
	}
	_, err := c.Write(head.Bytes())
	if err == nil && body != nil {
		_, err = c.Write(body)
	}
	return err
}

// receive reads up to the end of the final response's headers.
func (c *conn) receive() (*http.Response, error) {
	c.budget.N = maxHeaderBytes
	for {
		response, err := http.ReadResponse(c.reader, nil)
		switch {
		case err != nil && c.budget.N <= 0:
			return nil, errors.New("headers are too large")
		case err != nil:
			return nil, err
		case response.StatusCode >= http.StatusOK:
			c.budget.N = math.MaxInt64
			return response, nil
		}
	}
}

// http1Body gives its connection back to the pool once it has been read to the end.
type http1Body struct {
	ctx           context.Context
	source        io.Reader
	conn          *conn
	pool          *pool
	stop          func() bool
	keep, drained bool
	closed        sync.Once
}

func (b *http1Body) Read(p []byte) (int, error) {
	n, err := b.source.Read(p)
	switch {
	case errors.Is(err, io.EOF):
		b.drained = true
	case err != nil:
		err = interrupted(b.ctx, err)
	}
	return n, err
}

// Close must not race with Read. To stop a blocked Read, cancel the context.
func (b *http1Body) Close() error {
	b.closed.Do(func() {
		if b.stop() && b.keep && b.drained && b.conn.reader.Buffered() == 0 {
			b.pool.put(b.conn)
		} else {
			b.conn.abort()
		}
	})
	return nil
}
