package console

import (
	"net/http"
	"net/url"
	"regexp"
	"strings"
	"testing"
	"time"

	waybillv1 "github.com/waybill-gateway/waybill/gen/waybill/v1"
	"github.com/waybill-gateway/waybill/internal/receipt"
	"github.com/waybill-gateway/waybill/test/rig"
)

func TestNoFormOverwritesWhatItDidNotShow(t *testing.T) {
	t.Parallel()
	w := newWorld(t).withBilling()
	ada := w.visitor(w.AdminJWT("ada"))
	const server = "name=spare&gateway=default&url=https://%s.example.com&version=%s"
	w.expect(ada.submit("servers/_add", form(server, "first", "")), http.StatusOK, "Saved.", w.URL+"/mcp/spare")
	version := ada.open("servers/spare/edit").value("version")
	w.expect(ada.submit("servers/spare/edit", form(server, "second", version)), http.StatusOK, "Saved.")

	w.expect(ada.submit("servers/spare/edit", form(server, "third", version)), http.StatusConflict, "changed or deleted after you opened", "https://third.example.com")
	w.expect(ada.submit("servers/spare/edit", form(server, "third", "")), http.StatusBadRequest)
	w.expect(ada.submit("servers/_add", form(server, "third", "")), http.StatusConflict, `<div id="name:errors"><p class="error" role="alert">is already taken`)
	w.expect(ada.submit("servers/spare/delete", form("version=%s", version)), http.StatusConflict, "It was not deleted.")
	if got := w.get("McpServer", "spare").GetMcpServer().GetUrl(); got != "https://second.example.com" {
		t.Errorf("the server is at %q", got)
	}

	deleteShown := func(name string) answer {
		return ada.submit("servers/"+name+"/delete", form("version=%s", ada.open("servers/"+name+"/delete").value("version")))
	}
	w.expect(deleteShown("billing"), http.StatusConflict, "people-use-billing")
	if w.expect(deleteShown("spare"), http.StatusOK, "Deleted."); w.get("McpServer", "spare") != nil {
		t.Error("the server is still there")
	}
}

func TestOnlyThePolicyThatWasPreviewedIsSaved(t *testing.T) {
	t.Parallel()
	w := newWorld(t).withBilling()
	dana := w.PersonToken("dana")
	for _, invoice := range []string{"invoice/1", "invoice/1", "invoice/2"} {
		w.callTool(dana, "read", invoice, 0)
	}
	ada := w.visitor(w.AdminJWT("ada"))
	const policy = "name=stop&effect=deny&subject.any=true&actor.any=true&target.accessType=tool&resources=%s&reviewed=%s"
	narrow := ada.submit("policies/_add", form(policy, "invoice/1", ""))
	w.expect(narrow, http.StatusOK, "would flip 2 recent calls", "tried on 3 calls: all that policies decided")
	wide := ada.submit("policies/_add", form(policy, "invoice/*", narrow.value("reviewed")))
	if w.expect(wide, http.StatusOK, "would flip 3 recent calls"); w.get("Policy", "stop") != nil {
		t.Fatal("a policy was saved under another's preview")
	}
	w.expect(ada.submit("policies/_add", form(policy, "invoice/*", wide.value("reviewed"))), http.StatusOK, "Saved.")
	denied, _ := w.callTool(dana, "read", "invoice/2", 0)

	w.Apply(`{kind: Policy, name: stop, subject: {any: true}, actor: {any: true}, target: {accessType: tool}, resources: [later], effect: deny}`)
	page := ada.open("receipts/" + denied.GetId())
	if w.expect(page, http.StatusOK, "denied_by_policy", "resources: [invoice/*]", "Nothing was sent upstream"); strings.Contains(page.text, "later") {
		t.Error("the receipt's page shows the policy as it is now")
	}
}

func TestAPreviewTriesEveryCallThatCouldFlip(t *testing.T) {
	t.Parallel()
	w := newWorld(t).withBilling()
	w.callTool(w.PersonToken("dana"), "read", "invoice/1", 0)
	w.Apply(`{kind: McpServer, name: idle, gateway: default, url: "https://idle.example.com"}`)
	ada := w.visitor(w.AdminJWT("ada"))
	const deny = "name=stop&effect=deny&subject.any=true&actor.any=true&target.accessType=tool&target.server=%s"
	w.expect(ada.submit("policies/_add", form(deny, "idle")), http.StatusOK, "would flip none", "tried on 0 calls to idle")
	w.expect(ada.submit("policies/_add", form(deny, "billing")), http.StatusOK, "would flip 1 recent call", "tried on 1 call to billing")

	// Moving a policy flips calls to the server that it leaves.
	const allow = "version=%d&effect=allow&subject.principalKind=person&actor.any=true&target.accessType=tool&target.names=*&target.server=%s"
	version := w.get("Policy", "people-use-billing").GetPolicy().GetVersion()
	w.expect(ada.submit("policies/people-use-billing/edit", form(allow, version, "idle")), http.StatusOK, "would flip 1 recent call")
	w.expect(ada.submit("policies/people-use-billing/edit", form(allow, version, "billing")), http.StatusOK, "would flip none", "The policy is unchanged")

	w.expect(ada.open("policies/refunds/delete"), http.StatusOK, "would flip none")
	if w.expect(ada.open("policies/people-use-billing/delete"), http.StatusOK, "would flip 1 recent call"); w.get("Policy", "people-use-billing") == nil {
		t.Error("the preview deleted the policy")
	}
}

func TestRevokingAndEndingAGrantBindAtOnce(t *testing.T) {
	t.Parallel()
	w := newWorld(t).withBilling()
	ada, dana := w.visitor(w.AdminJWT("ada")), w.PersonToken("dana")
	reasonFor := func(token, tool string, want receipt.Reason) {
		t.Helper()
		if r, _ := w.callTool(token, tool, "invoice/1", 900); r.GetReason() != string(want) {
			t.Errorf("want %s, got %v", want, r)
		}
	}
	id := w.openRequest("invoice/1")
	w.approve(id)
	w.expect(ada.open("grants"), http.StatusOK, "invoice/1")
	w.expect(ada.submit("grants/"+id+"/delete", url.Values{}), http.StatusOK, "No live grants")
	reasonFor(dana, "refund", receipt.ReviewRequired)

	w.expect(ada.submit("revocations/_add", form("provider=corp&subjects=dana")), http.StatusBadRequest, `id="reason:errors"`)
	w.expect(ada.submit("revocations/_add", form("provider=corp&subjects=dana&reason=lost+laptop")), http.StatusOK, "replica-0", "confirmed")
	reasonFor(dana, "read", receipt.Revoked)
	_, name, _ := strings.Cut(ada.open("revocations").text, `action="/console/revocations/`)
	name, _, _ = strings.Cut(name, `"`)
	lift := form("reason=found&version=%s", ada.open("revocations").value("version"))
	w.expect(ada.submit("revocations/"+name, lift), http.StatusOK, "Lifted.", "found")
	reasonFor(w.PersonToken("dana"), "read", receipt.Allowed)

	dana = w.PersonToken("dana")
	w.Revoke(&waybillv1.RevokeRequest{Provider: "corp", Subjects: []string{"dana"}})
	w.expect(ada.submit("revocations/"+name, lift), http.StatusConflict, "was lifted and made again")
	reasonFor(dana, "read", receipt.Revoked)
}

func TestWhatFitsInABoxIsTakenInAnyAlphabet(t *testing.T) {
	t.Parallel()
	w := newWorld(t).withBilling()
	ada, text := w.visitor(w.AdminJWT("ada", "finance")), strings.Repeat("語", 1024)
	w.expect(ada.submit("requests/"+w.openRequest("invoice/1"), form("answer=approved&comment=%s", text)), http.StatusOK, "Approved.")
	w.expect(ada.submit("revocations/_add", form("provider=corp&subjects=dana&reason=%s", text)), http.StatusOK, "Stopped")
	list := ada.open("revocations")
	lift := regexp.MustCompile(`revocations/[\w-]+/lift`).FindString(list.text)
	w.expect(ada.submit(lift, form("reason=%s&version=%s", text, list.value("version"))), http.StatusOK, "Lifted.")
}

func TestAdminTokenIsToldWhyItCannotAnswer(t *testing.T) {
	t.Parallel()
	w := newWorld(t).withBilling()
	answered := w.visitor(w.adminToken()).submit("requests/"+w.openRequest("invoice/1"), form("answer=approved"))
	w.expect(answered, http.StatusForbidden, "only a person can answer")
}

func TestSigningInAgainLeadsBackToTheFormThatCameTooLate(t *testing.T) {
	t.Parallel()
	w := newWorld(t)
	ada := w.visitor(w.adminToken())
	w.Advance(8 * time.Hour)
	late := ada.submit("roles/auditors/delete", form("version=2"), "Referer: "+w.page("roles/auditors/delete"))
	w.expect(late, http.StatusUnauthorized, "nothing was changed")
	w.expect(ada.submit("sign-in", form("token=%s&next=%s", w.adminToken(), late.value("next"))), http.StatusOK, "Delete auditors?")
}

func TestTheLogPagesAndRefusesAFilterThatItDoesNotKnow(t *testing.T) {
	t.Parallel()
	w := newWorld(t).withBilling()
	dana := w.PersonToken("dana")
	for range 51 {
		w.callTool(dana, "read", "invoice/1", 0)
	}
	aud := w.visitor(w.AdminJWT("aud"))
	_, older, _ := strings.Cut(aud.open("receipts?skill=read&since=1h").text, `rel="next" href="/console/`)
	older, _, _ = strings.Cut(older, `"`)
	last := aud.open(strings.ReplaceAll(older, "&amp;", "&"))
	if w.expect(last, http.StatusOK, "<b>51</b> allowed"); strings.Count(last.text, `href="/console/receipts/`) != 1 {
		t.Errorf("the second page is not one row:\n%s", last.text)
	}
	w.expect(aud.open("receipts?resources=invoice/2"), http.StatusBadRequest, "no filter named")
	w.expect(aud.open("map?since=yesterday"), http.StatusBadRequest, "must be an age")
	w.expect(aud.open("receipts?outcome=denied"), http.StatusBadRequest)
	w.expect(aud.open("receipts/"+receipt.NewID()), http.StatusNotFound)
}

func TestTheReplicasAreListed(t *testing.T) {
	t.Parallel()
	w := newWorld(t)
	aud := w.visitor(w.AdminJWT("aud"))
	rig.Eventually(t, "a current replica", func() bool { return strings.Contains(aud.open("replicas").text, ">current<") })
	w.expect(aud.open("replicas"), http.StatusOK, "replica-0")
}
