// Package console tests the web console on a real gateway: in Chromium, and as plain HTTP.
package console

import (
	"encoding/json"
	"fmt"
	"io"
	"net/http"
	"net/http/cookiejar"
	"net/http/httptest"
	"net/url"
	"os"
	"path/filepath"
	"regexp"
	"strings"
	"testing"

	"github.com/waybill-gateway/waybill/controlplane"
	waybillv1 "github.com/waybill-gateway/waybill/gen/waybill/v1"
	"github.com/waybill-gateway/waybill/gen/waybill/v1/waybillv1connect"
	"github.com/waybill-gateway/waybill/internal/apiclient"
	"github.com/waybill-gateway/waybill/internal/receipt"
	"github.com/waybill-gateway/waybill/test/must"
	"github.com/waybill-gateway/waybill/test/rig"
)

// A world is a gateway at which Ada is an admin and Aud an auditor. Lee has no role.
type world struct {
	*rig.Rig
	t *testing.T
}

func newWorld(t *testing.T) *world {
	w := &world{rig.New(t), t}
	w.People.AddClient("console", "")
	w.People.SetPerson("ada", nil)
	w.Apply(`
- {kind: IdentityProvider, name: corp, issuer: %q, audiences: [waybill], subjects: ["*"], principalKind: person,
   groupsClaim: groups, displayClaim: name, login: {clientId: console}}
- {kind: RoleBinding, name: admins, role: admin, subject: {provider: corp, subjects: [ada]}}
- {kind: RoleBinding, name: auditors, role: auditor, subject: {provider: corp, subjects: [aud]}}`, w.People.URL())
	return w
}

// withBilling adds an MCP server whose tool "refund" needs the approval of someone in finance.
func (w *world) withBilling() *world {
	server := httptest.NewServer(http.HandlerFunc(func(reply http.ResponseWriter, _ *http.Request) {
		reply.Header().Set("Content-Type", "application/json")
		_, _ = io.WriteString(reply, `{"jsonrpc":"2.0","id":1,"result":{"content":[]}}`)
	}))
	w.t.Cleanup(server.Close)
	w.Apply(`
- {kind: McpServer, name: billing, gateway: default, url: %q, facts: [{names: ["*"], resource: "string(arguments.invoice)"}]}
- {kind: Policy, name: people-use-billing, subject: {principalKind: person}, actor: {any: true},
   target: {accessType: tool, server: billing, names: ["*"]}, effect: allow}
- {kind: Policy, name: refunds, subject: {any: true}, actor: {any: true}, target: {accessType: tool, server: billing, names: [refund]},
   effect: review, review: {approvers: {provider: corp, groups: [finance]}, show: [amount]}}`, server.URL)
	return w
}

// post sends JSON to the gateway, and returns the call's receipt and the reply.
func (w *world) post(address, token string, body any, headers ...string) (*waybillv1.Receipt, string) {
	w.t.Helper()
	request := must.Get(http.NewRequest(http.MethodPost, address, strings.NewReader(string(must.Get(json.Marshal(body))))))
	request.Header = http.Header{"Authorization": {"Bearer " + token}, "Content-Type": {"application/json"}, "Accept": {"application/json, text/event-stream"}}
	for _, header := range headers {
		name, value, _ := strings.Cut(header, ": ")
		request.Header.Set(name, value)
	}
	response := must.Get(http.DefaultClient.Do(request))
	defer response.Body.Close()
	reply := string(must.Get(io.ReadAll(response.Body)))
	if id := response.Header.Get(receipt.IDHeader); id != "" {
		return w.Decision(id).GetReceipt(), reply
	}
	return nil, reply
}

type object = map[string]any

func (w *world) callTool(token, tool string, invoice, amount any) (*waybillv1.Receipt, string) {
	w.t.Helper()
	params := object{"name": tool, "arguments": object{"invoice": invoice, "amount": amount}, "_meta": object{"io.modelcontextprotocol/protocolVersion": "2026-07-28"}}
	return w.post(w.URL+"/mcp/billing", token, object{"jsonrpc": "2.0", "id": 1, "method": "tools/call", "params": params},
		"Mcp-Protocol-Version: 2026-07-28", "Mcp-Method: tools/call", "Mcp-Name: "+tool)
}

// openRequest has Dana ask for a refund, and returns the request that it opens.
func (w *world) openRequest(invoice string) string {
	held, _ := w.callTool(w.PersonToken("dana"), "refund", invoice, 900)
	return held.GetRequestIds()[0]
}

func (w *world) approve(id string) {
	client := waybillv1connect.NewApprovalServiceClient(apiclient.At(w.SignedIn(w.AdminJWT("lee", "finance")), w.ControllerURL))
	must.Get(client.AnswerAccessRequest(w.t.Context(), &waybillv1.AnswerAccessRequestRequest{Id: id, Answer: receipt.RequestApproved}))
}

func (w *world) get(kind, name string) *waybillv1.Resource {
	found, _ := w.Resources.GetResource(w.t.Context(), &waybillv1.GetResourceRequest{Kind: kind, Name: name})
	return found.GetResource()
}

func (w *world) page(path string) string { return w.ControllerURL + "/console/" + path }

func (w *world) adminToken() string {
	return strings.TrimSpace(string(must.Get(os.ReadFile(filepath.Join(w.DataDir, controlplane.AdminTokenFile)))))
}

// link returns one that signs in whoever holds a credential.
func (w *world) link(credential string) string {
	client := waybillv1connect.NewConsoleServiceClient(apiclient.At(w.SignedIn(credential), w.ControllerURL))
	return w.ControllerURL + must.Get(client.CreateConsoleLink(w.t.Context(), new(waybillv1.CreateConsoleLinkRequest))).GetPath()
}

// A visitor uses the console without a browser.
type visitor struct {
	*world
	client    *http.Client
	formToken string
}

type answer struct {
	*http.Response
	text string
}

func (w *world) stranger() *visitor {
	return &visitor{world: w, client: &http.Client{Jar: must.Get(cookiejar.New(nil))}}
}

func (w *world) visitor(credential string) *visitor {
	v := w.stranger()
	v.formToken = v.submit("sign-in", url.Values{"token": {credential}}).value("form-token")
	return v
}

func (v *visitor) send(method, address string, form url.Values, headers ...string) answer {
	request := must.Get(http.NewRequest(method, address, strings.NewReader(form.Encode())))
	request.Header.Set("Content-Type", "application/x-www-form-urlencoded")
	for _, header := range headers {
		name, value, _ := strings.Cut(header, ": ")
		request.Header.Set(name, value)
	}
	response := must.Get(v.client.Do(request))
	defer response.Body.Close()
	return answer{response, string(must.Get(io.ReadAll(response.Body)))}
}

func (v *visitor) open(path string) answer { return v.send(http.MethodGet, v.page(path), nil) }

func (v *visitor) submit(path string, form url.Values, headers ...string) answer {
	if !form.Has("form-token") {
		form.Set("form-token", v.formToken)
	}
	return v.send(http.MethodPost, v.page(path), form, headers...)
}

func (v *visitor) signedIn() bool {
	return strings.Contains(v.open("requests").text, "Waiting for you")
}

// value returns that of the first control with a name.
func (a answer) value(name string) string {
	if found := regexp.MustCompile(`name="` + regexp.QuoteMeta(name) + `" value="([^"]*)"`).FindStringSubmatch(a.text); found != nil {
		return found[1]
	}
	return ""
}

func (w *world) expect(got answer, status int, texts ...string) {
	w.t.Helper()
	if got.StatusCode != status {
		w.t.Errorf("%s %s answered %d, not %d", got.Request.Method, got.Request.URL, got.StatusCode, status)
	}
	contains(w.t, got.text, texts...)
}

func contains(t *testing.T, text string, parts ...string) {
	t.Helper()
	for _, part := range parts {
		if !strings.Contains(strings.Join(strings.Fields(text), " "), part) {
			t.Errorf("%q is not in:\n%s", part, text)
		}
	}
}

func form(query string, args ...any) url.Values {
	return must.Get(url.ParseQuery(fmt.Sprintf(query, args...)))
}
