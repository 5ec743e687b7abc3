package formats

import (
	"bytes"
	"context"
	"encoding/json"
	"fmt"
	"log/slog"
	"net/http"
	"net/url"
	"path/filepath"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/waybill-gateway/waybill/controlplane"
	"github.com/waybill-gateway/waybill/dataplane"
	waybillv1 "github.com/waybill-gateway/waybill/gen/waybill/v1"
	"github.com/waybill-gateway/waybill/gen/waybill/v1/waybillv1connect"
	"github.com/waybill-gateway/waybill/internal/apiclient"
	"github.com/waybill-gateway/waybill/internal/evidence"
	"github.com/waybill-gateway/waybill/internal/listener"
	"github.com/waybill-gateway/waybill/internal/localidp"
	"github.com/waybill-gateway/waybill/internal/manifest"
	"github.com/waybill-gateway/waybill/internal/receipt"
	"github.com/waybill-gateway/waybill/internal/trust"
	"github.com/waybill-gateway/waybill/test/rig"
)

// A deployment is this version at work on a copy of a sample. Its clock stands still,
// so nothing depends on the day of the test. The sample's upstreams and providers are
// long gone, and none is called until it has been given a new URL.
type deployment struct {
	sample
	t                         *testing.T
	config                    controlplane.Config
	admin                     *http.Client
	controllerURL, gatewayURL string
}

func start(t *testing.T, s sample, config controlplane.Config, now time.Time) *deployment {
	config.Now, config.Logger = func() time.Time { return now }, slog.New(slog.NewTextHandler(t.Output(), nil))
	d := &deployment{sample: s, t: t, config: config}
	controller, err := controlplane.Open(context.Background(), config)
	check(t, err)
	t.Cleanup(func() { check(t, controller.Close()) })
	d.controllerURL = d.serve(controller)
	d.admin = must(apiclient.New(filepath.Join(config.DataDir, controlplane.AdminTokenFile), ""))
	t.Cleanup(d.admin.CloseIdleConnections)

	replica := must(dataplane.Start(dataplane.Config{
		ControllerURL: d.controllerURL, TokenFile: filepath.Join(config.DataDir, controlplane.ReplicaTokenFile), Logger: config.Logger, Now: config.Now,
	}))
	t.Cleanup(func() { replica.Close() })
	ctx, cancel := context.WithTimeout(t.Context(), rig.Patience)
	defer cancel()
	check(t, replica.Ready(ctx))
	d.gatewayURL = d.serve(replica)
	return d
}

func (d *deployment) serve(handler http.Handler) string {
	port := must(listener.Listen(listener.Config{Address: "127.0.0.1:0"}))
	ctx, cancel := context.WithCancel(context.Background())
	var serving sync.WaitGroup
	serving.Go(func() { _ = port.Serve(ctx, handler, d.config.Logger) })
	d.t.Cleanup(func() { cancel(); serving.Wait() })
	return port.URL()
}

// carryOn checks that an upgrade ends nothing: every answer, token, grant and revocation stands.
func (d *deployment) carryOn() {
	for _, old := range d.Answers {
		if err := includes(ask(d.t, d.controllerURL, old.Token, old.Method, old.Request), old.Response); err != nil {
			d.t.Errorf("%s %v: %v", old.Method, old.Request, err)
		}
	}
	d.apply(targets, startUpstream(d.t).url)
	dana := d.as(d.DelegatedToken)
	d.expect(receipt.Allowed, "done", dana.tool("tickets", "close", 4711))
	d.expect(receipt.ReviewRequired, "error", dana.tool("tickets", "close", 4711))
	d.expect(receipt.Allowed, "done", dana.message("again"))
	d.expect(receipt.NoMatchingPolicy, "error", d.as(d.StrangerToken).tool("tickets", "read", 4711))
	d.expect(receipt.Revoked, "error", d.as(d.RevokedToken).tool("tickets", "read", 4711))

	d.expect(receipt.Allowed, "access_token", d.postToken(url.Values{
		"grant_type": {"authorization_code"}, "client_id": {"desktop"}, "code": {d.Code}, "code_verifier": {d.CodeVerifier}, "redirect_uri": {redirectURI},
	}))
	link := send(d.t, &http.Client{CheckRedirect: trust.NoRedirects}, http.MethodGet, d.controllerURL+d.ConsoleLink, "", "Sec-Fetch-Site: none")
	if link.status != http.StatusSeeOther {
		d.t.Errorf("the console's link got %d", link.status)
	}
	d.audit()
}

// beginAfresh checks that once the old tokens have ended, new ones work under the old policies and secrets.
func (d *deployment) beginAfresh() {
	people := must(localidp.Start())
	defer people.Close()
	d.apply(targets, startUpstream(d.t).url)
	d.apply(`{kind: IdentityProvider, name: corp, issuer: %q, audiences: [waybill], subjects: ["*"], principalKind: person, groupsClaim: groups,
  login: {clientId: waybill, clientSecret: login}}`, people.URL())
	if old := d.as(d.DelegatedToken).tool("tickets", "read", 4711); old.status != http.StatusUnauthorized {
		d.t.Errorf("an old token got %d %s", old.status, old.body)
	}
	now := d.config.Now()
	jwt := must(people.Sign(map[string]any{"sub": "dana", "groups": []string{"platform"}, "iat": now.Unix(), "exp": now.Add(time.Hour).Unix()}))
	var issued rig.TokenReply
	check(d.t, json.Unmarshal([]byte(d.postToken(rig.Form(jwt, "")).body), &issued))
	d.expect(receipt.Allowed, "done", d.as(issued.Token).tool("tickets", "read", 4711))
	d.expect(receipt.NoMatchingPolicy, "error", d.as(issued.Token).tool("tickets", "delete", 4711))
	d.audit()
}

// audit verifies the log and a bundle of it, and then the log once more with its old entries pruned.
func (d *deployment) audit() {
	ctx, log := d.t.Context(), waybillv1connect.NewLogServiceClient(apiclient.At(d.admin, d.controllerURL))
	var bundle bytes.Buffer
	_, err := evidence.Export(ctx, log, new(waybillv1.ReadLogRequest), &bundle, d.trust())
	check(d.t, err)
	whole, err := evidence.VerifyBundle(ctx, &bundle, d.trust())
	check(d.t, err)
	check(d.t, whole.Decisions.FirstContradiction)
	if whole.Receipts <= d.Receipts {
		d.t.Errorf("the log had %d receipts, and has %d", d.Receipts, whole.Receipts)
	}
	ask(d.t, d.controllerURL, readToken(d.config.DataDir, controlplane.AdminTokenFile), "LogService/PruneLog", map[string]any{"before": d.Written, "confirm": true})
	pruned, err := evidence.VerifyLog(ctx, log, d.trust())
	check(d.t, err)
	if pruned.Receipts != whole.Receipts-d.Receipts {
		d.t.Errorf("pruning %d of %d receipts left %d", d.Receipts, whole.Receipts, pruned.Receipts)
	}
}

func (d *deployment) as(token string) caller { return caller{d.t, d.gatewayURL, token} }

func (d *deployment) postToken(form url.Values) reply {
	return send(d.t, http.DefaultClient, http.MethodPost, d.gatewayURL+"/token", form.Encode(), asForm)
}

func (d *deployment) apply(yaml string, args ...any) {
	request := new(waybillv1.ApplyResourcesRequest)
	for _, document := range must(manifest.Parse("test.yaml", fmt.Appendf(nil, yaml, args...))) {
		request.Resources = append(request.Resources, document.Resource)
	}
	_, err := waybillv1connect.NewResourceServiceClient(apiclient.At(d.admin, d.controllerURL)).ApplyResources(d.t.Context(), request)
	check(d.t, err)
}

func (d *deployment) expect(reason receipt.Reason, text string, got reply) {
	d.t.Helper()
	found, err := waybillv1connect.NewReceiptServiceClient(apiclient.At(d.admin, d.controllerURL)).GetReceipt(d.t.Context(), &waybillv1.GetReceiptRequest{Id: got.receiptID})
	if recorded := found.GetDecision().GetReceipt(); recorded.GetReason() != string(reason) || !strings.Contains(got.body, text) {
		d.t.Errorf("want %s and %q, got %s with the receipt %v (%v)", reason, text, got.body, recorded, err)
	}
}

// includes reports where decoded JSON departs from an older answer. Objects may gain members.
func includes(got, old any) error {
	switch old := old.(type) {
	case map[string]any:
		members, _ := got.(map[string]any)
		for name, value := range old {
			if err := includes(members[name], value); err != nil {
				return fmt.Errorf("%s: %w", name, err)
			}
		}
	case []any:
		items, _ := got.([]any)
		if len(items) != len(old) {
			return fmt.Errorf("has %d items, and had %d", len(items), len(old))
		}
		for i := range old {
			if err := includes(items[i], old[i]); err != nil {
				return fmt.Errorf("%d: %w", i, err)
			}
		}
	default:
		if got != old {
			return fmt.Errorf("is %v, and was %v", got, old)
		}
	}
	return nil
}
