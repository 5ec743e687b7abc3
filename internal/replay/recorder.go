package replay

import (
	"slices"

	"github.com/waybill-gateway/waybill/internal/policy"
	"github.com/waybill-gateway/waybill/internal/receipt"
	"github.com/waybill-gateway/waybill/internal/ruling"
)

// A receipt holds the facts that its target's expressions gave, and the claims that
// its providers kept, at the time. A configuration that has them as they were then
// is its recorder. Any other may read more of a call than was recorded.

// couldHaveRecorded reports whether c, which is no older than a call, is its recorder.
func (c *Config) couldHaveRecorded(recorded Recorded) bool {
	target, version := recorded.Receipt.GetTarget(), recorded.Receipt.GetPolicyVersion()
	to := c.servers[target.GetServer()]
	if target.GetAccessType() == policy.AccessAgent {
		to = c.bridges[target.GetBridge()]
	}
	return to != nil && to.version <= version && !slices.ContainsFunc(providersOf(recorded), func(name string) bool {
		provider, found := c.providerSpecs[name]
		return name != "" && (!found || provider.Spec.GetVersion() > version)
	})
}

func providersOf(recorded Recorded) []string {
	return []string{recorded.Attributes.GetSubject().GetProvider(), recorded.Attributes.GetActor().GetProvider()}
}

func (c *Config) keepsMore(other *Config, providers ...string) bool {
	return slices.ContainsFunc(providers, func(name string) bool { return c.providers.KeepsMore(other.providers, name) })
}

// redecide decides a call that another configuration recorded. Revocations are left
// out: no proposal changes them, and they would hide what it does to the next chains
// of those who were once revoked.
func (c *Config) redecide(recorded Recorded, recorder *Config) Verdict {
	v := c.decide(recorded, recorder)
	// A missing claim never widens access, so only a denial can rest on one.
	if v.Outcome() == receipt.Deny && c.keepsMore(recorder, providersOf(recorded)...) && c.mayLackAClaim(v) {
		v.NeedsInput, v.CouldAllow = true, true
	}
	return v
}

func (c *Config) mayLackAClaim(v Verdict) bool {
	if v.call == nil {
		return v.Reason == receipt.ProviderMismatch
	}
	return slices.ContainsFunc(c.policies.Explain(v.call, ruling.Question(v.basis)).Findings, func(finding policy.Finding) bool {
		return len(finding.Failed) == 0 && len(finding.Unknown) > 0
	})
}
