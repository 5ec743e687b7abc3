package formats

import (
	"crypto/rand"
	"fmt"
	"html"
	"net/http"
	"net/http/cookiejar"
	"net/url"
	"os"
	"path/filepath"
	"regexp"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"golang.org/x/oauth2"

	"github.com/waybill-gateway/waybill/controlplane"
	"github.com/waybill-gateway/waybill/controlplane/signin"
	waybillv1 "github.com/waybill-gateway/waybill/gen/waybill/v1"
	"github.com/waybill-gateway/waybill/internal/codeflow"
	"github.com/waybill-gateway/waybill/internal/evidence"
	"github.com/waybill-gateway/waybill/internal/receipt"
	"github.com/waybill-gateway/waybill/test/rig"
)

// A history uses every part of a gateway that leaves something stored.
type history struct {
	*rig.Rig
	t *testing.T
	facts
	upstream *upstream
	// session is dana's token for the admin API, and traced a receipt of a delegated call.
	session, traced string
	// owned is a task that was opened before the time pruned.
	owned  *waybillv1.Ownership
	pruned time.Time
}

func liveHistory(t *testing.T) *history {
	h := &history{Rig: rig.New(t), t: t}
	h.NeedSQLite()
	h.configure()
	h.restore()
	h.rotate()
	h.admin("ReplicaTokenService/CreateReplicaToken", map[string]any{"name": "spare", "gateway": "default"})
	h.callAndPrune()
	h.review()
	h.refuse()
	h.connect()
	h.signIn()
	for _, decision := range h.Decisions() {
		if decision.GetReceipt().GetOutcome() == receipt.Allow {
			h.Result(decision.GetReceipt().GetId())
		}
	}
	return h
}

func (h *history) admin(method string, request map[string]any) map[string]any {
	h.t.Helper()
	return ask(h.t, h.ControllerURL, readToken(h.DataDir, controlplane.AdminTokenFile), method, request)
}

func (h *history) as(token string) caller { return caller{h.t, h.URL, token} }

func (h *history) expect(want receipt.Reason, got reply) *waybillv1.Receipt {
	h.t.Helper()
	recorded := h.Decision(got.receiptID).GetReceipt()
	if recorded.GetReason() != string(want) {
		h.t.Fatalf("want %s, got %s", want, got.body)
	}
	if want == receipt.Allowed {
		h.Result(got.receiptID)
	}
	return recorded
}

func (h *history) configure() {
	h.upstream = startUpstream(h.t, fmt.Sprintf(`{"uri":"https://api.p0.app/agentic/a2a/extensions/subject-delegation/v1",
		"params":{"actor_identity":{"iss":%q,"sub":"triage"}}}`, h.Agents.URL()))
	h.People.AddClient("waybill", "throw-away-login-secret")
	h.People.SetPerson("dana", map[string]any{"groups": []string{"platform"}, "exp": h.Now().Add(24 * time.Hour).Unix()})
	h.SetSecret("login", "throw-away-login-secret")
	h.SetSecret("tickets", ticketsKey)
	h.Apply(targets, h.upstream.url)
	h.Apply(`
{kind: IdentityProvider, name: corp, issuer: %[1]q, audiences: [waybill], subjects: ["*"], principalKind: person, groupsClaim: groups,
  login: {clientId: waybill, clientSecret: login}}
---
{kind: McpServer, name: notes, gateway: default, url: "%[2]s/notes",
  credential: {personal: {authorizationUrl: "%[1]s/authorize", tokenUrl: "%[1]s/token", clientId: waybill, clientSecret: login, resource: ""}}}
---
{kind: Client, name: desktop, gateway: default, redirectUris: [%[3]q]}
---
{kind: RoleBinding, name: admins, role: admin, subject: {provider: corp, groups: [platform]}}
---
{kind: Policy, name: triage, effect: allow, subject: {any: true}, actor: {any: true}, target: {accessType: agent, bridge: ops, names: [triage]}}
---
{kind: Policy, name: notes, effect: allow, subject: {any: true}, actor: {any: true}, target: {accessType: tool, server: notes, names: ["*"]}}
---
{kind: Policy, name: tickets, effect: allow, subject: {provider: corp, groups: [platform]}, actor: {any: true},
  target: {accessType: tool, server: tickets, names: [read, close]}}
---
{kind: Policy, name: second-look, effect: review, subject: {any: true}, actor: {any: true}, target: {accessType: tool, server: tickets, names: [close]},
  review: {approvers: {provider: corp, groups: [leads]}, uses: 2}}
---
{kind: Policy, name: short-lived, effect: deny, subject: {any: true}, actor: {any: true}, target: {accessType: tool, server: tickets, names: ["*"]}}`,
		h.People.URL(), h.upstream.url, redirectURI)
	h.Delete("Policy", "short-lived")
}

// restore puts a backup in the place of the data folder.
func (h *history) restore() {
	h.StopController()
	config := controlplane.Config{DataDir: h.DataDir}
	backup := filepath.Join(h.t.TempDir(), backupFile)
	must(controlplane.Backup(h.t.Context(), config, backup))
	for _, name := range []string{controlplane.DatabaseFile, controlplane.AdminTokenFile, controlplane.ReplicaTokenFile} {
		check(h.t, os.Remove(filepath.Join(h.DataDir, name)))
	}
	file := must(os.Open(backup))
	defer file.Close()
	_, _, err := controlplane.Restore(h.t.Context(), config, file, "restore by an operator", evidence.Options{})
	check(h.t, err)
	h.StartController()
	h.RestartReplicas()
}

// rotate leaves a token whose key has retired.
func (h *history) rotate() {
	h.Advance(time.Hour) // A key is published for this long before it may sign.
	h.DelegatedToken = h.Token(h.PersonJWT("dana", "platform"), h.AgentJWT("planner"))
	h.admin("KeyService/RotateKeys", map[string]any{"gateway": "default"})
}

// callAndPrune leaves a task whose owner is known only from pruned entries, a tally, and a chain of three.
func (h *history) callAndPrune() {
	dana := h.as(h.DelegatedToken)
	h.owned = h.Result(h.expect(receipt.Allowed, dana.message("open-task")).GetId()).GetOwns()
	h.exhaustStrangers()
	h.Earlier = must(h.Log.GetCheckpoint(h.t.Context(), new(waybillv1.GetCheckpointRequest))).GetCheckpoint()
	h.pruned = h.Now()
	h.admin("LogService/PruneLog", map[string]any{"before": h.pruned, "confirm": true})
	h.exhaustStrangers()
	h.RestartReplicas()

	h.expect(receipt.Allowed, dana.agent("GetTask", `{"id":"task-1"}`))
	h.expect(receipt.Allowed, dana.message("delegate"))
	further := h.as(h.Token(h.upstream.subjectToken.Load().(string), h.AgentJWT("triage")))
	h.traced = h.expect(receipt.Allowed, further.tool("tickets", "read", 4711)).GetId()
}

// exhaustStrangers calls with no token until a refusal is only tallied.
func (h *history) exhaustStrangers() {
	var tallied atomic.Bool
	rig.Eventually(h.t, "a refusal with no receipt", func() bool {
		// On a busy machine, one call at a time never reaches the rate.
		var calls sync.WaitGroup
		for range 8 {
			calls.Go(func() { tallied.CompareAndSwap(false, h.as("no token").tool("tickets", "read", 4711).receiptID == "") })
		}
		calls.Wait()
		return tallied.Load()
	})
}

// review leaves a grant with one use left, a denied request and an open one.
func (h *history) review() {
	dana := h.as(h.DelegatedToken)
	for i, answer := range []string{"approved", "denied"} {
		id := h.expect(receipt.ReviewRequired, dana.tool("tickets", "close", 4711+i)).GetRequestIds()[0]
		ask(h.t, h.ControllerURL, h.AdminJWT("lee", "leads"), "ApprovalService/AnswerAccessRequest", map[string]any{"id": id, "answer": answer, "comment": "a drill"})
	}
	h.expect(receipt.Allowed, dana.tool("tickets", "close", 4711))
	h.expect(receipt.ReviewRequired, dana.tool("tickets", "close", 4713))
}

// refuse leaves a denial, a revocation and a refused admin call.
func (h *history) refuse() {
	h.StrangerToken, h.RevokedToken = h.PersonToken("eve"), h.PersonToken("mallory", "platform")
	h.expect(receipt.NoMatchingPolicy, h.as(h.StrangerToken).tool("tickets", "read", 4711))
	h.Revoke(&waybillv1.RevokeRequest{Provider: "corp", Subjects: []string{"mallory"}})
	h.expect(receipt.Revoked, h.as(h.RevokedToken).tool("tickets", "read", 4711))
	post(h.t, h.ControllerURL+"/waybill.v1.SecretService/DeleteSecret", h.AdminJWT("eve"), `{"name":"tickets"}`)
}

// connect leaves dana's own account at the server "notes".
func (h *history) connect() {
	b := h.newBrowser()
	link := h.find(`(http://\S+/connections/\S+)`, h.as(h.PersonToken("dana")).tool("notes", "read", 0).body)
	h.find("(is connected)", b.open(h.find(`href="([^"]+)">Connect<`, b.open(link))))
}

// signIn leaves dana signed in to the admin API, and about to be at the console and from a client.
func (h *history) signIn() {
	const loopback = "http://127.0.0.1:1/"
	b := h.newBrowser()
	h.CodeVerifier = oauth2.GenerateVerifier()
	command := &codeflow.Client{ID: "waybill", AuthorizationURL: h.ControllerURL + signin.LoginPath, TokenURL: h.ControllerURL + signin.TokenPath, HTTP: http.DefaultClient}
	back := h.find(`href="([^"]+)">Continue<`, b.open(command.Location(loopback, rand.Text(), h.CodeVerifier)))
	h.session = must(command.Redeem(h.t.Context(), must(url.Parse(back)).Query().Get("code"), loopback, h.CodeVerifier)).AccessToken

	h.ConsoleLink = h.admin("ConsoleService/CreateConsoleLink", map[string]any{})["path"].(string)

	page := b.open(h.URL + "/authorize?" + url.Values{
		"response_type": {"code"}, "client_id": {"desktop"}, "redirect_uri": {redirectURI}, "resource": {h.URL + "/mcp/tickets"},
		"code_challenge": {oauth2.S256ChallengeFromVerifier(h.CodeVerifier)}, "code_challenge_method": {"S256"},
	}.Encode())
	consent := url.Values{"answer": {"allow"}}
	for _, field := range regexp.MustCompile(`type="hidden" name="(\w+)" value="([^"]*)"`).FindAllStringSubmatch(page, -1) {
		consent.Set(field[1], field[2])
	}
	b.CheckRedirect = func(next *http.Request, _ []*http.Request) error {
		h.Code = next.URL.Query().Get("code")
		return http.ErrUseLastResponse
	}
	send(h.t, b.Client, http.MethodPost, h.URL+"/consent", consent.Encode(), asForm)
}

func (h *history) find(pattern, page string) string {
	h.t.Helper()
	found := regexp.MustCompile(pattern).FindStringSubmatch(page)
	if found == nil {
		h.t.Fatalf("no %s in:\n%s", pattern, page)
	}
	return html.UnescapeString(found[1])
}

// A browser is signed in at the provider as dana.
type browser struct {
	*http.Client
	t *testing.T
}

func (h *history) newBrowser() browser {
	return browser{&http.Client{Jar: must(cookiejar.New(nil)), Transport: asDana{must(url.Parse(h.People.URL())).Host}}, h.t}
}

func (b browser) open(location string) string {
	return send(b.t, b.Client, http.MethodGet, location, "").body
}

type asDana struct{ provider string }

func (d asDana) RoundTrip(r *http.Request) (*http.Response, error) {
	if r.URL.Host == d.provider {
		r = r.Clone(r.Context())
		r.URL.RawQuery += "&login_hint=dana"
	}
	return http.DefaultTransport.RoundTrip(r)
}
