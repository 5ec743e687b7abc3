// Package signin_test has a person sign in from the TypeScript MCP client, in
// Chromium, at a real OpenID provider.
package signin_test

import (
	"encoding/json"
	"fmt"
	"net/http"
	"net/http/httptest"
	"os"
	"os/exec"
	"slices"
	"strings"
	"testing"
	"time"

	waybillv1 "github.com/waybill-gateway/waybill/gen/waybill/v1"
	"github.com/waybill-gateway/waybill/internal/receipt"
	"github.com/waybill-gateway/waybill/test/interop/peer"
	"github.com/waybill-gateway/waybill/test/rig"
)

const resources = `
{kind: IdentityProvider, name: corp, issuer: %q, audiences: [waybill], subjects: ["*"], principalKind: person,
  groupsClaim: groups, displayClaim: email, login: {clientId: gateway, clientSecret: corp}}
---
{kind: Client, name: desktop, gateway: default, redirectUris: ["http://127.0.0.1/callback"]}
---
{kind: McpServer, name: calendar, gateway: default, url: "%s/mcp"}
---
{kind: Policy, name: whoami, subject: {provider: corp, groups: [responders]}, actor: {clients: [desktop]},
  target: {accessType: tool, server: calendar, names: [whoami]}, effect: allow}`

const personal = `{kind: McpServer, name: calendar, gateway: default, url: "%[1]s/mcp", credential: {personal: {
  authorizationUrl: "%[1]s/auth", tokenUrl: "%[1]s/token", clientId: gateway, clientSecret: calendar, scopes: [tools]}}}`

// Each step has a replica to itself, which has served nothing before.
var steps = []string{"discover", "register", "authorize", "callback", "consent", "redeem", "call", "refresh", "refusal", "link", "connect", "use"}

func TestADesktopClientInABrowser(t *testing.T) {
	chromium, err := exec.LookPath("chromium")
	if err != nil && os.Getenv("CI") == "true" {
		t.Fatal(err)
	} else if err != nil {
		t.Skip("needs chromium")
	}
	for _, major := range []string{"v1", "v2"} {
		t.Run(major, func(t *testing.T) {
			t.Parallel()
			gateway := rig.New(t, rig.Options{Replicas: len(steps)})
			corp := peer.Serve(t, "peers/provider.js", "corp", gateway.URL+"/callback")
			calendar := peer.Serve(t, "peers/provider.js", "calendar", gateway.URL+"/connections/calendar/callback")
			gateway.SetSecret("corp", "corp secret")
			gateway.SetSecret("calendar", "calendar secret")
			gateway.Apply(resources, corp, calendar)
			stage := httptest.NewServer(http.HandlerFunc(func(_ http.ResponseWriter, r *http.Request) {
				step := r.URL.Path[1:]
				switch gateway.Pin(slices.Index(steps, step)); step {
				case "refresh":
					gateway.Advance(16 * time.Minute)
				case "refusal":
					gateway.Apply(personal, calendar)
				}
			}))
			defer stage.Close()

			var seen struct {
				Consent, State, Refusal                          string
				Backgrounds, Violations, RefreshTokens, Accounts []string
			}
			output := peer.Run(t, "peers/desktop.js", gateway.URL+"/mcp/calendar", major, chromium, stage.URL)
			if err := json.Unmarshal(output, &seen); err != nil {
				t.Fatalf("%v in %s", err, output)
			}
			for _, want := range []string{"Allow desktop to act for you?", "dana@example.com", "<i>Assistant</i>", gateway.URL + "/mcp/calendar"} {
				if !strings.Contains(seen.Consent, want) {
					t.Errorf("the consent page lacks %q:\n%s", want, seen.Consent)
				}
			}
			if len(seen.Violations) > 0 || seen.Backgrounds[0] == seen.Backgrounds[1] {
				t.Errorf("the page's style gave %q, with the violations %q", seen.Backgrounds, seen.Violations)
			}
			if seen.State != "the client's state" || len(slices.Compact(seen.RefreshTokens)) != 2 || !slices.Equal(seen.Accounts, []string{"nobody", "nobody", "dana-at-calendar"}) {
				t.Errorf("the client saw %s", output)
			}
			if !strings.Contains(seen.Refusal, string(receipt.ConnectionRequired)) {
				t.Errorf("with no account connected, the client was told %q", seen.Refusal)
			}
			checkReceipts(t, gateway, corp)
		})
	}
}

func checkReceipts(t *testing.T, gateway *rig.Rig, issuer string) {
	for _, want := range []struct {
		step, operation string
		reason          receipt.Reason
	}{
		{"consent", receipt.SignIn, receipt.Allowed},
		{"redeem", receipt.BeginChain, receipt.Allowed},
		{"call", "tools/call", receipt.Allowed},
		{"refresh", receipt.RefreshToken, receipt.Allowed},
		{"refresh", "tools/call", receipt.Allowed},
		{"refusal", "", receipt.ConnectionRequired}, // the two versions open differently
		{"use", "tools/call", receipt.Allowed},
	} {
		if !slices.ContainsFunc(gateway.Decisions(), func(d *waybillv1.Decision) bool {
			r := d.GetReceipt()
			return r.GetReplica() == fmt.Sprint("replica-", slices.Index(steps, want.step)) &&
				(want.operation == "" || r.GetOperation() == want.operation) && r.GetReason() == string(want.reason) &&
				r.GetSubject().GetIssuer() == issuer && receipt.ChainText(r.GetChain()) == "dana (dana@example.com) > desktop"
		}) {
			t.Errorf("no receipt names Dana and her client for %v", want)
		}
	}
}
