package controlplane

import (
	"context"
	"errors"
	"fmt"
	"strings"
	"time"

	"connectrpc.com/connect"
	"google.golang.org/protobuf/proto"

	"github.com/waybill-gateway/waybill/controlplane/approval"
	"github.com/waybill-gateway/waybill/controlplane/catalog"
	"github.com/waybill-gateway/waybill/controlplane/index"
	"github.com/waybill-gateway/waybill/controlplane/ledger"
	"github.com/waybill-gateway/waybill/controlplane/store"
	waybillv1 "github.com/waybill-gateway/waybill/gen/waybill/v1"
)

var faultCodes = map[catalog.Fault]connect.Code{
	catalog.Invalid: connect.CodeInvalidArgument,
	catalog.Stale:   connect.CodeAborted,
	catalog.InUse:   connect.CodeFailedPrecondition,
}

// answer words the error that ends a call, and logs it if it denies permission.
func (c *Controller) answer(ctx context.Context, err error) error {
	v := visitOf(ctx)
	if denial, ok := errors.AsType[*connect.Error](err); ok && denial.Code() == connect.CodePermissionDenied {
		c.logRefusal(ctx, v, denial.Message())
	}
	err = c.word(v.procedure, err)
	c.metrics.countCall(v.procedure, err)
	return err
}

// word turns an error into what its caller is told. The text of one that is not
// known to be safe goes only to the controller's own log.
func (c *Controller) word(procedure string, err error) error {
	if _, worded := errors.AsType[*connect.Error](err); worded || err == nil {
		return err
	}
	if refused, ok := errors.AsType[*catalog.RefusedError](err); ok {
		return withProblems(connect.NewError(faultCodes[refused.Fault], refused), refused.Problems)
	}
	switch {
	case errors.Is(err, catalog.ErrNotFound), errors.Is(err, ledger.ErrNotFound), errors.Is(err, approval.ErrNotFound):
		return connect.NewError(connect.CodeNotFound, err)
	case errors.Is(err, catalog.ErrExists):
		return connect.NewError(connect.CodeAlreadyExists, err)
	case errors.Is(err, catalog.ErrTooSoon), errors.Is(err, approval.ErrWrongState):
		return connect.NewError(connect.CodeFailedPrecondition, err)
	case errors.Is(err, ledger.ErrOutOfRange):
		return connect.NewError(connect.CodeOutOfRange, err)
	case errors.Is(err, context.Canceled):
		return connect.NewError(connect.CodeCanceled, context.Canceled)
	case errors.Is(err, context.DeadlineExceeded):
		return connect.NewError(connect.CodeDeadlineExceeded, context.DeadlineExceeded)
	}
	c.logger.Error("call failed", "procedure", procedure, "error", err)
	switch {
	case errors.Is(err, ledger.ErrDamaged):
		return connect.NewError(connect.CodeDataLoss, ledger.ErrDamaged)
	case errors.Is(err, index.ErrDamaged):
		return connect.NewError(connect.CodeDataLoss, fmt.Errorf("%w: run `waybill receipts verify`", index.ErrDamaged))
	case errors.Is(err, store.ErrUnreachable):
		return connect.NewError(connect.CodeUnavailable, fmt.Errorf("%w; the controller's output says why", store.ErrUnreachable))
	case errors.Is(err, ledger.ErrUnavailable):
		return connect.NewError(connect.CodeUnavailable, fmt.Errorf("%w; the controller's output says why", ledger.ErrUnavailable))
	}
	return connect.NewError(connect.CodeInternal, errors.New("internal error; the controller's output says more"))
}

func withProblems(worded *connect.Error, problems []*waybillv1.Problem) error {
	if detail, err := connect.NewErrorDetail(&waybillv1.Problems{Problems: problems}); err == nil {
		worded.AddDetail(detail)
	}
	return worded
}

func errDraining() error {
	return connect.NewError(connect.CodeUnavailable, errors.New("the controller is shutting down"))
}

func invalidArgument(format string, args ...any) error {
	return connect.NewError(connect.CodeInvalidArgument, fmt.Errorf(format, args...))
}

func permissionDenied(format string, args ...any) error {
	return connect.NewError(connect.CodePermissionDenied, fmt.Errorf(format, args...))
}

// checkRules returns the error for a request that breaks the API's rules.
func checkRules(request any) error {
	var broken []string
	var problems []*waybillv1.Problem
	if catalog.CheckRules(request.(proto.Message), func(field, message string) {
		broken = append(broken, strings.TrimPrefix(field+": "+message, ": "))
		problems = append(problems, &waybillv1.Problem{Field: field, Message: message})
	}) {
		return nil
	}
	return withProblems(connect.NewError(connect.CodeInvalidArgument, errors.New(strings.Join(broken, "; "))), problems)
}

// edge is the interceptor of every handler. It checks requests against the API's
// rules and callers against the newest state, supervises streams, and words errors.
type edge struct{ *Controller }

func (e edge) WrapUnary(next connect.UnaryFunc) connect.UnaryFunc {
	return func(ctx context.Context, request connect.AnyRequest) (connect.AnyResponse, error) {
		if err := checkRules(request.Any()); err != nil {
			return nil, err
		}
		for {
			// The body may have come long after the header.
			if err := e.recheck(ctx); err != nil {
				return nil, e.answer(ctx, err)
			}
			// A change that another overtook, perhaps at another controller, is made anew.
			if response, err := next(ctx, request); !errors.Is(err, ledger.ErrAmended) {
				sendBy(ctx, time.Now().Add(sendTimeout))
				return response, e.answer(ctx, err)
			}
		}
	}
}

func (e edge) WrapStreamingHandler(next connect.StreamingHandlerFunc) connect.StreamingHandlerFunc {
	return func(ctx context.Context, conn connect.StreamingHandlerConn) error {
		ctx, release := e.supervise(ctx)
		if conn.Spec().StreamType == connect.StreamTypeServer {
			conn = checkedConn{conn, ctx, e.Controller}
		}
		err := next(ctx, conn)
		switch reason := release(); {
		case err != nil && e.draining.Err() != nil:
			return errDraining()
		case err != nil && reason != nil:
			err = reason
		}
		return e.answer(ctx, err)
	}
}

func (edge) WrapStreamingClient(next connect.StreamingClientFunc) connect.StreamingClientFunc {
	return next
}

// A checkedConn takes only a valid request, and sends only while its caller has the right.
type checkedConn struct {
	connect.StreamingHandlerConn
	ctx        context.Context
	controller *Controller
}

func (c checkedConn) Send(response any) error {
	if err := c.controller.recheck(c.ctx); err != nil {
		return err
	}
	sendBy(c.ctx, time.Now().Add(sendTimeout))
	defer sendBy(c.ctx, time.Time{})
	return c.StreamingHandlerConn.Send(response)
}

func (c checkedConn) Receive(request any) error {
	if err := c.StreamingHandlerConn.Receive(request); err != nil {
		return err
	}
	return checkRules(request)
}
