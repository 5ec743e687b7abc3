package codeflow_test

import (
	"io"
	"net/http"
	"net/http/httptest"
	"strings"
	"testing"

	"github.com/waybill-gateway/waybill/internal/codeflow"
	"github.com/waybill-gateway/waybill/internal/receipt"
)

// GitHub and Slack answer 200 to a grant that they refuse, and GitHub answers with a form.
func TestARefreshTellsADeadGrantFromAPassingFault(t *testing.T) {
	const form, json = "application/x-www-form-urlencoded", "application/json"
	for name, c := range map[string]struct {
		status            int
		contentType, body string
		reason            receipt.Reason
		// want is the next refresh token, or a part of the error.
		want string
	}{
		"no rotation":           {200, json, `{"access_token":"a","token_type":"Bearer"}`, "", "old"},
		"GitHub's token":        {200, form, `access_token=a&token_type=bearer&refresh_token=new`, "", "new"},
		"Slack's token":         {200, json, `{"ok":true,"access_token":"a","token_type":"user","refresh_token":"new"}`, "", "new"},
		"a dead grant":          {400, json, `{"error":"invalid_grant"}`, receipt.InvalidToken, "invalid_grant"},
		"GitHub's dead grant":   {200, form, `error=bad_refresh_token`, receipt.InvalidToken, "bad_refresh_token"},
		"Slack's dead grant":    {200, json, `{"ok":false,"error":"invalid_refresh_token"}`, receipt.InvalidToken, "invalid_refresh_token"},
		"GitHub's wrong secret": {200, form, `error=incorrect_client_credentials`, receipt.ProviderUnavailable, "incorrect_client_credentials"},
		"Slack's wrong secret":  {200, json, `{"ok":false,"error":"bad_client_secret"}`, receipt.ProviderUnavailable, "bad_client_secret"},
		"a wrong resource":      {400, json, `{"error":"invalid_target"}`, receipt.ProviderUnavailable, "invalid_target"},
		"an unknown error":      {500, json, `{"error":"hunter2"}`, receipt.ProviderUnavailable, "HTTP 500"},
		"a bound token":         {200, json, `{"access_token":"a","token_type":"DPoP"}`, receipt.ProviderUnavailable, "no usable bearer token"},
	} {
		t.Run(name, func(t *testing.T) {
			asked := 0
			server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) {
				asked++
				w.Header().Set("Content-Type", c.contentType)
				w.WriteHeader(c.status)
				_, _ = io.WriteString(w, c.body)
			}))
			client := codeflow.Client{TokenURL: server.URL, ID: "id", Secret: "hunter2", HTTP: server.Client()}
			token, err := client.Refresh(t.Context(), "old")
			server.Close()
			switch {
			case asked != 1:
				t.Errorf("the grant was sent %d times", asked)
			case err == nil && (c.reason != "" || token.RefreshToken != c.want):
				t.Errorf("got %+v", token)
			case err != nil && (receipt.AsRefusal(err, "").Reason != c.reason || !strings.Contains(err.Error(), c.want) || strings.Contains(err.Error(), "hunter2")):
				t.Errorf("got %v", err)
			}
		})
	}
}
