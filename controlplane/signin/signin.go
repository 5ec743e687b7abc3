// Package signin signs admins and approvers in with a browser, and keeps the
// short-lived tokens that they get. A step under way is sealed in the browser, and
// codes and tokens are hashed in the database, so any controller can serve any step.
package signin

import (
	"context"
	"encoding/base64"
	"encoding/json"
	"errors"
	"log/slog"
	"net/http"
	"net/url"
	"regexp"
	"time"

	"github.com/waybill-gateway/waybill/controlplane/ledger"
	"github.com/waybill-gateway/waybill/controlplane/store"
	"github.com/waybill-gateway/waybill/controlplane/vault"
	"github.com/waybill-gateway/waybill/internal/oidc"
	"github.com/waybill-gateway/waybill/internal/page"
	"github.com/waybill-gateway/waybill/internal/quota"
	"github.com/waybill-gateway/waybill/internal/receipt"
	"github.com/waybill-gateway/waybill/internal/revocation"
	"github.com/waybill-gateway/waybill/internal/trust"
)

// The paths that a Desk serves.
const (
	Prefix    = "/admin/"
	LoginPath = Prefix + "login"
	TokenPath = Prefix + "token"
	// CallbackPath is the redirect URI that providers must allow. It differs from a
	// gateway's, so that no code that was sent to a replica can be redeemed here.
	CallbackPath = Prefix + "callback"
)

const (
	stepLifetime = 10 * time.Minute
	stepPurpose  = "admin sign-in"
)

// A Desk signs people in. It is safe for concurrent use.
type Desk struct {
	DB    *store.DB
	Log   *ledger.Ledger
	Vault *vault.Vault
	Quota *quota.Quota
	// Rules returns those in force.
	Rules func(context.Context) (Rules, error)
	// Refused logs the sign-in of someone who is revoked.
	Refused func(ctx context.Context, author, detail string)
	// Arrive takes over a browser that came by BrowserURL, once it has signed in.
	Arrive func(w http.ResponseWriter, r *http.Request, token, next string)
	Logger *slog.Logger
	Now    func() time.Time
}

// Rules say who may sign in at one policy version.
type Rules struct {
	Version     int64
	Login       *oidc.RelyingParty
	Revocations revocation.Set
}

// BrowserURL returns where a browser signs in, to go on to a path on the controller.
func BrowserURL(next string) string { return LoginPath + "?next=" + url.QueryEscape(next) }

// localPath leaves out all that a browser could read as another host.
var localPath = regexp.MustCompile(`^/([!-.0-\[\]-~][!-\[\]-~]*)?$`)

// MaxNextBytes is the longest path that BrowserURL takes, so that a step fits in a cookie.
const MaxNextBytes = 1000

// A step is what a browser keeps while it is at the provider.
type step struct {
	Attempt oidc.Attempt
	Expires time.Time
	// Either Next or Command says where the sign-in leads.
	Next    string
	Command *command
}

// ServeHTTP serves the paths under Prefix.
func (d *Desk) ServeHTTP(w http.ResponseWriter, r *http.Request) {
	if refusal := d.Quota.ServeUnknown(w, r, maxFormBytes, d.serve); refusal != nil {
		page.Refusal(w, "You are not signed in", refusal)
	}
}

func (d *Desk) serve(w http.ResponseWriter, r *http.Request) {
	var err error
	switch r.Method + " " + r.URL.Path {
	case "GET " + LoginPath:
		err = d.begin(w, r)
	case "GET " + CallbackPath:
		err = d.finish(w, r)
	case "POST " + TokenPath:
		d.serveToken(w, r)
	default:
		http.NotFound(w, r)
	}
	if err != nil {
		page.Refusal(w, "You are not signed in", d.explain(err))
	}
}

func (d *Desk) explain(err error) *receipt.Refusal {
	if refusal, ok := errors.AsType[*receipt.Refusal](err); ok {
		return refusal
	}
	d.Logger.Error("cannot sign a person in", "error", err)
	return receipt.Refuse(receipt.InternalError, "the controller's output says why")
}

func (d *Desk) begin(w http.ResponseWriter, r *http.Request) (err error) {
	query := r.URL.Query()
	s := step{Expires: d.Now().Add(stepLifetime), Next: query.Get("next")}
	if len(s.Next) > MaxNextBytes || !localPath.MatchString(s.Next) {
		if s.Command, err = readCommand(query); err != nil {
			return err
		}
	}
	rules, err := d.Rules(r.Context())
	if err != nil {
		return err
	}
	provider, chosen := page.ChooseProvider(w, r, rules.Login.Providers())
	if !chosen {
		return nil
	}
	// The Host header may be forged, but a provider takes only redirect URIs that it knows.
	back := url.URL{Scheme: "http", Host: r.Host, Path: CallbackPath}
	if isSecure(r) {
		back.Scheme = "https"
	}
	var location string
	if location, s.Attempt, err = rules.Login.Begin(r.Context(), oidc.Request{Provider: provider, RedirectURI: back.String()}); err != nil {
		return err
	}
	text, err := json.Marshal(s)
	if err != nil {
		return err
	}
	setCookie(w, r, base64.RawURLEncoding.EncodeToString(d.Vault.Seal(stepPurpose, "", text, d.Now()).Value), stepLifetime)
	page.Redirect(w, location)
	return nil
}

func (d *Desk) finish(w http.ResponseWriter, r *http.Request) error {
	ctx := r.Context()
	s, ok := d.stepOf(r)
	if !ok {
		return receipt.Refuse(receipt.InvalidToken, "this sign-in was begun in another browser, is already done, or was left too long; start again, with cookies allowed")
	}
	rules, err := d.Rules(ctx)
	if err != nil {
		return err
	}
	person, err := rules.Login.Finish(ctx, s.Attempt, r.URL.Query(), d.Now())
	if err != nil {
		return err
	}
	setCookie(w, r, "", -time.Second)
	session, author := Session{Principal: person.Principal, Version: rules.Version}, Author(person.Principal)
	if err := rules.Revocations.CheckPrincipal(person.Principal.Identity, revocation.Now); err != nil {
		d.Refused(ctx, author, err.Error())
		return err
	}
	if err := d.checkQuota(ctx, author); err != nil {
		return err
	}
	if s.Command != nil {
		return d.offerCode(w, r, s.Command, session)
	}
	token, err := d.open(ctx, session, "console")
	if err == nil {
		d.Arrive(w, r, token, s.Next)
	}
	return err
}

func (d *Desk) stepOf(r *http.Request) (s step, ok bool) {
	cookie, err := r.Cookie(cookieName(r))
	if err != nil {
		return s, false
	}
	sealed, _ := base64.RawURLEncoding.DecodeString(cookie.Value)
	text, err := d.Vault.Open(store.Sealed{Purpose: stepPurpose, Value: sealed})
	ok = err == nil && json.Unmarshal(text, &s) == nil && d.Now().Before(s.Expires)
	return s, ok
}

// isSecure reports whether the browser uses TLS. Off loopback a controller listens
// only with TLS, or behind it.
func isSecure(r *http.Request) bool {
	return r.TLS != nil || !trust.IsLoopback((&url.URL{Host: r.Host}).Hostname())
}

// cookieName has, under TLS, the prefix that keeps other hosts from setting it.
func cookieName(r *http.Request) string {
	if isSecure(r) {
		return "__Host-waybill-sign-in"
	}
	return "waybill-sign-in"
}

func setCookie(w http.ResponseWriter, r *http.Request, value string, life time.Duration) {
	http.SetCookie(w, &http.Cookie{
		Name: cookieName(r), Value: value, Path: "/", MaxAge: int(life.Seconds()),
		HttpOnly: true, Secure: isSecure(r), SameSite: http.SameSiteLaxMode,
	})
}
