// Package connection keeps the tokens of the accounts that people connect to MCP
// servers. Only controllers redeem and refresh them, so a replica is lent an access
// token and never holds a refresh token or the client's secret.
package connection

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"log/slog"
	"net/http"
	"sync"
	"time"

	"golang.org/x/oauth2"

	"github.com/waybill-gateway/waybill/controlplane/catalog"
	"github.com/waybill-gateway/waybill/controlplane/ledger"
	"github.com/waybill-gateway/waybill/controlplane/store"
	"github.com/waybill-gateway/waybill/controlplane/vault"
	waybillv1 "github.com/waybill-gateway/waybill/gen/waybill/v1"
	"github.com/waybill-gateway/waybill/internal/chain"
	"github.com/waybill-gateway/waybill/internal/codeflow"
	"github.com/waybill-gateway/waybill/internal/trust"
)

// ErrNone is returned for a person who has no connection that works.
var ErrNone = errors.New("no connection")

// A Keeper is safe for concurrent use, and beside those of other controllers.
type Keeper struct {
	DB      *store.DB
	Log     *ledger.Ledger
	Catalog *catalog.Catalog
	Vault   *vault.Vault
	Logger  *slog.Logger
	Now     func() time.Time

	refreshing sync.WaitGroup
}

// Close waits for the refreshes under way, whose answers would otherwise be lost.
func (k *Keeper) Close() error {
	k.refreshing.Wait()
	return nil
}

// A server is an McpServer with a personal credential, and its client's secret.
type server struct {
	*waybillv1.McpServer
	secret string
}

func (k *Keeper) server(ctx context.Context, gateway, name string) (s server, state *catalog.State, err error) {
	if state, err = k.Catalog.Current(ctx); err == nil {
		s.McpServer, s.secret, err = k.Catalog.PersonalServer(state, gateway, name)
	}
	return s, state, err
}

func (s server) client() *codeflow.Client {
	client := codeflow.ForServer(s.McpServer)
	client.Secret, client.HTTP = s.secret, &http.Client{CheckRedirect: trust.NoRedirects, Transport: &http.Transport{
		Proxy: http.ProxyFromEnvironment, TLSClientConfig: trust.SystemAnd(s.GetUpstream().GetCa()), DisableKeepAlives: true,
	}}
	return client
}

// Connect redeems the code with which a person came back from a server's provider,
// and keeps the tokens. A *receipt.Refusal is for that person to read.
func (k *Keeper) Connect(ctx context.Context, gateway string, request *waybillv1.CreateConnectionRequest) error {
	ctx = context.WithoutCancel(ctx) // A code works once.
	person := chain.Identity{Issuer: request.GetIssuer(), Subject: request.GetSubject()}
	author := request.GetProvider() + "/" + person.Subject
	var token *oauth2.Token
	for {
		s, state, err := k.server(ctx, gateway, request.GetServer())
		if err == nil {
			err = state.CheckConnecting(s.GetName(), person, request.GetProvider(), request.GetVersion())
		}
		if err == nil && token == nil {
			err = k.checkQuota(ctx, author)
		}
		if err == nil && token == nil {
			token, err = s.client().Redeem(ctx, request.GetCode(), codeflow.ServerRedirectURI(state.GatewayURL(gateway), s.GetName()), request.GetVerifier())
		}
		if err != nil {
			return err
		}
		row := k.seal(s, store.Connection{
			Server: s.GetName(), Issuer: person.Issuer, Subject: person.Subject,
			Provider: request.GetProvider(), Created: k.Now().UnixNano(),
		}, token)
		event := &waybillv1.AccountEvent{Author: author, Action: "connected", To: row.Server}
		err = k.Log.NoteAccount(ctx, state.Version, event, func(tx store.Tx) error {
			if err := k.count(ctx, tx, author); err != nil {
				return err
			}
			return tx.PutConnection(ctx, row)
		})
		if !errors.Is(err, ledger.ErrAmended) {
			return err
		}
	}
}

// tokens are what a connection holds under seal.
type tokens struct {
	Access, Refresh string
	// Due is when to refresh them, and Expires when Access stops working.
	Due, Expires time.Time
}

const (
	sealPurpose = "connection"
	// endless stands for the life of a token that states none.
	endless = 100 * 365 * 24 * time.Hour
)

// sealName binds tokens to their person and their terms: they open under no others.
func sealName(s server, key store.ConnectionKey) string {
	return fmt.Sprintf("%q %x", key, catalog.ConnectionTerms(s.McpServer))
}

// seal returns row with a token that has just been issued.
func (k *Keeper) seal(s server, row store.Connection, token *oauth2.Token) store.Connection {
	now, life := k.Now(), endless
	if !token.Expiry.IsZero() {
		life = min(max(time.Until(token.Expiry), time.Second), endless)
	}
	t := tokens{Access: token.AccessToken, Refresh: token.RefreshToken, Due: now.Add(life - life/4), Expires: now.Add(life)}
	if t.Refresh == "" {
		t.Due = t.Expires
	}
	text, _ := json.Marshal(t) // strings, and times within range
	row.Tokens, row.Refreshed, row.Leased = k.Vault.Seal(sealPurpose, sealName(s, row.ConnectionKey), text, now).Value, now.UnixNano(), 0
	return row
}

func (k *Keeper) load(ctx context.Context, s server, key store.ConnectionKey) (row store.Connection, t tokens, err error) {
	if row, err = k.DB.Connection(ctx, key); errors.Is(err, store.ErrNotFound) {
		return row, t, ErrNone
	} else if err != nil {
		return row, t, err
	}
	text, err := k.Vault.Open(store.Sealed{Purpose: sealPurpose, Name: sealName(s, key), Value: row.Tokens})
	if err != nil {
		return row, t, ErrNone
	}
	err = json.Unmarshal(text, &t)
	return row, t, err
}
