// Package connection serves the link at which a person connects their own account
// to an MCP server. They sign in, agree, and visit the server's provider, all in one
// browser. Each step may reach another replica, and the controller keeps the tokens.
package connection

import (
	"cmp"
	"crypto/rand"
	"crypto/subtle"
	"net/http"
	"net/url"

	"golang.org/x/oauth2"

	"github.com/waybill-gateway/waybill/dataplane/browser"
	"github.com/waybill-gateway/waybill/dataplane/gate"
	"github.com/waybill-gateway/waybill/dataplane/snapshot"
	waybillv1 "github.com/waybill-gateway/waybill/gen/waybill/v1"
	"github.com/waybill-gateway/waybill/internal/chain"
	"github.com/waybill-gateway/waybill/internal/codeflow"
	"github.com/waybill-gateway/waybill/internal/page"
	"github.com/waybill-gateway/waybill/internal/policy"
	"github.com/waybill-gateway/waybill/internal/quota"
	"github.com/waybill-gateway/waybill/internal/receipt"
)

type handler struct {
	gate   *gate.Gate
	desk   *browser.Desk
	signIn browser.Flow[link]
}

// A link is what the browser carries through its sign-in.
type link struct{ Server, Addressee string }

// A visit is what the browser carries while it is at the server's provider.
type visit struct {
	Person             chain.Identity
	Provider, Verifier string
	// Version is the policy version at which the person signed in.
	Version int64
}

// Mount adds the link and its callback to mux.
func Mount(mux *http.ServeMux, g *gate.Gate, desk *browser.Desk) {
	h := &handler{gate: g, desk: desk}
	h.signIn = browser.NewFlow(desk, "connect", func(w http.ResponseWriter, r *http.Request, who browser.Arrival, l link) {
		explain(w, h.offer(w, r, who, l))
	})
	mux.HandleFunc("GET "+codeflow.ConnectionsPath+"{server}", desk.Page(0, h.begin))
	mux.HandleFunc("GET "+codeflow.ConnectionsPath+"{server}/callback", desk.Page(0, func(w http.ResponseWriter, r *http.Request, current *snapshot.Snapshot) {
		explain(w, h.finish(w, r, current))
	}))
}

func explain(w http.ResponseWriter, err error) {
	if err != nil {
		page.Refusal(w, "The account is not connected", err)
	}
}

// begin asks nothing about the server, so a stranger learns nothing of it.
func (h *handler) begin(w http.ResponseWriter, r *http.Request, current *snapshot.Snapshot) {
	h.signIn.SignIn(w, r, current, browser.Options{}, link{r.PathValue("server"), r.URL.Query().Get("for")})
}

var agreement = page.New(`<p>Waybill will keep access to your account, and use it for the calls that policy allows you and the agents who act for you.</p>
<dl>
<dt>You</dt><dd>{{.Person}}</dd>
<dt>Server</dt><dd>{{.Server}}</dd>
<dt>Account at</dt><dd><code>{{.Host}}</code></dd>
{{with .Scopes}}<dt>Scopes</dt><dd>{{range .}}<code>{{.}}</code> {{end}}</dd>{{end}}
</dl>
<p class="note">To undo it, run <code>waybill connections delete {{.Server}}</code>, or withdraw the access in that account.</p>
<div class="actions"><a class="button primary" href="{{.Location}}">Connect</a></div>`)

// offer waits for a click, since both providers may let a browser through unasked.
func (h *handler) offer(w http.ResponseWriter, r *http.Request, who browser.Arrival, l link) error {
	current, person := who.Snapshot, who.Principal
	server, err := personalServer(current, l.Server)
	if err != nil {
		return err
	}
	if subtle.ConstantTimeCompare([]byte(l.Addressee), []byte(current.Addressee(l.Server, person.Identity))) != 1 {
		return h.gate.RefuseConnection(person, l.Server, receipt.Refuse(receipt.NotOwner,
			"this link is for someone else, and you are signed in as %q; use the link that your own client was given", person.Subject))
	}
	state, v := rand.Text(), visit{person.Identity, person.Provider, oauth2.GenerateVerifier(), current.Version}
	if err := h.desk.Keep(w, r, current, purpose(l.Server), state, v); err != nil {
		return err
	}
	client := codeflow.ForServer(server)
	location := client.Location(codeflow.ServerRedirectURI(current.URL, l.Server), state, v.Verifier)
	provider, err := url.Parse(location)
	if err != nil {
		return err
	}
	agreement.Write(w, http.StatusOK, "Connect your "+l.Server+" account?", map[string]any{
		"Person": cmp.Or(person.Display, person.Subject), "Server": l.Server, "Host": provider.Host, "Scopes": client.Scopes, "Location": location,
	})
	return nil
}

func (h *handler) finish(w http.ResponseWriter, r *http.Request, current *snapshot.Snapshot) error {
	var v visit
	server, query := r.PathValue("server"), r.URL.Query()
	if err := h.desk.Take(w, r, current, purpose(server), query.Get("state"), &v); err != nil {
		return h.gate.RefuseSignIn(err)
	}
	code, err := codeflow.Code(query, query.Get("state")) // Take has checked the state.
	if err != nil {
		return err
	}
	if refusal := quota.Await(r.Context(), "the provider of MCP server", server); refusal != nil {
		return h.gate.RefuseSignIn(refusal)
	}
	if err := h.gate.CreateConnection(r.Context(), &waybillv1.CreateConnectionRequest{
		Server: server, Issuer: v.Person.Issuer, Subject: v.Person.Subject, Provider: v.Provider, Version: v.Version, Code: code, Verifier: v.Verifier,
	}); err != nil {
		return err
	}
	page.Message(w, http.StatusOK, "Your "+server+" account is connected", "Close this page, and try again in your client.")
	return nil
}

// purpose keeps a visit to one server's provider from ending at another's callback.
func purpose(server string) string { return "connect " + server }

func personalServer(current *snapshot.Snapshot, name string) (*waybillv1.McpServer, error) {
	route, err := current.Route(policy.Target{AccessType: policy.AccessServer, Server: name})
	if err != nil || route.Server.GetCredential().GetPersonal() == nil {
		return nil, receipt.Refuse(receipt.UnknownTarget, "this gateway has no MCP server %.64q that takes a person's own account", name)
	}
	return route.Server, nil
}
