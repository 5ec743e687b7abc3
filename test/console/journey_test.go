package console

import (
	"bufio"
	"context"
	"encoding/json"
	"fmt"
	"io"
	"log/slog"
	"net/http"
	"net/http/httptest"
	"regexp"
	"slices"
	"strings"
	"testing"

	"github.com/chromedp/chromedp"
	"github.com/chromedp/chromedp/kb"
	"github.com/go-jose/go-jose/v4"
	"github.com/go-jose/go-jose/v4/jwt"
	"google.golang.org/protobuf/proto"

	"github.com/waybill-gateway/waybill/internal/demo"
	"github.com/waybill-gateway/waybill/internal/receipt"
	"github.com/waybill-gateway/waybill/internal/resource"
	"github.com/waybill-gateway/waybill/test/must"
)

// startDemo leaves the demo up, and returns the link that it prints.
func startDemo(t *testing.T) (link string) {
	ctx, stop := context.WithCancel(context.Background())
	printed, out := io.Pipe()
	ended := make(chan error, 1)
	go func() {
		ended <- demo.Run(ctx, demo.Config{Out: out, Logger: slog.New(slog.DiscardHandler), Keep: true})
		out.Close()
	}()
	t.Cleanup(func() {
		if stop(); <-ended != nil {
			t.Error("the demo failed")
		}
	})
	for lines := bufio.NewScanner(printed); lines.Scan() && !strings.Contains(lines.Text(), "Ctrl-C"); {
		if strings.Contains(lines.Text(), "/console/") {
			link = strings.TrimSpace(lines.Text())
		}
	}
	return link
}

func TestTheDemosLinkLeadsByKeyboardFromASearchToAChainAndAnApproval(t *testing.T) {
	t.Parallel()
	link := startDemo(t)
	b := newBrowser(t)
	b.open(link)
	b.expect("body", "corp/lee", "Event log")

	b.tabTo("#resource")
	b.press("incident/4711")
	b.tabTo("#outcome")
	b.press("a")
	b.tabTo(".search button")
	b.enter()
	if !strings.HasSuffix(b.location(), "/console/receipts?outcome=allow&resource=incident%2F4711") {
		t.Errorf("the search is at %s", b.location())
	}
	b.expect(".totals", "12 allowed 0 denied")
	// The two newest are of the chain that waits for Lee.
	b.tabTo("#rows tr:nth-child(3) a")
	b.enter()
	b.expect(".route", "dana originator allow SendMessage ops/triage agent, as triage allow SendMessage ops/incident agent, as incident allow tools/call tickets/close_incident tool")
	b.expect("main", "Approver lee", "Status ok", "responders-close matched", "subject group responders at corp dana", "resources incident/* incident/4711")
	b.expect("#proof", "State verified")

	b.tabTo(`nav a[href$="/map"]`)
	b.enter()
	b.expect("#edges", "incident → tickets/close_incident tool 1 3")
	b.load(chromedp.Click(chromedp.CSS(".map .label.bad rect")))
	b.expect("#rows", "no_matching_policy", "review_required")
	b.expect(".totals", "1 allowed 3 denied")

	b.tabTo(`nav a[href$="/requests"]`)
	b.enter()
	b.expect("#waiting", "tickets/close_incident", "Resource incident/4711 id 4711")
	b.tabTo("#waiting a")
	b.enter()
	b.tabTo("#comment")
	b.press("Checked.")
	b.tabTo(`[value="approved"]`)
	b.enter()
	b.expect("main", "Approved.", "Answered by lee", "Uses left 1")

	b.open(link)
	b.expect("main", "This link has been used")
}

func TestAnAdminAddsABridgeAndSeesACallPassThroughIt(t *testing.T) {
	t.Parallel()
	w := newWorld(t)
	// The agent's host accepts what the console says that it must, and nothing else.
	accept := make(chan []string, 1)
	host := httptest.NewServer(http.HandlerFunc(func(reply http.ResponseWriter, request *http.Request) {
		reply.Header().Set("Content-Type", "application/json")
		if request.Method == http.MethodGet {
			fmt.Fprintf(reply, `{"name":"echo","supportedInterfaces":[{"url":"http://%s/echo","protocolBinding":"JSONRPC","protocolVersion":"1.0"}]}`, request.Host)
			return
		}
		told := <-accept
		var keys jose.JSONWebKeySet
		var claims jwt.Claims
		token := must.Get(jwt.ParseSigned(strings.TrimPrefix(request.Header.Get("Authorization"), "Bearer "), []jose.SignatureAlgorithm{jose.ES256}))
		if json.Unmarshal([]byte(w.stranger().send(http.MethodGet, told[0], nil).text), &keys) != nil || token.Claims(keys, &claims) != nil ||
			claims.Validate(jwt.Expected{Issuer: told[1], AnyAudience: told[2:]}) != nil {
			t.Errorf("the token %+v is not for %q", claims, told)
		}
		fmt.Fprint(reply, `{"jsonrpc":"2.0","id":1,"result":{"message":{"messageId":"a","role":"ROLE_AGENT","parts":[{"text":"hello"}]}}}`)
	}))
	t.Cleanup(host.Close)

	b := newBrowser(t)
	b.open(w.page("bridges"))
	b.follow("Continue with your company's provider")
	b.load(chromedp.Click(chromedp.CSS("a")))
	b.follow("Add A2A bridge")
	b.fill("name", "lab", "agentHost", "agents.example.com")
	b.follow("Add A2A bridge")
	b.expect(".field:has(#agentHost:focus) .error", "be an http or https URL")
	b.fill("agentHost", host.URL)
	b.enter()
	named := strings.NewReplacer("{agent}", "echo")
	address := named.Replace(b.text("#addresses code"))
	accept <- strings.Fields(named.Replace(b.text("#accept code")))

	token := w.PersonToken("dana")
	send := func(want receipt.Reason) {
		t.Helper()
		message := object{"messageId": receipt.NewID(), "role": "ROLE_USER", "parts": []any{object{"text": "hi"}}}
		r, reply := w.post(address, token, object{"jsonrpc": "2.0", "id": 1, "method": "SendMessage", "params": object{"message": message}}, "A2A-Version: 1.0")
		if r.GetReason() != string(want) || strings.Contains(reply, "hello") != (want == receipt.Allowed) {
			t.Fatalf("want %s, got %s and the receipt %v", want, reply, r)
		}
	}
	send(receipt.NoMatchingPolicy)

	b.follow("Add a policy")
	b.fill("name", "people-ask-echo", "subject.principalKind", "person", "actor.any", "", "target.names", "echo")
	b.follow("Preview the effect")
	b.expect("#preview", "This would flip 1 recent call", "dana dana lab/echo deny → allow 1")
	if w.get("Policy", "people-ask-echo") != nil {
		t.Error("previewing saved the policy")
	}
	b.follow("Save policy")

	b.open(w.page("receipts?target=lab"))
	b.follow("Live tail")
	send(receipt.Allowed)
	b.await("the call in the live tail", `/allow.*lab\/echo.*people-ask-echo\s+ok/s.test(document.querySelector("#rows tbody tr").innerText)`)
	if change := w.Changes()[0].GetChange(); change.GetAuthor() != "corp/ada" {
		t.Errorf("the last change is %v", change)
	}

	b.load(chromedp.Click(chromedp.CSS(".visitor button")))
	b.open(w.page("bridges"))
	b.expect("main", "Sign in")
}

func TestAnApproverFollowsTheLinkInARefusal(t *testing.T) {
	t.Parallel()
	w := newWorld(t).withBilling()
	dana := w.PersonToken("dana")
	_, refusal := w.callTool(dana, "refund", "invoice/7", 900)
	link := regexp.MustCompile(`http://\S+/console/requests/[0-9a-f-]+`).FindString(refusal)
	if link == "" {
		t.Fatalf("no link is in %s", refusal)
	}
	w.People.RemovePerson("ada")
	w.People.SetPerson("lee", object{"groups": []string{"finance"}})

	b := newBrowser(t)
	b.open(link)
	b.follow("Continue with your company's provider")
	b.load(chromedp.Click(chromedp.CSS("a")))
	b.expect("main", "Request to call billing/refund", "Resource invoice/7 amount 900")
	if menu := strings.Fields(b.text(".side nav a")); len(menu) != 2 {
		t.Errorf("someone with no role is offered %q", menu)
	}
	b.follow("Approve")
	if r, _ := w.callTool(dana, "refund", "invoice/7", 900); r.GetOutcome() != receipt.Allow || r.GetGrants()[0].GetApprover().GetSubject() != "lee" {
		t.Errorf("the repeated call has the receipt %v", r)
	}
}

func TestEditingInABrowserChangesOnlyWhatWasTyped(t *testing.T) {
	t.Parallel()
	w := newWorld(t).withBilling()
	w.SetSecret("key", "value")
	w.Apply(`
- {kind: McpServer, name: odd, gateway: default, url: "https://odd.example.com", upstream: {},
   credential: {header: {prefix: "Bearer ", secret: key}}, facts: [{names: [a]}, {names: [" b", "c\nd"], action: "'x'\t+\r\n'y'"}]}
- {kind: IdentityProvider, name: odd, issuer: "odd\u202e", audiences: [a, b], subjects: ["*"], principalKind: agent, jwks: %s,
   requiredClaims: {"a=b": "c\u00a0", empty: ""}}
- {kind: Bridge, name: odd, gateway: default, agents: [{name: a, url: "https://a.example.com", facts: {}}, {name: b, url: "https://b.example.com", guarded: true}]}
- {kind: Policy, name: odd, subject: {any: true}, actor: {any: true}, target: {service: agentic, accessType: tool}, effect: review, mode: observe,
   when: "\ntrue\n  && true\n", review: {approvers: {principalKind: person}, uses: 3}}`, w.Agents.JWKS())
	b := newBrowser(t)
	b.open(w.link(w.adminToken()))
	for kind, path := range map[string]string{"McpServer": "servers", "IdentityProvider": "providers", "Bridge": "bridges", "Policy": "policies"} {
		before := w.get(kind, "odd")
		b.open(w.page(path + "/odd/edit"))
		if b.load(chromedp.Click(chromedp.ID("submit"))); kind == "Policy" {
			b.follow("Save policy")
		}
		if b.expect("main", "Saved."); !proto.Equal(w.get(kind, "odd"), before) {
			t.Errorf("saving %v made it %v", before, w.get(kind, "odd"))
		}
	}

	want := resource.WithVersion(w.get("McpServer", "odd"), 0)
	b.open(w.page("servers/odd/edit"))
	b.follow("Remove")
	b.follow("Add")
	b.press("new")
	b.fill("facts[2].resource", "1 +")
	b.follow("Save")
	b.expect(`.field:has([name="facts[2].resource"]) .error`, "Syntax error")
	b.fill("facts[2].resource", "'r'")
	b.follow("Save")
	got := resource.WithVersion(w.get("McpServer", "odd"), 0)
	facts := got.GetMcpServer().GetFacts()
	if want.GetMcpServer().Facts = slices.Concat(want.GetMcpServer().GetFacts()[1:], facts[1:]); !proto.Equal(got, want) || facts[1].GetNames()[0] != "new" || facts[1].GetResource() != "'r'" {
		t.Errorf("after removing a row and adding one, it is %v", got)
	}
}

func TestTheLiveTailSaysWhenItSkipsRows(t *testing.T) {
	t.Parallel()
	w, b := newWorld(t).withBilling(), newBrowser(t)
	dana := w.PersonToken("dana")
	// call makes calls while the focus pauses the tail, and then waits for the last.
	call := func(times int, invoice string) (skipped bool) {
		b.tabTo("#rows a")
		for range times {
			w.callTool(dana, "read", invoice, 0)
		}
		// A page that was fetched amid the calls would bridge the gap, so the pause outlasts it.
		now := run(b, chromedp.Evaluate[float64]("performance.now()"))
		b.await("a later fetch", fmt.Sprintf(`performance.getEntriesByType("resource").some((e) => e.initiatorType == "fetch" && e.startTime > %f)`, now))
		run(b, chromedp.Evaluate[bool]("document.activeElement.blur(), true"))
		b.await(invoice, fmt.Sprintf(`document.querySelector("#rows tbody tr").innerText.includes(%q)`, invoice))
		return run(b, chromedp.Evaluate[bool](`document.getElementById("rows-skipped").checkVisibility()`))
	}
	b.open(w.link(w.adminToken()))
	b.follow("Live tail")
	if call(49, "invoice/1") || call(2, "invoice/2") {
		t.Error("the tail says that it skipped rows, and did not")
	}
	if !call(51, "invoice/3") {
		t.Error("the tail skipped a row, and does not say so")
	}
}

func TestAnAdminAddsAndDeletesAPolicyByKeyboard(t *testing.T) {
	t.Parallel()
	w, b := newWorld(t), newBrowser(t)
	b.open(w.page("policies/_add"))
	b.tabTo("#token")
	b.press(w.adminToken())
	b.enter()
	b.tabTo(".skip")
	b.press(kb.Enter)
	for _, typed := range [][2]string{{"name", "stop"}, {"effect", "d"}, {"subject.any", " "}, {"actor.any", " "}, {"target.accessType", "t"}} {
		b.tabTo(fmt.Sprintf("[name=%q]", typed[0]))
		b.press(typed[1])
	}
	for _, step := range []struct{ control, then string }{
		{"#submit", "would flip none"}, {"[name=reviewed]", "Saved."}, {`[href$="/delete"]`, "effect: deny"}, {"button.danger", "Deleted."},
	} {
		b.tabTo(step.control)
		b.enter()
		b.expect("main", step.then)
	}
}

func TestAButtonThatIsPressedTwiceSendsItsFormOnce(t *testing.T) {
	t.Parallel()
	w, b := newWorld(t), newBrowser(t)
	b.open(w.link(w.adminToken()))
	b.open(w.page("bridges/_add"))
	b.fill("name", "ops", "agentHost", "https://agents.example.com")
	// Both presses come before the first answer, as they do on a real network.
	run(b, chromedp.Evaluate[any](`sessionStorage.sent = 0; addEventListener("submit", (e) => e.defaultPrevented || sessionStorage.sent++)`))
	run(b, chromedp.Evaluate[any](`submit.click(); submit.click()`))
	b.await("the bridge's page", `document.querySelector(".notice.good") != null`)
	if sent := run(b, chromedp.Evaluate[string]("sessionStorage.sent")); sent != "1" {
		t.Errorf("the form was sent %s times", sent)
	}
}
