package approvals

import (
	"fmt"
	"strings"
	"testing"

	waybillv1 "github.com/waybill-gateway/waybill/gen/waybill/v1"
	"github.com/waybill-gateway/waybill/internal/manifest"
	"github.com/waybill-gateway/waybill/internal/receipt"
)

func (w *world) observed(policy string) (ids []string) {
	page, err := w.Log.ListReceipts(w.t.Context(), &waybillv1.ListReceiptsRequest{Filter: &waybillv1.ReceiptFilter{Observed: policy}})
	w.must(err)
	for _, decision := range page.GetDecisions() {
		ids = append(ids, decision.GetReceipt().GetId())
	}
	return ids
}

func TestObservingChangesNoOutcomeAndIsFound(t *testing.T) {
	w := newWorld(t)
	w.Apply(`{kind: Policy, name: freeze, effect: deny, mode: observe, %s, %s, resources: [incident/4711]}`, anyone, tickets)
	w.Apply(`{kind: Policy, name: look, effect: review, mode: observe, %s, %s, review: {%s}}`, anyone, tickets, leads)
	caught := w.expect(receipt.Allowed, w.call(w.dana, first))
	w.expect(receipt.Allowed, w.call(w.dana, second))
	verdict := caught.GetPolicies()[1]
	w.want("noted", []any{verdict.GetName(), verdict.GetVerdict(), verdict.GetObserved()}, "[freeze deny true]")
	w.want("found", []any{w.observed("freeze"), len(w.observed("look")), w.observed("tools"), len(w.list("", ""))}, []any{[]string{caught.GetId()}, 2, "[]", 0})

	w.Apply(`{kind: Policy, name: freeze, effect: deny, %s, %s, resources: [incident/4711]}`, anyone, tickets)
	w.expect(receipt.DeniedByPolicy, w.call(w.dana, first))
	w.want("found once enforced", len(w.observed("freeze")), 1)
}

func TestAnObserverThatReadsAnAmbiguousKeyRefusesNothing(t *testing.T) {
	w := newWorld(t)
	const policy, ambiguous = `{kind: Policy, name: cap, effect: deny, %s, %s, when: "arguments.amount > 5" %s}`, `{"id":"%34711","Amount":1}`
	w.Apply(policy, anyone, tickets, ", mode: observe")
	caught := w.expect(receipt.Allowed, w.call(w.dana, ambiguous))
	w.want("found", w.observed("cap"), []string{caught.GetId()})
	w.Apply(policy, anyone, tickets, "")
	w.expect(receipt.MalformedRequest, w.call(w.dana, ambiguous))
}

func TestObserversThatDoNotFitInAReceiptAreStillFound(t *testing.T) {
	w := newWorld(t)
	var names, policies []string
	for i := range 12 {
		names = append(names, fmt.Sprintf("%s%02d", strings.Repeat("o", 60), i))
		policies = append(policies, fmt.Sprintf(`{kind: Policy, name: %s, effect: deny, mode: observe, %s, %s}`, names[i], anyone, tickets))
	}
	w.Apply(strings.Join(policies, "\n---\n"))
	short := w.expect(receipt.Allowed, w.call(w.dana, first))
	// This one's proof is deflated, and its guard's question is answered all the same.
	long := w.expect(receipt.Allowed, w.call(w.dana, `{"id":"`+strings.Repeat("9", 1000)+`"}`))
	w.want("omitted", []any{short.GetPoliciesOmitted(), long.GetPoliciesOmitted()}, "[5 5]")
	w.want("the guard's answer", w.authorize("close", "").GetOutcome(), receipt.Allow)
	for range 2 {
		for _, name := range names {
			w.want(name, w.observed(name)[1:], []string{long.GetId(), short.GetId()})
		}
		w.StopController()
		w.StartController()
	}
}

func TestUnsoundReviewsAndWebhooksAreRefused(t *testing.T) {
	w := newWorld(t)
	w.SetSecret("plain", "hunter2")
	policy := fmt.Sprintf(`{kind: Policy, name: p, %s, %s, `, anyone, tickets)
	gateway := fmt.Sprintf(`{kind: Gateway, name: default, url: %q, requestWebhook: {url: %[1]q, `, w.URL)
	for yaml, want := range map[string]string{
		policy + `effect: review}`:                                                          "needs a `review`",
		policy + `effect: deny, review: {` + leads + `}}`:                                   "no other effect",
		policy + `effect: allow, mode: observe}`:                                            "only to a deny or a review",
		policy + `effect: review, review: {approvers: {principalKind: agent}}}`:             "must be people",
		policy + `effect: review, review: {approvers: {provider: cluster, subjects: [x]}}}`: "must be people",
		policy + `effect: review, review: {` + leads + `, uses: 0}}`:                        "review.uses",
		policy + `effect: review, review: {` + leads + `, show: [id, message.text]}}`:       "review.show[1]",
		gateway + `secret: none}}`:                                                          "does not exist",
		gateway + `secret: plain}}`:                                                         "whsec_",
	} {
		documents, err := manifest.Parse("test.yaml", []byte(yaml))
		if err == nil {
			_, err = w.Resources.ApplyResources(t.Context(), &waybillv1.ApplyResourcesRequest{Resources: []*waybillv1.Resource{documents[0].Resource}})
		}
		if err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("%s: got %v, want %q", yaml, err, want)
		}
	}
}
