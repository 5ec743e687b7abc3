package a2a_test

import (
	"crypto/tls"
	"encoding/pem"
	"fmt"
	"net/http"
	"net/http/httptest"
	"strings"
	"testing"

	"github.com/waybill-gateway/waybill/internal/receipt"
	"github.com/waybill-gateway/waybill/test/rig"
)

func TestUpstreamFaultsAreNamedAndNeverRetried(t *testing.T) {
	inEveryDialect(t, func(f *fixture, dialect string) {
		client := f.client(dialect, f.token)
		garbage, garbageType := "<html>internal name</html>", "application/json"
		if dialect == "1.0 gRPC" {
			garbage, garbageType = string(frame([]byte("\xffinternal name"))), "application/grpc"
		}
		check := func(reason receipt.Reason, status, says string, calls int) {
			f.t.Helper()
			before := len(f.agent.seen())
			for _, call := range []func() error{
				func() error { return errorOf(client.SendMessage(f.ctx, say("hello"))) },
				func() error { return firstError(client.SendStreamingMessage(f.ctx, say("hello"))) },
			} {
				err := call()
				if err == nil {
					f.t.Fatalf("%s: no error", reason)
				}
				id := f.LastReceipt().GetId()
				f.wantText(err.Error(), string(reason), says, id)
				f.wantNoText(err.Error(), "internal name", f.agent.Listener.Addr().String())
				if result := f.Result(id); result.GetStatus() != status || result.GetReason() != string(reason) {
					f.t.Errorf("%s: the result is %v", reason, result)
				}
			}
			rig.Eventually(f.t, "the calls to arrive", func() bool { return len(f.agent.seen()) >= before+calls })
			if got := len(f.agent.seen()) - before; got != calls {
				f.t.Errorf("%s: the agent saw %d calls", reason, got)
			}
		}

		// settle calls until both replicas have given that error.
		settle := func(says string) {
			inARow := 0
			rig.Eventually(f.t, says, func() bool {
				if inARow++; !strings.Contains(fmt.Sprint(errorOf(client.SendMessage(f.ctx, say("hello")))), says) {
					inARow = 0
				}
				return inARow == 2
			})
		}

		if strings.HasSuffix(dialect, "JSON-RPC") {
			f.agent.answerWith(reply(200, "application/json", `{"jsonrpc":"2.0","id":"1","error":{"code":-31401,"message":"internal name"}}`))
			check(receipt.UpstreamRefused, receipt.StatusError, "jwks.json", 2)
		}
		f.agent.answerWith(reply(401, "text/plain", "internal name"))
		check(receipt.UpstreamRefused, receipt.StatusError, "jwks.json", 2)
		f.agent.answerWith(http.RedirectHandler(f.agent.URL+"/moved", http.StatusTemporaryRedirect).ServeHTTP)
		check(receipt.UpstreamRefused, receipt.StatusError, "redirect", 2)
		f.agent.answerWith(reply(500, "text/html", "<html>internal name</html>"))
		check(receipt.UpstreamRefused, receipt.StatusError, "HTTP 500", 2)
		f.agent.answerWith(reply(403, "application/json", `{"error":"path_mismatch","error_description":"internal name"}`))
		check(receipt.UpstreamRefused, receipt.StatusError, "path_mismatch", 2)
		f.agent.answerWith(reply(200, garbageType, garbage))
		check(receipt.UpstreamInvalid, receipt.StatusInterrupted, "valid", 2)
		if dialect != "1.0 gRPC" {
			f.agent.answerWith(func(http.ResponseWriter, *http.Request) { panic(http.ErrAbortHandler) })
			check(receipt.UpstreamLost, receipt.StatusInterrupted, "may have run", 2)
		}

		f.agent.answerWith(reply(500, "text/plain", ""))
		f.bridge(`upstream: {timeout: "1s"}`)
		settle("upstream_refused")
		f.agent.answerWith(func(_ http.ResponseWriter, r *http.Request) { <-r.Context().Done() })
		check(receipt.UpstreamTimeout, receipt.StatusInterrupted, "may have run", 2)

		f.agent.CloseClientConnections()
		f.agent.Close()
		settle("upstream_unreachable")
		check(receipt.UpstreamUnreachable, receipt.StatusNotSent, "refused", 0)
	})
}

func TestAPrivateCA(t *testing.T) {
	f := setUp(t)
	f.agent = startAgent(t, func(server *httptest.Server) {
		server.TLS = &tls.Config{NextProtos: []string{"h2", "http/1.1"}}
		server.StartTLS()
	})
	f.bridge("")
	f.wantText(f.hello().text, "card_unavailable", "upstream.ca")
	f.bridge("upstream: {ca: %q}", pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE", Bytes: f.agent.Certificate().Raw}))
	for dialect := range dialects {
		f.send(f.client(dialect, f.token), say("hello"))
	}
}

func TestAnEchoedCredentialIsTakenOut(t *testing.T) {
	f := setUp(t)
	for method, wrap := range map[string][3]string{"SendMessage": {"application/json"}, "SendStreamingMessage": {"text/event-stream", "data: ", "\n\n"}} {
		f.agent.answerWith(func(w http.ResponseWriter, r *http.Request) {
			credential := r.Header.Get("Authorization")
			w.Header().Set("A2A-Extensions", "urn:x, "+credential)
			w.Header().Set("Set-Cookie", "a=b")
			reply(200, wrap[0], wrap[1]+`{"jsonrpc":"2.0","id":7,"error":{"code":-32603,"message":"saw `+credential+`"}}`+wrap[2])(w, r)
		})
		got := f.do("POST", "", rpc(method, message("hello", "")))
		all := got.text + asJSON(got.Header)
		f.wantText(all, "saw Bearer ***", "urn:x")
		f.wantNoText(all+f.Logs(), strings.TrimPrefix(f.agent.lastCall().Header.Get("Authorization"), "Bearer "), "a=b")
	}
}

func TestHalfAnEmojiLosesNoReply(t *testing.T) {
	f := setUp(t)
	const cut, mended = `{"message":{"parts":[{"text":"\ud83d\ude00 \\ud83d \ud83d"}]}}`, `"\ud83d\ude00 \\ud83d \ufffd"`
	f.agent.answerWith(reply(200, "application/json", cut))
	f.wantText(f.do("POST", "/message:send", message("hi", "")).text, mended)
	f.agent.answerWith(reply(200, "text/event-stream", "data: "+cut+"\n\n"))
	f.wantText(f.do("POST", "/message:stream", message("hi", "")).text, mended)
}

func TestAnEndlessListIsAnError(t *testing.T) {
	f := setUp(t)
	f.agent.answerWith(reply(200, "application/json", `{"tasks":[],"nextPageToken":"more"}`))
	f.wantText(f.do("GET", "/tasks", "").text, "upstream_invalid", "over 100 pages")
	f.agent.answerWith(reply(200, "application/json", `{"tasks":[{"id":"theirs"}],"totalSize":1,"owner":"theirs"}`))
	if got := f.do("GET", "/tasks", "").text; got != `{"tasks":[],"nextPageToken":"","pageSize":50,"totalSize":0}` {
		t.Errorf("got %s", got)
	}
}
