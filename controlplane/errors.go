package controlplane

import (
	"context"
	"errors"
	"strings"

	"connectrpc.com/connect/v2"
	"connectrpc.com/connect/v2/connectproto"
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
		return withProblems(connect.NewError(faultCodes[refused.Fault], refused.Error()), refused.Problems)
	}
	switch {
	case errors.Is(err, catalog.ErrNotFound), errors.Is(err, ledger.ErrNotFound), errors.Is(err, approval.ErrNotFound):
		return connect.NewError(connect.CodeNotFound, err.Error())
	case errors.Is(err, catalog.ErrExists):
		return connect.NewError(connect.CodeAlreadyExists, err.Error())
	case errors.Is(err, catalog.ErrTooSoon), errors.Is(err, approval.ErrWrongState):
		return connect.NewError(connect.CodeFailedPrecondition, err.Error())
	case errors.Is(err, ledger.ErrOutOfRange):
		return connect.NewError(connect.CodeOutOfRange, err.Error())
	case errors.Is(err, context.Canceled):
		return connect.NewError(connect.CodeCanceled, context.Canceled.Error())
	case errors.Is(err, context.DeadlineExceeded):
		return connect.NewError(connect.CodeDeadlineExceeded, context.DeadlineExceeded.Error())
	}
	c.logger.Error("call failed", "procedure", procedure, "error", err)
	switch {
	case errors.Is(err, ledger.ErrDamaged):
		return connect.NewError(connect.CodeDataLoss, ledger.ErrDamaged.Error())
	case errors.Is(err, index.ErrDamaged):
		return connect.Errorf(connect.CodeDataLoss, "%v: run `waybill receipts verify`", index.ErrDamaged)
	case errors.Is(err, store.ErrUnreachable):
		return connect.Errorf(connect.CodeUnavailable, "%v; the controller's output says why", store.ErrUnreachable)
	case errors.Is(err, ledger.ErrUnavailable):
		return connect.Errorf(connect.CodeUnavailable, "%v; the controller's output says why", ledger.ErrUnavailable)
	}
	return connect.NewError(connect.CodeInternal, "internal error; the controller's output says more")
}

func withProblems(worded *connect.Error, problems []*waybillv1.Problem) error {
	if detail, err := connectproto.NewErrorDetail(&waybillv1.Problems{Problems: problems}); err == nil {
		return worded.WithDetail(detail)
	}
	return worded
}

func errDraining() error {
	return connect.NewError(connect.CodeUnavailable, "the controller is shutting down")
}

func invalidArgument(format string, args ...any) error {
	return connect.Errorf(connect.CodeInvalidArgument, format, args...)
}

func permissionDenied(format string, args ...any) error {
	return connect.Errorf(connect.CodePermissionDenied, format, args...)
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
	return withProblems(connect.NewError(connect.CodeInvalidArgument, strings.Join(broken, "; ")), problems)
}
