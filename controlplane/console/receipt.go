package console

import (
	"cmp"
	"errors"
	"slices"
	"strings"

	"golang.org/x/mod/sumdb/note"
	"google.golang.org/protobuf/proto"

	"github.com/waybill-gateway/waybill/controlplane/activity"
	waybillv1 "github.com/waybill-gateway/waybill/gen/waybill/v1"
	"github.com/waybill-gateway/waybill/internal/manifest"
	"github.com/waybill-gateway/waybill/internal/receipt"
)

type receiptView struct {
	*waybillv1.GetReceiptResponse
	Route       []stop
	Trace       *waybillv1.TraceReceiptResponse
	Explanation *waybillv1.Explanation
	// Applied are the policies that had a say, or else came nearest, and Others those that only name the target.
	Applied, Others []policyView
	Inclusion       inclusion
}

func (v *visit) receipt() error {
	id := v.r.PathValue("id")
	found, err := v.api.receipts.GetReceipt(v.ctx, &waybillv1.GetReceiptRequest{Id: id})
	if err != nil {
		return err
	}
	trace, traceErr := v.api.receipts.TraceReceipt(v.ctx, &waybillv1.TraceReceiptRequest{Id: id})
	explained, explainErr := v.api.policies.ExplainReceipt(v.ctx, &waybillv1.ExplainReceiptRequest{Id: id})
	head, headErr := v.api.receipts.GetCheckpoint(v.ctx, new(waybillv1.GetCheckpointRequest))
	if err := cmp.Or(traceErr, explainErr, headErr); err != nil {
		return err
	}
	r, explanation := found.GetDecision().GetReceipt(), explained.GetExplanation()
	view := receiptView{GetReceiptResponse: found, Trace: trace, Explanation: explanation, Route: routeOf(trace, found.GetDecision())}
	view.Inclusion = checkInclusion(found, head.GetLogKey())
	policies, nearest := explanation.GetPolicies(), explanation.GetNearestAllow()
	isNearest := func(p *waybillv1.PolicyExplanation) bool {
		return p.GetPolicy().GetName() == nearest.GetPolicy().GetName()
	}
	if nearest != nil && !slices.ContainsFunc(policies, isNearest) {
		policies = append(policies, nearest)
	}
	for _, p := range policies {
		shown := policyView{PolicyExplanation: p, Nearest: isNearest(p)}
		if p.GetVerdict() == "no_match" && !shown.Nearest {
			view.Others = append(view.Others, shown)
			continue
		}
		shown.Clauses = clausesOf(p, explanation, found)
		if shown.YAML, err = yamlText(&waybillv1.Resource{Kind: &waybillv1.Resource_Policy{Policy: p.GetPolicy()}}); err != nil {
			return err
		}
		view.Applied = append(view.Applied, shown)
	}
	return v.show("receipt", principalText(r.GetActor())+" → "+cmp.Or(targetText(r.GetTarget()), targetKind(r.GetTarget())), view)
}

// A stop is a principal or a target on the drawing of a chain.
type stop struct {
	Name, Kind string
	// By is the call that reached it, if there is one to show.
	By      *waybillv1.Decision
	Current bool
}

// routeOf returns the line of calls that led to a decision, and goes on from there
// for as long as each call led to just one more.
func routeOf(trace *waybillv1.TraceReceiptResponse, asked *waybillv1.Decision) []stop {
	byID, next := map[string]*waybillv1.Decision{}, map[string][]*waybillv1.Decision{}
	for _, hop := range trace.GetHops() {
		r := hop.GetDecision().GetReceipt()
		byID[r.GetId()] = hop.GetDecision()
		if !activity.IsUpkeep(r) && r.GetBasis() != receipt.BasisReach && r.GetOperation() != receipt.Authorize {
			next[r.GetParentId()] = append(next[r.GetParentId()], hop.GetDecision())
		}
	}
	var line []*waybillv1.Decision
	for d := asked; d != nil && len(line) <= len(byID); d = byID[d.GetReceipt().GetParentId()] {
		line = slices.Insert(line, 0, d)
	}
	for after := next[asked.GetReceipt().GetId()]; len(after) == 1 && len(line) <= len(byID); after = next[after[0].GetReceipt().GetId()] {
		line = append(line, after[0])
	}
	route := stopsOf(line[0].GetReceipt().GetChain())
	for i, d := range line {
		r := d.GetReceipt()
		// An agent is drawn once: as the target of one call, under the name with which it made the next.
		if i > 0 && r.GetOperation() != receipt.Authorize {
			route[len(route)-1].Kind += ", as " + principalText(r.GetActor())
		}
		reached := stop{Name: cmp.Or(targetText(r.GetTarget()), r.GetGateway()), Kind: targetKind(r.GetTarget()), By: d, Current: d == asked}
		if r.GetOperation() == receipt.Authorize {
			reached.Name, reached.Kind = cmp.Or(r.GetSkill(), "unknown"), "skill"
		}
		route = append(route, reached)
	}
	return route
}

func stopsOf(chain []*waybillv1.Principal) []stop {
	if len(chain) == 0 {
		return []stop{{Name: principalText(nil), Kind: "caller"}}
	}
	stops := make([]stop, len(chain))
	for i, principal := range chain {
		stops[i] = stop{Name: principalText(principal), Kind: "actor"}
	}
	stops[0].Kind = "originator"
	return stops
}

type policyView struct {
	*waybillv1.PolicyExplanation
	Nearest bool
	Clauses []clause
	YAML    string
}

// A clause sets what one field of a policy asks beside what the call had.
type clause struct {
	Field, Asks, Had, Note string
	// Stopped marks the one at which the policy failed to match, or met the unknown.
	Stopped bool
}

func clausesOf(explained *waybillv1.PolicyExplanation, call *waybillv1.Explanation, found *waybillv1.GetReceiptResponse) []clause {
	p, r, attributes := explained.GetPolicy(), found.GetDecision().GetReceipt(), found.GetAttributes()
	clauses := []clause{
		{Field: "subject", Asks: matcherText(p.GetSubject()), Had: principalText(r.GetSubject()), Note: vouchedText(attributes.GetSubject())},
		{Field: "actor", Asks: matcherText(p.GetActor()), Had: principalText(r.GetActor()), Note: vouchedText(attributes.GetActor())},
		{Field: "target", Asks: targetMatcherText(p.GetTarget()), Had: receipt.TargetText(r.GetTarget())},
		{Field: "skills", Asks: strings.Join(p.GetSkills(), " or "), Had: cmp.Or(call.GetSkill(), "unknown")},
		{Field: "actions", Asks: strings.Join(p.GetActions(), " or "), Had: cmp.Or(call.GetAction(), "unknown")},
		{Field: "resources", Asks: strings.Join(p.GetResources(), " or "), Had: cmp.Or(call.GetResource(), "unknown")},
		{Field: "when", Asks: p.GetWhen(), Note: "a receipt keeps no arguments or message"},
	}
	stoppedAt, _, _ := strings.Cut(explained.GetField(), ".")
	for i, c := range clauses {
		if c.Field == stoppedAt {
			clauses[i].Stopped, clauses[i].Note = true, explained.GetField()+" was "+explained.GetDetail()
		}
	}
	return slices.DeleteFunc(clauses, func(c clause) bool { return c.Asks == "" })
}

func yamlText(r *waybillv1.Resource) (string, error) {
	text, err := manifest.YAML(r)
	return string(text), err
}

// An inclusion is what came of checking a receipt's proof.
type inclusion struct {
	Failure error
	Size    int64
}

func checkInclusion(found *waybillv1.GetReceiptResponse, logKey string) inclusion {
	key, err := note.NewVerifier(logKey)
	if err != nil {
		return inclusion{Failure: err}
	}
	entry, err := receipt.VerifyProof(found.GetProof(), key)
	if err != nil {
		return inclusion{Failure: err}
	}
	if !proto.Equal(entry.GetReceipt(), found.GetDecision().GetReceipt()) {
		return inclusion{Failure: errors.New("the proof is of another receipt")}
	}
	tree, err := receipt.OpenCheckpoint(found.GetProof().GetCheckpoint(), key)
	return inclusion{Failure: err, Size: tree.N}
}
