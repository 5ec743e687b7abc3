package controlplane_test

import (
	"fmt"
	"net/http"
	"os"
	"path/filepath"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"connectrpc.com/connect/v2"

	"github.com/waybill-gateway/waybill/controlplane"
	waybillv1 "github.com/waybill-gateway/waybill/gen/waybill/v1"
	api "github.com/waybill-gateway/waybill/gen/waybill/v1/waybillv1connect"
	"github.com/waybill-gateway/waybill/internal/apiclient"
	"github.com/waybill-gateway/waybill/internal/revocation"
	"github.com/waybill-gateway/waybill/test/must"
	"github.com/waybill-gateway/waybill/test/rig"
)

const roleBindings = `
{kind: RoleBinding, name: admins, role: admin, subject: {provider: corp, groups: [platform]}}
---
{kind: RoleBinding, name: auditors, role: auditor, subject: {provider: corp, groups: [audit]}}`

// rights says what a client is told when it reads, and when it writes.
func rights(t *testing.T, r *rig.Rig, client *http.Client) string {
	secrets := api.NewSecretServiceClient(apiclient.At(client, r.ControllerURL))
	_, read := secrets.ListSecrets(t.Context(), &waybillv1.ListSecretsRequest{})
	_, write := secrets.SetSecret(t.Context(), &waybillv1.SetSecretRequest{Name: "key", Value: "one"})
	word := func(err error) string {
		if err == nil {
			return "ok"
		}
		return connect.CodeOf(err).String()
	}
	return word(read) + " " + word(write)
}

func TestRolesComeFromBindingsAndOnlyWithTheAdminAudience(t *testing.T) {
	t.Parallel()
	r := rig.New(t)
	r.Apply(roleBindings)
	platform := func(claim string, value any) string {
		return r.Sign(r.People, map[string]any{"sub": "dana", "groups": []string{"platform"}, "aud": "waybill-admin", claim: value})
	}
	const stranger = "unauthenticated unauthenticated"
	for name, c := range map[string]struct{ credential, want string }{
		"an admin":           {r.AdminJWT("dana", "platform"), "ok ok"},
		"an auditor":         {r.AdminJWT("ada", "audit"), "ok permission_denied"},
		"no binding":         {r.AdminJWT("eve"), "permission_denied permission_denied"},
		"another provider":   {r.Sign(r.Agents, map[string]any{"sub": "dana", "groups": []string{"platform"}, "aud": "waybill-admin"}), "permission_denied permission_denied"},
		"a JWT for chains":   {r.PersonJWT("dana", "platform"), stranger},
		"a JWT for both":     {platform("aud", []string{"waybill", "waybill-admin"}), stranger},
		"a JWT for another":  {platform("aud", "payroll"), stranger},
		"an expired JWT":     {platform("exp", r.Now().Add(-time.Hour).Unix()), stranger},
		"a gateway token":    {r.PersonToken("dana", "platform"), stranger},
		"an unrelated extra": {platform("aud", []string{"account", "waybill-admin"}), "ok ok"},
	} {
		if got := rights(t, r, r.SignedIn(c.credential)); got != c.want {
			t.Errorf("%s: got %s, want %s", name, got, c.want)
		}
	}

	logged := map[string]int{}
	for _, entry := range r.Changes() {
		logged[entry.GetChange().GetAuthor()+"|"+entry.GetRefusedCall().GetAuthor()]++
	}
	if got := fmt.Sprint(logged); got != "map[admin.token|:2 corp/dana|:2 first start|:1 |cluster/dana:2 |corp/ada:1 |corp/eve:2]" {
		t.Errorf("changes and refusals by author: %s", got)
	}
}

func TestAnAdminJWTBeginsNoChain(t *testing.T) {
	t.Parallel()
	r := rig.New(t)
	r.Apply(strings.ReplaceAll(r.Providers(), "[waybill]", "[waybill, waybill-admin]"))
	for _, audience := range []any{"waybill-admin", []string{"waybill", "waybill-admin"}} {
		reply := r.Exchange(rig.Form(r.Sign(r.People, map[string]any{"sub": "dana", "aud": audience}), ""))
		if reason := r.Decision(reply.ReceiptID).GetReceipt().GetReason(); reply.Token != "" || reason != "wrong_audience" {
			t.Errorf("%v: %s", audience, reason)
		}
	}
}

func TestProvidersOfOneIssuerSayWhichSignsIn(t *testing.T) {
	t.Parallel()
	r := rig.New(t)
	r.Apply(roleBindings)
	r.Apply(`{kind: IdentityProvider, name: bots, issuer: %q, audiences: [bots], subjects: ["*"], principalKind: agent}`, r.People.URL())
	dana := r.SignedIn(r.AdminJWT("dana", "platform"))
	before := rights(t, r, dana)
	r.Apply(strings.Replace(r.Providers(), "[waybill]", "[waybill, waybill-admin]", 1))
	if after := rights(t, r, dana); before != "unauthenticated unauthenticated" || after != "ok ok" {
		t.Errorf("got %s, and then %s", before, after)
	}
}

func TestAStreamEndsWithItsRoleOrItsJWT(t *testing.T) {
	t.Parallel()
	for want, lose := range map[connect.Code]func(*rig.Rig){
		connect.CodePermissionDenied: func(r *rig.Rig) { r.Delete("RoleBinding", "auditors") },
		connect.CodeUnauthenticated:  func(r *rig.Rig) { r.Advance(2 * time.Hour) },
	} {
		r := rig.New(t)
		r.Apply(roleBindings)
		stream := must.Get(api.NewReceiptServiceClient(apiclient.At(r.SignedIn(r.AdminJWT("ada", "audit")), r.ControllerURL)).FollowReceipts(t.Context(), &waybillv1.FollowReceiptsRequest{}))
		must.Get(stream.Receive())
		lose(r)
		r.PersonToken("dana")
		if page, err := stream.Receive(); connect.CodeOf(err) != want {
			t.Errorf("the stream gave %v and %v, want %v", page, err, want)
		}
		_ = stream.Close()
	}
}

func TestRefusedCallsAreLoggedUpToARateAndThenCounted(t *testing.T) {
	t.Parallel()
	r := rig.New(t)
	eve := r.SignedIn(r.AdminJWT("eve"))
	for range 13 {
		rights(t, r, eve)
	}
	rights(t, r, r.SignedIn(r.AdminJWT("mal")))
	calls := r.RefusedCalls()
	if len(calls) != 22 || calls[1].GetAuthor() != "corp/mal" || calls[1].GetUnlogged() != 6 || calls[0].GetProcedure() != api.SecretServiceSetSecretProcedure {
		t.Fatalf("%d logged, ending with %v", len(calls), calls[:2])
	}
	r.Advance(10 * time.Minute)
	if rights(t, r, eve); len(r.RefusedCalls()) != 24 {
		t.Error("the quota did not come back")
	}
}

func TestRotatingTheAdminToken(t *testing.T) {
	t.Parallel()
	r := rig.New(t)
	file := filepath.Join(r.DataDir, controlplane.AdminTokenFile)
	old := must.Get(os.ReadFile(file))
	stolen := r.SignedIn(string(old))
	must.Get(api.NewAccessServiceClient(apiclient.At(stolen, r.ControllerURL)).RotateAdminToken(t.Context(), &waybillv1.RotateAdminTokenRequest{}))
	if change := r.Changes()[0].GetChange(); change.GetAuthor() != "admin.token" || change.GetResources()[0].GetRef().GetKind() != "Token" {
		t.Errorf("logged %v", change)
	}
	if got := rights(t, r, stolen); got != "unauthenticated unauthenticated" {
		t.Errorf("the old token: %s", got)
	}
	stolen.CloseIdleConnections()

	fresh := must.Get(os.ReadFile(file))
	for crash, files := range map[string][2][]byte{"after the commit": {old, fresh}, "before it": {fresh, []byte("waybill_UNUSED")}} {
		r.StopController()
		must.Do(os.WriteFile(file, files[0], 0o600))
		must.Do(os.WriteFile(file+".next", files[1], 0o600))
		r.StartController()
		if _, err := os.Stat(file + ".next"); err == nil || rights(t, r, r.Admin) != "ok ok" {
			t.Errorf("a crash %s was not mended", crash)
		}
	}
}

func TestAnAdminCannotOutrunItsOwnRevocation(t *testing.T) {
	t.Parallel()
	r := rig.New(t)
	r.Apply(roleBindings)
	for i := range 5 {
		subject := fmt.Sprint("thief", i)
		name := revocation.Name(&waybillv1.Revocation{Revoked: &waybillv1.Revocation_Principal{Principal: &waybillv1.Principal{Issuer: r.People.URL(), Subject: subject}}})
		client := api.NewRevocationServiceClient(apiclient.At(r.SignedIn(r.AdminJWT(subject, "platform")), r.ControllerURL))
		var started, lifting sync.WaitGroup
		var lifted atomic.Bool
		for range 8 {
			started.Add(1)
			lifting.Go(func() {
				for start := sync.OnceFunc(started.Done); ; {
					_, err := client.LiftRevocations(t.Context(), &waybillv1.LiftRevocationsRequest{Names: []string{name}})
					if start(); err == nil {
						lifted.Store(true)
					}
					if connect.CodeOf(err) != connect.CodeNotFound {
						return
					}
				}
			})
		}
		started.Wait()
		r.Revoke(&waybillv1.RevokeRequest{Provider: "corp", Subjects: []string{subject}})
		if lifting.Wait(); lifted.Load() {
			t.Fatalf("%s lifted its own revocation", subject)
		}
	}
}
