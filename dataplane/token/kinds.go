package token

import (
	"encoding/base64"
	"time"

	"github.com/waybill-gateway/waybill/internal/chain"
)

// How long tokens last, unless their chain ends first.
const (
	GatewayLifetime  = 15 * time.Minute
	SessionLifetime  = 5 * time.Minute
	workloadLifetime = 5 * time.Minute
)

// Signed is a token and when it expires.
type Signed struct {
	Token  string
	Expiry time.Time
}

func (i *Issuer) issue(kind kind, body claims) (Signed, error) {
	token, err := i.sign(kind, body)
	return Signed{Token: token, Expiry: time.Unix(body.Expiry, 0)}, err
}

// Access is what a gateway token says.
type Access struct {
	Chain chain.Chain
	// Resources are the only published URLs at which it is good (RFC 8707). With
	// none, it is good at all.
	Resources []string
	Expiry    time.Time
}

// SignGateway returns a gateway token: the only bearer that the gateway takes.
func (i *Issuer) SignGateway(c chain.Chain, resources []string, now time.Time) (Signed, error) {
	body := linkClaims(c, now, now.Add(GatewayLifetime), append([]string{i.url}, resources...)...)
	body.State = stateOf(c)
	return i.issue(gatewayKind, body)
}

// OpenGateway reads a gateway token, expired or not.
func (i *Issuer) OpenGateway(token string) (Access, error) {
	body, err := i.open(gatewayKind, token)
	if err != nil {
		return Access{}, err
	}
	return Access{Chain: body.chain(), Resources: body.Audience[1:], Expiry: time.Unix(body.Expiry, 0)}, nil
}

// A Delegation is what a subject token says: that MayAct, the agent which a hop
// called, may carry Chain on until it ends.
type Delegation struct {
	Chain         chain.Chain
	MayAct        chain.Identity
	Bridge, Agent string
}

// SignSubject returns a subject token, which only the token endpoint takes.
func (i *Issuer) SignSubject(d Delegation, now time.Time) (Signed, error) {
	body := linkClaims(d.Chain, now, d.Chain.End, i.url+EndpointPath)
	body.MayAct, body.State = &d.MayAct, stateOf(d.Chain)
	body.State.Bridge, body.State.Agent = d.Bridge, d.Agent
	return i.issue(subjectKind, body)
}

// OpenSubject reads a subject token, whether or not its chain has ended.
func (i *Issuer) OpenSubject(token string) (Delegation, error) {
	body, err := i.open(subjectKind, token)
	if err != nil {
		return Delegation{}, err
	}
	return Delegation{Chain: body.chain(), MayAct: *body.MayAct, Bridge: body.State.Bridge, Agent: body.State.Agent}, nil
}

// SignSession returns the bearer for the upstream at audience. Its `sub` is the
// same for as long as the subject, the actor and the upstream are.
func (i *Issuer) SignSession(c chain.Chain, audience string, now time.Time) (Signed, error) {
	body := linkClaims(c, now, now.Add(SessionLifetime), audience)
	session := i.MAC("session", c.Subject.Issuer, c.Subject.Subject, c.Actor.Issuer, c.Actor.Subject, audience)
	body.Subject = base64.RawURLEncoding.EncodeToString(session[:18])
	return i.issue(sessionKind, body)
}

// SessionExpiry returns when a session token of this gateway expires.
func (i *Issuer) SessionExpiry(token string) (time.Time, error) {
	body, err := i.open(sessionKind, token)
	return time.Unix(body.Expiry, 0), err
}

// SignWorkload returns a JWT that a cloud trades for its own credential. It names
// an MCP server, and says nothing of any chain.
func (i *Issuer) SignWorkload(server, audience string, now time.Time) (string, error) {
	return i.sign(workloadKind, claims{
		Subject:  "mcp:" + server,
		Audience: []string{audience},
		IssuedAt: now.Unix(),
		Expiry:   now.Add(workloadLifetime).Unix(),
	})
}
