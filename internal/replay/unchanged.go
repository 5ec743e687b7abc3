package replay

import (
	"reflect"
	"slices"

	"google.golang.org/protobuf/proto"

	waybillv1 "github.com/waybill-gateway/waybill/gen/waybill/v1"
	"github.com/waybill-gateway/waybill/internal/chain"
	"github.com/waybill-gateway/waybill/internal/policy"
	"github.com/waybill-gateway/waybill/internal/ruling"
)

// A call whose arguments are not kept can still be told in two ways: a change that
// touches nothing in play leaves it as it is, and its receipt shows what the
// policies of its day made of it.

// inPlay returns the policies that could apply to a verdict's call.
func (c *Config) inPlay(v Verdict) []*waybillv1.Policy {
	var specs []*waybillv1.Policy
	for _, name := range c.policies.InPlay(v.call, ruling.Question(v.basis)) {
		specs = append(specs, c.policySpecs[name].spec)
	}
	return specs
}

// unchangedSince reports whether the policies in play are all that applied in a
// receipt, or could have, and none has changed since.
func (c *Config) unchangedSince(v Verdict, r *waybillv1.Receipt) bool {
	if v.call == nil || r.GetPoliciesOmitted() > 0 {
		return false
	}
	inPlay := c.inPlay(v)
	for _, applied := range r.GetPolicies() {
		if !applied.GetObserved() && !slices.ContainsFunc(inPlay, func(p *waybillv1.Policy) bool { return p.GetName() == applied.GetName() }) {
			return false
		}
	}
	return !slices.ContainsFunc(inPlay, func(p *waybillv1.Policy) bool { return p.GetVersion() > r.GetPolicyVersion() })
}

// sameCall reports whether two configurations read a call alike, and would also have
// read alike whatever of it is not kept.
func sameCall(c, other *Config, ours, theirs Verdict) bool {
	a, b := ours.call, theirs.call
	return a != nil && b != nil && ours.basis == theirs.basis && a.Facts == b.Facts && a.Partial == b.Partial &&
		c.sameExpressions(other, a.Target) && samePrincipal(a.Subject, b.Subject) && samePrincipal(a.Actor, b.Actor) &&
		!c.keepsMore(other, a.Subject.Provider, a.Actor.Provider) && !other.keepsMore(c, a.Subject.Provider, a.Actor.Provider)
}

func (c *Config) sameExpressions(other *Config, target policy.Target) bool {
	ours, _, _ := c.find(target)
	theirs, _, _ := other.find(target)
	return ours.Facts(target).Equal(theirs.Facts(target))
}

func samePolicy(a, b *waybillv1.Policy) bool { return a == b || proto.Equal(a, b) }

func samePrincipal(a, b *chain.Principal) bool { return reflect.DeepEqual(a, b) }
