package localidp

import (
	"crypto/rand"
	"encoding/json"
	"fmt"
	"html/template"
	"maps"
	"net/http"
	"net/url"
	"strings"
	"time"

	"golang.org/x/oauth2"

	"github.com/waybill-gateway/waybill/internal/trust"
)

const (
	codeLifetime    = time.Minute
	refreshLifetime = 24 * time.Hour
)

const chooserPage = `<!doctype html>
<html lang="en"><meta charset="utf-8"><meta name="viewport" content="width=device-width"><title>Sign in</title>
<body style="font: 1rem/1.6 system-ui; max-width: 30rem; margin: 4rem auto">
<h1>Sign in</h1><p>This provider is for trying things out, and asks for no password. Who are you?</p>
<ul>{{range $subject, $link := .}}<li><a href="{{$link}}">{{$subject}}</a></li>{{end}}</ul>`

// SignIn does what a person would at location, an authorization request to this
// issuer. It returns the URL to which their browser is then sent.
func (i *Issuer) SignIn(location, subject string) (callback string, err error) {
	query, ok := strings.CutPrefix(location, i.url+"/authorize?")
	if !ok {
		return "", fmt.Errorf("%q is not this issuer's authorization endpoint", location)
	}
	request, err := url.ParseQuery(query)
	if err != nil {
		return "", err
	}
	return i.grantCode(request, subject)
}

// authorize signs in the person that login_hint names, and otherwise offers a link for each.
func (i *Issuer) authorize(w http.ResponseWriter, r *http.Request) {
	request := r.URL.Query()
	if subject := request.Get("login_hint"); subject != "" {
		if callback, err := i.grantCode(request, subject); err != nil {
			http.Error(w, err.Error(), http.StatusBadRequest)
		} else {
			http.Redirect(w, r, callback, http.StatusSeeOther)
		}
		return
	}
	links := map[string]string{}
	i.mu.Lock()
	for subject := range i.people {
		request.Set("login_hint", subject)
		links[subject] = "/authorize?" + request.Encode()
	}
	i.mu.Unlock()
	_ = template.Must(template.New("").Parse(chooserPage)).Execute(w, links)
}

func (i *Issuer) grantCode(request url.Values, subject string) (callback string, err error) {
	i.mu.Lock()
	defer i.mu.Unlock()
	g := &grant{
		client: request.Get("client_id"), subject: subject,
		redirectURI: request.Get("redirect_uri"), challenge: request.Get("code_challenge"), nonce: request.Get("nonce"),
	}
	back, err := url.Parse(g.redirectURI)
	switch _, registered := i.secrets[g.client]; {
	case !registered:
		return "", fmt.Errorf("no client is named %q", g.client)
	case err != nil || !trust.IsLoopback(back.Hostname()):
		return "", fmt.Errorf("the redirect_uri %q is not on loopback", g.redirectURI)
	case request.Get("response_type") != "code" || request.Get("code_challenge_method") != "S256":
		return "", fmt.Errorf("client %q must ask for a code, with an S256 challenge", g.client)
	case i.people[subject] == nil:
		return "", fmt.Errorf("nobody is named %q", subject)
	}
	answer := back.Query()
	maps.Copy(answer, url.Values{"code": {i.issue(g, "code", codeLifetime)}, "state": request["state"], "iss": {i.url}})
	back.RawQuery = answer.Encode()
	return back.String(), nil
}

// issue needs i.mu.
func (i *Issuer) issue(g *grant, kind string, lifetime time.Duration) string {
	text := rand.Text()
	i.tickets[text] = &ticket{grant: g, kind: kind, expires: time.Now().Add(lifetime)}
	return text
}

// token redeems a code or a refresh token. Each works once, and a second use ends its family.
func (i *Issuer) token(w http.ResponseWriter, r *http.Request) {
	client, secret := r.PostFormValue("client_id"), r.PostFormValue("client_secret")
	if name, password, ok := r.BasicAuth(); ok {
		client, _ = url.QueryUnescape(name)
		secret, _ = url.QueryUnescape(password)
	}
	kind := strings.TrimPrefix(r.PostFormValue("grant_type"), "authorization_")

	i.mu.Lock()
	defer i.mu.Unlock()
	if want, registered := i.secrets[client]; !registered || secret != want {
		reply(w, http.StatusUnauthorized, map[string]any{"error": "invalid_client"})
		return
	}
	t := i.live(kind, r.PostFormValue(kind))
	if t != nil && t.spent {
		t.ended = true
	}
	if t == nil || t.ended || t.client != client || kind != "refresh_token" && !t.provenBy(r.PostForm) {
		reply(w, http.StatusBadRequest, map[string]any{"error": "invalid_grant"})
		return
	}
	t.spent = true

	claims := map[string]any{"aud": client}
	if kind == "code" && t.nonce != "" {
		claims["nonce"] = t.nonce
	}
	maps.Copy(claims, i.people[t.subject])
	idToken, err := i.Sign(claims)
	if err != nil {
		reply(w, http.StatusInternalServerError, map[string]any{"error": "server_error"})
		return
	}
	tokens := map[string]any{
		"token_type": "Bearer", "id_token": idToken,
		"access_token": i.issue(t.grant, "access_token", tokenLifetime), "expires_in": int(tokenLifetime.Seconds()),
	}
	if !i.withholdsRefresh {
		tokens["refresh_token"] = i.issue(t.grant, "refresh_token", refreshLifetime)
	}
	reply(w, http.StatusOK, tokens)
}

func (t *ticket) provenBy(form url.Values) bool {
	return t.kind == "code" && form.Get("redirect_uri") == t.redirectURI && oauth2.S256ChallengeFromVerifier(form.Get("code_verifier")) == t.challenge
}

func (i *Issuer) userInfo(w http.ResponseWriter, r *http.Request) {
	i.mu.Lock()
	defer i.mu.Unlock()
	if t := i.live("access_token", strings.TrimPrefix(r.Header.Get("Authorization"), "Bearer ")); t != nil {
		reply(w, http.StatusOK, i.people[t.subject])
	} else {
		reply(w, http.StatusUnauthorized, map[string]any{"error": "invalid_token"})
	}
}

func reply(w http.ResponseWriter, status int, body map[string]any) {
	w.Header().Set("Content-Type", "application/json")
	w.Header().Set("Cache-Control", "no-store")
	w.WriteHeader(status)
	_ = json.NewEncoder(w).Encode(body)
}
