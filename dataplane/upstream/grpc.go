package upstream

import (
	"bytes"
	"context"
	"encoding/binary"
	"errors"
	"io"
	"net/http"
	"net/http/httptrace"
	"strings"
	"sync/atomic"
	"time"

	"github.com/waybill-gateway/waybill/internal/receipt"
	"github.com/waybill-gateway/waybill/internal/socket"
)

func (c *Client) newHTTP2() *http.Transport {
	var protocols http.Protocols
	protocols.SetHTTP2(true)
	protocols.SetUnencryptedHTTP2(true)
	return &http.Transport{
		Protocols:              &protocols,
		DialContext:            socket.DialGathering,
		TLSClientConfig:        c.tls.Clone(),
		TLSHandshakeTimeout:    socket.ConnectTimeout,
		IdleConnTimeout:        c.idleTimeout,
		MaxResponseHeaderBytes: maxHeaderBytes,
		DisableCompression:     true,
		// This is all that a slow reader can make one stream hold.
		HTTP2: &http.HTTP2Config{MaxReceiveBufferPerStream: 256 << 10},
	}
}

func (c *Client) doGRPC(ctx context.Context, request *Request) (*http.Response, error) {
	if request.AppendProof != nil {
		proof, err := request.AppendProof(nil)
		if err != nil {
			return nil, errors.Join(ErrNotSent, err)
		}
		request.Header.Set(receipt.ProofHeader, string(proof))
	}
	frame := binary.BigEndian.AppendUint32(make([]byte, 1, 5+len(request.Body)), uint32(len(request.Body)))
	call, cancel := context.WithCancelCause(ctx)
	timeout := time.AfterFunc(c.timeout, func() { cancel(errTimedOut) })
	end := func() {
		timeout.Stop()
		cancel(nil)
	}
	var connected atomic.Bool
	traced := httptrace.WithClientTrace(call, &httptrace.ClientTrace{GotConn: func(httptrace.GotConnInfo) { connected.Store(true) }})
	// The transport sends a request again only if the server says that it was not processed.
	outbound, err := http.NewRequestWithContext(traced, request.Method, request.URL.String(), bytes.NewReader(append(frame, request.Body...)))
	if err != nil {
		end()
		return nil, unsent(ctx, err)
	}
	outbound.Header, outbound.Host = request.Header, c.Host(request.URL)
	response, err := c.http2.RoundTrip(outbound)
	if err != nil {
		defer end()
		if connected.Load() {
			return nil, interrupted(call, err)
		}
		return nil, unsent(ctx, err)
	}
	if request.GRPCStream && response.StatusCode == http.StatusOK && strings.HasPrefix(response.Header.Get("Content-Type"), "application/grpc") {
		timeout.Stop()
	}
	response.Body = grpcBody{response.Body, call, end}
	return response, nil
}

type grpcBody struct {
	io.ReadCloser
	ctx context.Context
	end func()
}

func (b grpcBody) Close() error {
	defer b.end()
	return b.ReadCloser.Close()
}

func (b grpcBody) Read(p []byte) (int, error) {
	n, err := b.ReadCloser.Read(p)
	if err != nil && !errors.Is(err, io.EOF) {
		err = interrupted(b.ctx, err)
	}
	return n, err
}
