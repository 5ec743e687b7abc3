package gate

import (
	"cmp"
	"errors"
	"net/http"
	"regexp"
	"strings"
	"time"

	"github.com/waybill-gateway/waybill/dataplane/snapshot"
	"github.com/waybill-gateway/waybill/dataplane/token"
	"github.com/waybill-gateway/waybill/internal/policy"
	"github.com/waybill-gateway/waybill/internal/quota"
	"github.com/waybill-gateway/waybill/internal/receipt"
)

// A Caller is the sender of one request, whose gateway token was good when it
// arrived. Admit checks it again, by the snapshot that decides.
type Caller struct {
	token       string
	traceparent string
	// bearer is what the token was last found to be.
	bearer *bearer
	// ticket is the room that Enter found for the request.
	ticket quota.Ticket
}

// A bearer is a verified gateway token as one snapshot sees it. It never changes.
type bearer struct {
	access token.Access
	issuer *token.Issuer
	hash   string

	serial uint64
	party  *party
}

// Owner returns an opaque name for the caller's subject and actor together: what
// tasks, contexts and sessions belong to.
func (c *Caller) Owner() string { return string(c.bearer.party.owner) }

// Authenticate checks a request's gateway token, before its body is read. target
// is as much as the path tells, for the receipt of a refusal. A revocation is left
// to Admit, so that the receipt says what was tried.
func (g *Gate) Authenticate(header http.Header, target policy.Target) (*Caller, error) {
	caller := &Caller{token: bearerToken(header), traceparent: traceparent(header)}
	if current, _ := g.link.Snapshot(); current != nil && g.recognize(caller, current) == nil && caller.bearer.check(g.config.Now()) == nil {
		return caller, nil
	}
	// A refusal is a decision too, and a newer snapshot may not agree with it.
	_, err := g.settle(func(d *docket) error {
		_ = d.describeTarget(target)
		if err := g.identify(d, caller); err != nil {
			return err
		}
		return errNoDecision
	})
	if errors.Is(err, errNoDecision) {
		return caller, nil
	}
	return nil, err
}

// identify names the caller in a docket, and checks its token.
func (g *Gate) identify(d *docket, caller *Caller) error {
	d.trace(caller.traceparent)
	if err := g.recognize(caller, d.snapshot); err != nil {
		d.receipt.CredentialHash = credentialHash(caller.token)
		return err
	}
	d.party, d.receipt.CredentialHash = caller.bearer.party, caller.bearer.hash
	d.authenticated = d.now.Before(caller.bearer.access.Expiry)
	return cmp.Or(caller.bearer.check(d.now), d.party.revoked)
}

// recognize brings caller.bearer up to date with a snapshot. A signature is
// verified once for each set of keys, and a chain readmitted once for each snapshot.
func (g *Gate) recognize(caller *Caller, current *snapshot.Snapshot) error {
	if caller.token == "" {
		return receipt.Refuse(receipt.MissingToken, "send one Authorization header with a Bearer token from %s", current.URL+token.EndpointPath)
	}
	known := caller.bearer
	if known == nil {
		known, _ = g.bearers.GetIfPresent(caller.token)
	}
	if known != nil && known.serial == current.Serial {
		caller.bearer = known
		return nil
	}

	fresh := &bearer{issuer: current.Tokens, serial: current.Serial}
	var err error
	if known != nil && known.issuer == current.Tokens {
		fresh.access, fresh.hash = known.access, known.hash
	} else {
		if fresh.access, err = current.Tokens.OpenGateway(caller.token); err != nil {
			return err
		}
		fresh.hash = credentialHash(caller.token)
	}
	if fresh.party, err = newParty(current, fresh.access.Chain); err != nil {
		return err
	}
	g.bearers.Set(caller.token, fresh)
	caller.bearer = fresh
	return nil
}

func (b *bearer) check(now time.Time) error {
	if err := b.party.check(now); err != nil {
		return err
	}
	if !now.Before(b.access.Expiry) {
		return receipt.Refuse(receipt.TokenExpired, "the token expired at %s; get a new one", b.access.Expiry.UTC().Format(time.RFC3339))
	}
	return nil
}

// bearerToken returns the token in a request's one Authorization header, or "".
func bearerToken(header http.Header) string {
	if values := header["Authorization"]; len(values) == 1 {
		if scheme, credential, _ := strings.Cut(values[0], " "); strings.EqualFold(scheme, "Bearer") {
			return strings.TrimSpace(credential)
		}
	}
	return ""
}

func credentialHash(credential string) string {
	if credential == "" {
		return ""
	}
	return receipt.Digest([]byte(credential))
}

var traceparentForm = regexp.MustCompile(`^00-[0-9a-f]{32}-[0-9a-f]{16}-[0-9a-f]{2}$`)

// traceparent returns a request's W3C trace context, if it is well formed.
func traceparent(header http.Header) string {
	if values := header["Traceparent"]; len(values) == 1 && traceparentForm.MatchString(values[0]) {
		return values[0]
	}
	return ""
}

func traceID(traceparent string) string {
	if traceparent == "" {
		return ""
	}
	return traceparent[3:35]
}
