package gate

import (
	"cmp"
	"context"
	"slices"

	"github.com/waybill-gateway/waybill/dataplane/snapshot"
	"github.com/waybill-gateway/waybill/internal/policy"
	"github.com/waybill-gateway/waybill/internal/receipt"
	"github.com/waybill-gateway/waybill/internal/ruling"
)

// Admit decides a hop and commits its receipt, allow or deny. The pass that it
// returns must be ended with Finish or Fail.
func (g *Gate) Admit(ctx context.Context, hop *Hop) (*Pass, error) {
	requestDigest := ""
	if hop.Body != nil || hop.Unreadable == nil {
		requestDigest = receipt.Digest(hop.Body)
	}
	var pass *Pass
	_, err := g.settle(func(d *docket) error {
		d.receipt.RequestDigest = requestDigest
		pass = &Pass{gate: g, docket: d, caller: hop.Caller, target: hop.Target}
		return g.judge(ctx, pass, hop)
	})
	if err != nil {
		return nil, err
	}
	return pass, nil
}

// judge makes every check on a hop, in order, and prepares the pass.
func (g *Gate) judge(ctx context.Context, pass *Pass, hop *Hop) (err error) {
	d := pass.docket
	if pass.route, err = g.approach(d, hop); err != nil {
		return err
	}
	decision, err := g.decide(ctx, d, hop, pass.route)
	if err != nil {
		return err
	}
	if err = pass.checkOwners(hop); err == nil && hop.FeedsTask {
		err = pass.decideAsOrigin(ctx, hop)
	}
	if err != nil || hop.Forward == nil {
		return err
	}
	if refusal := hop.Caller.ticket.Aim(pass.route.Audience, hop.Stream); refusal != nil {
		return refusal
	}
	d.upstream, d.stream = pass.route, hop.Stream
	allowance := &Allowance{Snapshot: d.snapshot, Route: pass.route, docket: d, target: hop.Target, delegateFor: decision.DelegateFor}
	if pass.request, err = hop.Forward(ctx, allowance); err != nil {
		return err
	}
	return pass.bind(ctx, hop.Body)
}

// approach names a hop and its caller in the docket, and finds its route. It makes
// the checks that come before policy.
func (g *Gate) approach(d *docket, hop *Hop) (*snapshot.Route, error) {
	unfit := d.describe(hop)
	if err := cmp.Or(g.identify(d, hop.Caller), hop.Unreadable, unfit); err != nil {
		return nil, err
	}
	route, err := d.route(hop.Target)
	if err != nil {
		return nil, err
	}
	if resources := hop.Caller.bearer.access.Resources; len(resources) > 0 && !slices.Contains(resources, route.PublicURL) {
		return nil, receipt.Refuse(receipt.WrongAudience, "the token was issued for another resource; ask for %s", route.PublicURL)
	}
	return route, nil
}

// decide finds a hop's facts and asks the policies.
func (g *Gate) decide(ctx context.Context, d *docket, hop *Hop, route *snapshot.Route) (policy.Decision, error) {
	call := d.party.calling(hop.Target, d.now)
	call.Operation, call.Facts, call.Input = hop.Operation, hop.Facts, hop.Input
	basis, source := route.Rules.Frame(call, hop.ReachOnly)
	d.receipt.FactsSource, d.retry = source, hop.Retry
	decision, err := g.askWithGrants(ctx, d, basis, call, nil)
	if err == nil && basis == receipt.BasisAdmission {
		d.conditions = d.snapshot.Policies.Settle(call)
	}
	return decision, err
}

// ask puts a call to the policies, and notes the question and the answer.
func (d *docket) ask(basis string, call *policy.Call) (policy.Decision, error) {
	if err := d.describeFacts(call.Facts); err != nil {
		return policy.Decision{}, err
	}
	decision, _, err := ruling.Ask(d.snapshot.Policies, basis, call)
	if err != nil {
		return policy.Decision{}, err
	}
	d.receipt.Basis = basis
	d.describePolicies(decision)
	return decision, refusalOf(decision)
}

func refusalOf(decision policy.Decision) error {
	switch decision.Reason {
	case receipt.Allowed:
		return nil
	case receipt.DeniedByPolicy:
		return receipt.Refuse(decision.Reason, "policy %q denies this call", decision.Policies[0].GetName())
	case receipt.ReviewRequired:
		return receipt.Refuse(decision.Reason, "policy %q holds this call for review", decision.Reviews[0].Policy)
	default:
		return receipt.Refuse(receipt.NoMatchingPolicy, "no policy allows this subject and actor to make this call")
	}
}
