// Package accounts_test tests people's own credentials: their sign-in to the admin
// API, and their connections to MCP servers.
package accounts_test

import (
	"fmt"
	"html"
	"io"
	"net/http"
	"net/http/cookiejar"
	"net/url"
	"regexp"
	"strings"
	"testing"

	waybillv1 "github.com/waybill-gateway/waybill/gen/waybill/v1"
	"github.com/waybill-gateway/waybill/test/must"
	"github.com/waybill-gateway/waybill/test/rig"
)

// A world is a gateway at which dana, an admin, and eve can sign in.
type world struct {
	*rig.Rig
	t *testing.T
}

func newWorld(t *testing.T, options rig.Options) *world {
	t.Parallel()
	options.Replicas = 2
	w := &world{rig.New(t, options), t}
	w.People.AddClient("waybill", "login-secret")
	w.People.SetPerson("dana", map[string]any{"groups": []string{"platform"}})
	w.People.SetPerson("eve", map[string]any{"groups": []string{}})
	w.SetSecret("login", "login-secret")
	w.applyProvider("*")
	w.Apply(`{kind: RoleBinding, name: admins, role: admin, subject: {provider: corp, groups: [platform]}}`)
	return w
}

func (w *world) applyProvider(subjects string) {
	w.Apply(`{kind: IdentityProvider, name: corp, issuer: %q, audiences: [waybill], subjects: [%q], principalKind: person, groupsClaim: groups,
  login: {clientId: waybill, clientSecret: login}}`, w.People.URL(), subjects)
}

func (w *world) revoke(subject string) *waybillv1.RevokeResponse {
	return w.Revoke(&waybillv1.RevokeRequest{Provider: "corp", Subjects: []string{subject}})
}

// events returns the log's account events, oldest first.
func (w *world) events() (events string) {
	for _, entry := range w.Changes() {
		if e := entry.GetAccountEvent(); e != nil {
			events = strings.TrimSpace(fmt.Sprint(e.GetAuthor(), " ", e.GetAction(), " ", e.GetTo())) + "\n" + events
		}
	}
	return events
}

func (w *world) contains(text string, parts ...string) {
	w.t.Helper()
	for _, part := range parts {
		if !strings.Contains(text, part) {
			w.t.Fatalf("%q is missing from:\n%s", part, text)
		}
	}
}

func (w *world) equal(what string, got, want any) {
	w.t.Helper()
	if got != want {
		w.t.Fatalf("%s: got %v, want %v", what, got, want)
	}
}

// A browser keeps cookies, and is signed in at every provider as one person.
type browser struct{ *http.Client }

func newBrowser(person string) browser {
	return browser{&http.Client{Jar: must.Get(cookiejar.New(nil)), Transport: signedInAs(person)}}
}

type signedInAs string

func (person signedInAs) RoundTrip(r *http.Request) (*http.Response, error) {
	if r.URL.Path == "/authorize" {
		r = r.Clone(r.Context())
		r.URL.RawQuery += "&login_hint=" + url.QueryEscape(string(person))
	}
	return http.DefaultTransport.RoundTrip(r)
}

// open returns the page at which a location's redirects end.
func (b browser) open(location string) string {
	response := must.Get(b.Get(location))
	defer response.Body.Close()
	return string(must.Get(io.ReadAll(response.Body)))
}

// next returns where a location redirects to.
func (b browser) next(location string) string {
	once := *b.Client
	once.CheckRedirect = func(*http.Request, []*http.Request) error { return http.ErrUseLastResponse }
	response := must.Get(once.Get(location))
	defer response.Body.Close()
	return response.Header.Get("Location")
}

// link returns the target of a page's link.
func (w *world) link(page, label string) string {
	w.t.Helper()
	found := regexp.MustCompile(`href="([^"]+)">` + label + `<`).FindStringSubmatch(page)
	if found == nil {
		w.t.Fatalf("no link %q in:\n%s", label, page)
	}
	return html.UnescapeString(found[1])
}
