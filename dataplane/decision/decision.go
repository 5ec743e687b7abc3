// Package decision serves DecisionService and GrantService: it reads a guard's or
// a caller's question, and words the gate's answer.
package decision

import (
	"context"
	"net/http"

	"connectrpc.com/connect/v2"
	"connectrpc.com/connect/v2/connecthttp"

	"github.com/waybill-gateway/waybill/dataplane/gate"
	waybillv1 "github.com/waybill-gateway/waybill/gen/waybill/v1"
	"github.com/waybill-gateway/waybill/gen/waybill/v1/waybillv1connect"
	"github.com/waybill-gateway/waybill/internal/listener"
	"github.com/waybill-gateway/waybill/internal/policy"
	"github.com/waybill-gateway/waybill/internal/quota"
	"github.com/waybill-gateway/waybill/internal/receipt"
)

// maxRequestBytes holds a proof and the longest facts, however they are escaped.
const maxRequestBytes = 64 << 10

// Mount adds the services to mux.
func Mount(mux *http.ServeMux, g *gate.Gate) {
	server := connect.NewServer()
	waybillv1connect.RegisterDecisionServiceHandler(server, service{g})
	waybillv1connect.RegisterGrantServiceHandler(server, service{g})
	mount := func(procedure, operation string, limit int) {
		limited := http.NewServeMux()
		connecthttp.Mount(limited, server, quota.LimitMessages(limit)...)
		serve := recordUndecoded(g, operation, limited).ServeHTTP
		mux.HandleFunc(procedure, func(w http.ResponseWriter, r *http.Request) {
			if err := g.ServeUnknown(w, r, int64(limit), serve); err != nil {
				_ = connecthttp.NewErrorWriter().Write(w, r, connectError(w, err))
			}
		})
	}
	mount(waybillv1connect.DecisionServiceAuthorizeProcedure, receipt.Authorize, maxRequestBytes)
	mount(waybillv1connect.GrantServiceRequestAccessProcedure, receipt.RequestAccess, maxDescriptionBytes)
}

type service struct{ gate *gate.Gate }

func (s service) Authorize(ctx context.Context, request *waybillv1.AuthorizeRequest) (*waybillv1.AuthorizeResponse, error) {
	call := decoded(ctx)
	id, err := s.gate.Authorize(ctx, gate.Question{
		Header: call.request.Header,
		Proof:  request.GetReceipt(),
		Facts:  policy.Facts{Skill: request.GetSkill(), Action: request.GetAction(), Resource: request.GetResource()},
	})
	if err == nil {
		listener.Vouch(ctx)
		return &waybillv1.AuthorizeResponse{Outcome: receipt.Allow, Reason: string(receipt.Allowed), ReceiptId: id}, nil
	}
	switch refusal := receipt.AsRefusal(err, receipt.InternalError); refusal.Reason {
	case receipt.MissingToken, receipt.InvalidToken, receipt.LogUnavailable, receipt.InternalError:
		return nil, connectError(call, refusal)
	default:
		return &waybillv1.AuthorizeResponse{
			Outcome: receipt.Deny, Reason: string(refusal.Reason), Detail: refusal.Detail, ReceiptId: refusal.ReceiptID, RequestId: refusal.RequestID,
		}, nil
	}
}
