package controlplane_test

import (
	"context"
	"crypto/sha256"
	"database/sql"
	"errors"
	"log/slog"
	"net/http"
	"net/url"
	"path/filepath"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"connectrpc.com/connect/v2"
	"connectrpc.com/connect/v2/connecthttp"
	_ "github.com/jackc/pgx/v5/stdlib"
	"golang.org/x/mod/sumdb/note"
	"google.golang.org/protobuf/encoding/protojson"
	"google.golang.org/protobuf/proto"
	"google.golang.org/protobuf/types/known/timestamppb"

	"github.com/waybill-gateway/waybill/controlplane"
	waybillv1 "github.com/waybill-gateway/waybill/gen/waybill/v1"
	api "github.com/waybill-gateway/waybill/gen/waybill/v1/waybillv1connect"
	"github.com/waybill-gateway/waybill/internal/apiclient"
	"github.com/waybill-gateway/waybill/internal/listener"
	"github.com/waybill-gateway/waybill/internal/receipt"
	"github.com/waybill-gateway/waybill/test/must"
	"github.com/waybill-gateway/waybill/test/postgres"
)

// A harness is a real controller on loopback, with clients for both of its tokens.
type harness struct {
	testing.TB
	dir, url string
	// database is a PostgreSQL URL, or empty for SQLite.
	database string
	// ahead is how far the controller's clock is ahead of the real one.
	ahead atomic.Int64
	stop  func()

	admin     *http.Client
	resources api.ResourceServiceClient
	secrets   api.SecretServiceClient
	receipts  api.ReceiptServiceClient
	log       api.LogServiceClient
	policies  api.PolicyServiceClient
	replica   api.ReplicaServiceClient
}

func start(t testing.TB) *harness { return startOn(t, postgres.Chosen(t)) }

func startOn(t testing.TB, database string) *harness {
	h := &harness{TB: t, database: database, dir: filepath.Join(t.TempDir(), "data ?#%")}
	h.open()
	return h
}

func (h *harness) now() time.Time { return time.Now().Add(time.Duration(h.ahead.Load())) }

func serve(ctx context.Context, config controlplane.Config) (url string, stop func() error) {
	_, url, stop = serveController(ctx, config)
	return url, stop
}

func serveController(ctx context.Context, config controlplane.Config) (controller *controlplane.Controller, url string, stop func() error) {
	config.GatewayURL, config.Logger = "https://gateway.example.com", slog.New(slog.DiscardHandler)
	controller = must.Get(controlplane.Open(ctx, config))
	port := must.Get(listener.Listen(listener.Config{Address: "127.0.0.1:0"}))
	ctx, cancel := context.WithCancel(context.WithoutCancel(ctx))
	served := make(chan error)
	go func() { served <- port.Serve(ctx, controller, config.Logger) }()
	return controller, port.URL(), func() error {
		cancel()
		return errors.Join(<-served, controller.Close())
	}
}

func (h *harness) open() {
	h.connect(serve(h.Context(), controlplane.Config{DataDir: h.dir, Database: h.database, Now: h.now}))
}

func (h *harness) connect(url string, stop func() error) {
	admin, replica := h.client(controlplane.AdminTokenFile), h.client(controlplane.ReplicaTokenFile)
	h.url, h.admin = url, admin
	h.resources = api.NewResourceServiceClient(apiclient.At(admin, url))
	h.secrets = api.NewSecretServiceClient(apiclient.At(admin, url))
	h.receipts = api.NewReceiptServiceClient(connect.NewClient(connecthttp.NewTransport(admin, url, connecthttp.WithGRPC())))
	h.log = api.NewLogServiceClient(apiclient.At(admin, url))
	h.policies = api.NewPolicyServiceClient(apiclient.At(admin, url))
	h.replica = api.NewReplicaServiceClient(apiclient.At(replica, url))
	h.stop = sync.OnceFunc(func() {
		admin.CloseIdleConnections()
		replica.CloseIdleConnections()
		if err := stop(); err != nil {
			h.Error(err)
		}
	})
	h.Cleanup(h.stop)
}

func (h *harness) restart() {
	h.stop()
	h.open()
}

func (h *harness) client(tokenFile string) *http.Client {
	return must.Get(apiclient.New(filepath.Join(h.dir, tokenFile), ""))
}

// parse reads resources from JSON, in which ' stands for " and ` for '.
func parse(texts ...string) []*waybillv1.Resource {
	var resources []*waybillv1.Resource
	for _, text := range texts {
		r := new(waybillv1.Resource)
		must.Do(protojson.Unmarshal([]byte(strings.NewReplacer("'", `"`, "`", "'").Replace(text)), r))
		resources = append(resources, r)
	}
	return resources
}

const (
	corp    = `{'identityProvider': {'name': 'corp', 'issuer': 'https://login.example.com', 'audiences': ['waybill'], 'subjects': ['*'], 'principalKind': 'person', 'groupsClaim': 'groups', 'keepClaims': ['team']}}`
	ops     = `{'bridge': {'name': 'ops', 'gateway': 'default', 'agents': [{'name': 'incident', 'url': 'https://incident.internal'}]}}`
	tickets = `{'mcpServer': {'name': 'tickets', 'gateway': 'default', 'url': 'https://tickets.internal/mcp'}}`
	reading = `{'policy': {'name': 'reading', 'effect': 'allow', 'subject': {'provider': 'corp', 'groups': ['responders']}, 'actor': {'any': true}, 'target': {'accessType': 'tool', 'server': 'tickets', 'names': ['get_*']}}}`
)

// with returns text with each old string replaced by the one after it.
func with(text string, oldNew ...string) string { return strings.NewReplacer(oldNew...).Replace(text) }

func (h *harness) tryApply(texts ...string) (*waybillv1.ApplyResourcesResponse, error) {
	return h.resources.ApplyResources(h.Context(), &waybillv1.ApplyResourcesRequest{Resources: parse(texts...)})
}

func (h *harness) apply(texts ...string) int64 { return must.Get(h.tryApply(texts...)).GetVersion() }

func (h *harness) version() int64 {
	return must.Get(h.resources.ListResources(h.Context(), &waybillv1.ListResourcesRequest{PageSize: 1})).GetVersion()
}

func (h *harness) logKey() note.Verifier {
	return must.Get(note.NewVerifier(must.Get(h.receipts.GetCheckpoint(h.Context(), &waybillv1.GetCheckpointRequest{})).GetLogKey()))
}

// allow returns a receipt as a replica of the default gateway would make it now.
func (h *harness) allow(version int64) *waybillv1.Receipt {
	dana := &waybillv1.Principal{Issuer: "https://login.example.com", Subject: "dana"}
	return &waybillv1.Receipt{
		Id: receipt.NewID(), ChainId: receipt.NewID(), Gateway: "default", PolicyVersion: version,
		Time: timestamppb.New(h.now()), ExpireTime: timestamppb.New(h.now().Add(receipt.Lifetime)),
		Subject: dana, Actor: dana, Chain: []*waybillv1.Principal{dana},
		Target:    &waybillv1.Target{AccessType: "tool", Server: "tickets", Name: "get_incident"},
		Operation: "tools/call", Skill: "get_incident", Outcome: receipt.Allow, Reason: string(receipt.Allowed),
	}
}

func submission(r *waybillv1.Receipt, attributes ...byte) *waybillv1.Submission {
	if len(attributes) > 0 {
		hash := sha256.Sum256(attributes)
		r.AttributesHash = hash[:]
	}
	return &waybillv1.Submission{Record: &waybillv1.Submission_Receipt{Receipt: must.Get(proto.Marshal(r))}, Attributes: attributes}
}

func result(r *waybillv1.Receipt, status string) *waybillv1.Submission {
	return &waybillv1.Submission{Record: &waybillv1.Submission_Result{Result: &waybillv1.Result{
		Id: receipt.NewID(), ReceiptId: r.GetId(), Gateway: r.GetGateway(), Status: status,
	}}}
}

func commitAs(ctx context.Context, replica api.ReplicaServiceClient, submissions ...*waybillv1.Submission) (*waybillv1.CommitResponse, error) {
	stream := must.Get(replica.Commit(ctx))
	defer stream.Close()
	_ = stream.Send(&waybillv1.CommitRequest{Submissions: submissions}) // Receive has the reason
	return stream.Receive()
}

// commit submits one batch, all of which must be accepted.
func (h *harness) commit(submissions ...*waybillv1.Submission) *waybillv1.CommitResponse {
	h.Helper()
	response := must.Get(commitAs(h.Context(), h.replica, submissions...))
	for i, ack := range response.GetAcknowledgements() {
		if ack.GetStatus() != waybillv1.CommitStatus_COMMIT_STATUS_COMMITTED {
			h.Fatalf("submission %d: %v", i, ack.GetStatus())
		}
	}
	return response
}

// sql runs statements on the database itself, behind the controller's back.
func (h *harness) sql(statements string, args ...any) error {
	db := must.Get(sql.Open("sqlite", (&url.URL{Scheme: "file", Path: filepath.Join(h.dir, controlplane.DatabaseFile), RawQuery: "_pragma=busy_timeout(5000)"}).String()))
	if h.database != "" {
		db = must.Get(sql.Open("pgx", h.database))
	}
	defer db.Close()
	_, err := db.Exec(statements, args...)
	return err
}

func (h *harness) list(filter *waybillv1.ReceiptFilter) []*waybillv1.Decision {
	return must.Get(h.receipts.ListReceipts(h.Context(), &waybillv1.ListReceiptsRequest{Filter: filter})).GetDecisions()
}

func (h *harness) wantCode(err error, code connect.Code, text string) {
	h.Helper()
	if err == nil || connect.CodeOf(err) != code || !strings.Contains(err.Error(), text) {
		h.Errorf("got %v, want %v with %q", err, code, text)
	}
}
