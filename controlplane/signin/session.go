package signin

import (
	"context"
	"crypto/rand"
	"encoding/json"
	"errors"
	"strings"
	"time"

	"golang.org/x/oauth2"

	"github.com/waybill-gateway/waybill/controlplane/ledger"
	"github.com/waybill-gateway/waybill/controlplane/store"
	waybillv1 "github.com/waybill-gateway/waybill/gen/waybill/v1"
	"github.com/waybill-gateway/waybill/internal/chain"
	"github.com/waybill-gateway/waybill/internal/receipt"
)

const (
	// TokenLifetime is how long a person's groups are taken on the provider's last word.
	TokenLifetime = time.Hour
	codeLifetime  = 5 * time.Minute
	// maxSessions bounds one person's sign-ins in a TokenLifetime, since each is logged for ever.
	maxSessions = 30

	tokenPrefix = "waybill_session_"
)

// The kinds of session.
const (
	codeKind  = "code"
	tokenKind = "token"
)

// A Session is a person's sign-in. It carries no role: those are found at each use.
type Session struct {
	Principal chain.Principal
	// Version is the policy version at which it began.
	Version int64
	// Challenge is the PKCE challenge of a code.
	Challenge string    `json:",omitempty"`
	Expires   time.Time `json:"-"`
}

// Author returns a principal's name for the log. Neither a provider's name nor a
// token's has a slash, so no two authors read alike.
func Author(principal chain.Principal) string { return principal.Provider + "/" + principal.Subject }

// IsToken reports whether a credential has the form of a session's token.
func IsToken(credential string) bool { return strings.HasPrefix(credential, tokenPrefix) }

// Session returns the one that has a token, or a *receipt.Refusal if none has.
func (d *Desk) Session(ctx context.Context, token string) (Session, error) {
	row, err := d.DB.Session(ctx, tokenKind, receipt.Hash(token), d.Now().UnixNano())
	if errors.Is(err, store.ErrNotFound) {
		return Session{}, receipt.Refuse(receipt.TokenExpired, "the sign-in has ended; sign in again, as with `waybill login`")
	} else if err != nil {
		return Session{}, err
	}
	return decode(row)
}

// End signs out the author who holds a token.
func (d *Desk) End(ctx context.Context, author, token string) error {
	return d.Log.NoteAccount(ctx, ledger.AnyVersion, &waybillv1.AccountEvent{Author: author, Action: "signed out"}, func(tx store.Tx) error {
		return tx.EndSession(ctx, receipt.Hash(token))
	})
}

// open logs a sign-in to an application, and returns its token.
func (d *Desk) open(ctx context.Context, s Session, application string) (token string, err error) {
	token, s.Challenge, s.Expires = tokenPrefix+rand.Text(), "", d.Now().Add(TokenLifetime)
	event := &waybillv1.AccountEvent{Author: Author(s.Principal), Action: "signed in", To: application}
	return token, d.Log.NoteAccount(ctx, ledger.AnyVersion, event, func(tx store.Tx) error { return d.put(ctx, tx, tokenKind, token, s) })
}

// promise returns a code that can be redeemed for s.
func (d *Desk) promise(ctx context.Context, s Session) (code string, err error) {
	code, s.Expires = rand.Text(), d.Now().Add(codeLifetime)
	return code, d.DB.Write(ctx, func(tx store.Tx) error { return d.put(ctx, tx, codeKind, code, s) })
}

// redeem spends a code, even if the verifier is wrong.
func (d *Desk) redeem(ctx context.Context, code, verifier string) (Session, error) {
	errUnknown := receipt.Refuse(receipt.InvalidToken, "the code is unknown, spent or expired, or its verifier is wrong")
	hash, now := receipt.Hash(code), d.Now().UnixNano()
	// A stranger's guess must not take a turn from the log.
	row, err := d.DB.Session(ctx, codeKind, hash, now)
	if err == nil {
		err = d.DB.Write(ctx, func(tx store.Tx) (err error) {
			row, err = tx.TakeSession(ctx, codeKind, hash, now)
			return err
		})
	}
	if errors.Is(err, store.ErrNotFound) {
		return Session{}, errUnknown
	} else if err != nil {
		return Session{}, err
	}
	s, err := decode(row)
	if err == nil && s.Challenge != oauth2.S256ChallengeFromVerifier(verifier) {
		return Session{}, errUnknown
	}
	return s, err
}

func (d *Desk) checkQuota(ctx context.Context, author string) error {
	count, err := d.DB.CountSessions(ctx, author, d.Now().UnixNano())
	if err == nil && count >= maxSessions {
		return receipt.Refuse(receipt.RateLimited, "%s has signed in %d times in the last hour; try again later", author, count)
	}
	return err
}

func (d *Desk) put(ctx context.Context, tx store.Tx, kind, secret string, s Session) error {
	body, err := json.Marshal(s)
	if err != nil {
		return err
	}
	row := store.Session{Hash: receipt.Hash(secret), Kind: kind, Author: Author(s.Principal), Expires: s.Expires.UnixNano(), Body: body}
	return tx.PutSession(ctx, row, d.Now().UnixNano())
}

func decode(row store.Session) (Session, error) {
	s := Session{Expires: time.Unix(0, row.Expires)}
	err := json.Unmarshal(row.Body, &s)
	return s, err
}
