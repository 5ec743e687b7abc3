package promises

// Promise 5: unknown never widens access.

import (
	"strings"
	"testing"

	"github.com/waybill-gateway/waybill/internal/receipt"
)

// policy returns a policy on every agent, with more members.
func policy(name, effect, members string) string {
	return strings.NewReplacer("name: all", "name: "+name, "effect: allow", "effect: "+effect+", "+members).Replace(allowAll)
}

func (w *world) useFacts() {
	w.Apply(`{kind: Bridge, name: ops, gateway: default, agentHost: %q, agents: [{name: incident, facts: {resource: message.metadata.resource}}]}`, w.host.URL)
}

func about(resource string) string {
	return message("SendMessage", `{"resource":"`+resource+`"}`)
}

func TestWhatIsNotAllowedOrNotUnderstoodIsDenied(t *testing.T) {
	t.Parallel()
	w := newWorld(t)
	token := w.PersonToken("dana")
	w.expect(receipt.MalformedRequest, token, "triage", hello[:40])
	w.expect(receipt.MalformedRequest, token, "triage", "["+hello+"]")
	w.expect(receipt.MalformedRequest, token, "triage", strings.Replace(hello, "m1", strings.Repeat("m", 257), 1))
	w.expect(receipt.UnsupportedOperation, token, "triage", message("RunAnything", "{}"))
	w.expect(receipt.UnknownTarget, token, "Triage", hello)
	w.Apply(policy("second-look", "review", "skills: [close], review: {approvers: {any: true}}"))
	w.expect(receipt.ReviewRequired, token, "triage", hello)
	w.Delete("Policy", "all")
	w.expect(receipt.NoMatchingPolicy, token, "triage", hello)
}

func TestWhatIsMissingMatchesEveryDenyAndNoAllow(t *testing.T) {
	t.Parallel()
	w := newWorld(t)
	w.useFacts()
	token := w.PersonToken("dana")
	for _, condition := range []string{`resources: ["incident/1"]`, `when: "message.metadata.resource == 'incident/1'"`} {
		w.Apply(allowAll + "\n---\n" + policy("some", "deny", condition))
		w.expect(receipt.Allowed, token, "incident", about("incident/2"))
		if got := w.expect(receipt.DeniedByPolicy, token, "incident", hello); !got.GetPolicies()[0].GetUnknown() {
			t.Errorf("the receipt does not say that the deny matched an unknown: %v", got)
		}

		w.Delete("Policy", "all")
		w.Apply(policy("some", "allow", condition))
		w.expect(receipt.Allowed, token, "incident", about("incident/1"))
		w.expect(receipt.NoMatchingPolicy, token, "incident", hello)
	}
}

func TestAMissingGroupsClaimIsNotAnEmptyOne(t *testing.T) {
	t.Parallel()
	w := newWorld(t)
	w.Apply(`{kind: Policy, name: no-guests, effect: deny, subject: {provider: corp, groups: [guests]}, actor: {any: true}, target: {accessType: agent}}`)
	w.expect(receipt.Allowed, w.PersonToken("dana"), "triage", hello)
	w.expect(receipt.DeniedByPolicy, w.Token(w.Sign(w.People, map[string]any{"sub": "dana"}), ""), "triage", hello)
}

func TestACallersWordIsNoFact(t *testing.T) {
	t.Parallel()
	w := newWorld(t)
	w.Apply(policy("all", "allow", "skills: [read]"))
	if got := w.expect(receipt.NoMatchingPolicy, w.PersonToken("dana"), "triage", message("SendMessage", `{"skill":"read"}`)); got.GetSkill() != "" {
		t.Errorf("the receipt took the caller's word: %v", got)
	}
}

func TestNoSpellingOfAResourceGetsRoundADeny(t *testing.T) {
	t.Parallel()
	w := newWorld(t)
	w.useFacts()
	w.Apply(policy("secrets", "deny", `resources: ["file://host/secret/*", "file://host/HR%20files/*", "db://Prod/*"]`))
	token := w.PersonToken("dana")
	for resource, want := range map[string]receipt.Reason{
		"file://host/public/a%20b":          receipt.Allowed,
		"file://host/public/100%":           receipt.Allowed,
		"file://host/public/..a/b..":        receipt.Allowed,
		"file://host/secret/a":              receipt.DeniedByPolicy,
		"file://host/%73ecret/a":            receipt.DeniedByPolicy,
		"file://host/secret%252Fa":          receipt.DeniedByPolicy,
		"FILE://HOST/secret/a":              receipt.DeniedByPolicy,
		" file://host/secret/a":             receipt.DeniedByPolicy,
		`file://host\\secret\\a`:            receipt.DeniedByPolicy,
		"file://host/HR%20files/a":          receipt.DeniedByPolicy,
		"file://host/HR%20%66iles/a":        receipt.DeniedByPolicy,
		"file://host/HR files/a":            receipt.DeniedByPolicy,
		"db://prod/a":                       receipt.DeniedByPolicy,
		"file://host/public/../secret/a":    receipt.MalformedRequest,
		"file://host/./secret/a":            receipt.MalformedRequest,
		"file://host/public/%2e%2E/secret/": receipt.MalformedRequest,
		"file://host/public/.%252e%2fa":     receipt.MalformedRequest,
		`file://host/sec\tret/a`:            receipt.MalformedRequest,
		"file://host/%2525252573ecret/a":    receipt.MalformedRequest,
	} {
		t.Log(resource)
		w.expect(want, token, "incident", about(resource))
	}
	w.expect(receipt.MalformedRequest, token, "incident", message("SendMessage", `{"resource":"a","Resource":"file://host/secret/a"}`))
}
