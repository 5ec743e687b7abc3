package controlplane_test

import (
	"bytes"
	"io"
	"log/slog"
	"net/http"
	"os"
	"path/filepath"
	"runtime"
	"strings"
	"testing"

	"connectrpc.com/connect/v2"
	"connectrpc.com/grpcreflect/v2"
	"google.golang.org/grpc"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/credentials/insecure"
	healthv1 "google.golang.org/grpc/health/grpc_health_v1"
	"google.golang.org/grpc/metadata"
	"google.golang.org/grpc/status"
	"google.golang.org/protobuf/encoding/protowire"
	"google.golang.org/protobuf/proto"

	"github.com/waybill-gateway/waybill/controlplane"
	waybillv1 "github.com/waybill-gateway/waybill/gen/waybill/v1"
	api "github.com/waybill-gateway/waybill/gen/waybill/v1/waybillv1connect"
	"github.com/waybill-gateway/waybill/internal/apiclient"
	"github.com/waybill-gateway/waybill/test/must"
)

func (h *harness) wantOpenToFail(text string) {
	h.Helper()
	c, err := controlplane.Open(h.Context(), controlplane.Config{DataDir: h.dir, Database: h.database, Logger: slog.New(slog.DiscardHandler)})
	if err == nil {
		c.Close()
	}
	if err == nil || !strings.Contains(err.Error(), text) {
		h.Errorf("Open gave %v, want %q", err, text)
	}
}

func TestOpenRefusesWhatItWouldHarm(t *testing.T) {
	t.Parallel()
	h := start(t)
	h.wantOpenToFail("another controller")
	h.stop()

	keyFile := filepath.Join(h.dir, controlplane.KeyFile)
	must.Do(os.Rename(keyFile, keyFile+".saved"))
	h.wantOpenToFail(controlplane.KeyFile)
	must.Do(os.WriteFile(keyFile, bytes.Repeat([]byte("ab"), 32), 0o600))
	h.wantOpenToFail("does not decrypt")
	must.Do(os.Rename(keyFile+".saved", keyFile))
	h.open()
	h.stop()

	must.Do(h.sql(`INSERT INTO schema_version (version) VALUES (999)`))
	h.wantOpenToFail("a newer Waybill")
}

func TestAGatewayURLIsNeverQuietlyIgnored(t *testing.T) {
	t.Parallel()
	h := start(t)
	h.apply(`{'gateway': {'name': 'default', 'url': 'https://moved.example.com'}}`)
	h.apply(corp)
	h.stop()
	for given, want := range map[[2]string]string{
		{"", ""}:                            "",
		{"https://moved.example.com/", ""}:  "",
		{"", "https://moved.example.com"}:   "",
		{"", "http://127.0.0.1:9"}:          "not where it listens",
		{"https://gateway.example.com", ""}: "out of date",
		{"https://new.example.com", ""}:     "start without the flag",
	} {
		var output strings.Builder
		c, err := controlplane.Open(h.Context(), controlplane.Config{DataDir: h.dir, Database: h.database, GatewayURL: given[0], ReplicaURL: given[1], Logger: slog.New(slog.NewTextHandler(&output, nil))})
		if err == nil {
			c.Close()
		} else {
			output.WriteString(err.Error())
		}
		if said := output.String(); !strings.Contains(said, want) || (said == "") != (want == "") || (err != nil) != strings.Contains(given[0], "new") {
			t.Errorf("%q: got %q", given, said)
		}
	}
}

func (h *harness) files() map[string][]byte {
	files := map[string][]byte{}
	for _, file := range must.Get(os.ReadDir(h.dir)) {
		if mode := must.Get(file.Info()).Mode(); mode != 0o600 && runtime.GOOS != "windows" {
			h.Errorf("%s has mode %v", file.Name(), mode)
		}
		files[file.Name()] = must.Get(os.ReadFile(filepath.Join(h.dir, file.Name())))
	}
	return files
}

func TestNoKeyOrSecretIsStoredInTheClear(t *testing.T) {
	t.Parallel()
	h := start(t)
	must.Get(h.secrets.SetSecret(t.Context(), &waybillv1.SetSecretRequest{Name: "key", Value: "marker-4711"}))
	version := h.apply(withSecret)
	keyring := func() *waybillv1.Keyring {
		stream := must.Get(h.replica.WatchSnapshots(t.Context(), &waybillv1.WatchSnapshotsRequest{}))
		defer stream.Close()
		update, _ := next(stream, version)
		return update.GetKeyring()
	}
	before, running := keyring(), h.files()
	h.restart()
	if !proto.Equal(keyring(), before) {
		t.Error("the keys changed over a restart")
	}
	h.stop()

	hidden := map[string][]byte{
		"the secret": []byte("marker-4711"), "the log's key": []byte("PRIVATE+KEY"), "the MAC key": before.GetMacKey(),
		"the token key": before.GetTokenKeys()[0].GetPrivateKey()[36:68], "the secret key": before.GetSecretKey(),
	}
	for _, name := range []string{controlplane.AdminTokenFile, controlplane.ReplicaTokenFile, controlplane.KeyFile} {
		hidden[name] = bytes.TrimSpace(running[name])
	}
	for _, files := range []map[string][]byte{running, h.files()} {
		for name, content := range files {
			for what, value := range hidden {
				if what != name && bytes.Contains(content, value) {
					t.Errorf("%s holds %s", name, what)
				}
			}
		}
	}
}

func TestTheDatabaseRefusesToRewriteHistory(t *testing.T) {
	t.Parallel()
	h := startOn(t, "") // Package store has the like for both stores.
	h.commit(submission(h.allow(1)))
	for _, statement := range []string{
		`UPDATE entries SET entry = x'00' WHERE position = 1`, `DELETE FROM entries WHERE position = 1`, `DELETE FROM entries`,
		`UPDATE commits SET time = 0`, `DELETE FROM commits`, `UPDATE changes SET version = 9`, `DELETE FROM changes`,
		`REPLACE INTO entries SELECT * FROM entries LIMIT 1`, `REPLACE INTO commits SELECT * FROM commits LIMIT 1`,
		`UPDATE resources SET body = NULL`, `DELETE FROM resources`,
	} {
		if err := h.sql(statement); err == nil || !strings.Contains(err.Error(), "append-only") && !strings.Contains(err.Error(), "is kept") {
			t.Errorf("%s: %v", statement, err)
		}
	}
}

func (h *harness) post(procedure, contentType, body string) (int, string) {
	response := must.Get(h.admin.Post(h.url+procedure, contentType, strings.NewReader(body)))
	defer response.Body.Close()
	return response.StatusCode, string(must.Get(io.ReadAll(response.Body)))
}

func TestNothingInARequestIsDroppedSilently(t *testing.T) {
	t.Parallel()
	h := start(t)
	version := h.apply(corp, tickets)
	request := func(oldNew ...string) string { return with(`{"resources": [`+with(reading, oldNew...)+`]}`, "'", `"`) }
	for _, contentType := range []string{"application/json", "application/json; charset=utf-8"} {
		for body, want := range map[string]string{
			request("'effect'", "'resource': ['a'], 'effect'"): `unknown field \"resource\"`,
			request("'effect'", "'resources': [], 'effect'"):   "resources[0].policy.resources is empty",
			request("'effect'", "'skills': null, 'effect'"):    "resources[0].policy.skills is empty",
			request("['responders']", "[], 'subjects': ['*']"): "resources[0].policy.subject.groups is empty",
			request("'groups'", "'claims': {}, 'groups'"):      "resources[0].policy.subject.claims is empty",
			request("'groups'", "'claims': null, 'groups'"):    "resources[0].policy.subject.claims is empty",
		} {
			if status, got := h.post(api.ResourceServiceApplyResourcesProcedure, contentType, body); status != http.StatusBadRequest || !strings.Contains(got, want) {
				t.Errorf("got %d %s, want %q", status, got, want)
			}
		}
	}
	newer := parse(reading)
	newer[0].GetPolicy().GetTarget().ProtoReflect().SetUnknown(protowire.AppendVarint(protowire.AppendTag(nil, 99, protowire.VarintType), 1))
	_, err := h.resources.ApplyResources(t.Context(), &waybillv1.ApplyResourcesRequest{Resources: newer})
	h.wantCode(err, connect.CodeInvalidArgument, "TargetMatcher has a field")

	if status, got := h.post(api.ResourceServiceApplyResourcesProcedure, "application/json", request()); status != http.StatusOK || h.version() != version+1 {
		t.Errorf("a good request after the bad ones: %d %s", status, got)
	}
	_, err = h.secrets.SetSecret(t.Context(), &waybillv1.SetSecretRequest{Name: "big", Value: strings.Repeat("x", 33<<20)})
	h.wantCode(err, connect.CodeResourceExhausted, "")
}

func TestInternalErrorsKeepTheirText(t *testing.T) {
	t.Parallel()
	h := start(t)
	must.Do(h.sql(`ALTER TABLE resources RENAME TO elsewhere`))
	_, err := h.resources.ListResources(t.Context(), &waybillv1.ListResourcesRequest{})
	if h.wantCode(err, connect.CodeInternal, "internal error"); strings.Contains(err.Error(), "table") {
		t.Error(err)
	}
}

func TestReflectionAndHealth(t *testing.T) {
	t.Parallel()
	h := start(t)
	stream := grpcreflect.NewClient(apiclient.At(h.admin, h.url)).NewStream(t.Context())
	defer stream.Close()
	services := must.Get(stream.ListServices())
	for _, service := range services {
		must.Get(stream.FileContainingSymbol(service))
	}
	if status, got := h.post("/grpc.health.v1.Health/Check", "application/json", "{}"); status != http.StatusOK || !strings.Contains(got, "SERVING") || len(services) < 6 {
		t.Errorf("health: %d %s; services: %v", status, got, services)
	}
}

func TestAGRPCClientWatchesHealth(t *testing.T) {
	t.Parallel()
	dir := t.TempDir()
	controller, url, stop := serveController(t.Context(), controlplane.Config{DataDir: dir})
	conn := must.Get(grpc.NewClient(strings.TrimPrefix(url, "http://"), grpc.WithTransportCredentials(insecure.NewCredentials())))
	defer conn.Close()
	client := healthv1.NewHealthClient(conn)
	token := strings.TrimSpace(string(must.Get(os.ReadFile(filepath.Join(dir, controlplane.AdminTokenFile)))))
	ctx := metadata.AppendToOutgoingContext(t.Context(), "authorization", "Bearer "+token)
	if _, err := client.Check(ctx, &healthv1.HealthCheckRequest{Service: "other.Service"}); status.Code(err) != codes.NotFound {
		t.Errorf("an unknown service: %v", err)
	}
	watch := must.Get(client.Watch(ctx, &healthv1.HealthCheckRequest{Service: api.LogServiceName}))
	before := must.Get(watch.Recv()).GetStatus()
	controller.Retire()
	if after := must.Get(watch.Recv()).GetStatus(); before != healthv1.HealthCheckResponse_SERVING || after != healthv1.HealthCheckResponse_NOT_SERVING {
		t.Errorf("got %v and then %v", before, after)
	}
	must.Do(stop())
	if _, err := watch.Recv(); status.Code(err) != codes.Unavailable {
		t.Errorf("the watch ended with %v", err)
	}
}
