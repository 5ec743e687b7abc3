// Package narrate words traces and explanations for a person at a terminal. All
// text goes through package termtext.
package narrate

import (
	"cmp"
	"fmt"
	"io"
	"slices"
	"strings"
	"time"

	waybillv1 "github.com/waybill-gateway/waybill/gen/waybill/v1"
	"github.com/waybill-gateway/waybill/internal/receipt"
	"github.com/waybill-gateway/waybill/internal/termtext"
)

// A page gathers lines, each of which stays one line.
type page struct{ strings.Builder }

func (p *page) say(format string, args ...any) {
	p.WriteString(strings.TrimRight(termtext.Line(fmt.Sprintf(format, args...)), " ") + "\n")
}

func (p *page) writeTo(out io.Writer) error {
	_, err := io.WriteString(out, p.String())
	return err
}

// Trace writes a chain's hops as a tree, and marks the receipt id.
func Trace(out io.Writer, trace *waybillv1.TraceReceiptResponse, id string) error {
	var p page
	hops := trace.GetHops()
	if len(hops) > 0 && hops[0].GetDecision().GetReceipt().GetSubject() != nil {
		first := hops[0].GetDecision().GetReceipt()
		p.say("Chain %s, begun by %s of %s", first.GetChainId(), Name(first.GetSubject()), first.GetSubject().GetIssuer())
	}
	// rails[depth] is drawn below the latest hop at that depth.
	var rails []string
	for i, hop := range hops {
		depth := min(max(int(hop.GetDepth()), 0), len(rails))
		branch, rail := "└─ ", "   "
		if next := slices.IndexFunc(hops[i+1:], func(h *waybillv1.Hop) bool { return h.GetDepth() <= hop.GetDepth() }); next >= 0 && hops[i+1+next].GetDepth() == hop.GetDepth() {
			branch, rail = "├─ ", "│  "
		}
		above := strings.Join(rails[:depth], "")
		rails = append(rails[:depth], rail)

		decision := hop.GetDecision()
		r, mark := decision.GetReceipt(), ""
		if strings.EqualFold(r.GetId(), id) {
			mark = "   <== this one"
		}
		p.say("%s%s %s%s", above+branch, strings.ToUpper(r.GetOutcome()), call(r), mark)
		if why := joined("; ", grounds(r), result(decision)); why != "" {
			p.say("%s  %s", above+rail, why)
		}
		if hop.GetRetryOf() != "" {
			p.say("%s  a retry of %s", above+rail, hop.GetRetryOf())
		}
		p.say("%s  %s  receipt %s, entry %d", above+rail, r.GetTime().AsTime().Format(time.RFC3339), r.GetId(), decision.GetIndex())
	}
	if trace.GetTruncated() {
		p.say("Some hops are left out. `waybill receipts list --chain ID --limit 0` lists them all.")
	}
	return p.writeTo(out)
}

// Name words one principal.
func Name(p *waybillv1.Principal) string { return receipt.ChainText([]*waybillv1.Principal{p}) }

// call words who asked for what.
func call(r *waybillv1.Receipt) string {
	actor := "someone unauthenticated"
	if r.GetActor() != nil {
		actor = Name(r.GetActor())
	}
	switch r.GetOperation() {
	case receipt.BeginChain:
		return cmp.Or(receipt.ChainText(r.GetChain()), actor) + " asks to begin a chain"
	case receipt.SignIn:
		return cmp.Or(receipt.ChainText(r.GetChain()), actor) + " asks to sign in"
	case receipt.RefreshToken:
		return cmp.Or(receipt.ChainText(r.GetChain()), actor) + " asks to refresh its token"
	case receipt.ExtendChain:
		return actor + " asks to join the chain"
	}
	return joined(", ", fmt.Sprintf("%s -> %s: %s", actor, receipt.TargetText(r.GetTarget()), r.GetOperation()),
		facts(r.GetTarget(), r.GetSkill(), r.GetAction(), r.GetResource()))
}

// facts leaves out those that only repeat the target's name.
func facts(target *waybillv1.Target, skill, action, resource string) string {
	var parts []string
	for _, fact := range [][2]string{{"skill", skill}, {"action", action}, {"resource", resource}} {
		if fact[1] != "" && (fact[1] != target.GetName() || target.GetBridge() != "") {
			parts = append(parts, fmt.Sprintf("%s %q", fact[0], fact[1]))
		}
	}
	return strings.Join(parts, ", ")
}

// grounds words why a call was decided as it was.
func grounds(r *waybillv1.Receipt) string {
	var refusal, policies string
	if r.GetOutcome() != receipt.Allow {
		refusal = joined(": ", r.GetReason(), r.GetDetail())
	}
	if names := Policies(r); names != "" {
		policies = fmt.Sprintf("policy %s at version %d", names, r.GetPolicyVersion())
	}
	return joined("; ", refusal, policies, Grants(r))
}

// Grants names the grants that answered a call's reviews, and their approvers.
func Grants(r *waybillv1.Receipt) string {
	var grants []string
	for _, grant := range r.GetGrants() {
		grants = append(grants, fmt.Sprintf("approved by %s in grant %s", Name(grant.GetApprover()), grant.GetId()))
	}
	return strings.Join(grants, "; ")
}

// Policies names the policies that applied to a call, with any effect but allow.
func Policies(r *waybillv1.Receipt) string {
	var names []string
	for _, policy := range r.GetPolicies() {
		name := policy.GetName()
		if policy.GetObserved() {
			name += " (" + policy.GetVerdict() + ", only observed)"
		} else if policy.GetVerdict() != receipt.Allow || r.GetOutcome() != receipt.Allow {
			name += " (" + policy.GetVerdict() + ")"
		}
		names = append(names, name)
	}
	if r.GetPoliciesOmitted() > 0 {
		names = append(names, fmt.Sprintf("and %d more", r.GetPoliciesOmitted()))
	}
	return strings.Join(names, ", ")
}

// Status words what became of an allowed call, and of its skill if a guard was to ask.
func Status(decision *waybillv1.Decision) string {
	if decision.GetSkillStatus() == "" {
		return decision.GetStatus()
	}
	return decision.GetStatus() + " (skill " + decision.GetSkillStatus() + ")"
}

func result(decision *waybillv1.Decision) string {
	if decision.GetStatus() == "" {
		return ""
	}
	r := decision.GetResult()
	parts := []string{"result " + Status(decision), r.GetReason()}
	if r.GetHttpStatus() >= 300 {
		parts = append(parts, fmt.Sprint("HTTP ", r.GetHttpStatus()))
	}
	if r.GetErrorCode() != 0 {
		parts = append(parts, fmt.Sprint("code ", r.GetErrorCode()))
	}
	if r.GetTaskId() != "" {
		parts = append(parts, joined(" ", fmt.Sprintf("task %q", r.GetTaskId()), r.GetTaskState()))
	}
	return joined(", ", parts...)
}

// joined joins the parts that are not empty.
func joined(separator string, parts ...string) string {
	return strings.Join(slices.DeleteFunc(parts, func(part string) bool { return part == "" }), separator)
}
