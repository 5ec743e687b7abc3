package approvals

import (
	"bytes"
	"encoding/base64"
	"io"
	"net/http"
	"net/http/httptest"
	"strings"
	"sync/atomic"
	"testing"

	"github.com/waybill-gateway/waybill/internal/receipt"
	"github.com/waybill-gateway/waybill/test/rig"
)

func (w *world) shown(id string) (values []string) {
	for _, value := range w.request(id).GetShown() {
		values = append(values, value.GetName()+"="+value.GetJson())
	}
	return values
}

func TestWithoutShowAnApproverSeesAndBindsEveryArgument(t *testing.T) {
	w := newWorld(t)
	w.review("second-look", "")
	id := w.approve(w.held(w.call(w.dana, `{"id":4711,"amount":900}`)))
	w.want("shown", w.shown(id), []string{`arguments={"amount":900,"id":4711}`})
	w.want("a larger amount joins the request", w.held(w.call(w.dana, `{"id":4711,"amount":90000}`)) == id, false)
	w.expect(receipt.Allowed, w.call(w.dana, `{"amount":900,"id":4711}`))
}

func TestWithoutShowAnApproverSeesAndBindsTheMessage(t *testing.T) {
	w := newWorld(t)
	w.Apply(`{kind: Policy, name: second-look, effect: review, %s, %s, review: {%s}}`, anyone, agents, leads)
	const asking = `"target":{"accessType":"agent","bridge":"ops","name":"incident"},"reason":"r","message":`
	w.approve(w.ask(w.dana, asking+`{"text":"bye"}`, "open"))
	id := w.held(w.send(w.dana))
	w.want("shown", w.shown(id), []string{`message.text="hi"`, `message.data=[]`, `envelope={}`})
	w.want("asking for that message", w.ask(w.dana, asking+`{"text":"hi"}`, "open"), id)
	w.approve(id)
	w.expect(receipt.Allowed, w.send(w.dana))
}

func TestAConstantInShowGrantsAnyArguments(t *testing.T) {
	w := newWorld(t)
	w.review("second-look", `show: ["'any call'"]`)
	w.approve(w.held(w.call(w.dana, `{"id":4711,"amount":900}`)))
	w.expect(receipt.Allowed, w.call(w.dana, `{"id":4711,"amount":90000}`))
}

func TestWithoutShowNoArgumentGoesToTheWebhook(t *testing.T) {
	w := newWorld(t)
	var delivered atomic.Pointer[string]
	receiver := httptest.NewServer(http.HandlerFunc(func(_ http.ResponseWriter, request *http.Request) {
		body, _ := io.ReadAll(request.Body)
		delivered.Store(new(string(body)))
	}))
	t.Cleanup(receiver.Close)
	w.SetSecret("hook", "whsec_"+base64.StdEncoding.EncodeToString(bytes.Repeat([]byte("k"), 32)))
	w.Apply(`{kind: Gateway, name: default, url: %q, requestWebhook: {url: %q, secret: hook}}`, w.URL, receiver.URL)
	w.review("second-look", "")
	id := w.held(w.call(w.dana, `{"id":4711,"password":"hunter2"}`))
	rig.Eventually(t, "a delivery", func() bool { return delivered.Load() != nil })
	if got := *delivered.Load(); !strings.Contains(got, id) || strings.Contains(got, "hunter2") {
		t.Errorf("delivered %s", got)
	}
	w.want("shown to the approver", w.shown(id), []string{`arguments={"id":4711,"password":"hunter2"}`})
}
