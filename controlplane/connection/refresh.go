package connection

import (
	"bytes"
	"context"
	"errors"
	"time"

	"github.com/waybill-gateway/waybill/controlplane/catalog"
	"github.com/waybill-gateway/waybill/controlplane/ledger"
	"github.com/waybill-gateway/waybill/controlplane/store"
	waybillv1 "github.com/waybill-gateway/waybill/gen/waybill/v1"
	"github.com/waybill-gateway/waybill/internal/codeflow"
	"github.com/waybill-gateway/waybill/internal/receipt"
)

const (
	// leaseLife outlasts a refresh and the storing of its answer. A provider that
	// rotates refresh tokens ends the whole grant if it sees one twice.
	leaseLife = 3 * codeflow.Timeout
	// restAfterFailure is how long a provider that failed is left alone.
	restAfterFailure = time.Second
	pollInterval     = 25 * time.Millisecond
	// maxLoan is how long a replica may use a token without asking again.
	maxLoan = time.Minute
	// expiryMargin leaves time to commit a receipt and send the request.
	expiryMargin = 5 * time.Second
)

// Lend returns a person's access token for a server, and how long it may be reused.
// rejected is the hash of one that the server has refused, if any.
//
// The error is ErrNone if they must connect, and a *receipt.Refusal if the server's provider is failing.
func (k *Keeper) Lend(ctx context.Context, gateway string, key store.ConnectionKey, rejected []byte) (token string, loan time.Duration, err error) {
	s, _, err := k.server(ctx, gateway, key.Server)
	if errors.Is(err, catalog.ErrNotFound) {
		return "", 0, ErrNone
	} else if err != nil {
		return "", 0, err
	}
	ctx, cancel := context.WithTimeout(ctx, codeflow.RefreshWait)
	defer cancel()
	for {
		row, t, err := k.load(ctx, s, key)
		if err != nil {
			return "", 0, orLate(ctx, s, err)
		}
		now, refused := k.Now(), bytes.Equal(rejected, receipt.Hash(t.Access))
		if !refused && now.Before(t.Due) {
			return t.Access, min(t.Due.Sub(now), maxLoan), nil
		}
		var own chan error
		if row.Leased <= now.UnixNano() {
			if own, err = k.startRefresh(ctx, s, row, t); err != nil {
				return "", 0, orLate(ctx, s, err)
			}
		}
		if !refused && now.Add(expiryMargin).Before(t.Expires) {
			return t.Access, 0, nil // It serves while the next is fetched.
		}
		if own == nil {
			time.Sleep(pollInterval)
			continue
		}
		select {
		case err = <-own:
		case <-ctx.Done():
		}
		if err != nil {
			return "", 0, err
		}
		rejected = nil // A provider may issue the same token again.
	}
}

// orLate returns err, unless its cause is that the wait for a refresh is over.
func orLate(ctx context.Context, s server, err error) error {
	if ctx.Err() != nil {
		return receipt.Refuse(receipt.ProviderUnavailable, "the token endpoint of MCP server %s has not renewed the person's token in time", s.GetName())
	}
	return err
}

// startRefresh returns where the refresh will report, or nil if another took the lease first.
func (k *Keeper) startRefresh(ctx context.Context, s server, row store.Connection, t tokens) (chan error, error) {
	leased := row
	leased.Leased = k.Now().Add(leaseLife).UnixNano()
	if won, err := k.swap(ctx, row, leased); !won {
		return nil, err
	}
	outcome := make(chan error, 1)
	k.refreshing.Go(func() { outcome <- k.refresh(context.WithoutCancel(ctx), s, leased, t) })
	return outcome, nil
}

// refresh renews a leased connection, or deletes it if it can never be renewed.
func (k *Keeper) refresh(ctx context.Context, s server, row store.Connection, t tokens) (failure error) {
	var next *store.Connection
	if t.Refresh != "" {
		switch token, err := s.client().Refresh(ctx, t.Refresh); {
		case err == nil:
			next = new(k.seal(s, row, token))
		case receipt.AsRefusal(err, receipt.ProviderUnavailable).Reason == receipt.ProviderUnavailable:
			k.Logger.Warn("cannot refresh a connection", "server", row.Server, "provider", row.Provider, "subject", row.Subject, "error", err)
			next, failure = new(row), err
			next.Leased = k.Now().Add(restAfterFailure).UnixNano()
		}
	}
	if next == nil {
		return k.lapse(ctx, row)
	}
	// The old refresh token may be spent, so the new one is worth some persistence.
	for giveUp := time.Now().Add(codeflow.Timeout); ; time.Sleep(restAfterFailure) {
		_, err := k.swap(ctx, row, *next)
		if err == nil {
			return failure
		}
		if time.Now().After(giveUp) {
			k.Logger.Error("cannot store a refreshed connection", "server", row.Server, "error", err)
			return err
		}
	}
}

// lapse deletes a connection that its provider will not renew, and logs that.
func (k *Keeper) lapse(ctx context.Context, row store.Connection) error {
	if same, err := unchanged(ctx, k.DB.Reader, row); !same {
		return err // It was deleted or connected anew during the refresh, so nothing is lost.
	}
	event := &waybillv1.AccountEvent{Author: row.Provider + "/" + row.Subject, Action: "lost the connection", To: row.Server}
	return k.Log.NoteAccount(ctx, ledger.AnyVersion, event, func(tx store.Tx) error {
		if same, err := unchanged(ctx, tx.Reader, row); !same {
			return err
		}
		return tx.DeleteConnections(ctx, store.ConnectionFilter{Server: row.Server, Issuer: row.Issuer, Subject: row.Subject})
	})
}

// swap replaces a row with next, unless it has changed since it was read. So a
// refresh never brings back a connection that was deleted meanwhile.
func (k *Keeper) swap(ctx context.Context, row, next store.Connection) (swapped bool, err error) {
	err = k.DB.Write(ctx, func(tx store.Tx) (err error) {
		if swapped, err = unchanged(ctx, tx.Reader, row); !swapped {
			return err
		}
		return tx.PutConnection(ctx, next)
	})
	return swapped && err == nil, err
}

func unchanged(ctx context.Context, reader *store.Reader, row store.Connection) (bool, error) {
	stored, err := reader.Connection(ctx, row.ConnectionKey)
	if errors.Is(err, store.ErrNotFound) {
		return false, nil
	}
	return err == nil && stored.Leased == row.Leased && bytes.Equal(stored.Tokens, row.Tokens), err
}
