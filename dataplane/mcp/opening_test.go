package mcp_test

import (
	"crypto/tls"
	"encoding/pem"
	"net/http"
	"net/http/httptest"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/waybill-gateway/waybill/internal/receipt"
	"github.com/waybill-gateway/waybill/test/rig"
)

// A slowStream is a session at one replica whose GET is being held up on its way upstream.
type slowStream struct {
	*fixture
	session string
	// proceed lets the GET go on, and stream then has its reply.
	proceed func()
	stream  chan *reply
}

// openSlowly stalls the GET in its TLS handshake, and has get serve it in the end.
func openSlowly(t *testing.T, get http.HandlerFunc) slowStream {
	s := slowStream{fixture: start(t, nil), stream: make(chan *reply, 1)}
	s.serve(func(w http.ResponseWriter, r *http.Request) {
		w.Header().Set("Connection", "close")
		if w.Header().Set("Mcp-Session-Id", "one"); r.Method == http.MethodGet {
			get(w, r)
		} else {
			answer(`{}`)(w, r)
		}
	})
	var handshakes atomic.Int32
	stalled, resume := make(chan struct{}), make(chan struct{})
	s.proceed = sync.OnceFunc(func() { close(resume) })
	server := httptest.NewUnstartedServer(s.upstream.Config.Handler)
	server.TLS = &tls.Config{GetConfigForClient: func(*tls.ClientHelloInfo) (*tls.Config, error) {
		if handshakes.Add(1) == 2 {
			close(stalled)
			<-resume
		}
		return nil, nil
	}}
	server.StartTLS()
	t.Cleanup(server.Close)
	t.Cleanup(s.proceed)
	s.rig.Apply(`{kind: McpServer, name: notes, gateway: default, url: %q, upstream: {ca: %q}}`,
		server.URL, pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE", Bytes: server.Certificate().Raw}))
	s.rig.Pin(0)

	s.session = "Mcp-Session-Id: " + s.post(s.dana, request("initialize", `{}`)).Header.Get("Mcp-Session-Id")
	s.dispatched()
	go func() { s.stream <- s.open(http.MethodGet, s.dana, "", s.session) }()
	<-stalled
	return s
}

func TestACallDoesNotOvertakeItsSessionsStream(t *testing.T) {
	for name, withholds := range map[string]bool{"answered at once": false, "with its headers withheld": true} {
		t.Run(name, func(t *testing.T) {
			called := make(chan struct{})
			s := openSlowly(t, func(w http.ResponseWriter, r *http.Request) {
				if withholds {
					<-called
				}
				events(": open\n\n", false)(w, r)
			})
			// The same upstream session, under another owner, has nothing to wait for.
			elis := "Mcp-Session-Id: " + s.post(s.eli, request("initialize", `{}`)).Header.Get("Mcp-Session-Id")
			s.dispatched()
			s.post(s.eli, request("ping", `{}`), elis).wantAllowed()

			var call *reply
			go func() {
				defer close(called)
				call = s.post(s.dana, callEcho, s.session)
			}()
			rig.Eventually(t, "the call's receipt", func() bool { return s.rig.LastReceipt().GetOperation() == "tools/call" })
			time.Sleep(50 * time.Millisecond) // in which a call that did not wait would arrive
			s.proceed()
			select {
			case <-called:
			case <-time.After(1500 * time.Millisecond):
				t.Error("the call still waits, though the GET has been sent")
				<-called
			}
			stream, order := <-s.stream, ""
			for _, sent := range s.dispatched() {
				order += sent.Method + " "
			}
			want(t, "the order upstream", order, "GET POST ")
			want(t, "the call's reply", call.body, response(`{}`))
			want(t, "the call's result", call.result().GetStatus(), receipt.StatusOK)
			want(t, "the stream's receipt", summary(stream.receipt()), "GET server reach allowed")
		})
	}
}

func TestAStreamThatCannotBeSentHoldsNoCallForLong(t *testing.T) {
	s := openSlowly(t, events(": open\n\n", false))
	want(t, "what was sent", s.post(s.dana, callEcho, s.session).wantAllowed().body, callEcho)
	s.proceed()
	want(t, "the stream's status", (<-s.stream).StatusCode, http.StatusOK)
}
