package oauth_test

import (
	"encoding/json"
	"encoding/pem"
	"fmt"
	"net/http"
	"net/http/httptest"
	"strings"
	"sync/atomic"
	"testing"

	"golang.org/x/oauth2"

	waybillv1 "github.com/waybill-gateway/waybill/gen/waybill/v1"
	"github.com/waybill-gateway/waybill/gen/waybill/v1/waybillv1connect"
	"github.com/waybill-gateway/waybill/internal/apiclient"
	"github.com/waybill-gateway/waybill/internal/manifest"
	"github.com/waybill-gateway/waybill/internal/receipt"
)

func (w world) register(name string, redirectURIs ...string) reply {
	body, _ := json.Marshal(map[string]any{"client_name": name, "redirect_uris": redirectURIs, "token_endpoint_auth_method": "client_secret_post"})
	return w.browser().send(http.MethodPost, w.URL+"/register", string(body), "Content-Type", "application/json")
}

func TestARegisteredNameIsOnlyAClaim(t *testing.T) {
	w := newWorld(t)
	w.Apply(`{kind: Client, name: editor, gateway: default, redirectUris: ["editor://callback"]}`)
	registered := w.register("editor<img src=x>\u202e\n", "https://elsewhere.example.com/cb", redirectURI)
	if registered.StatusCode != http.StatusCreated || strings.Contains(registered.text, "elsewhere") || registered.field("token_endpoint_auth_method") != "none" {
		t.Fatalf("registering gave %s %s", registered.Status, registered.text)
	}
	id, b := registered.field("client_id"), w.browser()
	page := b.get(b.callback("client_id", id))
	if !strings.Contains(page.text, "Allow desktop to") || !strings.Contains(page.text, "calls itself “<bdi>editor&lt;img src=x&gt;</bdi>”") {
		t.Errorf("the consent page is\n%s", page.text)
	}
	tokens := w.issued(w.redeem(b.post("/consent", page.form()).field("code"), "client_id", id))
	w.recorded(tokens, receipt.Allowed, danaAndDesktop)
	w.shown(b.authorize("client_id", id, "redirect_uri", "editor://callback"), "does not declare", receipt.RedirectNotAllowed, "")

	const closing = `{kind: Policy, name: by-client, subject: {any: true}, target: {accessType: tool, server: tickets, names: [close]}, effect: allow, %s}`
	for rule, want := range map[string]string{
		`actor: {clients: [editor]}`:  receipt.Deny,
		`actor: {clients: [desktop]}`: receipt.Allow,
		`actor: {any: true}, when: "actor.claims.client_name.startsWith('editor')"`: receipt.Allow,
	} {
		w.Apply(closing, rule)
		if got := w.call(tokens, "tickets", "close"); got.GetOutcome() != want {
			t.Errorf("with %s, the receipt is %v", rule, got)
		}
	}
}

func TestRegistrationNeedsOneClientsRedirect(t *testing.T) {
	w := newWorld(t)
	w.refused(w.register("app", "https://elsewhere.example.com/cb"), "invalid_redirect_uri", receipt.RedirectNotAllowed, "")
	w.refused(w.register("app"), "invalid_client_metadata", receipt.MalformedRequest, "")
	w.Apply(`{kind: Client, name: editor, gateway: default, redirectUris: ["http://127.0.0.1:1/callback", "editor://callback"]}`)
	w.refused(w.register("app", redirectURI), "invalid_redirect_uri", receipt.RedirectNotAllowed, "")
	if got := w.register("", redirectURI, "editor://callback"); got.field("client_id") != "editor" {
		t.Errorf("registering gave %s", got.text)
	}

	w.Apply(`{kind: Gateway, name: other, url: "https://other.example.com"}
---
{kind: Client, name: editor, gateway: other, redirectUris: ["editor://callback"]}`)
	w.shown(w.browser().authorize("client_id", "editor", "redirect_uri", "editor://callback"), "no Client of this gateway", receipt.UnknownClient, "")
}

func TestOnlyADeclaredDocumentIsFetched(t *testing.T) {
	w := newWorld(t)
	var fetches, undeclared atomic.Int32
	host := httptest.NewTLSServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		id, method := "https://"+r.Host+r.URL.Path, "none"
		switch r.URL.Path {
		case "/good":
			fetches.Add(1)
		case "/misnamed":
			id += "x"
		case "/keyed":
			method = "private_key_jwt"
		case "/moved":
			http.Redirect(w, r, "/elsewhere", http.StatusFound)
		case "/huge":
			fmt.Fprint(w, strings.Repeat(" ", 65<<10))
		default:
			undeclared.Add(1)
		}
		fmt.Fprintf(w, `{"client_id": %q, "client_name": "Web App", "logo_uri": "https://%s/logo", "redirect_uris": ["http://127.0.0.1/callback", "javascript://x"], "token_endpoint_auth_method": %q}`, id, r.Host, method)
	}))
	defer host.Close()
	b := w.browser()
	advertised := func() bool {
		return strings.Contains(b.get(w.URL+"/.well-known/oauth-authorization-server").text, `"client_id_metadata_document_supported":true`)
	}
	declare := func(name string) string {
		w.Apply(`{kind: Client, name: %s, gateway: default, metadataUrl: %q, ca: %q}`, name, host.URL+"/"+name, pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE", Bytes: host.Certificate().Raw}))
		return host.URL + "/" + name
	}
	before := advertised()
	id := declare("good")
	if before || !advertised() {
		t.Error("documents should be advertised once one is declared")
	}

	tokens := w.issued(w.redeem(w.code("client_id", id), "client_id", id))
	w.recorded(w.issued(w.refresh(tokens, "client_id", id)), receipt.Allowed, "dana > good")
	w.shown(b.authorize("client_id", id, "redirect_uri", "javascript://x"), "does not declare", receipt.RedirectNotAllowed, "")
	w.shown(b.authorize("client_id", "good"), "no Client of this gateway", receipt.UnknownClient, "")
	w.shown(b.authorize("client_id", host.URL+"/other"), "no Client of this gateway", receipt.UnknownClient, "")
	for name, says := range map[string]string{"misnamed": "not its own URL", "keyed": "private_key_jwt", "moved": "redirects are not followed", "huge": "is over 65536 bytes"} {
		w.shown(b.authorize("client_id", declare(name)), says, receipt.ProviderUnavailable, "")
	}
	if fetches.Load() > 3 || undeclared.Load() > 0 {
		t.Errorf("three replicas fetched the document %d times, and %d other URLs", fetches.Load(), undeclared.Load())
	}
}

func TestAStockOAuthLibraryIsAClient(t *testing.T) {
	w := newWorld(t)
	config := oauth2.Config{ClientID: "desktop", RedirectURL: redirectURI, Endpoint: oauth2.Endpoint{TokenURL: w.URL + "/token", AuthStyle: oauth2.AuthStyleInHeader}}
	token, err := config.Exchange(t.Context(), w.code(), oauth2.VerifierOption(verifier))
	if err != nil {
		t.Fatal(err)
	}
	renewed, err := config.TokenSource(t.Context(), &oauth2.Token{RefreshToken: token.RefreshToken}).Token()
	if err != nil || renewed.RefreshToken == token.RefreshToken {
		t.Errorf("the refresh token did not rotate: %v", err)
	}
}

func TestAnUnsafeClientIsNotApplied(t *testing.T) {
	w := newWorld(t)
	const client, policy = "{kind: Client, name: app, gateway: default, %s}", "{kind: Policy, name: p, target: {accessType: tool}, effect: deny, %s}"
	document := fmt.Sprintf(client, `metadataUrl: "https://app.example.com/c"`)
	for yaml, says := range map[string]string{
		fmt.Sprintf(client, ``): "must be set",
		fmt.Sprintf(client, `redirectUris: ["http://app.example.com/cb"]`):       "must be https, http on a loopback",
		fmt.Sprintf(client, `redirectUris: ["JavaScript://x"]`):                  "must be https, http on a loopback",
		fmt.Sprintf(client, `redirectUris: ["/callback"]`):                       "must be an absolute URI",
		fmt.Sprintf(client, `redirectUris: ["https://*.example.com/cb"]`):        "cannot be a pattern",
		fmt.Sprintf(client, `redirectUris: ["https://a:b@example.com/cb"]`):      "must not hold a user name",
		fmt.Sprintf(client, `metadataUrl: "http://app.example.com/c"`):           "must be an https URL with a path",
		document + "\n---\n" + strings.Replace(document, "app,", "twin,", 1):     "must name one client",
		strings.Replace(document, "default", "missing", 1):                       "does not exist",
		fmt.Sprintf(policy, `subject: {any: true}, actor: {clients: [app]}`):     `refers to Client "app"`,
		fmt.Sprintf(policy, `subject: {clients: [desktop]}, actor: {any: true}`): "only ever an actor",
		`{kind: IdentityProvider, name: fake, issuer: "waybill:client", jwksUrl: "https://example.com/k", audiences: [a], subjects: ["*"], principalKind: agent}`: "reserved for Clients",
	} {
		documents, err := manifest.Parse("test.yaml", []byte(yaml))
		request := new(waybillv1.ApplyResourcesRequest)
		for _, document := range documents {
			request.Resources = append(request.Resources, document.Resource)
		}
		if err == nil {
			_, err = w.Resources.ApplyResources(t.Context(), request)
		}
		if err == nil || !strings.Contains(err.Error(), says) {
			t.Errorf("%s: want %q, and got %v", yaml, says, err)
		}
	}
}

func TestAClientsCallsCanBeExplainedAndChecked(t *testing.T) {
	w := newWorld(t)
	policies, tokens := waybillv1connect.NewPolicyServiceClient(apiclient.At(w.Admin, w.ControllerURL)), w.signIn()
	explained, err := policies.ExplainReceipt(t.Context(), &waybillv1.ExplainReceiptRequest{Id: w.call(tokens, "tickets", "read").GetId()})
	if err != nil || explained.GetExplanation().GetOutcome() != receipt.Allow {
		t.Errorf("the explanation is %v, %v", explained, err)
	}
	call := func(actor *waybillv1.DescribedPrincipal) *waybillv1.DescribedCall {
		return &waybillv1.DescribedCall{
			Subject: &waybillv1.DescribedPrincipal{Provider: "corp", Subject: "dana", Groups: []string{"responders"}}, Actor: actor,
			Target: &waybillv1.Target{AccessType: "tool", Server: "tickets", Name: "read"},
		}
	}
	checked, err := policies.CheckCalls(t.Context(), &waybillv1.CheckCallsRequest{Calls: []*waybillv1.DescribedCall{call(&waybillv1.DescribedPrincipal{Client: "desktop"}), call(nil)}})
	if err != nil {
		t.Fatal(err)
	}
	with, without := checked.GetExplanations()[0], checked.GetExplanations()[1]
	if with.GetOutcome() != receipt.Allow || without.GetOutcome() != receipt.Deny || !strings.Contains(without.String(), "actor.clients") || !strings.Contains(without.String(), "no client") {
		t.Errorf("the checks are %v", checked)
	}
}

func TestAClientGainsNothingThatWasMeantForAgents(t *testing.T) {
	w := newWorld(t)
	tokens := w.signIn()
	const policy = `{kind: Policy, name: agents, subject: {any: true}, %s, target: {accessType: tool, server: tickets, names: ["*"]}, effect: %s}`
	for _, agents := range []string{`actor: {principalKind: agent}`, `actor: {any: true}, when: "actor.kind == 'agent'"`} {
		w.Apply(policy, agents, "allow")
		if got := w.call(tokens, "tickets", "close"); got.GetReason() != string(receipt.NoMatchingPolicy) {
			t.Errorf("with an allow for %s, the receipt is %v", agents, got)
		}
		w.Apply(policy, agents, "deny")
		if got := w.call(tokens, "tickets", "read"); got.GetReason() != string(receipt.DeniedByPolicy) {
			t.Errorf("with a deny for %s, the receipt is %v", agents, got)
		}
	}
	w.Apply(corp, w.People.URL(), "requiredActor: {principalKind: agent}")
	w.refused(w.refresh(tokens), "invalid_grant", receipt.WrongActor, danaAndDesktop)
}
