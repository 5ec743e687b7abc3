package mcp_test

import (
	"encoding/base64"
	"fmt"
	"io"
	"net/http"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/waybill-gateway/waybill/dataplane"
	"github.com/waybill-gateway/waybill/internal/receipt"
)

const (
	asStateless = "Mcp-Protocol-Version: " + stateless
	malformed   = receipt.MalformedRequest
)

func TestWhatIsNotUnderstoodIsRefusedWithAReceipt(t *testing.T) {
	f := start(t, answer("{}"))
	call := func(params string) string { return request("tools/call", params) }
	read := func(uri string) string { return request("resources/read", `{"uri":"`+uri+`"}`) }
	listen := func(filter string) string { return request("subscriptions/listen", `{"notifications":`+filter+`}`) }
	for _, c := range []struct {
		name, body   string
		headers      []string
		status, code int
		reason       receipt.Reason
	}{
		{"batch", "[" + callEcho + "]", nil, 400, -32600, malformed},
		{"no body", "", nil, 400, -32700, malformed},
		{"two messages", callEcho + callEcho, nil, 400, -32700, malformed},
		{"not JSON by its type", callEcho, []string{"Content-Type: text/plain"}, 400, -32600, malformed},
		{"compressed", callEcho, []string{"Content-Encoding: gzip"}, 400, -32600, malformed},
		{"name twice", call(`{"name":"echo","name":"private"}`), nil, 400, -32700, malformed},
		{"name in two cases", call(`{"name":"echo","Name":"private"}`), nil, 400, -32602, malformed},
		{"arguments in two cases", call(`{"name":"echo","arguments":{},"ARGUMENTS":{}}`), nil, 400, -32602, malformed},
		{"method in two cases", `{"jsonrpc":"2.0","id":7,"method":"ping","METHOD":"tools/call"}`, nil, 400, -32600, malformed},
		{"request and response at once", `{"jsonrpc":"2.0","id":7,"result":{},"method":"tools/call"}`, nil, 400, -32600, malformed},
		{"name as a list", call(`{"name":["private"]}`), nil, 400, -32602, malformed},
		{"padded name", call(`{"name":" private"}`), nil, 400, -32602, malformed},
		{"no name", call(`{}`), nil, 400, -32602, malformed},
		{"params by position", call(`["private"]`), nil, 400, -32602, malformed},
		{"arguments as text", call(`{"name":"echo","arguments":"{}"}`), nil, 400, -32602, malformed},
		{"call with no id", notification("tools/call", `{"name":"echo"}`), nil, 400, -32600, malformed},
		{"notification with an id", request("notifications/initialized", "{}"), nil, 400, -32600, malformed},
		{"unknown method", request("admin/reset", "{}"), nil, 200, -32601, receipt.UnsupportedOperation},
		{"unknown stateless method", request("admin/reset", "{}"), []string{asStateless}, 404, -32601, receipt.UnsupportedOperation},
		{"retired method", request("tasks/result", `{"taskId":"t"}`), []string{asStateless}, 404, -32601, receipt.UnsupportedOperation},
		{"unknown notification", notification("notifications/other", "{}"), nil, 400, -32601, receipt.UnsupportedOperation},
		{"unknown revision", callEcho, []string{"Mcp-Protocol-Version: 2099-01-01"}, 400, -32022, receipt.UnsupportedVersion},
		{"unknown subscription", listen(`{"ResourceSubscriptions":["note://private"]}`), nil, 400, -32602, malformed},
		{"too many subscriptions", listen(`{"resourceSubscriptions":[` + strings.Repeat(`"note://a",`, 100) + `"note://a"]}`), nil, 400, -32602, malformed},
		{"padded subscription", listen(`{"resourceSubscriptions":["note://a"]}` + strings.Repeat(" ", 256<<10)), nil, 413, -32602, receipt.TooLarge},
		{"completion of two things", request("completion/complete", `{"ref":{"type":"ref/prompt","name":"public","uri":"note://private"}}`), nil, 400, -32602, malformed},
		{"dot segment", read("note://public/../private"), nil, 400, -32600, malformed},
		{"encoded dot segment", read("note://public/%2e%2E/private"), nil, 400, -32600, malformed},
		{"dot segment in a subscription", listen(`{"resourceSubscriptions":["note://public/../private"]}`), nil, 400, -32600, malformed},
		{"denied resource, encoded", read("note://%70rivate"), nil, 200, -31403, receipt.DeniedByPolicy},
		{"other method in the header", callEcho, []string{"Mcp-Method: ping"}, 400, -32020, malformed},
		{"other name in the header", call(`{"name":"private"}`), []string{"Mcp-Name: echo"}, 400, -32020, malformed},
		{"other name in base64", callEcho, []string{"Mcp-Name: =?base64?cHJpdmF0ZQ==?="}, 400, -32020, malformed},
		{"two names in headers", callEcho, []string{"Mcp-Name: echo", "Mcp-Name: private"}, 400, -32020, malformed},
		{"other revision in the body", call(`{"name":"echo","_meta":{"io.modelcontextprotocol/protocolVersion":"2026-07-28"}}`),
			[]string{"Mcp-Protocol-Version: 2025-11-25"}, 400, -32020, malformed},
	} {
		t.Log(c.name)
		refused := f.post(f.dana, c.body, c.headers...)
		refused.wantRefused(c.status, c.code, c.reason)
		want(t, "subject", refused.receipt().GetSubject().GetSubject(), "dana")
	}

	put := f.send(http.MethodPut, f.dana, callEcho)
	put.wantRefused(405, -32601, receipt.UnsupportedOperation)
	want(t, "Allow", put.Header.Get("Allow"), "GET, POST, DELETE")
	f.send(http.MethodGet, f.dana, callEcho).wantRefused(400, -32600, malformed)
	f.url += "-absent"
	f.post(f.dana, callEcho).wantRefused(404, -32600, receipt.UnknownTarget)
}

func TestDenialIsAnErrorWithTheRequestsID(t *testing.T) {
	f := start(t, answer("{}"))
	for _, id := range []string{`0`, `"a\u0062"`, `12345678901234567890`} {
		denied := f.post(f.dana, `{"jsonrpc":"2.0","id":`+id+`,"method":"tools/call","params":{"name":"private"}}`)
		denied.wantRefused(200, -31403, receipt.DeniedByPolicy)
		want(t, "id", string(denied.ID), id)
		want(t, "data", fmt.Sprint(denied.Error.Data), "map[reason:denied_by_policy receiptId:"+denied.receipt().GetId()+"]")
	}

	stranger := f.rig.AgentToken("nightly")
	f.post(stranger, notification("notifications/initialized", "{}")).wantRefused(403, -31403, receipt.NoMatchingPolicy)
	f.post(stranger, response("{}")).wantRefused(403, -31403, receipt.NoMatchingPolicy)
	f.send(http.MethodGet, stranger, "").wantRefused(403, -31403, receipt.NoMatchingPolicy)

	f.upstream.Close()
	outage := f.post(f.dana, callEcho)
	want(t, "an outage", fmt.Sprint(outage.StatusCode, outage.Error.Code, " ", string(outage.ID)), "502 -32603 7")
	want(t, "its result", outage.result().GetStatus(), receipt.StatusNotSent)
}

func TestNoReceiptNoDispatch(t *testing.T) {
	f := start(t, answer("{}"), dataplane.Config{Wait: 2 * time.Second})
	f.rig.StopController()
	refused := f.post(f.dana, callEcho)
	want(t, "reply", fmt.Sprint(refused.StatusCode, " ", refused.Error.Data["reason"], " ", string(refused.ID)), "503 log_unavailable 7")
	want(t, "dispatches", len(f.dispatched()), 0)
	f.rig.StartController()
}

func TestRequestIsForwardedAsItCameWithOnlyMCPsHeaders(t *testing.T) {
	const result = `{ "content":[], "big":12345678901234567890, "none":null, "e":"\u00e9" }`
	f := start(t, answer(result))
	f.url += "?access_token=leak"
	body := `{ "params":{"arguments":{"n":1.50,"list":[],"none":null},"name":"caf\u00e9"},"method":"tools/call","id":7,"jsonrpc":"2.0","extra":{} }`
	headers := []string{
		"Mcp-Method: tools/call", "Mcp-Name: =?base64?" + base64.StdEncoding.EncodeToString([]byte("café")) + "?=", "Mcp-Param-Region: north",
		"Cookie: a=b", "X-Forwarded-For: 192.0.2.1", "Waybill-Receipt: forged", "Origin: " + f.rig.URL,
	}
	got := f.post(f.dana, body, append(headers, asStateless)...)
	sent := got.wantAllowed()
	want(t, "reply", got.body, response(result))
	want(t, "body", sent.body, body)
	want(t, "address", "http://"+sent.Host+sent.RequestURI, f.upstream.URL+"/rpc")
	var forwarded []string
	for name, values := range sent.Header {
		forwarded = append(forwarded, name)
		if strings.Contains(values[0], f.dana) || values[0] == "forged" || len(values) > 1 {
			t.Errorf("%s came from the caller", name)
		}
	}
	slices.Sort(forwarded)
	want(t, "headers", strings.Join(forwarded, " "),
		"Accept Accept-Encoding Authorization Content-Length Content-Type Mcp-Method Mcp-Name Mcp-Param-Region Mcp-Protocol-Version Waybill-Receipt Waybill-Receipt-Id")
	want(t, "digest", got.receipt().GetDispatchDigest(), receipt.Digest([]byte(body)))
	want(t, "skill", got.receipt().GetSkill(), "café")

	want(t, "a parameter that no server would check", f.post(f.dana, body, headers...).wantAllowed().Header.Get("Mcp-Param-Region"), "")
	f.rig.Apply(f.server("upstream: {host: notes.internal}"))
	want(t, "Host", f.post(f.dana, body).wantAllowed().Host, "notes.internal")
}

func TestBodyLimit(t *testing.T) {
	const limit = 4096
	f := start(t, answer("{}"), dataplane.Config{MaxBodyBytes: limit})
	atLimit := callEcho + strings.Repeat(" ", limit-len(callEcho))
	f.post(f.dana, atLimit).wantAllowed()
	over := f.post(f.dana, atLimit+" ")
	over.wantRefused(413, -32600, receipt.TooLarge)
	wantIn(t, over.Error.Message, "4096")

	large := `{"text":"` + strings.Repeat("x", limit) + `"}`
	for _, handler := range []http.HandlerFunc{answer(large), events(data(response(large)), false)} {
		f.serve(handler)
		wantIn(t, f.post(f.dana, callEcho).body, `"id":7,"error"`, "upstream_invalid", "4096")
	}
}

func TestArgumentsAndFactsDecide(t *testing.T) {
	f := start(t, answer("{}"))
	f.rig.Apply(f.server(`facts: [{names: ["*_note"], action: "'delete'", resource: "'note/' + string(arguments.id)"}]`) + `---
{kind: Policy, name: keep-first, subject: {any: true}, actor: {any: true}, target: {accessType: tool, names: [delete_note]}, resources: [note/1], effect: deny}
---
{kind: Policy, name: no-force, subject: {any: true}, actor: {any: true}, target: {accessType: prompt}, when: "has(arguments.force)", effect: deny}`)
	remove := func(arguments string) *reply {
		return f.post(f.dana, request("tools/call", `{"name":"delete_note","arguments":`+arguments+`}`))
	}
	allowed := remove(`{"id":2,"why":"marker"}`)
	allowed.wantAllowed()
	r := allowed.receipt()
	want(t, "facts", fmt.Sprintln(r.GetSkill(), r.GetAction(), r.GetResource(), r.GetFactsSource()), "delete_note delete note/2 facts\n")
	want(t, "arguments in the receipt", strings.Contains(r.String(), "marker"), false)
	remove(`{"id":1}`).wantRefused(200, -31403, receipt.DeniedByPolicy)
	remove(`{}`).wantRefused(200, -31403, receipt.DeniedByPolicy)
	remove(`{"id":2,"ID":1}`).wantRefused(400, -32600, malformed)

	f.post(f.dana, request("prompts/get", `{"name":"public"}`)).wantAllowed()
	f.post(f.dana, request("prompts/get", `{"name":"public","arguments":{"force":"yes"}}`)).wantRefused(200, -31403, receipt.DeniedByPolicy)
}

func TestEachWatchedResourceHasAReceipt(t *testing.T) {
	f := start(t, events(data(response("{}")), false))
	listen := func(uris string) *reply {
		return f.post(f.dana, request("subscriptions/listen", `{"notifications":{"toolsListChanged":true,"resourceSubscriptions":[`+uris+`]}}`), asStateless)
	}
	wantNewest := func(wanted ...string) {
		t.Helper()
		for i, decision := range f.rig.Decisions()[:len(wanted)] {
			got := summary(decision.GetReceipt())
			if decision.GetReceipt().GetOutcome() == receipt.Allow {
				got += ", " + f.rig.Result(decision.GetReceipt().GetId()).GetStatus()
			}
			want(t, "receipt", got, "subscriptions/listen "+wanted[i])
		}
	}
	listen(`"note://a","note://b"`).wantAllowed()
	wantNewest("server reach allowed, ok", "resource note://b full allowed, ok", "resource note://a full allowed, ok")
	listen(`"note://a","note://private"`).wantRefused(200, -31403, receipt.DeniedByPolicy)
	wantNewest("resource note://private full denied_by_policy", "resource note://a full allowed, not_sent")
}

func TestOrigins(t *testing.T) {
	f := start(t, answer("{}"))
	const app = "https://app.example"
	for _, origin := range []string{app, "null", "http://" + f.upstream.Listener.Addr().String(), f.rig.URL + ".example"} {
		refused := f.post(f.dana, callEcho, "Origin: "+origin)
		refused.wantRefused(403, -31403, receipt.OriginNotAllowed)
		want(t, "CORS", refused.Header.Get("Access-Control-Allow-Origin"), "")
		want(t, "with no token", f.post("", callEcho, "Origin: "+origin).StatusCode, 403)
	}
	preflight := []string{"Origin: " + app, "Access-Control-Request-Method: POST", "Access-Control-Request-Headers: authorization"}
	want(t, "preflight", f.send(http.MethodOptions, "", "", preflight...).StatusCode, 403)

	f.rig.Apply(`{kind: Gateway, name: default, url: %q, allowedOrigins: ["https://App.example:443"]}`, f.rig.URL)
	allowed := f.send(http.MethodOptions, "", "", preflight...)
	want(t, "preflight", fmt.Sprint(allowed.StatusCode, " ", allowed.Header.Get("Access-Control-Allow-Headers")), "204 authorization")
	allowed = f.post(f.dana, callEcho, "Origin: "+app)
	allowed.wantAllowed()
	want(t, "CORS", allowed.Header.Get("Access-Control-Allow-Origin"), app)
	wantIn(t, allowed.Header.Get("Access-Control-Expose-Headers"), "Mcp-Session-Id")
}

func TestMetadataComesFromTheGatewaysOwnURL(t *testing.T) {
	f := start(t, answer("{}"))
	const public, wellKnown = "https://gateway.example/agents", "/.well-known/oauth-protected-resource"
	f.rig.Apply(`{kind: Gateway, name: default, url: %q}`, public)
	refused := f.post("not-a-token", callEcho, "X-Forwarded-Host: elsewhere.example")
	refused.wantRefused(401, -31401, receipt.InvalidToken)
	want(t, "challenge", refused.Header.Get("WWW-Authenticate"),
		`Bearer resource_metadata="`+public+wellKnown+`/mcp/notes", error="invalid_token", error_description="invalid_token"`)

	for path, resource := range map[string]string{
		"/agents" + wellKnown + "/mcp/notes": "/mcp/notes",
		wellKnown + "/agents/mcp/notes":      "/mcp/notes",
		wellKnown + "/mcp/notes":             "/mcp/notes",
		wellKnown + "/mcp/absent":            "/mcp/absent",
	} {
		got, err := http.Get(f.rig.URL + path)
		if err != nil {
			t.Fatal(err)
		}
		body, _ := io.ReadAll(got.Body)
		_ = got.Body.Close()
		wantIn(t, string(body), `"resource":"`+public+resource+`"`, `"authorization_servers":["`+public+`"]`)
	}
}
