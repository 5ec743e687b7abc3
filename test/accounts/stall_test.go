package accounts_test

import (
	"io"
	"net/http"
	"net/http/httptest"
	"net/url"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/waybill-gateway/waybill/controlplane/signin"
	"github.com/waybill-gateway/waybill/dataplane"
	"github.com/waybill-gateway/waybill/internal/quota"
	"github.com/waybill-gateway/waybill/test/must"
	"github.com/waybill-gateway/waybill/test/rig"
)

const tooManyWaiting = "too many requests are waiting"

// A silence is a server that answers nothing until it ends.
type silence struct {
	url   string
	asked chan struct{}
	end   func()
}

func newSilence(t *testing.T) silence {
	asked, ended := make(chan struct{}), make(chan struct{})
	noteAsked := sync.OnceFunc(func() { close(asked) })
	server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) {
		noteAsked()
		<-ended
		w.WriteHeader(http.StatusBadGateway)
	}))
	s := silence{server.URL, asked, sync.OnceFunc(func() { close(ended) })}
	t.Cleanup(server.Close)
	t.Cleanup(s.end)
	return s
}

func TestAStalledProviderKeepsNoOtherAdminFromSigningIn(t *testing.T) {
	const overAShare = 300
	provider := func(name string) string { return signin.BrowserURL("/") + "&provider=" + name }
	pasting := func(w *world, token string) string {
		response := must.Get(newBrowser("").PostForm(w.ControllerURL+"/console/sign-in", url.Values{"token": {token}}))
		defer response.Body.Close()
		return string(must.Get(io.ReadAll(response.Body)))
	}
	for name, c := range map[string]struct{ stalled, healthy func(*world) string }{
		"in a browser": {
			func(w *world) string { return newBrowser("eve").open(w.ControllerURL + provider("slow")) },
			func(w *world) string { return newBrowser("dana").open(w.ControllerURL + provider("corp")) },
		},
		"with a pasted JWT": {
			func(w *world) string {
				return pasting(w, w.Sign(w.People, map[string]any{"iss": "slow", "sub": "eve", "aud": "waybill-admin"}))
			},
			func(w *world) string { return pasting(w, w.AdminJWT("dana", "platform")) },
		},
	} {
		t.Run(name, func(t *testing.T) {
			w, slow := newWorld(t, rig.Options{}), newSilence(t)
			w.Apply(`{kind: IdentityProvider, name: slow, issuer: %[1]q, audiences: [waybill], subjects: ["*"], principalKind: person, login: {clientId: waybill, clientSecret: login}}
---
{kind: IdentityProvider, name: slow-keys, issuer: slow, jwksUrl: %[1]q, audiences: [waybill], subjects: ["*"], principalKind: person}`, slow.url)

			pages := make(chan string, overAShare)
			var strangers sync.WaitGroup
			defer strangers.Wait()
			defer slow.end()
			for range overAShare {
				strangers.Go(func() { pages <- c.stalled(w) })
			}
			// Those that come all at once may find no room on the way in, so each is replaced.
			page := <-pages
			for limit := time.Now().Add(rig.Patience); !strings.Contains(page, tooManyWaiting) && time.Now().Before(limit); page = <-pages {
				strangers.Go(func() { pages <- c.stalled(w) })
			}
			w.contains(page, tooManyWaiting)
			w.contains(c.healthy(w), "corp/dana", "Sign out")
		})
	}
}

func TestAStalledServersProviderKeepsNoOneFromConnectingToAnother(t *testing.T) {
	v, slow := newVendor(t, rig.Options{Replica: dataplane.Config{Limits: quota.Limits{CallsPerCaller: 1}}}), newSilence(t)
	v.Pin(0)
	v.tokenURL = slow.url
	v.applyServer("slow", "/slow", "")
	connectSlow := func() func() string {
		b := newBrowser("eve")
		response := must.Get((&http.Client{Transport: bearer(v.PersonToken("eve"))}).Get(v.URL + "/mcp/slow"))
		defer response.Body.Close()
		location := v.link(b.open(v.linkIn(string(must.Get(io.ReadAll(response.Body))))), "Connect")
		return func() string { return b.open(location) }
	}

	first, waited := connectSlow(), make(chan string, 1)
	go func() { waited <- first() }()
	<-slow.asked
	v.contains(v.call(v.connect("dana")), "account dana")
	v.contains(connectSlow()(), tooManyWaiting)
	v.equal("the receipt", v.LastReceipt().GetOutcome()+" "+v.LastReceipt().GetReason(), "deny provider_unavailable")
	slow.end()
	v.contains(<-waited, "is not connected")
	v.equal("events", v.events(), "corp/dana connected notes\n")
}
