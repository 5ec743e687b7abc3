package approvals

import (
	"crypto/sha256"
	"encoding/base64"
	"fmt"
	"strings"
	"testing"

	"github.com/waybill-gateway/waybill/internal/receipt"
)

const askingTheAgent = `"target":{"accessType":"agent","bridge":"ops","name":"incident"},"reason":"r",`

func worldThatReviewsMessages(t *testing.T) *world {
	w := newWorld(t)
	w.Apply(`{kind: Policy, name: second-look, effect: review, %s, %s, review: {%s}}`, anyone, agents, leads)
	return w
}

func (w *world) sendParams(params string, headers ...string) reply {
	return w.post(w.dana, "/a2a/ops/agents/incident", `{"jsonrpc":"2.0","id":1,"method":"SendMessage","params":`+params+`}`, append(headers, "A2A-Version: 1.0")...)
}

func TestWithoutShowAGrantBindsAllThatTheAgentIsSent(t *testing.T) {
	w := worldThatReviewsMessages(t)
	file := strings.Repeat("pay 5", 20_000)
	encoded := func(text string) string { return base64.StdEncoding.EncodeToString([]byte(text)) }
	approved := `{"metadata":{"env":"test"},"configuration":{"acceptedOutputModes":["text/csv"]},"message":{"messageId":"m1","contextId":"c1","role":"ROLE_USER",
		"metadata":{"account":"A","apiKey":"k1"},"parts":[{"text":"a\nb"},{"raw":"` + encoded(file) + `","filename":"f"},{"url":"https://files.example/1?sig=s1"}]}}`
	id := w.approve(w.held(w.sendParams(approved)))
	if shown, want := w.shown(id)[2], fmt.Sprintf(`"raw":"100000 bytes, sha256:%x"`, sha256.Sum256([]byte(file))); !strings.Contains(shown, want) || !strings.Contains(shown, `"account":"A"`) {
		t.Errorf("the approver saw %s", shown)
	}

	for _, change := range [][2]string{
		{encoded(file), encoded(file + "0")}, {`"f"`, `"g"`}, {`"f"`, `"f","mediaType":"application/json"`}, {"example/1", "example/2"}, {"s1", "s2"},
		{`"A"`, `"B"`}, {"k1", "k2"}, {`"A"`, `"A","force":""`}, {`"test"`, `"live"`}, {"c1", "c2"}, {"ROLE_USER", "ROLE_AGENT"}, {"text/csv", "text/html"},
		{`"a\nb"`, `"a"},{"text":"b"`}, {`"a\nb"`, `"a\nb","metadata":{"x":1}`}, {`"m1"`, `"m1","undefined":1`}, {`"m1"`, `"m1","extensions":["urn:x"]`},
	} {
		w.want(fmt.Sprintf("%.40s joins the request", change[1]), w.held(w.sendParams(strings.Replace(approved, change[0], change[1], 1))) == id, false)
	}
	w.held(w.sendParams(approved, "A2A-Extensions: urn:x"))
	w.want("calls that ran", w.ran.Load(), 0)

	w.expect(receipt.Allowed, w.sendParams(strings.NewReplacer(
		`"m1"`, `"m2","taskId":"","extensions":[]`, `"account":"A","apiKey":"k1"`, `"apiKey":"k1","traceparent":"00-1","account":"A","subject_token":"t"`,
		`"test"`, `"test","tracestate":"a=b"`, `["text/csv"]`, `["text/csv"],"returnImmediately":true,"historyLength":3`,
	).Replace(approved)))
}

func TestTextAndDataAloneHaveAnEmptyEnvelopeInEveryDialect(t *testing.T) {
	w := worldThatReviewsMessages(t)
	id := w.ask(w.dana, askingTheAgent+`"message":{"text":"hi","data":[{}]}`, "open")
	const agent = "/a2a/ops/agents/incident"
	for _, got := range []reply{
		w.sendParams(`{"tenant":"t","message":{"messageId":"m","role":"ROLE_USER","parts":[{"text":"hi","mediaType":"text/plain"},{"data":{}}]}}`),
		w.post(w.dana, agent, `{"jsonrpc":"2.0","id":1,"method":"message/send","params":{"configuration":{"blocking":true,"acceptedOutputModes":[]},
			"message":{"kind":"message","messageId":"m","role":"user","parts":[{"kind":"text","text":"hi"},{"kind":"data","data":{}}]}}}`),
		w.post(w.dana, agent+"/v1/message:send", `{"configuration":{"history_length":1},"request":{"message_id":"m","role":"ROLE_USER","content":[{"text":"hi"},{"data":{"data":{}}}]}}`),
	} {
		w.want("the request", w.Decision(got.receiptID).GetReceipt().GetRequestIds(), []string{id})
	}
	w.want("the other order joins it", w.held(w.sendParams(`{"message":{"messageId":"m","parts":[{"data":{}},{"text":"hi"}]}}`)) == id, false)
}

func TestFilesAndMetadataCanBeAskedForAhead(t *testing.T) {
	w := worldThatReviewsMessages(t)
	const rest = `"contextId":"c","metadata":{"n":1},"parts":[{"text":"hi"},{"raw":"aGk="}]},"metadata":{"env":"test"}`
	w.approve(w.ask(w.dana, askingTheAgent+`"message":{"text":"hi",`+rest, "open"))
	w.held(w.send(w.dana))
	w.expect(receipt.Allowed, w.sendParams(`{"message":{"messageId":"m","role":"ROLE_USER",`+rest+`}`))
}

func TestAnEnvelopeShowsNoCredential(t *testing.T) {
	w := worldThatReviewsMessages(t)
	jwt := w.PersonJWT("dana")
	shown := w.shown(w.held(w.sendParams(`{"configuration":{"taskPushNotificationConfig":{"url":"https://hooks.example/a?k=hunter2","token":"hunter2","authentication":{"credentials":"hunter2"}}},
		"message":{"messageId":"m","metadata":{"subject_token":"hunter2","db":{"Password":"hunter2"},"h":["Bearer hunter2","` + jwt + `"],"author":"Ann"},
		"parts":[{"url":"https://u:hunter2@files.example/1","metadata":{"subjectToken":"hunter2"}}]}}`)))[2]
	if strings.Contains(shown, "hunter2") || strings.Contains(shown, jwt) || !strings.Contains(shown, "hooks.example/a") || !strings.Contains(shown, "Ann") {
		t.Errorf("the approver saw %s", shown)
	}
}

func TestAnEnvelopeTooLargeToShowIsStillBound(t *testing.T) {
	w := worldThatReviewsMessages(t)
	params := func(last string) string {
		return `{"message":{"messageId":"m","parts":[{"text":"hi"}],"metadata":{"rows":[` + strings.Repeat("1,", 20_000) + last + `]}}}`
	}
	id := w.approve(w.held(w.sendParams(params("1"))))
	w.want("shown by digest", strings.Contains(w.shown(id)[2], " bytes, "+receipt.Concealed), true)
	w.held(w.sendParams(params("2")))
	w.expect(receipt.Allowed, w.sendParams(params("1")))
}

func TestAGrantForAWebhookBindsItsTaskAndURL(t *testing.T) {
	w := worldThatReviewsMessages(t)
	ask := func(task, url string) string {
		got := w.post(w.dana, "/a2a/ops/agents/incident/tasks/"+task+"/pushNotificationConfigs", `{"url":"`+url+`"}`, "A2A-Version: 1.0")
		return w.expect(receipt.ReviewRequired, got).GetRequestIds()[0]
	}
	w.Apply(`{kind: Bridge, name: ops, gateway: default, agentHost: "http://127.0.0.1:1", pushUrls: ["https://hooks.example/*"]}`)
	id := ask("t1", "https://hooks.example/a")
	w.want("a retry", ask("t1", "https://hooks.example/a"), id)
	w.want("another URL or task joins", ask("t1", "https://hooks.example/b") == id || ask("t2", "https://hooks.example/a") == id, false)
}
