package decision

import (
	"cmp"
	"context"
	"net/http"

	"connectrpc.com/connect/v2"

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
	call := decoded(ctx)
	caller, err := s.gate.Authenticate(call.request.Header, ruling.TargetOf(request.GetTarget()))
	if err == nil {
		response, err = s.gate.RequestAccess(ctx, caller, request)
	}
	if err == nil {
		return response, nil
	}
	return nil, connectError(call, err)
}

// connectError words a refusal, and sets its headers on w.
func connectError(w http.ResponseWriter, err error) error {
	refusal := receipt.AsRefusal(err, receipt.InternalError)
	code := cmp.Or(refusalCodes[refusal.Reason.HTTPStatus()], connect.CodeInternal)
	if refusal.SetRetryAfter(w.Header()); code == connect.CodeUnauthenticated {
		w.Header().Set("WWW-Authenticate", "Bearer")
	}
	return connect.NewError(code, refusal.Error())
}
