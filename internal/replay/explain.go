package replay

import (
	"encoding/json"
	"fmt"
	"slices"
	"strings"

	waybillv1 "github.com/waybill-gateway/waybill/gen/waybill/v1"
	"github.com/waybill-gateway/waybill/internal/chain"
	"github.com/waybill-gateway/waybill/internal/policy"
	"github.com/waybill-gateway/waybill/internal/receipt"
	"github.com/waybill-gateway/waybill/internal/ruling"
)

// What a policy made of a call.
const (
	Match   = "match"
	NoMatch = "no_match"
)

// Explain says how the policies came to a recorded decision. The configuration
// must be that of the receipt's policy version.
func (c *Config) Explain(recorded Recorded) *waybillv1.Explanation {
	r := recorded.Receipt
	if !AskedPolicies(r) {
		note := "The call was refused before any policy was asked."
		if r.GetTarget().GetAccessType() == policy.AccessToken {
			note = "Providers decide this exchange, and no policy was asked."
		}
		return &waybillv1.Explanation{Outcome: r.GetOutcome(), Reason: r.GetReason(), Note: note}
	}
	verdict := c.Decide(recorded)
	e := c.explain(verdict)
	switch {
	case !verdict.Confirms(r):
		e.Note = strings.TrimSpace("The policies of this version do not give the decision that was recorded. " + e.GetNote())
	case verdict.Allowed() && r.GetOutcome() == receipt.Deny:
		e.Note = "The policies allowed the call, and it was then refused for another reason."
	case verdict.NeedsInput && verdict.call != nil:
		e.Note = "The decision depended on arguments, a message or a URI's query, which receipts do not keep. The receipt lists the policies that applied."
	}
	for _, grant := range r.GetGrants() {
		approver := receipt.ChainText([]*waybillv1.Principal{grant.GetApprover()})
		e.Note = strings.TrimSpace(fmt.Sprintf("%s The review %s was answered by grant %s, which %s approved.", e.GetNote(), grant.GetPolicy(), grant.GetId(), approver))
	}
	return e
}

func (c *Config) explain(v Verdict) *waybillv1.Explanation {
	e := &waybillv1.Explanation{Outcome: v.Outcome(), Reason: string(v.Reason), Note: v.detail, Basis: v.basis}
	if v.CouldAllow {
		e.Reason = ""
	}
	if v.call == nil {
		return e
	}
	e.Skill, e.Action, e.Resource = v.call.Facts.Skill, v.call.Facts.Action, v.call.Facts.Resource
	found := c.policies.Explain(v.call, ruling.Question(v.basis))
	var others []*waybillv1.PolicyExplanation
	for _, finding := range found.Findings {
		if finding.Applied {
			e.Policies = append(e.Policies, c.explainPolicy(finding, v.call))
		} else if !slices.ContainsFunc(finding.Failed, func(field string) bool { return strings.HasPrefix(field, "target.") }) {
			others = append(others, c.explainPolicy(finding, v.call))
		}
	}
	e.Policies = append(e.Policies, others...)
	if found.Nearest != nil {
		e.NearestAllow = c.explainPolicy(*found.Nearest, v.call)
	}
	return e
}

func (c *Config) explainPolicy(finding policy.Finding, call *policy.Call) *waybillv1.PolicyExplanation {
	e := &waybillv1.PolicyExplanation{Policy: c.policySpecs[finding.Policy].spec, Verdict: Match}
	switch {
	case len(finding.Failed) > 0:
		e.Verdict, e.Field = NoMatch, finding.Failed[0]
	case len(finding.Unknown) > 0:
		e.Verdict, e.Field = Unknown, finding.Unknown[0]
	default:
		return e
	}
	if e.Detail = valueOf(e.GetField(), call); e.GetField() == "when" && e.GetVerdict() == NoMatch {
		e.Detail = "false"
	}
	return e
}

// valueOf words what a call has for a policy's field.
func valueOf(field string, call *policy.Call) string {
	partial := func(text string, which policy.Partial) string {
		if call.Partial&which != 0 {
			return strings.TrimPrefix(fmt.Sprintf("%q and a part that is ", text), `"" and a part that is `) + "not kept"
		}
		return quoted(text)
	}
	switch group, name, _ := strings.Cut(field, "."); {
	case group == "subject":
		return principalValue(name, call.Subject)
	case group == "actor":
		return principalValue(name, call.Actor)
	case field == "target.bridge":
		return fmt.Sprintf("%q", call.Target.Bridge)
	case field == "target.server":
		return fmt.Sprintf("%q", call.Target.Server)
	case field == "target.accessType":
		return quoted(call.Target.AccessType)
	case field == "target.names":
		return partial(call.Target.Name, policy.PartialName)
	case field == "skills":
		return partial(call.Facts.Skill, policy.PartialSkill)
	case field == "actions":
		return partial(call.Facts.Action, policy.PartialAction)
	case field == "resources":
		return partial(call.Facts.Resource, policy.PartialResource)
	default:
		return Unknown
	}
}

func principalValue(field string, principal *chain.Principal) string {
	switch field {
	case "principalKind":
		if principal.IsClient() {
			return "a client"
		}
		return quoted(principal.Kind)
	case "clients":
		if !principal.IsClient() {
			return "no client"
		}
		return quoted(principal.Subject)
	case "provider":
		return quoted(principal.Provider)
	case "subjects":
		return quoted(principal.Subject)
	case "groups":
		return asJSON(principal.Groups)
	default:
		return asJSON(principal.Claims[strings.TrimPrefix(field, "claims.")])
	}
}

func quoted(text string) string {
	if text == "" {
		return Unknown
	}
	return fmt.Sprintf("%q", text)
}

func asJSON(value any) string {
	text, err := json.Marshal(value)
	if err != nil || string(text) == "null" {
		return Unknown
	}
	return string(text)
}
