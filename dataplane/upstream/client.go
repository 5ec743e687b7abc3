// Package upstream calls agents and MCP servers. A request is sent at most once,
// no redirect is followed, and every failure is a refusal that names its cause.
//
// HTTP/1.1 requests are written and read in the caller's goroutine, on pooled
// connections. That costs about half of what http.Transport does.
package upstream

import (
	"cmp"
	"context"
	"crypto/tls"
	"net/http"
	"net/url"
	"strings"
	"sync"
	"time"

	waybillv1 "github.com/waybill-gateway/waybill/gen/waybill/v1"
	"github.com/waybill-gateway/waybill/internal/receipt"
	"github.com/waybill-gateway/waybill/internal/trust"
)

const (
	defaultIdleTimeout = "4s"
	defaultTimeout     = "10m"
	maxHeaderBytes     = 64 << 10
)

// A Request is all that goes upstream. Nothing is copied from a caller's request.
type Request struct {
	Method string
	URL    *url.URL
	Header http.Header
	Body   []byte
	// AppendProof, if set, gives the value of the receipt's header. That is the
	// largest part of a usual call, so it is encoded straight into the request.
	AppendProof func(dst []byte) ([]byte, error)
	// Written, if set, is called once an HTTP/1.1 request has left, before any answer is read.
	Written func()
	// GRPC sends Body as one gRPC message, over HTTP/2.
	GRPC bool
	// GRPCStream marks a method whose reply is a stream, which its headers do not show.
	GRPCStream bool
}

// A Client reaches the upstreams that share one set of connection settings. Idle
// connections close by themselves, so a client that is dropped needs no closing.
type Client struct {
	hostname, hostOverride string
	idleTimeout, timeout   time.Duration
	tls                    *tls.Config
	http2                  *http.Transport
	pools                  sync.Map // origin → *pool
}

// NewClient returns a client for the upstream at base. settings may be nil.
func NewClient(base *url.URL, settings *waybillv1.Upstream) (*Client, error) {
	c := &Client{hostname: base.Hostname(), hostOverride: settings.GetHost()}
	var err error
	if c.idleTimeout, err = time.ParseDuration(cmp.Or(settings.GetIdleTimeout(), defaultIdleTimeout)); err != nil {
		return nil, err
	}
	if c.timeout, err = time.ParseDuration(cmp.Or(settings.GetTimeout(), defaultTimeout)); err != nil {
		return nil, err
	}
	if c.tls, err = trust.TLSConfig(settings.GetCa()); err != nil {
		return nil, err
	}
	c.http2 = c.newHTTP2()
	return c, nil
}

// Host returns the Host header that a request for target gets.
func (c *Client) Host(target *url.URL) string {
	if c.hostOverride != "" && target.Hostname() == c.hostname {
		return c.hostOverride
	}
	return target.Host
}

// Do sends request. The response's body must be closed. It is bounded in time
// unless it is a stream with status 200, and ends when ctx does.
//
// Errors, from reading the body too, are refusals. If ctx was cancelled with a
// refusal as its cause, they are that one.
func (c *Client) Do(ctx context.Context, request *Request) (*http.Response, error) {
	do := c.doHTTP1
	if request.GRPC {
		do = c.doGRPC
	}
	response, err := do(ctx, request)
	if err != nil {
		return nil, err
	}
	// What cannot be read cannot be filtered or scrubbed.
	if encoding := response.Header.Get("Content-Encoding"); encoding != "" && !strings.EqualFold(encoding, "identity") {
		_ = response.Body.Close()
		return nil, receipt.Refuse(receipt.UpstreamInvalid, "the upstream compressed its reply, though asked not to")
	}
	return response, nil
}
