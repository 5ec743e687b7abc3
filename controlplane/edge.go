package controlplane

import (
	"context"
	"errors"
	"time"

	"connectrpc.com/connect/v2"
	"google.golang.org/protobuf/proto"

	"github.com/waybill-gateway/waybill/controlplane/ledger"
)

// edge is the interceptor of every handler. It checks requests against the API's
// rules and callers against the newest state, supervises streams, and words errors.
func (c *Controller) edge(next connect.ServerFunc) connect.ServerFunc {
	return func(ctx context.Context, spec connect.Spec, stream connect.ServerStream) error {
		if spec.StreamType == connect.StreamTypeUnary {
			return c.serveUnary(ctx, spec, stream, next)
		}
		return c.serveStream(ctx, spec, stream, next)
	}
}

func (c *Controller) serveUnary(ctx context.Context, spec connect.Spec, stream connect.ServerStream, next connect.ServerFunc) error {
	call := &unaryCall{checkedStream: checkedStream{stream, ctx, c}}
	err := next(ctx, spec, call)
	// A change that another overtook, perhaps at another controller, is made anew.
	for errors.Is(err, ledger.ErrAmended) {
		err = next(ctx, spec, call)
	}
	sendBy(ctx, time.Now().Add(sendTimeout))
	if err := c.answer(ctx, err); err != nil {
		return err
	}
	return stream.Send(call.response)
}

func (c *Controller) serveStream(ctx context.Context, spec connect.Spec, stream connect.ServerStream, next connect.ServerFunc) error {
	ctx, release := c.supervise(ctx)
	if spec.StreamType == connect.StreamTypeServer {
		stream = checkedStream{stream, ctx, c}
	}
	err := next(ctx, spec, stream)
	switch reason := release(); {
	case err != nil && c.draining.Err() != nil:
		return errDraining()
	case err != nil && reason != nil:
		err = reason
	}
	return c.answer(ctx, err)
}

// A checkedStream takes only a valid request, and sends only while its caller has the right.
type checkedStream struct {
	connect.ServerStream
	ctx        context.Context
	controller *Controller
}

func (s checkedStream) Receive(request any) error {
	if err := s.ServerStream.Receive(request); err != nil {
		return err
	}
	return checkRules(request)
}

func (s checkedStream) Send(response any) error {
	if err := s.controller.recheck(s.ctx); err != nil {
		return err
	}
	sendBy(s.ctx, time.Now().Add(sendTimeout))
	defer sendBy(s.ctx, time.Time{})
	return s.ServerStream.Send(response)
}

// A unaryCall gives its request to each attempt at it, and holds the response of the last.
type unaryCall struct {
	checkedStream
	request  proto.Message
	response any
}

func (u *unaryCall) Receive(request any) error {
	if u.request != nil {
		proto.Merge(request.(proto.Message), u.request)
	} else if err := u.checkedStream.Receive(request); err != nil {
		return err
	}
	u.request = request.(proto.Message)
	// The body may have come long after the header.
	return u.controller.recheck(u.ctx)
}

func (u *unaryCall) Send(response any) error {
	u.response = response
	return nil
}
