package catalog

import (
	"context"
	"fmt"
	"time"

	"github.com/waybill-gateway/waybill/controlplane/store"
	waybillv1 "github.com/waybill-gateway/waybill/gen/waybill/v1"
	"github.com/waybill-gateway/waybill/internal/receipt"
)

// Restore logs that the database, which nothing else has open, is a backup whose last
// commit was at taken. Any key, token or grant in it may have been ended since, so all
// are ended now, and tokens are then the only ones. It returns the new policy version.
//
// The versions issued since the backup are unknown, and must not be issued again. So
// the new one is the time in microseconds: no log has ever made changes that fast.
func (c *Catalog) Restore(ctx context.Context, author string, taken time.Time, tokens []store.Token) (int64, error) {
	before, err := c.Current(ctx)
	if err != nil {
		return 0, err
	}
	now := c.now()
	if now.Before(taken) || now.UnixMicro() <= before.Version {
		return 0, fmt.Errorf("this machine's clock says %s, which is before the backup's last commit: set it right", now.UTC().Format(time.RFC3339))
	}
	change := &waybillv1.Change{Id: receipt.NewID(), Author: author, Version: now.UnixMicro(), RestoredVersion: before.Version}
	note := func(action, kind, name string) {
		change.Resources = append(change.Resources, only(action, kind, name)...)
	}
	note("restored", "Backup", taken.UTC().Format(time.RFC3339))

	keyrings := map[string]*waybillv1.Keyring{}
	for _, gateway := range before.gateways() {
		r, err := c.ring(before, gateway)
		if err != nil {
			return 0, err
		}
		// Once would leave the backup's next key to sign, and that may have had its turn.
		for range 2 {
			if err := r.withdraw(now, change.GetVersion()); err != nil {
				return 0, err
			}
		}
		keyrings[gateway] = r.Keyring
		note(withdrawn, keysKind, gateway)
	}
	old, err := c.reader.ReplicaTokens(ctx)
	if err != nil {
		return 0, err
	}
	for _, token := range old {
		note(deleted, tokenKind, token.Name)
	}
	for _, token := range tokens {
		note(created, tokenKind, token.Name)
	}

	return change.GetVersion(), c.log.Amend(ctx, change, func(tx store.Tx) error {
		if err := tx.DeleteCredentials(ctx); err != nil {
			return err
		}
		for gateway, keyring := range keyrings {
			if err := c.putKeys(ctx, tx, gateway, keyring); err != nil {
				return err
			}
		}
		for _, token := range tokens {
			if err := tx.PutToken(ctx, token); err != nil {
				return err
			}
		}
		return nil
	})
}
