package replay

import (
	"regexp"
	"strings"

	waybillv1 "github.com/waybill-gateway/waybill/gen/waybill/v1"
	"github.com/waybill-gateway/waybill/internal/chain"
	"github.com/waybill-gateway/waybill/internal/policy"
	"github.com/waybill-gateway/waybill/internal/receipt"
	"github.com/waybill-gateway/waybill/internal/ruling"
)

// Unknown is the outcome of a call that depends on what is not kept.
const Unknown = "unknown"

// Recorded is what the log keeps of a call.
type Recorded struct {
	Receipt    *waybillv1.Receipt
	Attributes *waybillv1.Attributes
	// ParentAttributes are those of the receipt's parent. They matter only if
	// NeedsParent, and without them such a call's outcome is unknown.
	ParentAttributes *waybillv1.Attributes
}

// AskedPolicies reports whether policies had a say in a receipt. Only then can it
// be decided again.
func AskedPolicies(r *waybillv1.Receipt) bool { return r.GetBasis() != "" }

// NeedsParent reports whether deciding a receipt again takes its parent's
// attributes. An exchange asks about the hop that delegated, whose actor is in the
// middle of the new chain.
func NeedsParent(r *waybillv1.Receipt) bool {
	return AskedPolicies(r) && r.GetOperation() == receipt.ExtendChain && len(r.GetChain()) > 2
}

// A Verdict is what a configuration makes of a call. The zero value denies.
type Verdict struct {
	policy.Decision
	// detail says why the call was refused before policies were asked, if it was.
	detail string
	basis  string
	// call is the one that the decision rests on, or nil if policies were not asked.
	call *policy.Call
}

// Outcome returns receipt.Allow, receipt.Deny or Unknown.
func (v Verdict) Outcome() string {
	switch {
	case v.CouldAllow:
		return Unknown
	case v.Allowed():
		return receipt.Allow
	default:
		return receipt.Deny
	}
}

// Confirms reports whether policies gave the answer that a receipt implies. A call
// that they allow may still be refused for another reason, such as its task's owner.
func (v Verdict) Confirms(r *waybillv1.Receipt) bool {
	switch reason := receipt.Reason(r.GetReason()); reason {
	case receipt.NoMatchingPolicy, receipt.DeniedByPolicy, receipt.ReviewRequired:
		return r.GetOutcome() == receipt.Deny && (v.Reason == reason || v.NeedsInput)
	default:
		return v.Outcome() != receipt.Deny
	}
}

func refused(err error) Verdict {
	refusal := receipt.AsRefusal(err, receipt.InternalError)
	return Verdict{Reason: refusal.Reason, detail: refusal.Detail}
}

// Decide decides again a call for which AskedPolicies holds, taking its facts as
// they were recorded.
func (c *Config) Decide(recorded Recorded) Verdict {
	carried := ruling.ChainOf(recorded.Receipt, recorded.Attributes)
	if err := c.revocations.CheckCall(&carried, ruling.TargetOf(recorded.Receipt.GetTarget())); err != nil {
		return refused(err)
	}
	return c.decide(recorded, c)
}

// decide takes the recorded facts wherever c has the same expressions as baseline.
func (c *Config) decide(recorded Recorded, baseline *Config) Verdict {
	r := recorded.Receipt
	call := &policy.Call{Target: ruling.TargetOf(r.GetTarget()), Operation: r.GetOperation(), Time: r.GetTime().AsTime()}
	for _, grant := range r.GetGrants() {
		call.Granted = append(call.Granted, grant.GetPolicy())
	}
	if r.GetOperation() == receipt.RequestAccess {
		call.Operation = ruling.UsualOperation(call.Target.AccessType)
	}
	if r.GetOperation() == receipt.ExtendChain {
		if NeedsParent(r) && recorded.ParentAttributes == nil {
			return Verdict{
				NeedsInput: true, CouldAllow: true,
				detail: "the groups and claims of the agent that delegated are beside the parent receipt, which is not at hand",
			}
		}
		call.Target.AccessType, recorded = policy.AccessAgent, delegatingHop(recorded)
	}

	rules, gateway, err := c.find(call.Target)
	if err != nil {
		return refused(err)
	}
	if gateway != r.GetGateway() {
		return refused(receipt.Refuse(receipt.UnknownTarget, "the target is behind the gateway %q", gateway))
	}
	ends, err := c.readmit(gateway, recorded)
	if err != nil {
		return refused(err)
	}
	call.Subject, call.Actor = &ends.Subject, &ends.Actor

	basis := receipt.BasisFull
	if source := r.GetFactsSource(); source == receipt.FromGuard || source == receipt.FromCaller {
		// Authorize has no input, and sees the operation of a hop that may be either kind of send.
		call.Facts, call.Settled, call.Partial = factsOf(r), recorded.Attributes.GetConditions(), policy.PartialOperation
		// A proposal's new conditions would have been settled by the message, which is not kept.
		if c == baseline {
			call.Input = noInput
		}
	} else {
		basis = frame(call, r, rules, baseline)
	}
	if call.Target.AccessType == policy.AccessResource {
		call.Partial |= cutAtConcealed(&call.Target.Name, policy.PartialName)
	}
	call.Partial |= cutAtConcealed(&call.Facts.Resource, policy.PartialResource)
	return c.ask(basis, call)
}

// delegatingHop returns an exchange with the chain as it was before it grew.
func delegatingHop(exchange Recorded) Recorded {
	r, attributes := exchange.Receipt, exchange.Attributes
	if NeedsParent(r) {
		attributes = exchange.ParentAttributes
	}
	return Recorded{Attributes: attributes, Receipt: &waybillv1.Receipt{
		Time: r.GetTime(), ChainEndTime: r.GetChainEndTime(), Subject: r.GetSubject(), Chain: r.GetChain()[:max(len(r.GetChain())-1, 0)],
	}}
}

func (c *Config) readmit(gateway string, recorded Recorded) (chain.Chain, error) {
	ends, err := c.gateways[gateway].Readmit(c.providers, ruling.ChainOf(recorded.Receipt, recorded.Attributes))
	if err == nil && !recorded.Receipt.GetTime().AsTime().Before(ends.End) {
		err = receipt.Refuse(receipt.ChainEnded, "the chain would have ended before the call")
	}
	return ends, err
}

// frame finds a recorded call's facts and basis. Expressions read a request that
// is not kept, so those that did not make the receipt's facts seldom give any.
func frame(call *policy.Call, r *waybillv1.Receipt, rules *ruling.Rules, baseline *Config) (basis string) {
	call.Facts = ruling.RequestFacts(call.Target)
	if r.GetFactsSource() == receipt.FromFacts {
		earlier, _, err := baseline.find(call.Target)
		if expressions := rules.Facts(call.Target); err == nil && expressions != nil && expressions.Equal(earlier.Facts(call.Target)) {
			call.Facts = factsOf(r)
			return receipt.BasisFull
		}
	}
	basis, source := rules.Frame(call, r.GetBasis() == receipt.BasisReach)
	if source == receipt.FromFacts {
		call.Partial = rules.Facts(call.Target).Failed(call.Facts)
	}
	return basis
}

func (c *Config) ask(basis string, call *policy.Call) Verdict {
	decision, reading, err := ruling.Ask(c.policies, basis, call)
	if err != nil {
		return refused(err)
	}
	return Verdict{Decision: decision, basis: basis, call: reading}
}

func factsOf(r *waybillv1.Receipt) policy.Facts {
	return policy.Facts{Skill: r.GetSkill(), Action: r.GetAction(), Resource: r.GetResource()}
}

// noInput is an input that is known to hold nothing, unlike one that was not kept.
func noInput(string) []byte { return []byte("null") }

var concealed = regexp.MustCompile(`[:?]` + receipt.Concealed + `[0-9a-f]{24}(?:@|$)`)

// cutAtConcealed cuts a URI where its hashed password or query begins, and returns
// which if it did.
func cutAtConcealed(uri *string, which policy.Partial) policy.Partial {
	if !strings.Contains(*uri, receipt.Concealed) {
		return 0
	}
	at := concealed.FindStringIndex(*uri)
	if at == nil {
		return 0
	}
	*uri = (*uri)[:at[0]+1]
	return which
}
