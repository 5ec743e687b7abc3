package gate

import (
	"context"
	"errors"
	"net/http"

	"github.com/waybill-gateway/waybill/dataplane/snapshot"
	"github.com/waybill-gateway/waybill/dataplane/token"
	"github.com/waybill-gateway/waybill/dataplane/upstream"
	"github.com/waybill-gateway/waybill/internal/policy"
	"github.com/waybill-gateway/waybill/internal/receipt"
	"github.com/waybill-gateway/waybill/internal/ruling"
)

// A Pass is an allowed hop whose receipt is durable. It is for one goroutine.
type Pass struct {
	gate   *Gate
	docket *docket
	caller *Caller
	target policy.Target
	route  *snapshot.Route

	// request is given up when it is sent, so it cannot be sent twice.
	request *upstream.Request
	// secrets are a third party's credential.
	secrets []string
	// owned are the handles known to be the caller's.
	owned []Handle

	sent, ended bool
	httpStatus  int
	// outcome is the last that was revealed.
	outcome Outcome
	// reaching serves for each entry of a list.
	reaching *policy.Call
}

// ReceiptID returns the id of the hop's receipt.
func (p *Pass) ReceiptID() string { return p.docket.receipt.GetId() }

// Snapshot returns the snapshot that decided the hop.
func (p *Pass) Snapshot() *snapshot.Snapshot { return p.docket.snapshot }

// Route returns the way to the hop's upstream.
func (p *Pass) Route() *snapshot.Route { return p.route }

// Send dispatches the request, once. The response's body must be closed, and all
// that is read from it scrubbed. An error is for Fail. Until then, a revocation cuts it.
//
// What would mislead the caller if it were passed on is not: a redirect or a 401
// is an error, and a 503 becomes a 502, since the gateway's 503 means that nothing ran.
func (p *Pass) Send(ctx context.Context) (*http.Response, error) {
	request := p.request
	if p.request = nil; request == nil {
		return nil, receipt.Refuse(receipt.InternalError, "the hop has no request to send")
	}
	if p.route.Credential == nil {
		request.AppendProof = p.docket.appendProof
	}
	ctx, flight := p.depart(ctx)
	response, err := p.route.Client.Do(ctx, request)
	if p.sent = !errors.Is(err, upstream.ErrNotSent); err != nil {
		flight.end()
		return nil, err
	}
	flight.ReadCloser, flight.meter.GRPC, response.Body = response.Body, request.GRPC, flight

	switch p.httpStatus = response.StatusCode; {
	case p.httpStatus == http.StatusServiceUnavailable:
		response.StatusCode = http.StatusBadGateway
	case p.httpStatus == http.StatusUnauthorized:
		err = p.Rejected()
	case p.httpStatus/100 == 3:
		err = receipt.Refuse(receipt.UpstreamRefused, "the upstream answered with a redirect (%d), which is never followed; configure its final URL", p.httpStatus)
	}
	if err != nil {
		_ = response.Body.Close()
		return nil, err
	}
	return response, nil
}

// Rejected explains an upstream's answer that the gateway is not authenticated.
func (p *Pass) Rejected() error {
	if p.route.Credential != nil {
		if p.route.Credential.Personal != nil {
			return p.rejectPersonal()
		}
		p.route.Credential.Rejected()
		return receipt.Refuse(receipt.UpstreamRefused, "the upstream answered 401 to the credential configured for it")
	}
	return receipt.Refuse(receipt.UpstreamRefused, "the upstream answered 401; it must trust the keys at %s, and take its own configured URL as the audience", p.Snapshot().URL+token.KeysPath)
}

// Reaches reports whether the caller reaches target, and so may see it in a list.
func (p *Pass) Reaches(target policy.Target) bool {
	d := p.docket
	current, _ := p.gate.link.Snapshot()
	if p.reaching == nil {
		p.reaching = new(policy.Call)
	}
	*p.reaching = *d.party.calling(target, d.now)
	decision, _, err := ruling.Ask(current.Policies, receipt.BasisReach, p.reaching)
	return err == nil && decision.Allowed()
}
