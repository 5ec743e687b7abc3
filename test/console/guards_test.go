package console

import (
	"bufio"
	"bytes"
	"fmt"
	"net"
	"net/http"
	"net/url"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"time"

	"golang.org/x/net/html"

	"github.com/waybill-gateway/waybill/controlplane"
	"github.com/waybill-gateway/waybill/controlplane/signin"
	waybillv1 "github.com/waybill-gateway/waybill/gen/waybill/v1"
	"github.com/waybill-gateway/waybill/gen/waybill/v1/waybillv1connect"
	"github.com/waybill-gateway/waybill/internal/apiclient"
	"github.com/waybill-gateway/waybill/test/must"
	"github.com/waybill-gateway/waybill/test/rig"
)

// crawl opens the pages that links lead to, and calls visit with each of their elements.
// Of addresses that differ only in their query's values, it opens one.
func (v *visitor) crawl(visit func(page answer, element *html.Node, attributes map[string]string)) (paths []string) {
	seen := map[string]bool{}
	for queue := []string{""}; len(queue) > 0; queue = queue[1:] {
		page := v.open(queue[0])
		v.expect(page, http.StatusOK)
		paths = append(paths, strings.TrimPrefix(page.Request.URL.Path, "/console/"))
		for node := range must.Get(html.Parse(strings.NewReader(page.text))).Descendants() {
			if node.Type != html.ElementNode {
				continue
			}
			attributes := map[string]string{}
			for _, attribute := range node.Attr {
				attributes[attribute.Key] = attribute.Val
			}
			visit(page, node, attributes)
			if path, own := strings.CutPrefix(attributes["href"], "/console/"); own && node.Data == "a" {
				address := must.Get(url.Parse(path))
				shape := address.Query()
				for name := range shape {
					shape.Set(name, "")
				}
				if key := address.Path + "?" + shape.Encode(); !seen[key] {
					seen[key], queue = true, append(queue, path)
				}
			}
		}
	}
	return paths
}

func TestACallersTextStaysText(t *testing.T) {
	t.Parallel()
	const markup = `"'><marquee onstart=x></textarea></title></svg>{{.}}`
	const hostile = markup + "\u202e"
	w := newWorld(t).withBilling()
	token := w.Token(w.Sign(w.People, object{"sub": markup, "name": markup, "groups": []string{hostile}}), "")
	w.callTool(token, "<marquee>", "javascript:"+markup, 1)
	held, _ := w.callTool(token, "refund", markup, hostile)
	w.approve(held.GetRequestIds()[0])
	w.post(w.URL+"/waybill.v1.GrantService/RequestAccess", token, object{
		"target": object{"accessType": "tool", "server": "billing", "name": "refund"}, "arguments": object{"invoice": "i", "amount": hostile}, "reason": hostile,
	})
	w.post(w.URL+"/mcp/%3Cmarquee%3E", token, object{"jsonrpc": "2.0", "id": 1, "method": markup})
	w.callTool("not a token", "read", 1, 1)
	w.Revoke(&waybillv1.RevokeRequest{Provider: "cluster", Subjects: []string{hostile}, Reason: hostile})
	w.Apply(`{kind: Policy, name: odd, subject: {provider: corp, subjects: [%q], claims: {name: %[1]q}}, actor: {any: true},
		target: {accessType: tool, names: [%[1]q]}, effect: deny}`, hostile)

	showing := map[string]bool{}
	check := func(page answer, element *html.Node, attributes map[string]string) {
		for name, value := range attributes {
			if name == "style" || strings.HasPrefix(name, "on") || slices.Contains([]string{"href", "src", "action"}, name) && !strings.HasPrefix(value, "/") && value != "#main" {
				t.Errorf("%s has <%s %s=%q>", page.Request.URL, element.Data, name, value)
			}
		}
		if element.Data == "marquee" || element.Data == "style" || element.Data == "script" && element.FirstChild != nil {
			t.Errorf("%s has a <%s>", page.Request.URL, element.Data)
		}
		if element.Data != "html" {
			return
		}
		policy := page.Header.Get("Content-Security-Policy")
		if strings.Contains(page.text, "\u202e") || !strings.Contains(policy, "default-src 'none'") || strings.Contains(policy, "unsafe-") {
			t.Errorf("%s has an invisible character, or the policy %q", page.Request.URL, policy)
		}
		if section, _, _ := strings.Cut(strings.TrimPrefix(page.Request.URL.Path, "/console/"), "/"); strings.Contains(page.text, "&lt;marquee") {
			showing[section] = true
		}
	}
	ada := w.visitor(w.AdminJWT("ada", "finance"))
	ada.crawl(check)
	for _, section := range []string{"receipts", "map", "requests", "grants", "revocations", "policies"} {
		if !showing[section] {
			t.Errorf("no page under %s showed the text", section)
		}
	}
	for _, page := range []answer{
		ada.open("receipts?since=" + url.QueryEscape(hostile)), ada.open("receipts?" + url.QueryEscape(hostile) + "=1"), ada.open("bridges/%3Cmarquee%3E"),
		ada.submit("policies/_add", url.Values{"name": {hostile}, "when": {hostile}, "effect": {hostile}}),
	} {
		if page.StatusCode/100 != 4 || strings.Contains(page.text, "<marquee") || !strings.Contains(page.text, "&lt;marquee") {
			t.Errorf("%s answered %d:\n%s", page.Request.URL, page.StatusCode, page.text)
		}
	}
}

func TestAnAuditorSeesNoWriteControlAndCannotPostOne(t *testing.T) {
	t.Parallel()
	w := newWorld(t).withBilling()
	open, granted := w.openRequest("invoice/1"), w.openRequest("invoice/2")
	w.approve(granted)
	revoked := w.Revoke(&waybillv1.RevokeRequest{Provider: "cluster", Subjects: []string{"rogue"}, Reason: "a test"})

	aud := w.visitor(w.AdminJWT("aud"))
	paths := aud.crawl(func(page answer, element *html.Node, attributes map[string]string) {
		writes := attributes["method"] == "post" && attributes["action"] != "/console/sign-out"
		for _, suffix := range []string{"/_add", "/edit", "/delete"} {
			writes = writes || strings.Contains(attributes["href"], suffix)
		}
		if writes {
			t.Errorf("%s offers an auditor <%s %v>", page.Request.URL, element.Data, attributes)
		}
	})
	for _, path := range []string{"requests/" + open, "requests/" + granted, "servers/billing", "policies/refunds", "revocations"} {
		if !slices.Contains(paths, path) {
			t.Errorf("no link led to %s", path)
		}
	}

	server, policy := w.get("McpServer", "billing").GetMcpServer(), w.get("Policy", "refunds").GetPolicy()
	posts := map[string]url.Values{
		"bridges/_add":            form("name=x&gateway=default&agentHost=https://x.example.com"),
		"servers/billing/edit":    form("version=%d&gateway=default&url=https://x.example.com", server.GetVersion()),
		"policies/_add":           form("name=x&effect=deny&subject.any=true&actor.any=true&target.accessType=tool"),
		"policies/refunds/delete": form("version=%d", policy.GetVersion()),
		"revocations/_add":        form("provider=corp&subjects=dana&reason=x"),
		"revocations/" + revoked.GetRevocations()[0].GetName() + "/lift": form("version=%d", revoked.GetVersion()),
		"requests/" + open:              form("answer=approved"),
		"grants/" + granted + "/delete": {},
	}
	entries := len(w.Changes())
	for path, values := range posts {
		w.expect(aud.submit(path, values), http.StatusForbidden, "corp/aud")
	}
	if refused := len(w.RefusedCalls()); refused != len(posts) || len(w.Changes()) != entries+refused {
		t.Errorf("%d posts left %d refusals, in %v", len(posts), refused, w.Changes())
	}
	w.expect(aud.open("bridges/_add"), http.StatusForbidden)
	w.expect(w.visitor(w.AdminJWT("lee")).open("receipts"), http.StatusForbidden)

	// Neither a role nor the group lets someone answer their own request.
	dana := w.visitor(w.AdminJWT("dana", "finance"))
	w.expect(dana.open("requests"), http.StatusOK, "Nothing is waiting for you")
	w.expect(dana.open("requests/"+open), http.StatusOK, "You cannot answer: corp/dana is in the chain")
	w.expect(dana.submit("requests/"+open, form("answer=approved")), http.StatusForbidden)
}

func TestAFormFromElsewhereChangesNothing(t *testing.T) {
	t.Parallel()
	w := newWorld(t)
	ada, other := w.visitor(w.AdminJWT("ada")), w.visitor(w.AdminJWT("ada"))
	const bridge = "name=x&gateway=default&agentHost=https://x.example.com&form-token=%s"
	w.expect(ada.submit("bridges/_add", form(bridge, "")), http.StatusForbidden)
	w.expect(ada.submit("bridges/_add", form(bridge, other.formToken)), http.StatusForbidden)
	w.expect(w.stranger().submit("bridges/_add", form(bridge, ada.formToken)), http.StatusUnauthorized)
	for _, header := range []string{"Sec-Fetch-Site: cross-site", "Sec-Fetch-Site: same-site", "Origin: https://elsewhere.example.com"} {
		w.expect(ada.submit("bridges/_add", form(bridge, ada.formToken), header), http.StatusForbidden)
		w.expect(w.stranger().submit("sign-in", form("token=%s", w.adminToken()), header), http.StatusForbidden)
	}
	if ada.open("bridges/_add?" + fmt.Sprintf(bridge, ada.formToken)); w.get("Bridge", "x") != nil {
		t.Fatal("the bridge was made")
	}
	w.expect(ada.submit("bridges/_add", form(bridge, ada.formToken), "Sec-Fetch-Site: same-origin"), http.StatusOK, "Saved.")
}

func TestBytesThatAreNotTextAreABadRequest(t *testing.T) {
	t.Parallel()
	w := newWorld(t)
	admin := w.visitor(w.adminToken())
	for _, path := range []string{"receipts/%ff", "policies/%c3/edit", "receipts?resource=%ff", "map?%ff=1", "receipts?subject=%c3&subject=%a9"} {
		w.expect(admin.open(path), http.StatusBadRequest, "not UTF-8")
	}
	w.expect(admin.submit("revocations/_add", form("reason=%%ff&form-token=%s", admin.formToken)), http.StatusBadRequest, "not UTF-8")
}

func TestTheCookieIsSafeAndHoldsNoCredential(t *testing.T) {
	t.Parallel()
	w := newWorld(t)
	for host, want := range map[string]string{"": "; Path=/console/; HttpOnly; SameSite=Lax", "waybill.example.com": "; Path=/; HttpOnly; Secure; SameSite=Lax"} {
		request := must.Get(http.NewRequest(http.MethodPost, w.page("sign-in"), strings.NewReader(form("token=%s&next=//elsewhere.example.com", w.adminToken()).Encode())))
		request.Host = host
		request.Header.Set("Content-Type", "application/x-www-form-urlencoded")
		response := must.Get(http.DefaultTransport.RoundTrip(request))
		response.Body.Close()
		cookie := response.Cookies()[0]
		if !strings.HasSuffix(cookie.Raw, want) || cookie.Secure != strings.HasPrefix(cookie.Name, "__Host-") || response.Header.Get("Location") != "/console/" {
			t.Errorf("at %q, signing in sets %s and leads to %s", host, cookie.Raw, response.Header.Get("Location"))
		}
		if _, err := waybillv1connect.NewAccessServiceClient(apiclient.At(w.SignedIn(cookie.Value), w.ControllerURL)).GetCaller(t.Context(), new(waybillv1.GetCallerRequest)); err == nil {
			t.Error("the API takes the cookie")
		}
		for _, file := range must.Get(filepath.Glob(filepath.Join(w.DataDir, controlplane.DatabaseFile+"*"))) {
			if stored := must.Get(os.ReadFile(file)); bytes.Contains(stored, []byte(cookie.Value)) || bytes.Contains(stored, []byte(w.adminToken())) {
				t.Errorf("%s holds the cookie or the token", file)
			}
		}
	}
	w.expect(w.stranger().submit("sign-in", url.Values{"token": {strings.Repeat("x", 33<<10)}}), http.StatusBadRequest, "too large")
	replicaToken := string(must.Get(os.ReadFile(filepath.Join(w.DataDir, controlplane.ReplicaTokenFile))))
	for _, token := range []string{"", "wrong", replicaToken, w.PersonToken("ada")} {
		w.expect(w.stranger().submit("sign-in", url.Values{"token": {token}}), http.StatusUnauthorized, `aria-invalid="true"`)
	}
}

func TestASessionOutlastsARestartButNotItsCredential(t *testing.T) {
	t.Parallel()
	w := newWorld(t)
	for name, test := range map[string]struct {
		credential func() string
		end        func(*visitor)
	}{
		"signing out": {w.adminToken, func(v *visitor) {
			address := must.Get(url.Parse(w.page("")))
			kept := v.client.Jar.Cookies(address)
			v.submit("sign-out", url.Values{})
			v.client.Jar.SetCookies(address, kept)
		}},
		"rotation": {w.adminToken, func(*visitor) {
			must.Get(waybillv1connect.NewAccessServiceClient(apiclient.At(w.SignedIn(w.adminToken()), w.ControllerURL)).RotateAdminToken(t.Context(), new(waybillv1.RotateAdminTokenRequest)))
		}},
		"a revocation": {func() string { return w.AdminJWT("aud") }, func(*visitor) {
			w.Revoke(&waybillv1.RevokeRequest{Provider: "corp", Subjects: []string{"aud"}})
		}},
		"eight hours":  {w.adminToken, func(*visitor) { w.Advance(8 * time.Hour) }},
		"a JWT's hour": {func() string { return w.AdminJWT("ada") }, func(*visitor) { w.Advance(2 * time.Hour) }},
	} {
		v := w.visitor(test.credential())
		v.client.CloseIdleConnections()
		w.StopController()
		if w.StartController(); !v.signedIn() {
			t.Errorf("the session did not last until %s", name)
		}
		if test.end(v); v.signedIn() {
			t.Errorf("the session outlasted %s", name)
		}
	}
}

func TestALinkWorksOnceAndOnlyWhenAPersonOpensIt(t *testing.T) {
	t.Parallel()
	w := newWorld(t)
	opens := func(link string, headers ...string) bool {
		v := w.stranger()
		v.send(http.MethodGet, link, nil, headers...)
		return v.signedIn()
	}
	const typed = "Sec-Fetch-Site: none"
	link, late := w.link(w.adminToken()), w.link(w.adminToken())
	if opens(link) || opens(link, "Sec-Fetch-Site: cross-site") || opens(link, typed, "Sec-Purpose: prefetch") {
		t.Error("a link signed in a visitor who had not opened it")
	}
	asCookie, address := w.stranger(), must.Get(url.Parse(link))
	asCookie.client.Jar.SetCookies(address, []*http.Cookie{{Name: "waybill-console-" + address.Port(), Value: address.Query().Get("code")}})
	if asCookie.signedIn() {
		t.Error("a link's code works as a cookie")
	}
	results := make(chan bool)
	for range 8 {
		go func() { results <- opens(link, typed) }()
	}
	winners := 0
	for range 8 {
		if <-results {
			winners++
		}
	}
	if w.Advance(10 * time.Minute); winners != 1 || opens(late, typed) {
		t.Errorf("a link signed in %d visitors, or worked after ten minutes", winners)
	}
}

func TestAnothersLinkDoesNotReplaceASessionUnasked(t *testing.T) {
	t.Parallel()
	w := newWorld(t)
	ada := w.visitor(w.AdminJWT("ada"))
	// A browser says the same of a link in a chat program as of one that was typed.
	offer := ada.send(http.MethodGet, w.link(w.AdminJWT("lee")), nil, "Sec-Fetch-Site: none")
	w.expect(offer, http.StatusOK, "signs you in as <b><bdi>corp/lee")
	w.expect(ada.open("requests"), http.StatusOK, "corp/ada")
	w.expect(ada.submit("link", form("code=%s", offer.value("code"))), http.StatusOK, "corp/lee")
}

func TestAnothersLinkCannotSayThatARequestWasAnswered(t *testing.T) {
	t.Parallel()
	w := newWorld(t).withBilling()
	first, second := w.openRequest("invoice/1"), w.openRequest("invoice/2")
	denied := w.visitor(w.AdminJWT("kim", "finance")).submit("requests/"+first, form("answer=denied"))
	w.expect(denied, http.StatusOK, "Denied.")
	lee := w.visitor(w.AdminJWT("lee", "finance"))
	for _, query := range []string{"done=denied", denied.Request.URL.RawQuery} {
		if page := lee.open("requests/" + second + "?" + query); page.StatusCode != http.StatusOK || strings.Contains(page.text, "Denied.") {
			t.Errorf("?%s answered %d, or called an open request denied", query, page.StatusCode)
		}
	}
}

func TestSigningOutWorksWhileTheAPIRefusesTheCredential(t *testing.T) {
	t.Parallel()
	w := newWorld(t)
	aud := w.visitor(w.AdminJWT("aud"))
	w.expect(aud.submit("sign-out", form("form-token=wrong")), http.StatusForbidden)
	revoked := w.Revoke(&waybillv1.RevokeRequest{Provider: "corp", Subjects: []string{"aud"}})
	w.expect(aud.submit("sign-out", url.Values{}), http.StatusOK, "Admin token")
	if w.Lift(revoked); aud.signedIn() {
		t.Error("the session came back")
	}
}

func TestStrangersSlowFormsAreLimitedAndHoldUpNobodyElse(t *testing.T) {
	t.Parallel()
	w := newWorld(t)
	ada, stranger := w.visitor(w.AdminJWT("ada")), w.stranger()
	host := must.Get(url.Parse(w.ControllerURL)).Host
	answers := make(chan string, 300)
	for range 300 {
		slow := must.Get(net.Dial("tcp", host))
		defer slow.Close()
		fmt.Fprintf(slow, "POST /console/sign-in HTTP/1.1\r\nHost: %s\r\nContent-Type: application/x-www-form-urlencoded\r\nContent-Length: 9\r\n\r\n", host)
		go func() {
			status, _ := bufio.NewReader(slow).ReadString('\n')
			answers <- status
		}()
	}
	select {
	case answer := <-answers:
		if !strings.Contains(answer, "503") {
			t.Errorf("a slow form that gave way got %q", answer)
		}
	case <-time.After(rig.Patience):
		t.Fatal("no slow form gave way")
	}
	for _, address := range []string{w.page("sign-in"), w.ControllerURL + signin.TokenPath} {
		if got := stranger.send(http.MethodPost, address, form("token=x")); got.Header.Get("Retry-After") != "" {
			t.Errorf("a prompt form to %s got %d", address, got.StatusCode)
		}
	}
	w.expect(stranger.open("sign-in"), http.StatusOK)
	w.expect(ada.submit("bridges/_add", form("name=x&gateway=default&agentHost=https://x.example.com")), http.StatusOK, "Saved.")
}
