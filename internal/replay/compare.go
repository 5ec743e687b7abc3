package replay

import (
	"cmp"
	"slices"

	waybillv1 "github.com/waybill-gateway/waybill/gen/waybill/v1"
	"github.com/waybill-gateway/waybill/internal/chain"
	"github.com/waybill-gateway/waybill/internal/policy"
	"github.com/waybill-gateway/waybill/internal/receipt"
	"github.com/waybill-gateway/waybill/internal/ruling"
)

// maxGroups bounds a comparison's memory and its report.
const maxGroups = 2000

// A Comparison finds the recorded calls that two configurations decide differently.
// It is for one goroutine.
type Comparison struct {
	live, proposed *Config

	// recorder has the target and the providers as they were for the last call added.
	// It was fetched for recorderVersion, unless it is live.
	recorder        *Config
	recorderVersion int64
	configAt        func(version int64) (*Config, error)

	replayed, flipped, untold, skipped, ungrouped int64

	groups []*waybillv1.ReplayGroup
	byKey  map[groupKey]*waybillv1.ReplayGroup
}

type groupKey struct {
	subject, actor chain.Identity
	target         policy.Target
	before, after  string
}

// NewComparison returns a comparison that has seen no call. configAt gives the
// configuration at an earlier policy version.
func NewComparison(live, proposed *Config, configAt func(version int64) (*Config, error)) *Comparison {
	return &Comparison{live: live, proposed: proposed, recorder: live, configAt: configAt, byKey: map[groupKey]*waybillv1.ReplayGroup{}}
}

// Add decides a call both ways. Calls must come newest first.
func (c *Comparison) Add(r *waybillv1.Receipt, attributes *waybillv1.Attributes) error {
	// An exchange stands or falls with the hop that delegated, which is compared.
	if !AskedPolicies(r) || r.GetOperation() == receipt.ExtendChain {
		c.skipped++
		return nil
	}
	recorded := Recorded{Receipt: r, Attributes: attributes}
	if version := r.GetPolicyVersion(); version != c.recorderVersion && !c.recorder.couldHaveRecorded(recorded) {
		recorder, err := c.configAt(version)
		if err != nil {
			return err
		}
		c.recorder, c.recorderVersion = recorder, version
	}
	c.replayed++
	c.compare(recorded)
	return nil
}

func (c *Comparison) compare(recorded Recorded) {
	r := recorded.Receipt
	live, proposed := c.live.redecide(recorded, c.recorder), c.proposed.redecide(recorded, c.recorder)
	before, after := live.Outcome(), proposed.Outcome()
	if before == after && (after != Unknown || c.sameQuestion(live, proposed)) {
		return
	}
	// A receipt of the policies that are still in force knows what they made of the arguments.
	if before == Unknown && c.live.unchangedSince(live, r) && sameCall(c.live, c.recorder, live, c.recorder.decide(recorded, c.recorder)) {
		before = policyOutcome(r)
	}
	switch {
	case before == after && after != Unknown:
		return
	case before == Unknown || after == Unknown:
		c.untold++
	default:
		c.flipped++
	}
	c.group(r, before, after)
}

// policyOutcome returns what policies said of a call, whatever else refused it.
func policyOutcome(r *waybillv1.Receipt) string {
	if (Verdict{Reason: receipt.Allowed}).Confirms(r) {
		return receipt.Allow
	}
	return receipt.Deny
}

// sameQuestion reports whether both configurations put the same call to the same
// policies, so that whatever is not kept would lead both to the same answer.
func (c *Comparison) sameQuestion(live, proposed Verdict) bool {
	return sameCall(c.live, c.proposed, live, proposed) && slices.EqualFunc(c.live.inPlay(live), c.proposed.inPlay(proposed), samePolicy)
}

func (c *Comparison) group(r *waybillv1.Receipt, before, after string) {
	key := groupKey{
		subject: chain.Identity{Issuer: r.GetSubject().GetIssuer(), Subject: r.GetSubject().GetSubject()},
		actor:   chain.Identity{Issuer: r.GetActor().GetIssuer(), Subject: r.GetActor().GetSubject()},
		target:  ruling.TargetOf(r.GetTarget()), before: before, after: after,
	}
	switch group := c.byKey[key]; {
	case group != nil:
		group.Calls++
	case len(c.groups) == maxGroups:
		c.ungrouped++
	default:
		group = &waybillv1.ReplayGroup{
			Subject: r.GetSubject(), Actor: r.GetActor(), Target: r.GetTarget(),
			Before: before, After: after, Calls: 1, ExampleReceiptId: r.GetId(),
		}
		c.groups, c.byKey[key] = append(c.groups, group), group
	}
}

// Totals returns the counts so far, without the groups.
func (c *Comparison) Totals() *waybillv1.ReplayReceiptsResponse {
	return &waybillv1.ReplayReceiptsResponse{Replayed: c.replayed, Flipped: c.flipped, Untold: c.untold, Skipped: c.skipped, Ungrouped: c.ungrouped}
}

// Report returns the counts and the groups, once every call has been added.
func (c *Comparison) Report() *waybillv1.ReplayReceiptsResponse {
	report := c.Totals()
	report.Groups = slices.Clone(c.groups)
	slices.SortStableFunc(report.Groups, func(a, b *waybillv1.ReplayGroup) int { return cmp.Compare(b.GetCalls(), a.GetCalls()) })
	return report
}
