package controlplane

import (
	"context"
	"crypto/sha256"
	"errors"
	"io"
	"net/http"
	"time"

	"connectrpc.com/connect/v2"

	"github.com/waybill-gateway/waybill/internal/http1"
	"github.com/waybill-gateway/waybill/internal/listener"
	"github.com/waybill-gateway/waybill/internal/quota"
	"github.com/waybill-gateway/waybill/internal/receipt"
)

const (
	// maxCallsPerCaller counts streams too.
	maxCallsPerCaller = 256
	// sendTimeout is how long a caller has to take one message.
	sendTimeout = 2 * time.Minute
)

// enter finds room for a visit before its body is read. A replica needs only its
// connection, so that no other caller can keep receipts from being committed.
func (c *Controller) enter(w http.ResponseWriter, r *http.Request, v *visit) (leave func(), err error) {
	listener.Vouch(r.Context())
	switch {
	case v.holds(replica) && listener.Crowded(r.Context()):
		return nil, wordOverload(w, quota.ErrCrowded)
	case v.holds(replica):
		return func() {}, nil
	}
	return c.findRoom(w, r, receipt.HashParts("caller", v.author), maxRequestBytes)
}

// enterPage serves a page once it has room. Its calls to the API count apart from it. A stranger has no author.
func (c *Controller) enterPage(w http.ResponseWriter, r *http.Request, author string, maxBytes int64, serve http.HandlerFunc) error {
	if author == "" {
		if refusal := c.quota.ServeUnknown(w, r, maxBytes, serve); refusal != nil {
			return wordOverload(w, refusal)
		}
		return nil
	}
	leave, err := c.findRoom(w, r, receipt.HashParts("visitor", author), maxBytes)
	if err == nil {
		defer leave()
		serve(w, r)
	}
	return err
}

func (c *Controller) findRoom(w http.ResponseWriter, r *http.Request, who [sha256.Size]byte, maxBytes int64) (leave func(), err error) {
	ticket := new(quota.Ticket)
	if refusal := c.quota.EnterRPC(ticket, quota.Caller(who[:]), r, maxBytes, time.Now); refusal != nil {
		return nil, wordOverload(w, refusal)
	}
	r.Body = wordedBody{r.Body, w}
	if r.ProtoMajor == 2 {
		// HTTP/1 bodies have this limit from their connection.
		_ = http.NewResponseController(w).SetReadDeadline(time.Now().Add(http1.IdleTimeout))
	}
	return ticket.Leave, nil
}

func wordOverload(w http.ResponseWriter, refusal *receipt.Refusal) error {
	code := connect.CodeUnavailable
	if refusal.Reason == receipt.RateLimited {
		code = connect.CodeResourceExhausted
	}
	refusal.SetRetryAfter(w.Header())
	return connect.NewError(code, refusal.Error())
}

// A wordedBody gives Connect the error for a body that outgrows its room.
type wordedBody struct {
	io.ReadCloser
	w http.ResponseWriter
}

func (b wordedBody) Read(p []byte) (int, error) {
	n, err := b.ReadCloser.Read(p)
	if refusal, ok := errors.AsType[*receipt.Refusal](err); ok {
		err = wordOverload(b.w, refusal)
	}
	return n, err
}

// sendBy gives up on a caller that has not taken what is sent by then. Zero is never.
func sendBy(ctx context.Context, deadline time.Time) {
	if w, ok := ctx.Value(responseKey{}).(http.ResponseWriter); ok && ctx.Err() == nil {
		_ = http.NewResponseController(w).SetWriteDeadline(deadline)
	}
}
