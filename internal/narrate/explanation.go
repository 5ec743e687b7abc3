package narrate

import (
	"encoding/json"
	"io"
	"strconv"
	"strings"
	"time"

	waybillv1 "github.com/waybill-gateway/waybill/gen/waybill/v1"
	"github.com/waybill-gateway/waybill/internal/receipt"
	"github.com/waybill-gateway/waybill/internal/termtext"
)

// Receipt writes a recorded decision, and how the policies came to it.
func Receipt(out io.Writer, explained *waybillv1.ExplainReceiptResponse) error {
	var p page
	decision := explained.GetDecision()
	r := decision.GetReceipt()
	p.say("%s %s", strings.ToUpper(r.GetOutcome()), call(r))
	p.field("Reason", joined(": ", r.GetReason(), r.GetDetail()))
	p.field("Result", strings.TrimPrefix(result(decision), "result "))
	p.field("Chain", receipt.ChainText(r.GetChain()))
	p.field("Subject", vouched(explained.GetAttributes().GetSubject()))
	p.field("Actor", vouched(explained.GetAttributes().GetActor()))
	p.field("Decided", r.GetTime().AsTime().Format(time.RFC3339)+", at policy version "+strconv.FormatInt(r.GetPolicyVersion(), 10))
	p.field("Receipt", r.GetId()+", entry "+strconv.FormatInt(decision.GetIndex(), 10))
	p.explanation(explained.GetExplanation())
	return p.writeTo(out)
}

// Check writes the decision on a described call, and how the policies came to it.
func Check(out io.Writer, e *waybillv1.Explanation) error {
	var p page
	p.say("%s", strings.ToUpper(e.GetOutcome()))
	p.field("Reason", e.GetReason())
	p.field("Facts", facts(nil, e.GetSkill(), e.GetAction(), e.GetResource()))
	p.explanation(e)
	return p.writeTo(out)
}

func (p *page) field(name, value string) {
	if value != "" {
		p.say("  %-8s %s", name, value)
	}
}

func vouched(attributes *waybillv1.PrincipalAttributes) string {
	if attributes == nil {
		return ""
	}
	claims, _ := json.Marshal(attributes.GetClaims().AsMap())
	return "provider " + attributes.GetProvider() + " vouched for " + string(claims)
}

var questions = map[string]string{
	receipt.BasisReach:     "only whether the subject and actor reach the target",
	receipt.BasisAdmission: "only whether to admit the message; the agent's guard asks about each skill",
}

func (p *page) explanation(e *waybillv1.Explanation) {
	p.field("Asked", questions[e.GetBasis()])
	if len(e.GetPolicies()) > 0 {
		p.say("")
		table := termtext.NewTable(p, "POLICY", "VERSION", "EFFECT", "VERDICT", "FIELD", "THE CALL HAD")
		for _, one := range e.GetPolicies() {
			spec := one.GetPolicy()
			table.Row(spec.GetName(), strconv.FormatInt(spec.GetVersion(), 10), joined(" ", spec.GetEffect(), spec.GetMode()), one.GetVerdict(), one.GetField(), one.GetDetail())
		}
		_ = table.Flush() // A page takes every write.
	} else if e.GetBasis() != "" {
		p.say("")
		p.say("No policy names this target.")
	}
	if nearest := e.GetNearestAllow(); nearest != nil {
		p.say("")
		p.say("The nearest allow is %s. It stops at %s, which was %s.", nearest.GetPolicy().GetName(), nearest.GetField(), nearest.GetDetail())
	}
	if e.GetNote() != "" {
		p.say("")
		p.say("%s", e.GetNote())
	}
}
