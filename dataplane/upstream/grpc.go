package upstream

import (
	"bytes"
	"context"
	"encoding/binary"
	"errors"
	"io"
	"net/http"
	"net/http/httptrace"
	"sync/atomic"
)

func (c *Client) newHTTP2() *http.Transport {
	var protocols http.Protocols
	protocols.SetHTTP2(true)
	protocols.SetUnencryptedHTTP2(true)
	return &http.Transport{
		Protocols:              &protocols,
		DialContext:            dialTCP,
		TLSClientConfig:        c.tls.Clone(),
		TLSHandshakeTimeout:    connectTimeout,
		IdleConnTimeout:        c.idleTimeout,
		ResponseHeaderTimeout:  c.timeout,
		MaxResponseHeaderBytes: maxHeaderBytes,
		DisableCompression:     true,
		// This is all that a slow reader can make one stream hold.
		HTTP2: &http.HTTP2Config{MaxReceiveBufferPerStream: 256 << 10},
	}
}

func (c *Client) doGRPC(ctx context.Context, request *Request) (*http.Response, error) {
	frame := binary.BigEndian.AppendUint32(make([]byte, 1, 5+len(request.Body)), uint32(len(request.Body)))
	var connected atomic.Bool
	traced := httptrace.WithClientTrace(ctx, &httptrace.ClientTrace{GotConn: func(httptrace.GotConnInfo) { connected.Store(true) }})
	// The transport sends a request again only if the server says that it was not processed.
	outbound, err := http.NewRequestWithContext(traced, request.Method, request.URL.String(), bytes.NewReader(append(frame, request.Body...)))
	if err != nil {
		return nil, unsent(ctx, err)
	}
	outbound.Header, outbound.Host = request.Header, c.Host(request.URL)
	response, err := c.http2.RoundTrip(outbound)
	switch {
	case err != nil && connected.Load():
		return nil, interrupted(ctx, err)
	case err != nil:
		return nil, unsent(ctx, err)
	}
	response.Body = grpcBody{response.Body, ctx}
	return response, nil
}

type grpcBody struct {
	io.ReadCloser
	ctx context.Context
}

func (b grpcBody) Read(p []byte) (int, error) {
	n, err := b.ReadCloser.Read(p)
	if err != nil && !errors.Is(err, io.EOF) {
		err = interrupted(b.ctx, err)
	}
	return n, err
}
