package e2e_test

import (
	"fmt"
	"html"
	"io"
	"net/http"
	"net/http/cookiejar"
	"net/url"
	"os"
	"path/filepath"
	"regexp"
	"strings"
	"testing"

	"github.com/waybill-gateway/waybill/internal/localidp"
	"github.com/waybill-gateway/waybill/test/must"
)

// logIn runs `waybill login`, signs in as dana, presses a button, and returns all that the command printed.
func (m *machine) logIn(idp *localidp.Issuer, button, last string) string {
	login := m.start("login", "--no-browser")
	var prompt []string
	must.Succeed(m.t, login.Await("the link", func() bool {
		prompt = regexp.MustCompile(`(?s)(http://\S+).*the mark (\S+)\.`).FindStringSubmatch(login.Output())
		return prompt != nil
	}))
	jar, err := cookiejar.New(nil)
	must.Succeed(m.t, err)
	open := func(location string) (page, at string) {
		response, err := (&http.Client{Jar: jar}).Get(location)
		must.Succeed(m.t, err)
		defer response.Body.Close()
		text, err := io.ReadAll(response.Body)
		must.Succeed(m.t, err)
		return html.UnescapeString(string(text)), response.Request.URL.String()
	}
	link, err := url.Parse(prompt[1])
	must.Succeed(m.t, err)
	stray, _ := open(link.Query().Get("redirect_uri") + "?code=planted&state=guessed")
	contains(m.t, stray, "begun in another browser")

	_, atProvider := open(prompt[1])
	callback, err := idp.SignIn(atProvider, "dana")
	must.Succeed(m.t, err)
	page, _ := open(callback)
	contains(m.t, page, "corp/dana", prompt[2])
	open(regexp.MustCompile(`href="([^"]+)">` + button).FindStringSubmatch(page)[1])
	_ = login.Await("its last line", func() bool { return strings.Contains(login.Output(), last) })
	return login.Output()
}

func TestLoginMakesCommandsActAsThePerson(t *testing.T) {
	m := newMachine(t)
	idp, err := localidp.Start()
	must.Succeed(t, err)
	defer idp.Close()
	idp.AddClient("waybill", "")
	idp.SetPerson("dana", nil)
	contains(t, m.fail("", "login", "--controller", "http://waybill.invalid"), "must be https")
	m.serve()
	m.run(fmt.Sprintf(`{kind: IdentityProvider, name: corp, issuer: %q, audiences: [waybill], subjects: ["*"], principalKind: person, login: {clientId: waybill}}
---
{kind: RoleBinding, name: admins, role: admin, subject: {provider: corp, subjects: [dana]}}`, idp.URL()), "apply", "-f", "-")

	contains(t, m.logIn(idp, "Cancel", "waybill:"), "the sign-in was cancelled")
	contains(t, m.run("", "logout"), "not signed in")
	contains(t, m.logIn(idp, "Continue", "until"), "signed in as corp/dana (admin)")
	m.run(deny("p"), "apply", "-f", "-")
	contains(t, m.run("", "receipts", "changes", "--limit", "1"), "corp/dana", `created Policy "p"`)
	contains(t, m.run("", "connections", "list"), "SERVER")
	contains(t, m.fail("", "connections", "delete", "tickets"), `a connection of "dana" to "tickets" does not exist`)

	files, err := filepath.Glob(filepath.Join(m.dataDir(), "logins", "*"))
	must.Succeed(t, err)
	token, err := os.ReadFile(files[0])
	must.Succeed(t, err)
	contains(t, m.run("", "logout"), "signed out")
	contains(t, m.run("", "receipts", "changes"), "signed in to command line", "signed out")
	// A sign-in that has ended must not give way to admin.token.
	must.Succeed(t, os.WriteFile(files[0], token, 0o600))
	contains(t, m.fail("", "get", "all"), "the sign-in has ended")
}
