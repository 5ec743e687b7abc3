package controlplane

import (
	"context"
	"errors"
	"net/http"
	"slices"

	"connectrpc.com/connect"
	"google.golang.org/protobuf/types/known/timestamppb"

	"github.com/waybill-gateway/waybill/controlplane/signin"
	"github.com/waybill-gateway/waybill/controlplane/vault"
	waybillv1 "github.com/waybill-gateway/waybill/gen/waybill/v1"
	"github.com/waybill-gateway/waybill/internal/quota"
)

func (c *Controller) newDesk(vault *vault.Vault) *signin.Desk {
	return &signin.Desk{
		DB: c.db, Log: c.log, Vault: vault, Arrive: c.console.Arrive, Logger: c.logger, Now: c.now,
		Enter: func(w http.ResponseWriter, r *http.Request, limit int64) (func(), error) {
			ticket := new(quota.Ticket)
			if refusal := c.quota.EnterUnknown(ticket, w, r, limit); refusal != nil {
				return nil, refusal
			}
			return ticket.Leave, nil
		},
		Rules: func(ctx context.Context) (signin.Rules, error) {
			d, err := c.directory(ctx, nil)
			if err != nil {
				return signin.Rules{}, err
			}
			return signin.Rules{Version: d.version, Login: d.login, Revocations: d.revocations}, nil
		},
		Refused: func(ctx context.Context, author, detail string) {
			c.logRefusal(ctx, &visit{author: author, procedure: signin.LoginPath}, detail)
		},
	}
}

func (s accessService) GetCaller(ctx context.Context, _ *waybillv1.GetCallerRequest) (*waybillv1.GetCallerResponse, error) {
	v := visitOf(ctx)
	response := &waybillv1.GetCallerResponse{Author: v.author}
	for _, r := range []role{admin, auditor} {
		if slices.Contains(v.roles, r) {
			response.Roles = append(response.Roles, string(r))
		}
	}
	if v.principal != nil {
		response.Display = v.principal.Display
	}
	if !v.sessionEnd.IsZero() {
		response.ExpireTime = timestamppb.New(v.sessionEnd)
	}
	return response, nil
}

func (s accessService) SignOut(ctx context.Context, _ *waybillv1.SignOutRequest) (*waybillv1.SignOutResponse, error) {
	v := visitOf(ctx)
	if !signin.IsToken(v.credential) {
		return nil, connect.NewError(connect.CodeFailedPrecondition, errors.New("only a token from signing in can be signed out"))
	}
	return &waybillv1.SignOutResponse{}, s.desk.End(ctx, v.author, v.credential)
}
