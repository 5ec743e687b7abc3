package waybill_test

import (
	"errors"
	"net/http"
	"net/http/httptest"
	"strings"
	"testing"
	"time"

	waybill "github.com/waybill-gateway/waybill/sdk/go"
	"github.com/waybill-gateway/waybill/test/rig"
)

func TestExchange(t *testing.T) {
	r := rig.New(t)
	client := waybill.TokenClient{GatewayURL: r.URL + "/"}
	for _, grant := range []waybill.Grant{
		{Assertion: r.AgentJWT("triage")},
		{SubjectToken: r.PersonJWT("dana")},
		{SubjectToken: r.PersonJWT("dana"), Assertion: r.AgentJWT("triage")},
	} {
		token, err := client.Exchange(t.Context(), grant)
		if err != nil || token.AccessToken == "" || token.ReceiptID == "" || !token.Expiry.After(time.Now()) {
			t.Errorf("receipt %q, expiry %v, %v", token.ReceiptID, token.Expiry, err)
		}
	}

	_, err := client.Exchange(t.Context(), waybill.Grant{Assertion: r.Sign(r.Agents, map[string]any{"sub": "triage", "aud": "other"})})
	if refusal, ok := errors.AsType[*waybill.TokenError](err); !ok || refusal.Code != "invalid_client" || !strings.Contains(refusal.Description, "wrong_audience") {
		t.Error(err)
	}
}

func TestExchangeFollowsNoRedirect(t *testing.T) {
	server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		if r.URL.Path != "/token" {
			t.Error("the grant was sent on")
		}
		http.Redirect(w, r, "/elsewhere", http.StatusTemporaryRedirect)
	}))
	defer server.Close()
	_, err := waybill.TokenClient{GatewayURL: server.URL}.Exchange(t.Context(), waybill.Grant{Assertion: "jwt"})
	if refusal, ok := errors.AsType[*waybill.TokenError](err); !ok || refusal.StatusCode != http.StatusTemporaryRedirect {
		t.Error(err)
	}
}
