package waybill

import (
	"context"
	"errors"
	"net/http"
)

// The extensions that an agent's card declares.
const (
	GuardExtension      = "https://github.com/waybill-gateway/waybill/a2a/extensions/guard/v1"
	DelegationExtension = "https://api.p0.app/agentic/a2a/extensions/subject-delegation/v1"
)

// ErrNotDelegated is the error for a call to the gateway outside an invocation that
// brought a subject token. An actor never falls back to its own identity.
var ErrNotDelegated = errors.New("waybill: no subject token came with this invocation, so there is no chain to carry on")

// An Actor is an agent that carries its callers' chains on.
type Actor struct {
	GatewayURL string
	// BehindTLS says that a mesh encrypts the connection, so that GatewayURL may be
	// plain HTTP beyond loopback.
	BehindTLS bool
	// Identity is the issuer and subject of what JWT returns.
	Identity Identity
	// JWT gives the agent's own JWT.
	JWT JWTSource
	// HTTPClient reaches the gateway. It is http.DefaultClient if nil.
	HTTPClient *http.Client
}

// A delegationKey differs for each actor, so that one cannot use another's subject token.
type delegationKey struct{ actor *Actor }

// Delegate returns the context of one invocation, whose calls carry on the chain in
// subjectToken. With an empty one they fail, whatever ctx held. Package waybilla2a
// calls it for each message.
func (a *Actor) Delegate(ctx context.Context, subjectToken string) context.Context {
	var source *TokenSource
	if subjectToken != "" {
		source = a.gateway().Source(func(context.Context) (string, error) { return subjectToken, nil }, a.JWT)
	}
	return context.WithValue(ctx, delegationKey{a}, source)
}

// Token returns the gateway token of the invocation that ctx belongs to.
func (a *Actor) Token(ctx context.Context) (string, error) { return a.source(ctx).Token(ctx) }

// Client returns an HTTP client for A2A and MCP calls, which all invocations may
// share. A request to the gateway carries the token of the invocation that its
// context belongs to, or fails. A request to anything else carries none.
func (a *Actor) Client() *http.Client { return a.gateway().presenting(a.source) }

func (a *Actor) source(ctx context.Context) *TokenSource {
	source, _ := ctx.Value(delegationKey{a}).(*TokenSource)
	return source
}

func (a *Actor) gateway() TokenClient {
	return TokenClient{GatewayURL: a.GatewayURL, BehindTLS: a.BehindTLS, HTTPClient: a.HTTPClient}
}
