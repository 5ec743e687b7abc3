package accounts_test

import (
	"context"
	"fmt"
	"io"
	"net/http"
	"net/http/httptest"
	"net/http/httputil"
	"net/url"
	"os"
	"path/filepath"
	"regexp"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"connectrpc.com/connect/v2"
	"github.com/modelcontextprotocol/go-sdk/mcp"

	waybillv1 "github.com/waybill-gateway/waybill/gen/waybill/v1"
	"github.com/waybill-gateway/waybill/gen/waybill/v1/waybillv1connect"
	"github.com/waybill-gateway/waybill/internal/apiclient"
	"github.com/waybill-gateway/waybill/internal/localidp"
	"github.com/waybill-gateway/waybill/test/must"
	"github.com/waybill-gateway/waybill/test/rig"
)

// A vendor is a world with a third party's MCP server, "notes", and that server's own provider.
type vendor struct {
	*world
	provider         *localidp.Issuer
	server, tokenURL string

	refreshes atomic.Int64
	// down fails the token endpoint, and gate holds its refreshes while it is locked.
	down atomic.Bool
	gate sync.RWMutex
	// last is the last token that the server was sent, and refused is one that it no longer takes.
	last, refused atomic.Value
}

func newVendor(t *testing.T, options rig.Options) *vendor {
	v := &vendor{world: newWorld(t, options), provider: must.Get(localidp.Start())}
	t.Cleanup(v.provider.Close)
	v.provider.AddClient("notes-client", "notes-secret")
	v.provider.SetPerson("dana", nil)
	v.provider.SetPerson("eve", nil)

	proxy := httputil.NewSingleHostReverseProxy(must.Get(url.Parse(v.provider.URL())))
	tokens := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		body := string(must.Get(io.ReadAll(r.Body)))
		form := must.Get(url.ParseQuery(body))
		if form.Has("refresh_token") {
			v.refreshes.Add(1)
			v.gate.RLock()
			defer v.gate.RUnlock()
		}
		if v.down.Load() || !strings.HasPrefix(form.Get("resource"), v.server) {
			http.Error(w, body, http.StatusBadGateway)
			return
		}
		r.Body = io.NopCloser(strings.NewReader(body))
		proxy.ServeHTTP(w, r)
	}))
	t.Cleanup(tokens.Close)
	server := httptest.NewServer(http.HandlerFunc(v.serve))
	t.Cleanup(server.Close)
	v.server, v.tokenURL = server.URL, tokens.URL+"/token"

	v.SetSecret("notes", "notes-secret")
	v.applyServer("notes", "/mcp", "")
	return v
}

func (v *vendor) applyServer(name, path, more string) {
	v.Apply(`{kind: McpServer, name: %[1]s, gateway: default, url: %[2]q, %[5]s
  credential: {personal: {authorizationUrl: %[3]q, tokenUrl: %[4]q, clientId: notes-client, clientSecret: notes, scopes: [notes.read]}}}
---
{kind: Policy, name: %[1]s, subject: {any: true}, actor: {any: true}, target: {accessType: tool, server: %[1]s, names: ["*"]}, effect: allow}`,
		name, v.server+path, v.provider.URL()+"/authorize", v.tokenURL, more)
}

// serve has one tool, which says whose account is in use and carelessly echoes the token.
func (v *vendor) serve(w http.ResponseWriter, r *http.Request) {
	token := strings.TrimPrefix(r.Header.Get("Authorization"), "Bearer ")
	v.last.Store(token)
	account, ok := v.provider.Holder(token)
	if !ok || v.refused.Load() == token {
		w.WriteHeader(http.StatusUnauthorized)
		return
	}
	if r.Method == http.MethodGet {
		w.Header().Set("Content-Type", "text/event-stream")
		_ = http.NewResponseController(w).Flush()
		<-r.Context().Done()
		return
	}
	server := mcp.NewServer(&mcp.Implementation{Name: "notes"}, nil)
	mcp.AddTool(server, &mcp.Tool{Name: "whoami"}, func(context.Context, *mcp.CallToolRequest, struct{}) (*mcp.CallToolResult, any, error) {
		return &mcp.CallToolResult{Content: []mcp.Content{&mcp.TextContent{Text: "account " + account + " by " + token}}}, nil, nil
	})
	mcp.NewStreamableHTTPHandler(func(*http.Request) *mcp.Server { return server }, &mcp.StreamableHTTPOptions{Stateless: true, JSONResponse: true}).ServeHTTP(w, r)
}

type bearer string

func (token bearer) RoundTrip(r *http.Request) (*http.Response, error) {
	r = r.Clone(r.Context())
	r.Header.Set("Authorization", "Bearer "+string(token))
	r.Header.Set("Accept", "application/json, text/event-stream")
	return http.DefaultTransport.RoundTrip(r)
}

// call returns the reply to a call of the tool with a gateway token.
func (v *vendor) call(token string) string {
	response := must.Get((&http.Client{Transport: bearer(token)}).Post(v.URL+"/mcp/notes", "application/json",
		strings.NewReader(`{"jsonrpc":"2.0","id":1,"method":"tools/call","params":{"name":"whoami","arguments":{}}}`)))
	defer response.Body.Close()
	return string(must.Get(io.ReadAll(response.Body)))
}

// everywhere checks a call on each replica.
func (v *vendor) everywhere(token, want string) {
	v.t.Helper()
	v.contains(v.call(token), want)
	v.contains(v.call(token), want)
}

func (v *vendor) linkIn(refusal string) string {
	v.t.Helper()
	v.contains(refusal, "connection_required")
	return regexp.MustCompile(`http://\S+/connections/\S+`).FindString(refusal)
}

// connect returns the gateway token of a person who has connected their account.
func (v *vendor) connect(person string) string {
	v.t.Helper()
	token, b := v.PersonToken(person), newBrowser(person)
	v.contains(b.open(v.link(b.open(v.linkIn(v.call(token))), "Connect")), "Your notes account is connected")
	return token
}

func (v *vendor) as(client *http.Client) waybillv1connect.ConnectionServiceClient {
	return waybillv1connect.NewConnectionServiceClient(apiclient.At(client, v.ControllerURL))
}

func (v *vendor) listed(client *http.Client) (people string) {
	for request := (&waybillv1.ListConnectionsRequest{PageSize: 1}); ; {
		page := must.Get(v.as(client).ListConnections(v.t.Context(), request))
		for _, c := range page.GetConnections() {
			people += c.GetPerson() + " "
		}
		if request.PageToken = page.GetNextPageToken(); request.PageToken == "" {
			return strings.TrimSpace(people)
		}
	}
}

func TestAStockClientIsGivenALinkAndThenUsesThePersonsAccount(t *testing.T) {
	v := newVendor(t, rig.Options{})
	transport := &mcp.StreamableClientTransport{Endpoint: v.URL + "/mcp/notes", HTTPClient: &http.Client{Transport: bearer(v.PersonToken("dana"))}}
	client := mcp.NewClient(&mcp.Implementation{Name: "desktop"}, nil)
	_, err := client.Connect(t.Context(), transport, nil)
	link := v.linkIn(fmt.Sprint(err))
	v.equal("the receipt", v.LastReceipt().GetOutcome()+" "+v.LastReceipt().GetReason(), "deny connection_required")
	v.equal("what the server was sent", v.last.Load(), nil)

	b := newBrowser("dana")
	agreement := b.open(link)
	v.contains(agreement, "notes.read", "dana")
	v.contains(b.open(v.link(agreement, "Connect")), "is connected")
	v.equal("events", v.events(), "corp/dana connected notes\n")

	session := must.Get(client.Connect(t.Context(), transport, nil))
	defer session.Close()
	said := must.Get(session.CallTool(t.Context(), &mcp.CallToolParams{Name: "whoami"})).Content[0].(*mcp.TextContent).Text
	v.contains(said, "account dana by ****")

	kept := v.Logs() + fmt.Sprint(v.Decisions(), v.Changes())
	for _, file := range must.Get(filepath.Glob(filepath.Join(v.DataDir, "*.db*"))) {
		kept += string(must.Get(os.ReadFile(file)))
	}
	if strings.Contains(kept, v.last.Load().(string)) {
		t.Error("the access token is in the logs or the database")
	}
}

func TestAConnectionServesOnlyChainsThatItsPersonBegan(t *testing.T) {
	v := newVendor(t, rig.Options{})
	v.everywhere(v.connect("dana"), "account dana")
	v.everywhere(v.Token(v.PersonJWT("dana"), v.AgentJWT("assistant")), "account dana")
	v.everywhere(v.PersonToken("eve"), `"connectUrl":`)
	v.everywhere(v.connect("eve"), "account eve")

	// This agent has dana's very issuer and subject.
	v.Apply(`{kind: IdentityProvider, name: robots, issuer: %q, audiences: [robots], subjects: ["*"], principalKind: agent}`, v.People.URL())
	v.everywhere(v.Token("", v.Sign(v.People, map[string]any{"sub": "dana", "aud": "robots"})), "an agent began this chain")
	v.equal("the receipt", v.LastReceipt().GetReason(), "connection_required")
}

func TestOnlyItsPersonInOneBrowserCanCompleteALink(t *testing.T) {
	v := newVendor(t, rig.Options{})
	dana, eve := newBrowser("dana"), newBrowser("eve")
	link := v.linkIn(v.call(v.PersonToken("eve")))

	v.contains(dana.open(link), "this link is for someone else")
	r := v.LastReceipt()
	v.equal("the receipt", fmt.Sprint(r.GetOperation(), " ", r.GetSubject().GetSubject(), " ", r.GetReason()), "Connect dana not_owner")

	// Eve signs in herself, and has dana visit the provider: dana's account must not become hers.
	v.contains(dana.open(v.link(eve.open(link), "Connect")), "begun in another browser")
	v.equal("the receipt", v.LastReceipt().GetReason(), "invalid_token")
	// Nor can she hand her own account to dana, who has a visit of her own under way.
	dana.open(v.linkIn(v.call(v.PersonToken("dana"))))
	callback := eve.next(v.link(eve.open(link), "Connect"))
	v.contains(dana.open(callback), "begun in another browser")

	v.applyServer("other", "/other", "")
	v.contains(eve.open(strings.Replace(callback, "/notes/", "/other/", 1)), "begun in another browser")
	v.contains(eve.open(v.URL+"/connections/%3Cb%3E"), "no MCP server &#34;&lt;b&gt;&#34;")
	v.equal("connections", v.listed(v.Admin), "")

	v.contains(eve.open(callback), "is connected")
	v.contains(eve.open(callback), "already done")
	v.equal("connections", v.listed(v.Admin), "corp/eve")
}

func TestAChangeOvertakesAVisitToTheProvider(t *testing.T) {
	v := newVendor(t, rig.Options{})
	dana, link := newBrowser("dana"), v.linkIn(v.call(v.PersonToken("dana")))
	location := v.link(dana.open(link), "Connect")
	v.applyServer("notes", "/moved", "")
	v.contains(dana.open(location), "has changed since you signed in")

	location = v.link(dana.open(link), "Connect")
	v.Lift(v.revoke("dana"))
	v.contains(dana.open(location), "has been revoked")
	v.equal("connections", v.listed(v.Admin), "")
}

func TestWhatEndsAConnection(t *testing.T) {
	v := newVendor(t, rig.Options{})
	for name, end := range map[string]func(){
		"a deletion": func() {
			must.Get(v.as(v.Admin).DeleteConnection(t.Context(), &waybillv1.DeleteConnectionRequest{Server: "notes", Person: "corp/dana"}))
			v.equal("the change", v.Changes()[0].GetChange().GetResources()[0].GetRef().GetName(), "notes/corp/dana")
		},
		"a revocation": func() { v.Lift(v.revoke("dana")) },
		"another URL":  func() { v.applyServer("notes", "/moved", ""); v.applyServer("notes", "/mcp", "") },
		"another host": func() {
			v.applyServer("notes", "/mcp", "upstream: {host: localhost},")
			v.applyServer("notes", "/mcp", "")
		},
		"another token endpoint": func() {
			v.tokenURL += "?v=2"
			v.applyServer("notes", "/mcp", "")
		},
		"a re-created provider": func() {
			v.Delete("RoleBinding", "admins")
			v.Delete("IdentityProvider", "corp")
			v.applyProvider("*")
		},
	} {
		t.Log(name)
		v.everywhere(v.connect("dana"), "account dana")
		end()
		v.everywhere(v.PersonToken("dana"), "connection_required")
		v.equal("connections", v.listed(v.Admin), "")
	}

	token := v.connect("dana")
	v.applyServer("notes", "/mcp", "upstream: {timeout: 1m},")
	v.SetSecret("notes", "notes-secret")
	v.everywhere(token, "account dana")
}

func TestPeopleListAndDeleteOnlyTheirOwn(t *testing.T) {
	v := newVendor(t, rig.Options{})
	danaToken, eveToken := v.connect("dana"), v.connect("eve")
	eve := v.SignedIn(v.signIn("eve"))
	v.equal("an admin's list", v.listed(v.Admin), "corp/dana corp/eve")
	v.equal("eve's list", v.listed(eve), "corp/eve")
	_, err := v.as(eve).ListConnections(t.Context(), &waybillv1.ListConnectionsRequest{Person: "corp/dana"})
	v.equal("listing dana's", connect.CodeOf(err), connect.CodePermissionDenied)
	_, err = v.as(eve).DeleteConnection(t.Context(), &waybillv1.DeleteConnectionRequest{Server: "notes", Person: "corp/dana"})
	v.equal("deleting dana's", connect.CodeOf(err), connect.CodePermissionDenied)

	stream := must.Get((&http.Client{Transport: bearer(eveToken), Timeout: rig.Patience}).Get(v.URL + "/mcp/notes"))
	defer stream.Body.Close()
	v.equal("the stream", stream.Header.Get("Content-Type"), "text/event-stream")
	must.Get(v.as(eve).DeleteConnection(t.Context(), &waybillv1.DeleteConnectionRequest{Server: "notes"}))
	v.everywhere(eveToken, "connection_required")
	v.everywhere(danaToken, "account dana")
	if _, err := io.ReadAll(stream.Body); os.IsTimeout(err) {
		t.Error("eve's stream outlived her connection")
	}
}

// expire moves the gateway's clock past the life of the access tokens, and returns a new gateway token for dana.
func (v *vendor) expire() string {
	v.Advance(61 * time.Minute)
	return v.PersonToken("dana")
}

// The provider rotates refresh tokens, and ends the grant if it sees one twice.
func TestOneRefreshServesAllReplicas(t *testing.T) {
	v := newVendor(t, rig.Options{})
	v.connect("dana")
	for round := range int64(3) {
		token := v.expire()
		replies := make([]string, 12)
		var calls sync.WaitGroup
		for i := range replies {
			calls.Go(func() { replies[i] = v.call(token) })
		}
		calls.Wait()
		for _, reply := range replies {
			v.contains(reply, "account dana")
		}
		v.equal("refreshes", v.refreshes.Load(), round+1)
	}
}

func TestAConnectionOutlastsItsProvidersOutageButNotItsRefusal(t *testing.T) {
	v := newVendor(t, rig.Options{})
	v.connect("dana")
	v.down.Store(true)
	v.Advance(50 * time.Minute)
	v.everywhere(v.PersonToken("dana"), "account dana")
	token := v.expire()
	rig.Eventually(t, "the failure is reported", func() bool { return strings.Contains(v.call(token), "answered HTTP 502") })
	v.equal("the receipt", v.LastReceipt().GetReason(), "credential_unavailable")
	v.down.Store(false)
	v.everywhere(token, "account dana")

	v.refused.Store(v.last.Load())
	v.everywhere(token, "answered 401")
	v.everywhere(token, "account dana")

	v.provider.RemovePerson("dana")
	v.everywhere(v.expire(), "connection_required")
	v.equal("connections", v.listed(v.Admin), "")
	v.equal("events", v.events(), "corp/dana connected notes\ncorp/dana lost the connection notes\n")
}

func TestOnePersonCannotFillTheLogByConnecting(t *testing.T) {
	v := newVendor(t, rig.Options{})
	dana, link := newBrowser("dana"), v.linkIn(v.call(v.PersonToken("dana")))
	visit := func() string { return dana.open(v.link(dana.open(link), "Connect")) }
	for range 30 {
		v.contains(visit(), "is connected")
	}
	v.contains(visit(), "has connected 30 times")
	v.everywhere(v.PersonToken("dana"), "account dana")
	v.signIn("dana")
	v.connect("eve")
}

func TestARefreshDoesNotUndoADeletion(t *testing.T) {
	v := newVendor(t, rig.Options{})
	v.connect("dana")
	token, reply := v.expire(), make(chan string)
	v.gate.Lock()
	go func() { reply <- v.call(token) }()
	rig.Eventually(t, "the refresh begins", func() bool { return v.refreshes.Load() == 1 })
	_, err := v.as(v.Admin).DeleteConnection(t.Context(), &waybillv1.DeleteConnectionRequest{Server: "notes", Person: "corp/dana"})
	v.gate.Unlock()
	v.equal("the deletion", err, nil)
	v.contains(<-reply, "connection_required")
	v.equal("connections", v.listed(v.Admin), "")
}

func TestAConnectionThatWasDeletedIsNotLoggedAsLost(t *testing.T) {
	v := newVendor(t, rig.Options{})
	v.connect("dana")
	v.provider.RemovePerson("dana")
	token, reply := v.expire(), make(chan string)
	v.gate.Lock()
	go func() { reply <- v.call(token) }()
	rig.Eventually(t, "the refresh begins", func() bool { return v.refreshes.Load() == 1 })
	_, err := v.as(v.Admin).DeleteConnection(t.Context(), &waybillv1.DeleteConnectionRequest{Server: "notes", Person: "corp/dana"})
	v.gate.Unlock()
	v.equal("the deletion", err, nil)
	v.contains(<-reply, "connection_required")
	v.equal("events", v.events(), "corp/dana connected notes\n")
}
