package oauth_test

import (
	"cmp"
	"context"
	"encoding/json"
	"html"
	"io"
	"net/http"
	"net/http/cookiejar"
	"net/http/httptest"
	"net/url"
	"regexp"
	"strings"
	"testing"

	sdk "github.com/modelcontextprotocol/go-sdk/mcp"
	"golang.org/x/oauth2"

	waybillv1 "github.com/waybill-gateway/waybill/gen/waybill/v1"
	"github.com/waybill-gateway/waybill/internal/receipt"
	"github.com/waybill-gateway/waybill/internal/trust"
	"github.com/waybill-gateway/waybill/test/rig"
)

const (
	redirectURI = "http://127.0.0.1:49152/callback"
	clientState = "a state & more"

	corp = `{kind: IdentityProvider, name: corp, issuer: %q, audiences: [waybill], subjects: ["*"], principalKind: person, groupsClaim: groups,
  login: {clientId: gateway, clientSecret: corp-login}, %s}`
	desktop = `{kind: Client, name: desktop, gateway: default, redirectUris: ["http://127.0.0.1/callback", "https://app.example.com/cb?tenant=1"]}`
	servers = `
{kind: McpServer, name: tickets, gateway: default, url: %[1]q}
---
{kind: McpServer, name: orders, gateway: default, url: %[1]q}
---
{kind: Policy, name: read, subject: {provider: corp, groups: [responders]}, actor: {clients: ["*"]}, target: {accessType: tool, server: tickets, names: [read]}, effect: allow}
---
{kind: Policy, name: close, subject: {any: true}, actor: {principalKind: person}, target: {accessType: tool, server: tickets, names: [close]}, effect: allow}`
)

var verifier = oauth2.GenerateVerifier()

// A world is a gateway of three replicas at which Dana can sign in from the client "desktop".
type world struct {
	*rig.Rig
	t *testing.T
}

func newWorld(t *testing.T, options ...rig.Options) world {
	t.Parallel()
	server := sdk.NewServer(&sdk.Implementation{Name: "tickets"}, nil)
	for _, name := range []string{"read", "close"} {
		sdk.AddTool(server, &sdk.Tool{Name: name}, func(context.Context, *sdk.CallToolRequest, struct{}) (*sdk.CallToolResult, any, error) {
			return new(sdk.CallToolResult), nil, nil
		})
	}
	upstream := httptest.NewServer(sdk.NewStreamableHTTPHandler(func(*http.Request) *sdk.Server { return server }, &sdk.StreamableHTTPOptions{Stateless: true}))
	t.Cleanup(upstream.Close)

	w := world{rig.New(t, append(options, rig.Options{Replicas: 3})[0]), t}
	w.People.AddClient("gateway", "the login secret")
	w.People.SetPerson("dana", map[string]any{"groups": []string{"responders"}})
	w.SetSecret("corp-login", "the login secret")
	w.Apply(corp+"\n---\n"+desktop, w.People.URL(), "")
	w.Apply(servers, upstream.URL)
	return w
}

// A reply is any answer of the gateway's.
type reply struct {
	*http.Response
	text string
}

func (r reply) receiptID() string { return r.Header.Get(receipt.IDHeader) }

// field returns a member of a JSON reply, or a parameter of a redirect.
func (r reply) field(name string) string {
	if location, err := r.Location(); err == nil {
		return location.Query().Get(name)
	}
	var members map[string]any
	_ = json.Unmarshal([]byte(r.text), &members)
	text, _ := members[name].(string)
	return text
}

// A browser keeps cookies, and follows no redirect.
type browser struct {
	world
	client *http.Client
}

func (w world) browser() browser {
	jar, _ := cookiejar.New(nil)
	return browser{w, &http.Client{Jar: jar, CheckRedirect: trust.NoRedirects}}
}

// send takes headers as pairs of a name and a value.
func (b browser) send(method, location, body string, headers ...string) reply {
	request, err := http.NewRequestWithContext(b.t.Context(), method, location, strings.NewReader(body))
	if err != nil {
		b.t.Fatal(err)
	}
	for i := 0; i < len(headers); i += 2 {
		request.Header.Set(headers[i], headers[i+1])
	}
	response, err := b.client.Do(request)
	if err != nil {
		b.t.Fatal(err)
	}
	defer response.Body.Close()
	text, _ := io.ReadAll(response.Body)
	return reply{response, string(text)}
}

func (b browser) get(location string) reply { return b.send(http.MethodGet, location, "") }

func (b browser) post(path string, form url.Values, headers ...string) reply {
	return b.send(http.MethodPost, b.URL+path, form.Encode(), append(headers, "Content-Type", "application/x-www-form-urlencoded")...)
}

// changed applies pairs of a name and a value, where "" leaves the parameter out.
func changed(parameters url.Values, changes []string) url.Values {
	for i := 0; i < len(changes); i += 2 {
		if parameters.Set(changes[i], changes[i+1]); changes[i+1] == "" {
			parameters.Del(changes[i])
		}
	}
	return parameters
}

func (b browser) authorize(changes ...string) reply {
	return b.get(b.URL + "/authorize?" + changed(url.Values{
		"response_type": {"code"}, "client_id": {"desktop"}, "redirect_uri": {redirectURI}, "state": {clientState}, "resource": {b.URL + "/mcp/tickets"},
		"code_challenge": {oauth2.S256ChallengeFromVerifier(verifier)}, "code_challenge_method": {"S256"},
	}, changes).Encode())
}

// callback has Dana sign in at the provider, and returns where that sends her.
func (b browser) callback(changes ...string) string {
	b.t.Helper()
	sent := b.authorize(changes...)
	callback, err := b.People.SignIn(sent.Header.Get("Location"), "dana")
	if err != nil {
		b.t.Fatalf("%v; the gateway answered %s\n%s", err, sent.Status, sent.text)
	}
	return callback
}

var hiddenField = regexp.MustCompile(`type="hidden" name="(\w+)" value="([^"]*)"`)

// form returns what a consent page's Allow button sends.
func (r reply) form() url.Values {
	form := url.Values{"answer": {"allow"}}
	for _, field := range hiddenField.FindAllStringSubmatch(r.text, -1) {
		form.Set(field[1], field[2])
	}
	return form
}

func (w world) code(changes ...string) string {
	w.t.Helper()
	b := w.browser()
	page := b.get(b.callback(changes...))
	answer := b.post("/consent", page.form())
	if answer.field("code") == "" {
		w.t.Fatalf("no code in\n%s\n%s", page.text, answer.text)
	}
	return answer.field("code")
}

func (w world) redeem(code string, changes ...string) reply {
	return w.browser().post("/token", changed(url.Values{
		"grant_type": {"authorization_code"}, "client_id": {"desktop"}, "code": {code}, "code_verifier": {verifier}, "redirect_uri": {redirectURI},
	}, changes))
}

func (w world) refresh(tokens reply, changes ...string) reply {
	return w.browser().post("/token", changed(url.Values{
		"grant_type": {"refresh_token"}, "client_id": {"desktop"}, "refresh_token": {tokens.field("refresh_token")},
	}, changes))
}

func (w world) signIn() reply {
	w.t.Helper()
	return w.issued(w.redeem(w.code()))
}

// call returns the receipt of a tool call.
func (w world) call(tokens reply, server, tool string) *waybillv1.Receipt {
	answer := w.browser().send(http.MethodPost, w.URL+"/mcp/"+server, `{"jsonrpc":"2.0","id":1,"method":"tools/call","params":{"name":"`+tool+`"}}`,
		"Authorization", "Bearer "+tokens.field("access_token"), "Content-Type", "application/json", "Accept", "application/json, text/event-stream")
	return w.Decision(answer.receiptID()).GetReceipt()
}

// issued checks that a reply holds tokens.
func (w world) issued(r reply) reply {
	w.t.Helper()
	if r.StatusCode != http.StatusOK || r.field("access_token") == "" || r.field("refresh_token") == "" {
		w.t.Fatalf("no tokens: %s %s", r.Status, r.text)
	}
	return r
}

// recorded checks a reply's receipt, and who is in its chain.
func (w world) recorded(r reply, reason receipt.Reason, chain string) *waybillv1.Receipt {
	w.t.Helper()
	if r.receiptID() == "" {
		w.t.Fatalf("no receipt for %s %s", r.Status, r.text)
	}
	got := w.Decision(r.receiptID()).GetReceipt()
	if got.GetReason() != string(reason) || receipt.ChainText(got.GetChain()) != chain {
		w.t.Errorf("want %s for %q, and the receipt is %v", reason, chain, got)
	}
	return got
}

// refused checks an OAuth error and its receipt.
func (w world) refused(r reply, code string, reason receipt.Reason, chain string) {
	w.t.Helper()
	if r.field("error") != code || cmp.Or(r.field("access_token"), r.field("code")) != "" {
		w.t.Errorf("want %s, and got %s %s%s", code, r.Status, r.Header.Get("Location"), r.text)
	}
	w.recorded(r, reason, chain)
}

// shown checks an error page and its receipt.
func (w world) shown(r reply, says string, reason receipt.Reason, chain string) {
	w.t.Helper()
	if r.StatusCode < 400 || r.Header.Get("Location") != "" || r.Header.Get("X-Frame-Options") != "DENY" || !strings.Contains(html.UnescapeString(r.text), says) {
		_, body, _ := strings.Cut(r.text, "<body>")
		w.t.Errorf("want a page that says %q, and got %s %s", says, r.Status, body)
	}
	w.recorded(r, reason, chain)
}
