package upstream

import (
	"context"
	"crypto/tls"
	"errors"
	"fmt"
	"io"
	"net"
	"syscall"

	"github.com/waybill-gateway/waybill/internal/receipt"
)

// ErrNotSent is in the error of a request that no upstream saw.
var ErrNotSent = errors.New("not sent")

var errTimedOut = receipt.Refuse(receipt.UpstreamTimeout, "the upstream did not answer within its timeout; the call may have run")

// unsent explains a failure to connect. Like interrupted, it keeps the upstream's
// address and its words from the caller.
func unsent(ctx context.Context, err error) error {
	cause := "the connection failed"
	if _, ok := errors.AsType[*tls.CertificateVerificationError](err); ok {
		cause = "its TLS certificate is not trusted or is for another name; see upstream.ca"
	} else if _, ok := errors.AsType[tls.RecordHeaderError](err); ok {
		cause = "it does not speak TLS"
	} else if _, ok := errors.AsType[*net.DNSError](err); ok {
		cause = "its host name did not resolve"
	} else if errors.Is(err, syscall.ECONNREFUSED) {
		cause = "the connection was refused"
	} else if timedOut(err) {
		cause = "connecting timed out"
	}
	refusal := receipt.Refuse(receipt.UpstreamUnreachable, "cannot reach the upstream: %s", cause)
	if ctx.Err() != nil {
		refusal = cancelled(ctx)
	}
	return fmt.Errorf("%w: %w", ErrNotSent, refusal)
}

// interrupted explains a failure after the request may have been written.
func interrupted(ctx context.Context, err error) error {
	_, broken := errors.AsType[*net.OpError](err)
	switch {
	case ctx.Err() != nil:
		return cancelled(ctx)
	case timedOut(err):
		return errTimedOut
	case broken || errors.Is(err, io.EOF) || errors.Is(err, io.ErrUnexpectedEOF):
		return receipt.Refuse(receipt.UpstreamLost, "the upstream closed the connection before it had answered; the call may have run")
	default:
		return receipt.Refuse(receipt.UpstreamInvalid, "the upstream's reply is not valid HTTP; the call may have run")
	}
}

func cancelled(ctx context.Context) *receipt.Refusal {
	if errors.Is(context.Cause(ctx), context.DeadlineExceeded) {
		return receipt.Refuse(receipt.UpstreamTimeout, "the upstream did not answer in time")
	}
	return receipt.AsRefusal(context.Cause(ctx), receipt.CallerLeft)
}

func timedOut(err error) bool {
	netErr, ok := errors.AsType[net.Error](err)
	return ok && netErr.Timeout()
}
