package oauth_test

import (
	"encoding/json"
	"fmt"
	"net/http"
	"net/url"
	"strings"
	"testing"

	"github.com/waybill-gateway/waybill/internal/receipt"
	"github.com/waybill-gateway/waybill/test/rig"
)

const tokenType = "urn:ietf:params:oauth:token-type:"

func TestTokenEndpoint(t *testing.T) {
	r := rig.New(t)
	r.Apply(`{kind: McpServer, name: tickets, gateway: default, url: "http://127.0.0.1:1/mcp"}`)
	person, agent := r.PersonJWT("dana"), r.AgentJWT("triage")
	with := func(form url.Values, name string, values ...string) url.Values {
		form[name] = values
		return form
	}
	for name, test := range map[string]struct {
		form   url.Values
		status int
		code   string
		reason receipt.Reason
	}{
		"an agent":              {rig.Form("", agent), 200, "", receipt.Allowed},
		"a JWT-SVID's type":     {with(rig.Form("", agent), "client_assertion_type", "urn:ietf:params:oauth:client-assertion-type:jwt-spiffe"), 200, "", receipt.Allowed},
		"an ID token":           {with(rig.Form(person, ""), "subject_token_type", tokenType+"id_token"), 200, "", receipt.Allowed},
		"a token from a file":   {rig.Form(person+"\r\n", agent+"\n"), 200, "", receipt.Allowed},
		"a published resource":  {with(rig.Form("", agent), "resource", r.URL+"/mcp/tickets/"), 200, "", receipt.Allowed},
		"the gateway itself":    {with(rig.Form(person, ""), "audience", r.URL), 200, "", receipt.Allowed},
		"an unknown resource":   {with(rig.Form("", agent), "resource", r.URL+"/mcp/orders"), 400, "invalid_target", receipt.UnknownTarget},
		"another's audience":    {with(rig.Form(person, ""), "audience", "orders"), 400, "invalid_target", receipt.UnknownTarget},
		"no grant":              {url.Values{}, 400, "invalid_request", receipt.MalformedRequest},
		"another grant":         {url.Values{"grant_type": {"password"}}, 400, "unsupported_grant_type", receipt.UnsupportedOperation},
		"no assertion":          {rig.Form("", ""), 401, "invalid_client", receipt.MissingToken},
		"no assertion type":     {with(rig.Form("", agent), "client_assertion_type"), 401, "invalid_client", receipt.MalformedRequest},
		"a SAML subject":        {with(rig.Form(person, ""), "subject_token_type", tokenType+"saml2"), 400, "invalid_request", receipt.MalformedRequest},
		"a refresh token asked": {with(rig.Form(person, ""), "requested_token_type", tokenType+"refresh_token"), 400, "invalid_request", receipt.MalformedRequest},
		"two subjects":          {with(rig.Form(person, ""), "subject_token", person, person), 400, "invalid_request", receipt.MalformedRequest},
		"two actors":            {with(rig.Form(person, agent), "actor_token", r.AgentJWT("other")), 400, "invalid_request", receipt.MalformedRequest},
		"a wrong audience":      {rig.Form("", r.Sign(r.Agents, map[string]any{"sub": "a", "aud": "x"})), 401, "invalid_client", receipt.WrongAudience},
		"an expired person":     {rig.Form(r.Sign(r.People, map[string]any{"sub": "a", "iat": 1, "exp": 2}), ""), 400, "invalid_request", receipt.TokenExpired},
		"a huge form":           {rig.Form(strings.Repeat("a", 70<<10), ""), 413, "invalid_request", receipt.TooLarge},
	} {
		got := r.Exchange(test.form)
		if got.Status != test.status || got.Error != test.code || (got.Token != "") != (test.status == 200) || strings.Contains(got.Description, `"`) {
			t.Errorf("%s: got %+v", name, got)
		} else if recorded := r.Decision(got.ReceiptID).GetReceipt(); recorded.GetReason() != string(test.reason) {
			t.Errorf("%s: the receipt is %v", name, recorded)
		}
	}

	got := r.Exchange(rig.Form(person, ""))
	if got.IssuedType != tokenType+"access_token" || got.ExpiresIn > 900 || got.ExpiresIn < 800 || r.Result(got.ReceiptID).GetStatus() != receipt.StatusOK {
		t.Errorf("an exchange gave %+v", got)
	}
}

func TestATokenForOneResourceIsGoodOnlyThere(t *testing.T) {
	r := rig.New(t)
	r.Apply(`
{kind: McpServer, name: tickets, gateway: default, url: "http://127.0.0.1:1/mcp"}
---
{kind: McpServer, name: orders, gateway: default, url: "http://127.0.0.1:1/mcp"}`)
	form := rig.Form("", r.AgentJWT("triage"))
	form.Set("resource", r.URL+"/mcp/tickets")
	token := r.Exchange(form).Token
	for server, want := range map[string]receipt.Reason{"tickets": receipt.NoMatchingPolicy, "orders": receipt.WrongAudience} {
		request, _ := http.NewRequest(http.MethodPost, r.URL+"/mcp/"+server, strings.NewReader(`{"jsonrpc":"2.0","id":1,"method":"ping"}`))
		request.Header = http.Header{"Authorization": {"Bearer " + token}, "Content-Type": {"application/json"}}
		response, err := http.DefaultClient.Do(request)
		if err != nil {
			t.Fatal(err)
		}
		response.Body.Close()
		if got := r.LastReceipt(); got.GetReason() != string(want) {
			t.Errorf("%s: the receipt is %v", server, got)
		}
	}
}

func TestMetadataFollowsTheGatewaysURLAtOnce(t *testing.T) {
	r := rig.New(t)
	r.Apply(`{kind: Gateway, name: default, url: "https://gateway.example.com/edge/"}`)
	for _, path := range []string{
		"/.well-known/oauth-authorization-server/edge",
		"/.well-known/openid-configuration",
		"/edge/.well-known/openid-configuration",
	} {
		response, err := http.Get(r.URL + path)
		if err != nil {
			t.Fatal(err)
		}
		var metadata map[string]any
		err = json.NewDecoder(response.Body).Decode(&metadata)
		response.Body.Close()
		if metadata["issuer"] != "https://gateway.example.com/edge" || metadata["token_endpoint"] != "https://gateway.example.com/edge/token" {
			t.Errorf("%s: %v, %v", path, metadata, err)
		}
		forIAM := fmt.Sprint(metadata["response_types_supported"], metadata["subject_types_supported"], metadata["id_token_signing_alg_values_supported"], metadata["claims_supported"])
		if forIAM != "[code id_token] [public] [ES256] [iss sub aud iat exp jti]" {
			t.Errorf("%s tells AWS IAM %s", path, forIAM)
		}
	}
	if got := (world{r, t}).browser().get(r.URL + "/.well-known/oauth-authorization-server/other"); got.StatusCode != http.StatusNotFound {
		t.Errorf("another issuer's metadata is %s %s", got.Status, got.text)
	}
}

func TestATokenDoesNotPassForOneWithTheScopeAskedFor(t *testing.T) {
	r := rig.New(t)
	form := rig.Form(r.PersonJWT("dana"), "")
	plain := r.Exchange(form)
	form.Set("scope", "read")
	if scoped := r.Exchange(form); plain.Scope != nil || scoped.Token == "" || scoped.Scope == nil || *scoped.Scope != "" {
		t.Errorf("got %+v, and with a scope %+v", plain, scoped)
	}
}
