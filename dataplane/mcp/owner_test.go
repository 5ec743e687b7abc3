package mcp_test

import (
	"encoding/json"
	"net/http"
	"strings"
	"testing"

	"github.com/waybill-gateway/waybill/internal/receipt"
)

func inSession(id string, next http.HandlerFunc) http.HandlerFunc {
	return func(w http.ResponseWriter, r *http.Request) {
		w.Header().Set("Mcp-Session-Id", id)
		next(w, r)
	}
}

func (f *fixture) initialize(token, id string) (header string) {
	f.Helper()
	f.serve(inSession(id, answer("{}")))
	opened := f.post(token, request("initialize", "{}"))
	opened.wantAllowed()
	return "Mcp-Session-Id: " + opened.Header.Get("Mcp-Session-Id")
}

func TestSessionBelongsToItsSubjectAndActor(t *testing.T) {
	f := start(t, nil)
	session := f.initialize(f.dana, "upstream.1")
	for range 2 {
		got := f.post(f.dana, callEcho, session)
		want(t, "the upstream's id", got.wantAllowed().Header.Get("Mcp-Session-Id"), "upstream.1")
		want(t, "its hash", string(got.receipt().GetDispatch().GetMcpSessionHash()), string(receipt.Hash("upstream.1")))
		want(t, "the id in the reply", "Mcp-Session-Id: "+got.Header.Get("Mcp-Session-Id"), session)
	}

	danasAgent := f.rig.Token(f.rig.PersonJWT("dana"), f.rig.AgentJWT("triage"))
	for _, other := range []string{f.eli, danasAgent} {
		f.post(other, callEcho, session).wantRefused(404, 0, receipt.NotOwner)
		f.post(other, response("{}"), session).wantRefused(404, 0, receipt.NotOwner)
		f.post(other, notification("notifications/cancelled", `{"requestId":7}`), session).wantRefused(404, 0, receipt.NotOwner)
		f.send(http.MethodGet, other, "", session).wantRefused(404, 0, receipt.NotOwner)
		f.send(http.MethodDelete, other, "", session).wantRefused(404, 0, receipt.NotOwner)
	}
	for _, altered := range []string{"Mcp-Session-Id: upstream.1", strings.TrimSuffix(session, "1") + "2"} {
		f.post(f.dana, callEcho, altered).wantRefused(404, 0, receipt.NotOwner)
	}
	f.post(f.dana, callEcho, session, "Mcp-Session-Id: upstream.2").wantRefused(400, -32020, malformed)

	f.rig.Apply(`{kind: McpServer, name: notes, gateway: default, url: %q}`, f.upstream.URL+"/moved")
	f.post(f.dana, callEcho, session).wantRefused(404, 0, receipt.NotOwner)
}

func TestOnlyItsOwnerResumesAStream(t *testing.T) {
	f := start(t, nil)
	danas, danasOther, elis := f.initialize(f.dana, "1"), f.initialize(f.dana, "2"), f.initialize(f.eli, "3")
	f.serve(events("id: stream_0\ndata:\n\n", false))
	opened := f.post(f.dana, callEcho, danas)
	opened.wantAllowed()
	last := "Last-Event-ID: " + string(opened.next().ID)

	want(t, "the upstream's id", f.send(http.MethodGet, f.dana, "", danas, last).wantAllowed().Header.Get("Last-Event-ID"), "stream_0")
	f.send(http.MethodGet, f.eli, "", elis, last).wantRefused(404, 0, receipt.NotOwner)
	f.send(http.MethodGet, f.eli, "", elis, "Last-Event-ID: stream_0").wantRefused(404, 0, receipt.NotOwner)
	f.send(http.MethodGet, f.dana, "", danasOther, last).wantRefused(404, 0, receipt.NotOwner)
	f.send(http.MethodGet, f.dana, "", last).wantRefused(404, 0, receipt.NotOwner)
}

func TestTaskBelongsToWhoeverStartedIt(t *testing.T) {
	const wrapped, tagged = `{"task":{"taskId":"t1","status":"working"}}`, `{"resultType":"task","taskId":"t1","status":"working"}`
	t.Parallel()
	for name, c := range map[string]struct {
		method, body string
		create       http.HandlerFunc
	}{
		"2025-11-25":           {http.MethodPost, callEcho, answer(wrapped)},
		"2026-07-28":           {http.MethodPost, callEcho, answer(tagged)},
		"on a stream":          {http.MethodPost, callEcho, events(data(response(tagged)), false)},
		"on a resumed request": {http.MethodGet, "", events(data(response(wrapped)), false)},
	} {
		t.Run(name, func(t *testing.T) {
			f := start(t, c.create)
			created := f.send(c.method, f.dana, c.body)
			created.wantAllowed()
			want(t, "result", created.result().GetTaskId()+" "+created.result().GetTaskState(), "t1 working")

			f.serve(answer(`{"taskId":"t1","status":"completed"}`))
			for _, body := range []string{
				request("tasks/get", `{"taskId":"t1"}`),
				request("tasks/result", `{"taskId":"t1"}`),
				request("tasks/cancel", `{"taskId":"t1"}`),
				request("subscriptions/listen", `{"notifications":{"taskIds":["t1"]}}`),
				request("tools/call", `{"name":"echo","_meta":{"io.modelcontextprotocol/related-task":{"taskId":"t1"}}}`),
			} {
				f.post(f.dana, body).wantAllowed()
				others, missing := f.post(f.eli, body), f.post(f.eli, strings.ReplaceAll(body, "t1", "t2"))
				others.wantRefused(200, -32602, receipt.NotOwner)
				missing.wantRefused(200, -32602, receipt.NotOwner)
				want(t, "another's task and a missing one",
					strings.NewReplacer("t1", "t2", others.receipt().GetId(), missing.receipt().GetId()).Replace(others.body), missing.body)
			}
			polled := f.post(f.dana, request("tasks/get", `{"taskId":"t1"}`), "Mcp-Name: t1")
			want(t, "receipt and result", polled.receipt().GetTaskId()+" "+polled.result().GetTaskState(), "t1 completed")

			f.serve(answer(`{"tasks":[{"taskId":"t0"},{"taskId":"t1"},{"taskId":"t2"}],"nextCursor":"c"}`))
			wantIn(t, f.post(f.dana, request("tasks/list", "{}")).body, `{"tasks":[{"taskId":"t1"}],"nextCursor":"`)
			wantIn(t, f.post(f.eli, request("tasks/list", "{}")).body, `{"tasks":[],"nextCursor":"`)

			statuses := data(notification("notifications/tasks", `{"taskId":"t1"}`)) + data(notification("notifications/tasks/status", `{"taskId":"t1"}`))
			f.serve(events(statuses, false))
			want(t, "the owner's notifications", f.send(http.MethodGet, f.dana, "").body, statuses)
			want(t, "another's", f.send(http.MethodGet, f.eli, "").body, "")
		})
	}
}

func TestCursorTellsNothingOfWhatWasFilteredOut(t *testing.T) {
	f := start(t, nil)
	const hidden = "private-entry"
	for method, page := range map[string]string{
		"tools/list":               `"tools":[{"name":"private-entry"}]`,
		"prompts/list":             `"prompts":[{"name":"private-entry"}]`,
		"resources/list":           `"resources":[{"uri":"note://private-entry"}]`,
		"resources/templates/list": `"resourceTemplates":[{"uriTemplate":"note://private-entry"}]`,
		"tasks/list":               `"tasks":[{"taskId":"private-entry"}]`,
	} {
		f.serve(answer(`{` + page + `,"nextCursor":"` + hidden + `"}`))
		first := f.post(f.dana, request(method, "{}"))
		first.wantAllowed()
		want(t, "leak", strings.Contains(first.body, hidden), false)
		var got struct{ Result struct{ NextCursor string } }
		_ = json.Unmarshal([]byte(first.body), &got)

		from := func(cursor string) string { return request(method, `{ "cursor": "`+cursor+`", "n":1.0}`) }
		want(t, "the next request", f.post(f.dana, from(got.Result.NextCursor)).wantAllowed().body, from(hidden))
		f.post(f.eli, from(got.Result.NextCursor)).wantRefused(200, -32602, malformed)
		f.post(f.dana, from(hidden)).wantRefused(200, -32602, malformed)
		f.post(f.dana, from("")).wantAllowed()
	}
}

func TestFeedingATaskIsDecidedAsACallToItsTool(t *testing.T) {
	f := start(t, nil)
	f.rig.Apply(f.server(`facts: [{names: [edit], resource: "'note/' + string(arguments.id)"}]`))
	for task, call := range map[string]string{"t1": `"edit","arguments":{"id":1}`, "t2": `"edit","arguments":{"id":2}`, "t3": `"echo"`} {
		f.serve(answer(`{"resultType":"task","taskId":"` + task + `"}`))
		f.post(f.dana, request("tools/call", `{"name":`+call+`}`)).wantAllowed()
	}
	f.serve(events(data(response(`{"task":{"taskId":"t4"}}`)), false))
	f.send(http.MethodGet, f.dana, "").wantAllowed()

	f.serve(answer("{}"))
	update := func(token, task string) *reply {
		return f.post(token, request("tasks/update", `{"taskId":"`+task+`","inputResponses":{}}`), asStateless, "Mcp-Name: "+task)
	}
	fed := update(f.dana, "t1")
	fed.wantAllowed()
	want(t, "receipt", summary(fed.receipt())+" "+fed.receipt().GetResource(), "tasks/update tool edit full allowed note/1")
	update(f.eli, "t1").wantRefused(200, -32602, receipt.NotOwner)
	update(f.dana, "missing").wantRefused(200, -32602, receipt.NotOwner)
	update(f.dana, "t4").wantRefused(200, -32602, receipt.NotOwner)

	f.rig.Apply(`
{kind: Policy, name: not-first, subject: {any: true}, actor: {any: true}, target: {accessType: tool, names: [edit]}, resources: [note/1], effect: deny}
---
{kind: Policy, name: no-echo, subject: {any: true}, actor: {any: true}, target: {accessType: tool, names: [echo]}, effect: deny}`)
	update(f.dana, "t1").wantRefused(200, -31403, receipt.DeniedByPolicy)
	update(f.dana, "t2").wantAllowed()
	update(f.dana, "t3").wantRefused(200, -31403, receipt.DeniedByPolicy)
	f.post(f.dana, request("tasks/cancel", `{"taskId":"t3"}`)).wantAllowed()
}
