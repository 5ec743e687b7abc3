package link

import (
	"context"
	"time"

	waybillv1 "github.com/waybill-gateway/waybill/gen/waybill/v1"
	"github.com/waybill-gateway/waybill/internal/codeflow"
	"github.com/waybill-gateway/waybill/internal/receipt"
)

// ask makes a call that is safe to repeat, and repeats it for as long as calls wait.
// A caller that leaves does not stop it, or the decision that needs it would go unrecorded.
//
// The response is nil if the controller has no such thing. The only error is ErrUnavailable.
func ask[Request, Response any](ctx context.Context, l *Link, call func(context.Context, *Request) (*Response, error), request *Request) (*Response, error) {
	return askAllowing(ctx, l, 0, call, request)
}

// askAllowing is ask for a call in which a healthy controller may itself wait for allowance.
func askAllowing[Request, Response any](ctx context.Context, l *Link, allowance time.Duration, call func(context.Context, *Request) (*Response, error), request *Request) (*Response, error) {
	ctx, cancel := context.WithTimeout(context.WithoutCancel(ctx), l.config.Wait+allowance)
	defer cancel()
	e := errand{controllers: l.controllers, allowance: allowance}
	for pause := shortestPause; ; pause = min(2*pause, longestPause) {
		var response *Response
		err := e.attempt(ctx, func(ctx context.Context) (err error) {
			response, err = call(ctx, request)
			return err
		})
		if settled(err) {
			return response, nil
		}
		if !sleep(ctx, pause) {
			return nil, ErrUnavailable
		}
	}
}

// TaskOrigin returns the receipt of the call that began a task, or nil if the log has none.
func (l *Link) TaskOrigin(ctx context.Context, taskID string, ownership *waybillv1.Ownership) (*waybillv1.Receipt, error) {
	response, err := ask(ctx, l, l.controller.GetTaskOrigin, &waybillv1.GetTaskOriginRequest{TaskId: taskID, Ownership: ownership})
	return response.GetReceipt(), err
}

// Attributes returns the bytes that are stored beside a receipt, or nil if the log has none.
func (l *Link) Attributes(ctx context.Context, receiptID string) ([]byte, error) {
	response, err := ask(ctx, l, l.controller.GetAttributes, &waybillv1.GetAttributesRequest{ReceiptId: receiptID})
	return response.GetAttributes(), err
}

// Requests returns the access requests and grants that bear on a call.
func (l *Link) Requests(ctx context.Context, request *waybillv1.LookUpRequestsRequest) (*waybillv1.LookUpRequestsResponse, error) {
	return ask(ctx, l, l.controller.LookUpRequests, request)
}

// Family returns a sign-in's token family, or nil if the controller has none.
func (l *Link) Family(ctx context.Context, id string) (*waybillv1.TokenFamily, error) {
	response, err := ask(ctx, l, l.controller.GetTokenFamily, &waybillv1.GetTokenFamilyRequest{Id: id})
	return response.GetFamily(), err
}

// PutFamily stores a family in place of the one whose token has spentHash, and
// reports whether it was the first to.
func (l *Link) PutFamily(ctx context.Context, family *waybillv1.TokenFamily, spentHash []byte) (bool, error) {
	response, err := ask(ctx, l, l.controller.PutTokenFamily, &waybillv1.PutTokenFamilyRequest{Family: family, SpentHash: spentHash})
	return response.GetStored(), err
}

// RevokeFamily revokes a sign-in's chain, and so every token that came of it.
func (l *Link) RevokeFamily(ctx context.Context, id string) error {
	_, err := ask(ctx, l, l.controller.RevokeTokenFamily, &waybillv1.RevokeTokenFamilyRequest{Id: id})
	return err
}

// BorrowToken asks for a person's access token at an MCP server.
func (l *Link) BorrowToken(ctx context.Context, request *waybillv1.BorrowTokenRequest) (*waybillv1.BorrowTokenResponse, error) {
	return askAllowing(ctx, l, codeflow.RefreshWait, l.controller.BorrowToken, request)
}

// CreateConnection hands over a code from an MCP server's provider. It is sent once,
// since a provider that sees a code twice may end what it granted for it.
func (l *Link) CreateConnection(ctx context.Context, request *waybillv1.CreateConnectionRequest) error {
	ctx, cancel := context.WithTimeout(ctx, codeflow.Timeout+l.config.Wait)
	defer cancel()
	response, err := l.controller.CreateConnection(ctx, request)
	if err != nil {
		l.config.Logger.Warn("cannot connect an account", "server", request.GetServer(), "error", err)
		return receipt.Refuse(receipt.LogUnavailable, "no controller confirmed the connection; open the link again")
	}
	if response.GetReason() != "" {
		return receipt.Refuse(receipt.Reason(response.GetReason()), "%s", response.GetDetail())
	}
	return nil
}
