package decision

import (
	"cmp"
	"context"
	"net/http"

	"connectrpc.com/connect"

	waybillv1 "github.com/waybill-gateway/waybill/gen/waybill/v1"
	"github.com/waybill-gateway/waybill/internal/receipt"
	"github.com/waybill-gateway/waybill/internal/ruling"
)

// maxDescriptionBytes limits a described call, which needs only the input that policies read.
const maxDescriptionBytes = 256 << 10

var refusalCodes = map[int]connect.Code{
	http.StatusBadRequest:         connect.CodeInvalidArgument,
	http.StatusUnauthorized:       connect.CodeUnauthenticated,
	http.StatusForbidden:          connect.CodePermissionDenied,
	http.StatusNotFound:           connect.CodeNotFound,
	http.StatusTooManyRequests:    connect.CodeResourceExhausted,
	http.StatusServiceUnavailable: connect.CodeUnavailable,
}

func (s service) RequestAccess(ctx context.Context, request *waybillv1.RequestAccessRequest) (response *waybillv1.RequestAccessResponse, err error) {
	call, _ := connect.CallInfoForHandlerContext(ctx)
	caller, err := s.gate.Authenticate(call.RequestHeader(), ruling.TargetOf(request.GetTarget()))
	if err == nil {
		response, err = s.gate.RequestAccess(ctx, caller, request)
	}
	if err == nil {
		return response, nil
	}
	return nil, connectError(err)
}

func connectError(err error) error {
	refusal := receipt.AsRefusal(err, receipt.InternalError)
	worded := connect.NewError(cmp.Or(refusalCodes[refusal.Reason.HTTPStatus()], connect.CodeInternal), refusal)
	if refusal.SetRetryAfter(worded.Meta()); worded.Code() == connect.CodeUnauthenticated {
		worded.Meta().Set("WWW-Authenticate", "Bearer")
	}
	return worded
}
