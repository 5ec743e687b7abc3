package accounts_test

import (
	"fmt"
	"maps"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/waybill-gateway/waybill/controlplane"
	waybillv1 "github.com/waybill-gateway/waybill/gen/waybill/v1"
	"github.com/waybill-gateway/waybill/gen/waybill/v1/waybillv1connect"
	"github.com/waybill-gateway/waybill/internal/apiclient"
	"github.com/waybill-gateway/waybill/internal/manifest"
	"github.com/waybill-gateway/waybill/test/must"
	"github.com/waybill-gateway/waybill/test/rig"
)

func (w *world) asReplica(controllerURL string) waybillv1connect.ReplicaServiceClient {
	token := must.Get(os.ReadFile(filepath.Join(w.DataDir, controlplane.ReplicaTokenFile)))
	return waybillv1connect.NewReplicaServiceClient(apiclient.At(w.SignedIn(string(token)), controllerURL))
}

func TestUnsafeSettingsAreRefused(t *testing.T) {
	w := newWorld(t, rig.Options{})
	const provider = `{kind: IdentityProvider, name: p, issuer: "https://login.invalid", audiences: [a], subjects: ["*"], principalKind: `
	const server = `{kind: McpServer, name: s, gateway: default, url: "https://s.invalid", credential: {personal: {clientId: c, `
	const shared = `{kind: McpServer, name: s, gateway: default, url: "https://s.invalid", credential: `
	const pool = `audience: "//iam.googleapis.com/projects/1/locations/global/workloadIdentityPools/p/providers/w"`
	for text, want := range map[string]string{
		shared + `{oauth: {clientId: c, clientSecret: x, tokenUrl: "http://a.invalid"}}}`:                                                "oauth.tokenUrl: must be https",
		shared + `{aws: {roleArn: "arn:aws:iam::123456789012:role/r", region: eu-west-1, service: lambda, stsUrl: "http://a.invalid"}}}`: "aws.stsUrl: must be https",
		shared + `{gcp: {` + pool + `, stsUrl: "http://a.invalid"}}}`:                                                                    "gcp.stsUrl: must be https",

		provider + `agent, login: {clientId: c}}`:                                                           "only to a provider of people",
		provider + `person, login: {clientId: waybill-admin}}`:                                              "login.clientId",
		provider + `person, login: {clientId: c, clientSecret: missing}}`:                                   "login.clientSecret",
		provider + `person, login: {clientId: c, scopes: ["two words"]}}`:                                   "login.scopes[0]",
		provider + `person, login: {clientId: c}, tokenFile: token}`:                                        "with a tokenFile",
		server + `authorizationUrl: "http://a.invalid", tokenUrl: "https://a.invalid"}}}`:                   "authorizationUrl: must be https",
		server + `authorizationUrl: "https://a.invalid", tokenUrl: "http://a.invalid"}}}`:                   "tokenUrl: must be https",
		server + `authorizationUrl: "https://a.invalid", tokenUrl: "https://a.invalid", clientSecret: x}}}`: "personal.clientSecret",

		`{kind: McpServer, name: s, gateway: default, url: "http://s.invalid", credential: {header: {secret: x}}}`: "url: must be https or a loopback address; or set credential.behindTls",
		`{kind: Gateway, name: g, url: "https://g.invalid", requestWebhook: {url: "http://h.invalid", secret: x}}`: "requestWebhook.url: must be https",
	} {
		resource := must.Get(manifest.Parse("test.yaml", []byte(text)))[0].Resource
		_, err := w.Resources.ApplyResources(t.Context(), &waybillv1.ApplyResourcesRequest{Resources: []*waybillv1.Resource{resource}, DryRun: true})
		w.contains(fmt.Sprint(err), want)
	}
}

func TestPlainHTTPIsAcceptedBehindTLS(t *testing.T) {
	w := newWorld(t, rig.Options{})
	w.SetSecret("x", "whsec_"+strings.Repeat("a", 32))
	for _, text := range []string{
		`{kind: McpServer, name: s, gateway: default, url: "http://s.invalid", credential: {header: {secret: x}, behindTls: true}}`,
		`{kind: Gateway, name: g, url: "https://g.invalid", requestWebhook: {url: "http://h.invalid", secret: x, behindTls: true}}`,
	} {
		resource := must.Get(manifest.Parse("test.yaml", []byte(text)))[0].Resource
		_, err := w.Resources.ApplyResources(t.Context(), &waybillv1.ApplyResourcesRequest{Resources: []*waybillv1.Resource{resource}, DryRun: true})
		must.Succeed(t, err)
	}
}

func TestAReplicaGetsOnlyWhatItsGatewayNeeds(t *testing.T) {
	v := newVendor(t, rig.Options{})
	secrets := func(replica waybillv1connect.ReplicaServiceClient) string {
		stream := must.Get(replica.WatchSnapshots(t.Context(), &waybillv1.WatchSnapshotsRequest{Replica: "r", Instance: "r"}))
		defer stream.Close()
		return fmt.Sprint(slices.Collect(maps.Keys(must.Get(stream.Receive()).GetKeyring().GetSecrets())))
	}
	v.equal("its secrets", secrets(v.asReplica(v.ControllerURL)), "[login]")

	v.connect("dana")
	v.Apply(`{kind: Gateway, name: other, url: "https://other.invalid"}`)
	created := must.Get(waybillv1connect.NewReplicaTokenServiceClient(apiclient.At(v.Admin, v.ControllerURL)).CreateReplicaToken(t.Context(),
		&waybillv1.CreateReplicaTokenRequest{Name: "other", Gateway: "other"}))
	other := waybillv1connect.NewReplicaServiceClient(apiclient.At(v.SignedIn(created.GetToken()), v.ControllerURL))
	v.equal("the secrets of a gateway at which nobody signs in", secrets(other), "[]")
	v.Apply(`{kind: Client, name: desktop, gateway: other, redirectUris: ["app://callback"]}`)
	v.equal("its secrets once it has a Client", secrets(other), "[login]")
	lent := must.Get(other.BorrowToken(t.Context(), &waybillv1.BorrowTokenRequest{Server: "notes", Issuer: v.People.URL(), Subject: "dana"}))
	v.equal("what another gateway is lent", lent.GetAccessToken(), "")
}
