package rig

import (
	"encoding/json"
	"maps"
	"net/http"
	"net/url"
	"time"

	"github.com/waybill-gateway/waybill/internal/localidp"
	"github.com/waybill-gateway/waybill/internal/receipt"
)

// PersonJWT returns a person's JWT from the provider "corp".
func (r *Rig) PersonJWT(name string, groups ...string) string {
	return r.Sign(r.People, map[string]any{"sub": name, "groups": append([]string{}, groups...)})
}

// AgentJWT returns an agent's own JWT from the provider "cluster".
func (r *Rig) AgentJWT(name string) string {
	return r.Sign(r.Agents, map[string]any{"sub": name})
}

// Sign returns a JWT that is good for an hour by the rig's clock, unless claims say otherwise.
func (r *Rig) Sign(issuer *localidp.Issuer, claims map[string]any) string {
	all := map[string]any{"iat": r.Now().Unix(), "exp": r.Now().Add(time.Hour).Unix()}
	maps.Copy(all, claims)
	jwt, err := issuer.Sign(all)
	r.must(err)
	return jwt
}

// PersonToken returns a gateway token for a chain of one person.
func (r *Rig) PersonToken(name string, groups ...string) string {
	r.t.Helper()
	return r.Token(r.PersonJWT(name, groups...), "")
}

// AgentToken returns a gateway token for a chain that an agent begins.
func (r *Rig) AgentToken(name string) string {
	r.t.Helper()
	return r.Token("", r.AgentJWT(name))
}

// Token returns the gateway token for a subject token or a person's JWT, an agent's JWT, or both.
func (r *Rig) Token(subjectToken, assertion string) string {
	r.t.Helper()
	reply := r.Exchange(Form(subjectToken, assertion))
	if reply.Status != http.StatusOK {
		r.t.Fatalf("the token endpoint answered %d %s: %s", reply.Status, reply.Error, reply.Description)
	}
	return reply.Token
}

// Form returns a request to the token endpoint. Either token may be empty.
func Form(subjectToken, assertion string) url.Values {
	form := url.Values{"grant_type": {"client_credentials"}}
	if subjectToken != "" {
		form.Set("grant_type", "urn:ietf:params:oauth:grant-type:token-exchange")
		form.Set("subject_token", subjectToken)
		form.Set("subject_token_type", "urn:ietf:params:oauth:token-type:jwt")
	}
	if assertion != "" {
		form.Set("client_assertion", assertion)
		form.Set("client_assertion_type", "urn:ietf:params:oauth:client-assertion-type:jwt-bearer")
	}
	return form
}

// A TokenReply is the token endpoint's answer.
type TokenReply struct {
	Status    int    `json:"-"`
	ReceiptID string `json:"-"`

	Token       string  `json:"access_token"`
	IssuedType  string  `json:"issued_token_type"`
	Scope       *string `json:"scope"`
	ExpiresIn   int     `json:"expires_in"`
	Error       string  `json:"error"`
	Description string  `json:"error_description"`
}

// Exchange posts a form to the token endpoint.
func (r *Rig) Exchange(form url.Values) TokenReply {
	r.t.Helper()
	response, err := http.PostForm(r.URL+"/token", form)
	r.must(err)
	defer response.Body.Close()
	reply := TokenReply{Status: response.StatusCode, ReceiptID: response.Header.Get(receipt.IDHeader)}
	r.must(json.NewDecoder(response.Body).Decode(&reply))
	return reply
}
