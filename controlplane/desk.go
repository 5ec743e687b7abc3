package controlplane

import (
	"context"

	"github.com/waybill-gateway/waybill/controlplane/signin"
	"github.com/waybill-gateway/waybill/controlplane/vault"
)

func (c *Controller) newDesk(vault *vault.Vault) *signin.Desk {
	return &signin.Desk{
		DB: c.db, Log: c.log, Vault: vault, Quota: c.quota, Arrive: c.console.Arrive, Logger: c.logger, Now: c.now,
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
