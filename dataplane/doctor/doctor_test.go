package doctor_test

import (
	"context"
	"database/sql"
	"fmt"
	"iter"
	"net"
	"net/http"
	"net/http/httptest"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/a2aproject/a2a-go/v2/a2a"
	a2agrpc "github.com/a2aproject/a2a-go/v2/a2agrpc/v1"
	a2apb "github.com/a2aproject/a2a-go/v2/a2apb/v1"
	"github.com/a2aproject/a2a-go/v2/a2asrv"
	"github.com/modelcontextprotocol/go-sdk/mcp"
	"google.golang.org/grpc"

	"github.com/waybill-gateway/waybill/controlplane"
	"github.com/waybill-gateway/waybill/dataplane/doctor"
	waybillv1 "github.com/waybill-gateway/waybill/gen/waybill/v1"
	"github.com/waybill-gateway/waybill/internal/apiclient"
	waybill "github.com/waybill-gateway/waybill/sdk/go"
	"github.com/waybill-gateway/waybill/sdk/go/waybillgrpc"
	"github.com/waybill-gateway/waybill/test/must"
	"github.com/waybill-gateway/waybill/test/rig"
)

func serve(t *testing.T, handler http.Handler) string {
	server := httptest.NewServer(handler)
	t.Cleanup(server.Close)
	return server.URL
}

// noSkills fails the test if the agent is asked to do anything.
type noSkills struct{ t *testing.T }

func (n noSkills) Execute(context.Context, *a2asrv.ExecutorContext) iter.Seq2[a2a.Event, error] {
	n.t.Error("a probe ran a skill")
	return func(func(a2a.Event, error) bool) {}
}

func (n noSkills) Cancel(ctx context.Context, call *a2asrv.ExecutorContext) iter.Seq2[a2a.Event, error] {
	return n.Execute(ctx, call)
}

// startAgent serves all three bindings, behind a guard if a gateway is given.
func startAgent(t *testing.T, gateway string) string {
	web, rpc, mux := httptest.NewUnstartedServer(nil), grpc.NewServer(), http.NewServeMux()
	port, err := net.Listen("tcp", "127.0.0.1:0")
	must.Succeed(t, err)
	url, agent := "http://"+web.Listener.Addr().String(), a2asrv.NewHandler(noSkills{t})
	mux.Handle("/rpc", a2asrv.NewJSONRPCHandler(agent))
	mux.Handle("/rest/", http.StripPrefix("/rest", a2asrv.NewRESTHandler(agent)))
	mux.Handle(a2asrv.WellKnownAgentCardPath, a2asrv.NewStaticAgentCardHandler(&a2a.AgentCard{SupportedInterfaces: []*a2a.AgentInterface{
		a2a.NewAgentInterface(url+"/rpc", a2a.TransportProtocolJSONRPC),
		a2a.NewAgentInterface(url+"/rest", a2a.TransportProtocolHTTPJSON),
		a2a.NewAgentInterface(port.Addr().String(), a2a.TransportProtocolGRPC),
	}}))
	web.Config.Handler = mux
	var registrar grpc.ServiceRegistrar = rpc
	if gateway != "" {
		guard, err := waybill.NewGuard(waybill.GuardConfig{GatewayURL: gateway, Audience: url})
		must.Succeed(t, err)
		web.Config.Handler, registrar = guard.Handler(mux), waybillgrpc.Guarded(rpc, guard)
	}
	a2apb.RegisterA2AServiceServer(registrar, a2agrpc.NewHandler(agent))
	web.Start()
	go func() { _ = rpc.Serve(port) }()
	t.Cleanup(web.Close)
	t.Cleanup(rpc.Stop)
	return url
}

func answering(status int, header ...string) http.HandlerFunc {
	return func(w http.ResponseWriter, _ *http.Request) {
		for pair := range slices.Chunk(header, 2) {
			w.Header().Set(pair[0], pair[1])
		}
		w.WriteHeader(status)
	}
}

func notFound(json string) http.HandlerFunc {
	return func(w http.ResponseWriter, request *http.Request) {
		answering(http.StatusNotFound, "Content-Type", "application/json")(w, request)
		_, _ = fmt.Fprint(w, json)
	}
}

func dated(by time.Duration) string { return time.Now().Add(by).UTC().Format(http.TimeFormat) }

func examine(t *testing.T, r *rig.Rig, tokenFile string, controllers ...string) map[string]doctor.Finding {
	client, err := apiclient.New(filepath.Join(r.DataDir, tokenFile), "")
	must.Succeed(t, err)
	defer client.CloseIdleConnections()
	findings := map[string]doctor.Finding{}
	for _, f := range doctor.Examine(t.Context(), doctor.Config{Controllers: controllers, Client: client, Timeout: rig.Patience}) {
		findings[f.Kind+" "+f.Name] = f
	}
	return findings
}

func TestEachFaultIsNamed(t *testing.T) {
	r := rig.New(t)
	tools := mcp.NewServer(&mcp.Implementation{Name: "tools"}, nil)
	open, guarded, missing := startAgent(t, ""), startAgent(t, r.URL), serve(t, http.NotFoundHandler())
	closed := serve(t, http.HandlerFunc(func(w http.ResponseWriter, request *http.Request) {
		if request.Header.Get("Authorization") != "" {
			t.Error("a probe carried a credential")
		}
		w.WriteHeader(http.StatusUnauthorized)
	}))
	r.Apply(`{kind: Bridge, name: b, gateway: default, agentHost: %q, agents: [{name: open, url: %q}, {name: guarded, url: %q},
		{name: missing}, {name: private, url: %q}, {name: undeclared, url: %[3]q, guarded: true}]}`, missing, open, guarded, closed)
	r.Apply(`{kind: IdentityProvider, name: lost, issuer: %q, audiences: [waybill], subjects: ["*"], principalKind: agent}`, missing)
	r.SetSecret("key", "hunter2")
	r.Apply(`{kind: McpServer, name: vendor, gateway: default, url: %q, credential: {header: {secret: key}}}`, closed)
	for name, url := range map[string]string{
		"open":    serve(t, mcp.NewStreamableHTTPHandler(func(*http.Request) *mcp.Server { return tools }, nil)),
		"closed":  closed,
		"missing": missing,
		"page":    serve(t, answering(http.StatusOK, "Content-Type", "text/html")),
		"down":    serve(t, answering(http.StatusBadGateway, "Content-Type", "text/html")),
		"astray":  serve(t, notFound(`{"detail":"Not Found"}`)),
		"newer":   serve(t, notFound(`{"jsonrpc":"2.0","id":1,"error":{"code":-32601,"message":"Method not found"}}`)),
		"moved":   serve(t, answering(http.StatusFound, "Location", "/elsewhere")),
		"fast":    serve(t, answering(http.StatusUnauthorized, "Date", dated(time.Hour))),
		"slow":    serve(t, answering(http.StatusUnauthorized, "Date", dated(-time.Hour))),
	} {
		r.Apply(`{kind: McpServer, name: %s, gateway: default, url: %q}`, name, url)
	}

	findings := examine(t, r, controlplane.ReplicaTokenFile, missing, r.ControllerURL)
	for _, c := range []struct {
		name     string
		status   doctor.Status
		audience string
		note     string
		times    int
	}{
		{"controller " + missing, doctor.Failed, "", "no snapshot", 1},
		{"controller " + r.ControllerURL, doctor.OK, "", "clock agrees", 1},
		{"gateway default", doctor.OK, "", r.URL + "/.well-known/jwks.json", 1},
		{"provider corp", doctor.OK, "", "verify a JWT: 1", 1},
		{"provider lost", doctor.Failed, "", "answered 404", 1},
		{"bridge b", doctor.OK, missing + "/NAME", "lists", 1},
		{"agent b/open", doctor.Warning, open, "go round the gateway", 3},
		{"agent b/guarded", doctor.OK, guarded, "refuses a request with no token", 3},
		{"agent b/missing", doctor.Failed, missing + "/missing", "no card", 1},
		{"agent b/private", doctor.Warning, closed, "only for a token", 1},
		{"agent b/undeclared", doctor.Failed, guarded, "does not declare", 1},
		{"mcp open", doctor.Warning, "http", "go round the gateway", 1},
		{"mcp closed", doctor.OK, closed, "refuses", 1},
		{"mcp vendor", doctor.OK, "", "credential is at hand", 1},
		{"mcp missing", doctor.Failed, missing, "HTTP 404", 1},
		{"mcp page", doctor.Failed, "http", "text/html", 1},
		{"mcp down", doctor.Failed, "http", "is failing", 1},
		{"mcp astray", doctor.Failed, "http", "check its url", 1},
		{"mcp newer", doctor.Warning, "http", "go round the gateway", 1},
		{"mcp moved", doctor.Failed, "http", "redirect", 1},
		{"mcp fast", doctor.Failed, "http", "ahead", 1},
		{"mcp slow", doctor.Warning, "http", "behind", 1},
	} {
		f := findings[c.name]
		if f.Status != c.status || !strings.HasPrefix(f.Audience, c.audience) || (f.Audience == "") != (c.audience == "") || strings.Count(fmt.Sprint(f.Notes), c.note) != c.times {
			t.Errorf("%s: %+v", c.name, f)
		}
	}
	if decisions := r.Decisions(); len(decisions) > 0 {
		t.Errorf("the checks left receipts: %v", decisions)
	}
	rig.Eventually(t, "the probe's session to end", func() bool { return len(slices.Collect(tools.Sessions())) == 0 })

	findings = examine(t, r, controlplane.AdminTokenFile, r.ControllerURL)
	if f := findings["controller "+r.ControllerURL]; len(findings) != 1 || f.Status != doctor.Failed || !strings.Contains(f.Notes[0], "must be a replica's") {
		t.Errorf("with an admin's token: %+v", findings)
	}
}

func TestSigningInIsChecked(t *testing.T) {
	r := rig.New(t)
	closed := serve(t, answering(http.StatusUnauthorized))
	expect := func(name string, status doctor.Status, note string) {
		t.Helper()
		if f := examine(t, r, controlplane.ReplicaTokenFile, r.ControllerURL)[name]; f.Status != status || !strings.Contains(fmt.Sprint(f.Notes), note) {
			t.Errorf("%s: %+v", name, f)
		}
	}
	r.Apply(`{kind: Client, name: desktop, gateway: default, redirectUris: ["app://callback"]}`)
	r.Apply(`{kind: McpServer, name: notes, gateway: default, url: %q, credential: {personal: {authorizationUrl: %[1]q, tokenUrl: %[1]q, clientId: c}}}`, closed)
	expect("gateway default", doctor.Failed, "no IdentityProvider has a login")
	expect("mcp notes", doctor.Failed, "no IdentityProvider has a login")

	const provider = `{kind: IdentityProvider, name: %s, issuer: %q, jwks: %s, audiences: [waybill], subjects: ["*"], principalKind: person, login: {clientId: c}}`
	r.Apply(provider, "corp", r.People.URL(), r.People.JWKS())
	r.Apply(provider, "mute", closed, r.People.JWKS())
	expect("provider corp", doctor.OK, r.URL+"/callback")
	expect("provider mute", doctor.Failed, "answered 401")
	expect("mcp notes", doctor.OK, r.URL+"/connections/notes/callback")
}

func TestAControllerThatCanRecordNothingFails(t *testing.T) {
	r := rig.New(t)
	r.NeedSQLite()
	r.StopController()
	db := must.Get(sql.Open("sqlite", filepath.Join(r.DataDir, controlplane.DatabaseFile)))
	must.Get(db.Exec(`CREATE TEMP TABLE stray AS SELECT * FROM entries LIMIT 1; UPDATE stray SET position = 1000000; INSERT INTO entries SELECT * FROM stray`))
	must.Succeed(t, db.Close())
	r.StartController()
	r.AwaitReadiness("does not match its last checkpoint")
	if f := examine(t, r, controlplane.ReplicaTokenFile, r.ControllerURL)["controller "+r.ControllerURL]; f.Status != doctor.Failed || !strings.Contains(fmt.Sprint(f.Notes), "last checkpoint") {
		t.Errorf("%+v", f)
	}
}

// An interrupter ends a check as soon as the controller has begun to answer it.
type interrupter struct {
	http.RoundTripper
	interrupt func()
}

func (i interrupter) RoundTrip(request *http.Request) (*http.Response, error) {
	defer i.interrupt()
	return i.RoundTripper.RoundTrip(request)
}

func TestNoRevocationWaitsForAnInterruptedDoctor(t *testing.T) {
	r := rig.New(t)
	client := must.Get(apiclient.New(filepath.Join(r.DataDir, controlplane.ReplicaTokenFile), ""))
	defer client.CloseIdleConnections()
	ctx, interrupt := context.WithCancel(t.Context())
	doctor.Examine(ctx, doctor.Config{Controllers: []string{r.ControllerURL}, Client: &http.Client{Transport: interrupter{client.Transport, interrupt}}, Timeout: rig.Patience})
	for _, replica := range r.Revoke(&waybillv1.RevokeRequest{Provider: "corp", Subjects: []string{"dana"}, Reason: "test"}).GetReplicas() {
		if replica.GetReplica() == "doctor" {
			t.Errorf("it waited for %v", replica)
		}
	}
}

func TestAnInterruptedDoctorWaitsForNoProvider(t *testing.T) {
	r := rig.New(t)
	ctx, interrupt := context.WithCancel(t.Context())
	silent := serve(t, http.HandlerFunc(func(_ http.ResponseWriter, request *http.Request) {
		interrupt()
		<-request.Context().Done()
	}))
	r.Apply(`{kind: IdentityProvider, name: silent, issuer: %q, audiences: [waybill], subjects: ["*"], principalKind: person, login: {clientId: c}}`, silent)
	client := must.Get(apiclient.New(filepath.Join(r.DataDir, controlplane.ReplicaTokenFile), ""))
	defer client.CloseIdleConnections()
	findings := doctor.Examine(ctx, doctor.Config{Controllers: []string{r.ControllerURL}, Client: client, Timeout: rig.Patience})
	f := findings[slices.IndexFunc(findings, func(f doctor.Finding) bool { return f.Name == "silent" })]
	if strings.Count(fmt.Sprint(f.Notes), context.Canceled.Error()) != 2 {
		t.Errorf("its keys and its login: %+v", f)
	}
}
