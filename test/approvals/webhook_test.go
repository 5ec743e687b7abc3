package approvals

import (
	"bytes"
	"encoding/base64"
	"encoding/pem"
	"io"
	"net/http"
	"net/http/httptest"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	standardwebhooks "github.com/standard-webhooks/standard-webhooks/libraries/go"

	waybillv1 "github.com/waybill-gateway/waybill/gen/waybill/v1"
	"github.com/waybill-gateway/waybill/test/postgres"
	"github.com/waybill-gateway/waybill/test/rig"
)

func TestTheWebhookIsSignedAndRetriedAcrossARestart(t *testing.T) {
	w := newWorld(t)
	secret := "whsec_" + base64.StdEncoding.EncodeToString(bytes.Repeat([]byte("k"), 32))
	verifier, err := standardwebhooks.NewWebhook(secret)
	w.must(err)
	var up atomic.Bool
	var delivered atomic.Pointer[string]
	receiver := httptest.NewTLSServer(http.HandlerFunc(func(reply http.ResponseWriter, request *http.Request) {
		body, _ := io.ReadAll(request.Body)
		if err := verifier.VerifyIgnoringTimestamp(body, request.Header); err != nil || request.URL.Path != "/hook" {
			t.Errorf("%s got a delivery that verifies as %v", request.URL, err)
		}
		if up.Load() {
			delivered.Store(new(request.Header.Get("Webhook-Id") + string(body)))
		} else {
			http.Redirect(reply, request, "/elsewhere", http.StatusTemporaryRedirect)
		}
	}))
	t.Cleanup(receiver.Close)
	w.SetSecret("hook", secret)
	ca := pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE", Bytes: receiver.Certificate().Raw})
	w.Apply(`{kind: Gateway, name: default, url: %q, requestWebhook: {url: "%s/hook", secret: hook, ca: %q}}`, w.URL, receiver.URL, ca)
	w.review("second-look", "show: [id]")

	id := w.held(w.call(w.dana, first))
	rig.Eventually(t, "a failed delivery", func() bool { return strings.Contains(w.Logs(), "it answered 307") })
	w.StopController()
	up.Store(true)
	w.Advance(time.Minute)
	w.StartController()
	rig.Eventually(t, "a delivery", func() bool { return delivered.Load() != nil })
	got := *delivered.Load()
	if !strings.HasPrefix(got, id) || !strings.Contains(got, `"type":"access_request.opened"`) || !strings.Contains(got, `"json":"4711"`) {
		t.Errorf("delivered %s", got)
	}

	w.want("it links to the request's page", strings.Contains(got, `"url":"`+w.ControllerURL+"/console/requests/"+id+`"`), true)

	_, err = w.Secrets.SetSecret(t.Context(), &waybillv1.SetSecretRequest{Name: "hook", Value: "plain"})
	w.want("a secret that cannot sign is refused", err != nil, true)
	_, err = w.Secrets.DeleteSecret(t.Context(), &waybillv1.DeleteSecretRequest{Name: "hook"})
	w.want("deleting it is refused", err != nil, true)
}

func TestOfTwoControllersOneCallsTheWebhook(t *testing.T) {
	w := newWorld(t, rig.Options{Database: postgres.URL(t)})
	var deliveries atomic.Int32
	receiver := httptest.NewServer(http.HandlerFunc(func(http.ResponseWriter, *http.Request) {
		// The other controller looks for work several times meanwhile.
		defer deliveries.Add(1)
		time.Sleep(time.Second)
	}))
	w.SetSecret("hook", "whsec_"+base64.StdEncoding.EncodeToString(bytes.Repeat([]byte("k"), 32)))
	w.Apply(`{kind: Gateway, name: default, url: %q, requestWebhook: {url: %q, secret: hook}}`, w.URL, receiver.URL)
	w.review("second-look", "show: [id]")
	w.held(w.call(w.dana, first))
	rig.Eventually(t, "a delivery", func() bool { return deliveries.Load() > 0 })
	receiver.Close() // It waits for any other.
	w.want("deliveries", deliveries.Load(), int32(1))
}
