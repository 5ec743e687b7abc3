package main

import (
	"context"
	"errors"
	"fmt"
	"io"
	"time"

	"connectrpc.com/connect/v2"

	"github.com/waybill-gateway/waybill/internal/apiclient"
)

var errNoAnswer = errors.New("no answer from a controller")

func (f *adminFlags) noAnswer(err error) error {
	return fmt.Errorf("%w at %s (see --controller): %w", errNoAnswer, f.url(), err)
}

// intercept gives each answer, or message of a stream, --timeout to come, and adds advice to the errors.
func (f *adminFlags) intercept(next connect.ClientFunc) connect.ClientFunc {
	return func(ctx context.Context, spec connect.Spec) (connect.ClientStream, error) {
		call := timedCall{flags: f, caller: ctx}
		call.info, _ = connect.CallInfoForClientContext(ctx)
		if spec.StreamType == connect.StreamTypeUnary {
			// The controller is told of a deadline, and so gives up too.
			ctx, call.cancel = context.WithTimeout(ctx, f.timeout)
		} else {
			ctx, call.cancel = context.WithCancel(ctx)
		}
		var err error
		if call.ClientStream, err = next(ctx, spec); err != nil {
			call.cancel()
			return nil, f.noAnswer(err)
		}
		return call, nil
	}
}

type timedCall struct {
	connect.ClientStream
	flags  *adminFlags
	caller context.Context
	info   *connect.CallInfo
	cancel context.CancelFunc
}

func (c timedCall) Send(message any) error    { return c.await(c.ClientStream.Send, message) }
func (c timedCall) Receive(message any) error { return c.await(c.ClientStream.Receive, message) }

// Close has nothing to add to what Receive said.
func (c timedCall) Close() error {
	c.cancel()
	_ = c.ClientStream.Close()
	return nil
}

func (c timedCall) await(step func(any) error, message any) error {
	timer := time.AfterFunc(c.flags.timeout, c.cancel)
	err := step(message)
	if !timer.Stop() {
		return c.flags.noAnswer(connect.NewError(connect.CodeDeadlineExceeded, context.DeadlineExceeded.Error()))
	}
	switch code := connect.CodeOf(err); {
	case err == nil || errors.Is(err, io.EOF) || errors.Is(err, apiclient.ErrTokenFile):
	case c.caller.Err() != nil: // The code would not tell: a stream that a proxy resets is "canceled" too.
	case code == connect.CodeUnauthenticated || code == connect.CodePermissionDenied:
		tokenFile, _ := c.flags.tokenPath()
		return fmt.Errorf("the controller at %s refused the token in %s: %w", c.flags.url(), tokenFile, err)
	case !c.answered(err):
		return c.flags.noAnswer(err)
	}
	return err
}

// answered reports whether an error is the controller's word. A failed connection has a
// cause, which no error brings over the wire, and another server's page is of another type.
func (c timedCall) answered(err error) bool {
	kind := c.info.ResponseHeader().Get("Content-Type")
	return errors.Unwrap(err) == nil && (kind == "application/json" || kind == "application/connect+proto")
}
