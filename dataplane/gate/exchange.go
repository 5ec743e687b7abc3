package gate

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"net/http"
	"strings"
	"time"

	"github.com/waybill-gateway/waybill/dataplane/token"
	waybillv1 "github.com/waybill-gateway/waybill/gen/waybill/v1"
	"github.com/waybill-gateway/waybill/internal/chain"
	"github.com/waybill-gateway/waybill/internal/identity"
	"github.com/waybill-gateway/waybill/internal/policy"
	"github.com/waybill-gateway/waybill/internal/receipt"
)

// ErrActorToken is in the error of an exchange whose ActorToken was refused.
var ErrActorToken = errors.New("the agent's own JWT was refused")

// A Grant is a request to the token endpoint, as it was read.
type Grant struct {
	// SubjectToken is a person's JWT, or the subject token that an agent received.
	// Without one, the agent begins a chain of its own.
	SubjectToken string
	// ActorToken is the agent's own JWT.
	ActorToken string
	// ClientID is who the agent says that it is, if it says.
	ClientID string
	// Resources are published URLs to limit the new token to.
	Resources []string

	Header http.Header
	Body   []byte
	// Unreadable is why the endpoint refuses the request, if it does.
	Unreadable error
}

// Issued is a gateway token, or an authorization code, whose receipt is durable.
type Issued struct {
	Token     string
	ExpiresIn time.Duration
	ReceiptID string
	// RefreshToken is set for a sign-in that can be renewed.
	RefreshToken string
}

// Exchange decides a request for a gateway token, and commits its receipt.
// Providers and `may_act` decide it; policies decide the calls made with it.
func (g *Gate) Exchange(ctx context.Context, grant *Grant) (Issued, error) {
	var attempt exchange
	var signed token.Signed
	d, err := g.settle(func(d *docket) (err error) {
		attempt = exchange{docket: d, grant: grant}
		signed, err = attempt.judge(ctx)
		return err
	})
	if err != nil {
		if attempt.actorRefused {
			err = fmt.Errorf("%w: %w", ErrActorToken, err)
		}
		return Issued{}, err
	}
	return g.issued(d, signed), nil
}

func (g *Gate) issued(d *docket, signed token.Signed) Issued {
	g.link.Post(d.result(&waybillv1.Result{Status: receipt.StatusOK}))
	return Issued{Token: signed.Token, ExpiresIn: signed.Expiry.Sub(g.config.Now()), ReceiptID: d.receipt.GetId()}
}

func (d *docket) describeGrant(grant *Grant, credential string) {
	r := d.receipt
	r.Target = &waybillv1.Target{AccessType: policy.AccessToken}
	r.RequestDigest, r.TraceId = receipt.Digest(grant.Body), traceID(traceparent(grant.Header))
	r.CredentialHash = credentialHash(credential)
}

type exchange struct {
	*docket
	grant *Grant
	// actor is the agent that proved itself, if one did.
	actor        *chain.Principal
	actorRefused bool
}

func (e *exchange) judge(ctx context.Context) (token.Signed, error) {
	r, grant := e.receipt, e.grant
	e.describeGrant(grant, cmp.Or(grant.SubjectToken, grant.ActorToken))
	link := e.begin
	if r.Operation = receipt.BeginChain; token.Marked(grant.SubjectToken) {
		r.Operation, link = receipt.ExtendChain, e.extend
	}
	if grant.Unreadable != nil {
		return token.Signed{}, grant.Unreadable
	}

	actorErr := e.proveActor(ctx)
	// The subject is looked at even so, for the receipt to say whose chain was tried.
	err := link(ctx)
	if e.actorRefused = actorErr != nil; e.actorRefused || err != nil {
		return token.Signed{}, cmp.Or(actorErr, err)
	}
	resources, err := e.resources(grant.Resources)
	if err != nil {
		return token.Signed{}, err
	}
	return e.snapshot.Tokens.SignGateway(e.party.chain, resources, e.now)
}

func (e *exchange) proveActor(ctx context.Context) error {
	if e.grant.ActorToken == "" {
		return nil
	}
	assertion, err := e.verify(ctx, e.grant.ActorToken, chain.Agent, "only an agent's JWT can be a client_assertion or actor_token")
	if err != nil {
		return err
	}
	e.actor = &assertion.Principal
	// RFC 7521 section 4.2.
	if id := e.grant.ClientID; id != "" && id != assertion.Sub && id != e.actor.Subject {
		return receipt.Refuse(receipt.WrongActor, "client_id must be left out, or be the client_assertion's subject, %q", e.actor.Subject)
	}
	return nil
}

// verify checks a provider's JWT. Until more is known, the receipt names its principal.
func (e *exchange) verify(ctx context.Context, jwt, kind, otherwise string) (identity.Assertion, error) {
	assertion, err := e.snapshot.Providers.Verify(ctx, jwt, e.now)
	if err != nil {
		return assertion, err
	}
	e.authenticated = true
	if principal := assertion.Principal; principal.Kind != kind {
		_ = e.admit(e.newChain(principal))
		return assertion, receipt.Refuse(receipt.ProviderMismatch, "%s, and provider %q has principalKind %s", otherwise, principal.Provider, principal.Kind)
	}
	return assertion, nil
}

func (d *docket) newChain(subject chain.Principal) chain.Chain {
	c := chain.Begin(receipt.NewID(), subject, d.now, d.snapshot.ChainLifetime)
	c.Version = d.snapshot.Version
	return c
}

// begin starts a chain: an agent's own, or a person's with or without an agent acting.
func (e *exchange) begin(ctx context.Context) error {
	if e.grant.SubjectToken == "" {
		if e.actor == nil {
			return receipt.Refuse(receipt.MissingToken, "send the agent's own JWT as client_assertion")
		}
		return e.admit(e.newChain(*e.actor))
	}
	person, err := e.verify(ctx, e.grant.SubjectToken, chain.Person, "only a person's JWT can begin a chain as subject_token")
	if err != nil {
		return e.blameActor(err)
	}
	if err := e.join(e.newChain(person.Principal)); err != nil {
		return err
	}
	return checkActor(e.actor, person)
}

// checkActor refuses an actor, or the lack of one, that a person's provider rules out.
func checkActor(actor *chain.Principal, person identity.Assertion) error {
	if required := person.RequiredActor; required != nil && !policy.Matches(required, actor) {
		return receipt.Refuse(receipt.WrongActor, "provider %q requires one of its requiredActor agents to be acting", person.Principal.Provider)
	}
	if person.MayAct != nil {
		return checkMayAct(actor, *person.MayAct)
	}
	return nil
}

// extend adds the agent that a subject token names to its chain.
func (e *exchange) extend(context.Context) error {
	delegation, err := e.snapshot.Tokens.OpenSubject(e.grant.SubjectToken)
	if err != nil {
		return e.blameActor(err)
	}
	e.authenticated = e.authenticated || e.now.Before(delegation.Chain.End)
	target := policy.Target{AccessType: policy.AccessAgent, Bridge: delegation.Bridge, Name: delegation.Agent}
	e.receipt.Target.Bridge, e.receipt.Target.Name = target.Bridge, target.Name

	// The hop's own chain must still stand, as well as the longer one.
	hopErr := e.admit(delegation.Chain)
	hop := e.party
	if err := cmp.Or(hopErr, e.join(delegation.Chain), checkMayAct(e.actor, delegation.MayAct)); err != nil {
		return err
	}
	route, err := e.snapshot.Route(target)
	if err != nil {
		return receipt.Refuse(receipt.NoMatchingPolicy, "the agent that was delegated to is no longer behind this gateway")
	}
	if err := route.CheckActor(delegation.MayAct); err != nil {
		return err
	}
	_, err = e.ask(receipt.BasisReach, hop.calling(target, e.now))
	return err
}

// join admits c with the proven agent, if there is one, as its newest link.
func (e *exchange) join(c chain.Chain) error {
	if e.actor != nil {
		c = c.Extend(*e.actor)
	}
	return e.admit(c)
}

// blameActor has the receipt of a bad subject token name the agent that sent it.
func (e *exchange) blameActor(err error) error {
	if e.actor != nil && e.party == nil {
		_ = e.admit(e.newChain(*e.actor))
	}
	return err
}

func checkMayAct(actor *chain.Principal, mayAct chain.Identity) error {
	if actor == nil {
		return receipt.Refuse(receipt.WrongActor, "send the redeeming agent's own JWT as client_assertion or actor_token")
	}
	if actor.Identity != mayAct {
		return receipt.Refuse(receipt.WrongActor, "may_act names %q of %q, and the actor is %q of %q", mayAct.Subject, mayAct.Issuer, actor.Subject, actor.Issuer)
	}
	return nil
}

// resources returns the published URLs that the token is limited to. Asking for
// the gateway itself asks for no limit.
func (d *docket) resources(all []string) (resources []string, err error) {
	unlimited := false
	for _, asked := range all {
		if route, ok := d.snapshot.Published(asked); ok {
			resources = append(resources, route.PublicURL)
		} else if strings.TrimSuffix(asked, "/") == d.snapshot.URL {
			unlimited = true
		} else {
			return nil, receipt.Refuse(receipt.UnknownTarget, "%q is neither %s nor an agent or MCP server that it publishes", d.conceal(asked), d.snapshot.URL)
		}
	}
	if unlimited {
		return nil, nil
	}
	return resources, nil
}
