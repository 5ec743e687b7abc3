package connection

import (
	"context"
	"time"

	"github.com/waybill-gateway/waybill/controlplane/store"
	"github.com/waybill-gateway/waybill/controlplane/vault"
	"github.com/waybill-gateway/waybill/internal/receipt"
)

const (
	// maxConnects bounds one person's in an hour, since each is logged for ever.
	maxConnects = 30
	// tallyKind is a kind of session that opens nothing, and is only counted.
	tallyKind = "connect"
)

// tallyOf names whose tally a session is. No provider's name has a space, so this is
// never the author of a real sign-in.
func tallyOf(author string) string { return tallyKind + " " + author }

func (k *Keeper) checkQuota(ctx context.Context, author string) error {
	count, err := k.DB.CountSessions(ctx, tallyOf(author), k.Now().UnixNano())
	if err == nil && count >= maxConnects {
		return receipt.Refuse(receipt.RateLimited, "%s has connected %d times in the last hour; try again later", author, count)
	}
	return err
}

func (k *Keeper) count(ctx context.Context, tx store.Tx, author string) error {
	now := k.Now()
	tally := store.Session{Hash: vault.Random(), Kind: tallyKind, Author: tallyOf(author), Expires: now.Add(time.Hour).UnixNano(), Body: []byte("{}")}
	return tx.PutSession(ctx, tally, now.UnixNano())
}
