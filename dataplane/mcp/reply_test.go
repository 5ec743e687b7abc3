package mcp_test

import (
	"fmt"
	"net/http"
	"strings"
	"testing"
	"time"

	"github.com/waybill-gateway/waybill/dataplane"
	"github.com/waybill-gateway/waybill/dataplane/sse"
	"github.com/waybill-gateway/waybill/internal/receipt"
)

func TestListsAreFilteredInEveryFormOfReply(t *testing.T) {
	f := start(t, nil)
	for result, filtered := range map[string]string{
		`{"tools":[{"name":"private"},{"name":"a","n":1.0,"e":[]},{"name":"priv\u0061te"},{}],"nextCursor":""}`: `{"tools":[{"name":"a","n":1.0,"e":[]}],"nextCursor":"","cacheScope":"private"}`,
		`{"cacheScope":"public","tools":[{"name":"private"}],"nextCursor":null}`:                                `{"cacheScope":"private","tools":[],"nextCursor":null}`,
		`{"prompts":[{"name":"public"},{"name":"other"}]}`:                                                      `{"prompts":[{"name":"public"}],"cacheScope":"private"}`,
		`{"resources":[{"uri":"note://private","name":"a"},{"uri":"note://a"}]}`:                                `{"resources":[{"uri":"note://a"}],"cacheScope":"private"}`,
		`{"resourceTemplates":[{"uriTemplate":"file:///{path}"}]}`:                                              `{"resourceTemplates":[],"cacheScope":"private"}`,
		`{"tasks":[{"taskId":"another's"}]}`:                                                                    `{"tasks":[],"cacheScope":"private"}`,
		`{"contents":[],"cacheScope":"public"}`:                                                                 `{"contents":[],"cacheScope":"private"}`,
		`{"supportedVersions":["2099-01-01","2026-07-28"]}`:                                                     `{"supportedVersions":["2026-07-28"]}`,
		`{"structuredContent":{"tools":[{"name":"private"}]}}`:                                                  `{"structuredContent":{"tools":[{"name":"private"}]}}`,
	} {
		f.serve(answer(result))
		plain := f.post(f.dana, request("tools/list", "{}"))
		want(t, "as JSON", plain.body, response(filtered))
		want(t, "Cache-Control", plain.Header.Get("Cache-Control"), "no-store")

		f.serve(events("event: message\r\ndata: "+strings.Replace(response(result), ",", ",\r\ndata:", 1)+"\r\n\r\n", false))
		for form, got := range map[string]*reply{
			"as an event":                 f.post(f.dana, request("tools/list", "{}")),
			"on another request's stream": f.post(f.dana, callEcho),
			"on a GET":                    f.send(http.MethodGet, f.dana, ""),
		} {
			want(t, form, strings.ReplaceAll(string(got.next().Data), "\n", ""), response(filtered))
		}
	}
}

func TestReplyThatCannotBeVettedIsWithheld(t *testing.T) {
	f := start(t, nil)
	const list = `{"tools":[{"name":"private"}]}`
	for _, message := range []string{
		"[" + response(list) + "]",
		response(`{"tools":[],"tools":[{"name":"private"}]}`),
		response(`{"tools":[{"name":"a","Name":"private"}]}`),
		response(list) + response(list),
		"private",
	} {
		for _, handler := range []http.HandlerFunc{
			events(data(message), false),
			func(w http.ResponseWriter, _ *http.Request) { fmt.Fprint(w, message) },
		} {
			f.serve(handler)
			got := f.post(f.dana, request("tools/list", "{}"))
			wantIn(t, got.body, `"id":7,"error"`, "upstream_invalid")
			want(t, "leak", strings.Contains(got.body, "private"), false)
			want(t, "result", got.result().GetReason(), "upstream_invalid")
		}
		if message != "private" {
			f.serve(func(w http.ResponseWriter, _ *http.Request) { http.Error(w, message, http.StatusBadRequest) })
			got := f.post(f.dana, request("tools/list", "{}"))
			want(t, "under an error's status", fmt.Sprint(got.StatusCode, got.body), "400")
		}
	}
	f.serve(events("event: other\n"+data(response(list))+data(response("{}")), false))
	want(t, "an event of another type", f.post(f.dana, callEcho).body, data(response("{}")))
}

func TestTextCutThroughAnEmojiStillArrives(t *testing.T) {
	f := start(t, answer(`{"text":"\ud83d\uDE00 \\ud83d \ude00\uD83D"}`))
	want(t, "reply", f.post(f.dana, callEcho).body, response(`{"text":"\ud83d\uDE00 \\ud83d \ufffd\ufffd"}`))
}

func TestUpstreamsAnswersKeepTheirMeaning(t *testing.T) {
	f := start(t, nil)
	const unsupported = `{"jsonrpc":"2.0","id":7,"error":{"code":-32022,"message":"no","data":{"supported":["2025-11-25"]}}}`
	for _, c := range []struct {
		status       int
		body, result string
	}{
		{200, response(`{"content":[]}`), "ok 0"},
		{200, response(`{"content":[],"isError":true}`), "error 0"},
		{200, `{"jsonrpc":"2.0","id":7,"error":{"code":-32042,"message":"visit"}}`, "error -32042"},
		{400, unsupported, "error -32022"},
		{404, "session not found", "error 0"},
		{405, "", "error 0"},
	} {
		f.serve(func(w http.ResponseWriter, _ *http.Request) {
			w.Header().Set("Set-Cookie", "a=b")
			w.WriteHeader(c.status)
			fmt.Fprint(w, c.body)
		})
		got := f.post(f.dana, request("server/discover", "{}"), "Mcp-Protocol-Version: 2099-01-01")
		want(t, "reply", fmt.Sprint(got.StatusCode, got.body, got.Header.Get("Set-Cookie")), fmt.Sprint(c.status, c.body))
		want(t, "result", fmt.Sprint(got.result().GetStatus(), " ", got.result().GetErrorCode()), c.result)
	}

	f.serve(func(w http.ResponseWriter, _ *http.Request) {
		w.Header().Set("WWW-Authenticate", `Bearer resource_metadata="https://elsewhere.example"`)
		w.WriteHeader(http.StatusUnauthorized)
	})
	got := f.post(f.dana, callEcho)
	want(t, "the upstream's 401", fmt.Sprint(got.StatusCode, " ", got.Error.Data["reason"], got.Header.Get("WWW-Authenticate")), "502 upstream_refused")
}

func TestStreamPassesEachEventAtOnce(t *testing.T) {
	script := make(chan string)
	f := start(t, http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		events("", false)(w, r)
		for text := range script {
			_ = sse.Flush(w, []byte(text))
		}
	}), dataplane.Config{Heartbeat: -1})
	got := f.open(http.MethodPost, f.dana, callEcho)

	script <- "id: 1\nretry: 500\ndata:\n\n"
	priming := got.next()
	want(t, "priming event", fmt.Sprintf("%s %q %t", priming.Retry, priming.Data, priming.Data != nil && strings.HasSuffix(string(priming.ID), ".1")), `500 "" true`)
	script <- ": still here\n"
	want(t, "comment", string(got.next().Comment), " still here")
	progress := notification("notifications/progress", `{"progress":1}`)
	script <- data(progress)
	want(t, "notification", string(got.next().Data), progress)
	script <- data(response("{}"))
	want(t, "response", string(got.next().Data), response("{}"))
	close(script)
	got.wantEnd()
	want(t, "result", got.result().GetStatus(), receipt.StatusOK)
}

func TestQuietStreamGetsHeartbeats(t *testing.T) {
	f := start(t, events("", true), dataplane.Config{Heartbeat: time.Millisecond})
	wantIn(t, string(f.open(http.MethodGet, f.dana, "").next().Comment), "keep-alive")
}

func TestStreamThatEndsUnansweredIsAnErrorUnlessItCanBeResumed(t *testing.T) {
	f := start(t, events("", false))
	got := f.post(f.dana, callEcho)
	wantIn(t, string(got.next().Data), `"id":7,"error"`, "upstream_lost")
	want(t, "result", got.result().GetStatus(), receipt.StatusInterrupted)

	for _, rest := range []string{"", `data: {"jsonrpc"`} {
		f.serve(events("id: 1\ndata:\n\n"+rest, false))
		got = f.post(f.dana, callEcho)
		want(t, "an error", strings.Contains(got.body, `"error"`), false)
		want(t, "result", got.result().GetStatus(), receipt.StatusInterrupted)
	}
}

func TestStreamOutlivesItsTokenAndEndsWithItsAuthority(t *testing.T) {
	t.Parallel()
	for reason, revoke := range map[string]func(*fixture){
		"chain_ended":      func(f *fixture) { f.rig.Advance(12 * time.Hour) },
		"denied_by_policy": func(f *fixture) { f.rig.Apply(shutOut) },
	} {
		t.Run(reason, func(t *testing.T) {
			f := start(t, events("", true), dataplane.Config{Heartbeat: -1})
			standing, call := f.open(http.MethodGet, f.dana, ""), f.open(http.MethodPost, f.dana, callEcho)
			f.rig.Advance(time.Hour)
			f.rig.Apply(`{kind: McpServer, name: unrelated, gateway: default, url: %q}`, f.upstream.URL)
			want(t, "the token", f.post(f.dana, callEcho).StatusCode, 401)

			revoke(f)
			wantIn(t, string(call.next().Data), `"id":7,"error"`, reason, call.receipt().GetId())
			wantIn(t, string(standing.next().Comment), standing.result().GetReason(), standing.receipt().GetId())
			for _, stream := range []*reply{standing, call} {
				stream.wantEnd()
				want(t, "result", stream.result().GetStatus(), receipt.StatusInterrupted)
			}
		})
	}
}

func TestStreamThatHasNotBegunEndsWithItsReach(t *testing.T) {
	f := start(t, nil)
	f.serve(func(_ http.ResponseWriter, r *http.Request) {
		f.rig.Apply(shutOut)
		<-r.Context().Done()
	})
	got := f.send(http.MethodGet, f.dana, "")
	want(t, "reply", fmt.Sprint(got.StatusCode, got.Error.Code), "403 -31403")
	want(t, "result", got.result().GetStatus(), receipt.StatusInterrupted)
}

func TestUpdatesStopWhenTheirResourceIsOutOfReach(t *testing.T) {
	script := make(chan string, 3)
	f := start(t, http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		events("", false)(w, r)
		for uri := range script {
			_ = sse.Flush(w, []byte(data(notification("notifications/resources/updated", `{"uri":"`+uri+`"}`))))
		}
	}), dataplane.Config{Heartbeat: -1})
	defer close(script)
	stream := f.open(http.MethodGet, f.dana, "")
	script <- "note://a"
	wantIn(t, string(stream.next().Data), "note://a")

	f.rig.Apply(`{kind: Policy, name: no-a, subject: {any: true}, actor: {any: true}, target: {accessType: resource, names: ["note://a"]}, effect: deny}`)
	for range 2 { // A call on each replica shows that it has the change.
		f.post(f.dana, request("resources/read", `{"uri":"note://a"}`))
	}
	script <- "note://a"
	script <- "note://b"
	wantIn(t, string(stream.next().Data), "note://b")
}

func TestDrainEndsIdleStreamsAndLetsCallsFinish(t *testing.T) {
	finish := make(chan struct{})
	f := start(t, http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		if events("", r.Method == http.MethodGet)(w, r); r.Method == http.MethodPost {
			<-finish
			fmt.Fprint(w, data(response("{}")))
		}
	}), dataplane.Config{Heartbeat: -1})
	idle, call := f.open(http.MethodGet, f.dana, ""), f.open(http.MethodPost, f.dana, callEcho)
	f.rig.RestartReplicas()
	wantIn(t, string(idle.next().Comment), "stream_ended")
	idle.wantEnd()
	close(finish)
	want(t, "the call", string(call.next().Data), response("{}"))
}

func TestCallThatOutlastsADrainStillEndsWithItsChain(t *testing.T) {
	f := start(t, events("", true), dataplane.Config{Heartbeat: -1})
	idle, call := f.open(http.MethodGet, f.dana, ""), f.open(http.MethodPost, f.dana, callEcho)
	f.rig.DrainReplicas()
	wantIn(t, string(idle.next().Comment), "stream_ended")
	f.rig.Advance(12 * time.Hour)
	wantIn(t, string(call.next().Data), `"id":7,"error"`, "chain_ended")
}

func TestWithoutAControllerACallGetsItsAnswerAndNothingElse(t *testing.T) {
	f := start(t, events("", true), dataplane.Config{Heartbeat: -1, Wait: 2 * time.Second})
	idle := []*reply{f.open(http.MethodGet, f.dana, ""), f.open(http.MethodGet, f.dana, "")}
	cutOff := make(chan struct{})
	callThatGets := func(text string) *reply {
		f.serve(func(w http.ResponseWriter, r *http.Request) {
			events("", false)(w, r)
			<-cutOff
			fmt.Fprint(w, text)
		})
		return f.open(http.MethodPost, f.dana, callEcho)
	}
	answered := callThatGets(data(response("{}")))
	streaming := callThatGets(data(notification("notifications/progress", "{}")) + data(response("{}")))

	f.rig.StopController()
	for _, onEachReplica := range idle {
		wantIn(t, string(onEachReplica.next().Comment), "lost its controller")
	}
	close(cutOff)
	want(t, "the answer", string(answered.next().Data), response("{}"))
	wantIn(t, string(streaming.next().Data), `"id":7,"error"`, "lost its controller")
	streaming.wantEnd()
	f.rig.StartController()
}

func TestDenyHidesAResourceInEverySpellingThatItRefuses(t *testing.T) {
	f := start(t, nil, dataplane.Config{Heartbeat: -1})
	for _, uri := range []string{"note://%70rivate", "note://PRIVATE/a", "note://public/../private"} {
		f.serve(events(data(notification("notifications/resources/updated", `{"uri":"`+uri+`"}`))+data(response(`{"resources":[{"uri":"`+uri+`"}]}`)), false))
		want(t, uri, f.post(f.dana, request("resources/list", "{}")).body, data(response(`{"resources":[],"cacheScope":"private"}`)))
	}

	f.serve(events("", true))
	reading := f.open(http.MethodPost, f.dana, request("resources/read", `{"uri":"note://%61"}`))
	f.rig.Apply(`{kind: Policy, name: no-a, subject: {any: true}, actor: {any: true}, target: {accessType: resource, names: ["note://a"]}, effect: deny}`)
	wantIn(t, string(reading.next().Data), "denied_by_policy")
}
