package approvals

import (
	"fmt"
	"testing"

	"github.com/waybill-gateway/waybill/internal/receipt"
)

func (w *world) sendAmount(amount int) reply {
	return w.post(w.dana, "/a2a/ops/agents/incident", fmt.Sprintf(`{"jsonrpc":"2.0","id":1,"method":"SendMessage",
		"params":{"message":{"messageId":"m","role":"ROLE_USER","parts":[{"data":{"amount":%d}}]}}}`, amount), "A2A-Version: 1.0")
}

func TestAMessageSettlesConditionsForItsGuard(t *testing.T) {
	w := newWorld(t)
	const large = "message.data[0].amount > 500"
	apply := func(name, rest string, args ...any) {
		w.Apply(`{kind: Policy, name: %s, %s, %s, %s}`, name, anyone, agents, fmt.Sprintf(rest, args...))
	}
	apply("agents", `effect: allow, when: "message.data[0].amount > 0"`)
	apply("huge", `effect: deny, when: "message.data[0].amount > 9000"`)
	apply("refunds", `effect: deny, skills: [refund], when: %q`, large)
	apply("credits", `effect: review, skills: [credit], when: %q, review: {%s}`, large, leads)
	apply("typo", `effect: deny, skills: [typo], when: "message.data[0].amuont > 500"`)
	apply("by-fact", `effect: deny, skills: [move], when: "%s && resource != 'own'"`, large)
	apply("by-group", `effect: deny, skills: [lead], when: "('leads' in subject.groups) == (%s)"`, large)

	for amount, answers := range map[int]map[string]receipt.Reason{
		5: {
			"read": receipt.Allowed, "refund": receipt.Allowed, "credit": receipt.Allowed, "move": receipt.Allowed,
			"typo": receipt.DeniedByPolicy, "lead": receipt.DeniedByPolicy,
		},
		900: {"read": receipt.Allowed, "refund": receipt.DeniedByPolicy, "credit": receipt.ReviewRequired, "move": receipt.DeniedByPolicy},
	} {
		w.expect(receipt.Allowed, w.sendAmount(amount))
		for skill, want := range answers {
			w.want(fmt.Sprint(skill, " of ", amount), w.authorize(skill, "other").GetReason(), want)
		}
	}

	w.expect(receipt.Allowed, w.sendAmount(5))
	apply("refunds", `effect: deny, skills: [refund], when: "message.data[0].amount > 400"`)
	w.want("a condition written since", w.authorize("refund", "").GetReason(), receipt.DeniedByPolicy)
	w.want("another skill", w.authorize("read", "").GetReason(), receipt.Allowed)
}
