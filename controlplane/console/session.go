package console

import (
	"context"
	"crypto/cipher"
	"crypto/rand"
	"encoding/base64"
	"encoding/json"
	"errors"
	"time"

	"connectrpc.com/connect/v2"

	"github.com/waybill-gateway/waybill/controlplane/store"
	"github.com/waybill-gateway/waybill/internal/aead"
	"github.com/waybill-gateway/waybill/internal/receipt"
)

// A session holds a browser's credential for the API. The browser has only the
// session's secret, which the API does not take. The database has the secret's hash,
// and the credential encrypted under it, so neither alone gives the credential.
type session struct {
	Credential string
	// Own is set if the credential was issued for this session, and should end with it.
	Own bool

	secret string
}

// A use is what a secret is good for. It is part of the hash, so a secret has only one.
type use struct {
	name     string
	lifetime time.Duration
}

var (
	asCookie = use{"console cookie", 8 * time.Hour}
	asLink   = use{"console link", 10 * time.Minute}
)

// mark returns a token for a purpose, which cannot be known without the session's secret.
func (s session) mark(purpose string) string {
	token := receipt.HashParts("console mark", purpose, s.secret)
	return base64.RawURLEncoding.EncodeToString(token[:16])
}

func (u use) hash(secret string) []byte {
	hash := receipt.HashParts(u.name, secret)
	return hash[:]
}

func sealer(secret string) cipher.AEAD {
	return aead.New(receipt.HashParts("console key", secret))
}

type sessions struct {
	db  *store.DB
	now func() time.Time
}

// start stores a session under a new secret.
func (s sessions) start(ctx context.Context, u use, started session) (secret string, expires time.Time, err error) {
	secret, expires = rand.Text(), s.now().Add(u.lifetime)
	plain, _ := json.Marshal(started)
	sealed := sealer(secret).Seal(nil, nil, plain, nil)
	return secret, expires, s.db.Write(ctx, func(tx store.Tx) error {
		return tx.PutConsoleSession(ctx, store.ConsoleSession{Hash: u.hash(secret), Sealed: sealed, Expires: expires.UnixNano()}, s.now().UnixNano())
	})
}

func (s sessions) find(ctx context.Context, u use, secret string) (session, error) {
	row, err := s.db.ConsoleSession(ctx, u.hash(secret), s.now().UnixNano())
	if errors.Is(err, store.ErrNotFound) {
		return session{}, errNoSession()
	} else if err != nil {
		return session{}, err
	}
	plain, err := sealer(secret).Open(nil, nil, row.Sealed, nil)
	if err != nil {
		return session{}, err
	}
	found := session{secret: secret}
	return found, json.Unmarshal(plain, &found)
}

// take finds a session and ends it. Of two that race, one gets it.
func (s sessions) take(ctx context.Context, u use, secret string) (session, error) {
	// Reading comes first, so that a stranger's guess never holds up the log's writer.
	found, err := s.find(ctx, u, secret)
	if err == nil {
		err = s.db.Write(ctx, func(tx store.Tx) error { return tx.DeleteConsoleSession(ctx, u.hash(secret)) })
	}
	if errors.Is(err, store.ErrNotFound) {
		return session{}, errNoSession()
	}
	return found, err
}

func errNoSession() error { return refuse(connect.CodeUnauthenticated, "the session has ended") }
