package main

import (
	"context"
	"errors"
	"fmt"
	"io"
	"time"

	"connectrpc.com/connect"

	"github.com/waybill-gateway/waybill/internal/apiclient"
)

// An interceptor gives each answer, or message of a stream, --timeout to come, and
// adds advice to the errors.
type interceptor struct{ *adminFlags }

func (i interceptor) WrapUnary(next connect.UnaryFunc) connect.UnaryFunc {
	return func(ctx context.Context, request connect.AnyRequest) (connect.AnyResponse, error) {
		ctx, cancel := context.WithTimeout(ctx, i.timeout)
		defer cancel()
		response, err := next(ctx, request)
		return response, i.advise(err)
	}
}

func (i interceptor) WrapStreamingClient(next connect.StreamingClientFunc) connect.StreamingClientFunc {
	return func(ctx context.Context, spec connect.Spec) connect.StreamingClientConn {
		ctx, cancel := context.WithCancel(ctx)
		return timedStream{next(ctx, spec), i, cancel}
	}
}

func (interceptor) WrapStreamingHandler(next connect.StreamingHandlerFunc) connect.StreamingHandlerFunc {
	return next
}

func (i interceptor) advise(err error) error {
	switch code := connect.CodeOf(err); {
	case err == nil || code == connect.CodeCanceled || errors.Is(err, apiclient.ErrTokenFile):
	case code == connect.CodeUnauthenticated || code == connect.CodePermissionDenied:
		tokenFile, _ := i.tokenPath()
		return fmt.Errorf("the controller at %s refused the token in %s: %w", i.url(), tokenFile, err)
	case !connect.IsWireError(err):
		return i.noAnswer(err)
	}
	return err
}

func (f *adminFlags) noAnswer(err error) error {
	return fmt.Errorf("no answer from a controller at %s (see --controller): %w", f.url(), err)
}

type timedStream struct {
	connect.StreamingClientConn
	interceptor
	cancel context.CancelFunc
}

func (s timedStream) Send(message any) error { return s.await(s.StreamingClientConn.Send, message) }
func (s timedStream) Receive(message any) error {
	return s.await(s.StreamingClientConn.Receive, message)
}

func (s timedStream) CloseResponse() error {
	defer s.cancel()
	return s.StreamingClientConn.CloseResponse()
}

func (s timedStream) await(step func(any) error, message any) error {
	timer := time.AfterFunc(s.timeout, s.cancel)
	err := step(message)
	if !timer.Stop() {
		err = connect.NewError(connect.CodeDeadlineExceeded, context.DeadlineExceeded)
	} else if errors.Is(err, io.EOF) {
		return err
	}
	return s.advise(err)
}
