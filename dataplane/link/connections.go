package link

import (
	"context"

	waybillv1 "github.com/waybill-gateway/waybill/gen/waybill/v1"
	"github.com/waybill-gateway/waybill/internal/codeflow"
	"github.com/waybill-gateway/waybill/internal/receipt"
)

// BorrowToken asks for a person's access token at an MCP server.
func (l *Link) BorrowToken(ctx context.Context, request *waybillv1.BorrowTokenRequest) (*waybillv1.BorrowTokenResponse, error) {
	response, err := ask(ctx, l, l.controller.BorrowToken, request)
	if err != nil {
		return nil, ErrUnavailable
	}
	return response, nil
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
