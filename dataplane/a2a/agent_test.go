package a2a_test

import (
	"bytes"
	"context"
	"io"
	"iter"
	"log/slog"
	"net/http"
	"net/http/httptest"
	"slices"
	"strings"
	"sync"
	"testing"

	sdk "github.com/a2aproject/a2a-go/v2/a2a"
	"github.com/a2aproject/a2a-go/v2/a2acompat/a2av0"
	a2agrpc "github.com/a2aproject/a2a-go/v2/a2agrpc/v1"
	"github.com/a2aproject/a2a-go/v2/a2asrv"
	"github.com/a2aproject/a2a-go/v2/a2asrv/push"
	"github.com/a2aproject/a2a-go/v2/a2asrv/taskstore"
	"google.golang.org/grpc"
)

// A seen is a request as it reached the agent.
type seen struct {
	*http.Request
	body []byte
}

// An agent is an unmodified a2a-go server at /echo, on every binding and version.
// Like many, it keeps all callers' tasks in one list. It completes a task unless
// the text is "wait", which works until it is canceled, or "ask", which pauses.
type agent struct {
	*httptest.Server
	core    a2asrv.RequestHandler
	handler http.Handler

	mutex sync.Mutex
	card  *sdk.AgentCard
	// serveCard and serveCall, if set, answer in the agent's place.
	serveCard, serveCall http.HandlerFunc
	cardFetches          int
	calls                []seen
	executions           []*a2asrv.ExecutorContext
}

func startAgent(t *testing.T, start func(*httptest.Server)) *agent {
	a := &agent{}
	a.Server = httptest.NewUnstartedServer(a)
	a.EnableHTTP2 = true
	a.Config.Protocols = new(http.Protocols)
	a.Config.Protocols.SetHTTP1(true)
	a.Config.Protocols.SetHTTP2(true)
	a.Config.Protocols.SetUnencryptedHTTP2(true)
	a.Config.ErrorLog = slog.NewLogLogger(slog.DiscardHandler, slog.LevelError)
	start(a.Server)
	t.Cleanup(func() {
		a.CloseClientConnections()
		a.Close()
	})

	// The card names a host that does not exist, as cards behind proxies do.
	const base = "http://agent.invalid/echo"
	a.card = &sdk.AgentCard{
		Name: "echo", Description: "Says it back, à la lettre", Version: "1",
		DefaultInputModes: []string{"text/plain"}, DefaultOutputModes: []string{"text/plain"},
		SupportedInterfaces: []*sdk.AgentInterface{
			{URL: base + "/rpc", ProtocolBinding: sdk.TransportProtocolJSONRPC, ProtocolVersion: "1.0", Tenant: "t1"},
			{URL: base + "/rest/", ProtocolBinding: sdk.TransportProtocolHTTPJSON, ProtocolVersion: "1.0", Tenant: "t1"},
			{URL: "agent.invalid:1", ProtocolBinding: sdk.TransportProtocolGRPC, ProtocolVersion: "1.0", Tenant: "t1"},
			{URL: base + "/rpc03", ProtocolBinding: sdk.TransportProtocolJSONRPC, ProtocolVersion: "0.3"},
			{URL: base + "/rest03", ProtocolBinding: sdk.TransportProtocolHTTPJSON, ProtocolVersion: "0.3"},
		},
		Capabilities: sdk.AgentCapabilities{Streaming: true, PushNotifications: true, ExtendedAgentCard: true},
		Skills:       []sdk.AgentSkill{{ID: "echo", Name: "Echo", Description: "Repeats", Tags: []string{"test"}}},
		Signatures:   []sdk.AgentCardSignature{{Protected: "upstream", Signature: "upstream"}},
	}
	extended := *a.card
	extended.Description = "extended"
	core := a2asrv.NewHandler(a,
		a2asrv.WithLogger(slog.New(slog.DiscardHandler)),
		a2asrv.WithExtendedAgentCard(&extended),
		a2asrv.WithPushNotifications(push.NewInMemoryStore(), undelivered{}),
		a2asrv.WithTaskStore(taskstore.NewInMemory(&taskstore.InMemoryStoreConfig{
			Authenticator: func(context.Context) (string, error) { return "everyone", nil },
		})),
	)
	grpcServer := grpc.NewServer()
	a2agrpc.NewHandler(core).RegisterWith(grpcServer)
	mux := http.NewServeMux()
	mux.Handle("/echo/rpc", a2asrv.NewJSONRPCHandler(core))
	mux.Handle("/echo/rest/", a2asrv.NewTenantRESTHandler("/echo/rest/{*}", core))
	mux.Handle("/lf.a2a.v1.A2AService/", grpcServer)
	mux.Handle("/echo/rpc03", a2av0.NewJSONRPCHandler(core))
	mux.Handle("/echo/rest03/", http.StripPrefix("/echo/rest03", a2av0.NewRESTHandler(core)))
	a.core, a.handler = core, mux
	return a
}

// undelivered keeps the agent from calling the invented webhooks.
type undelivered struct{}

func (undelivered) SendPush(context.Context, *sdk.PushConfig, sdk.Event) error { return nil }

func (a *agent) ServeHTTP(w http.ResponseWriter, r *http.Request) {
	body, _ := io.ReadAll(r.Body)
	r.Body = io.NopCloser(bytes.NewReader(body))
	handler := a.handler
	a.change(func() {
		switch {
		case strings.HasSuffix(r.URL.Path, "/agent-card.json"):
			a.cardFetches++
			if handler = a.serveCard; a.serveCard == nil {
				handler = a2asrv.NewStaticAgentCardHandler(a.card)
			}
		default:
			if a.calls = append(a.calls, seen{r.Clone(r.Context()), body}); a.serveCall != nil {
				handler = a.serveCall
			}
		}
	})
	handler.ServeHTTP(w, r)
}

func (a *agent) change(f func()) {
	a.mutex.Lock()
	defer a.mutex.Unlock()
	f()
}

func (a *agent) answerWith(handler http.HandlerFunc) {
	a.change(func() { a.serveCall = handler })
}

func (a *agent) declare(extensions ...sdk.AgentExtension) {
	a.change(func() { a.card.Capabilities.Extensions = extensions })
}

func (a *agent) seen() (calls []seen) {
	a.change(func() { calls = slices.Clone(a.calls) })
	return calls
}

func (a *agent) lastCall() seen {
	calls := a.seen()
	return calls[len(calls)-1]
}

func (a *agent) lastExecution() (last *a2asrv.ExecutorContext) {
	a.change(func() { last = a.executions[len(a.executions)-1] })
	return last
}

func (a *agent) fetches() (n int) {
	a.change(func() { n = a.cardFetches })
	return n
}

func (a *agent) Execute(ctx context.Context, call *a2asrv.ExecutorContext) iter.Seq2[sdk.Event, error] {
	a.change(func() { a.executions = append(a.executions, call) })
	return func(yield func(sdk.Event, error) bool) {
		if call.StoredTask == nil && !yield(sdk.NewSubmittedTask(call, call.Message), nil) {
			return
		}
		answer := sdk.NewMessageForTask(sdk.MessageRoleAgent, call, call.Message.Parts...)
		answer.Metadata = call.Message.Metadata
		switch call.Message.Parts[0].Text() {
		case "wait":
			if yield(sdk.NewStatusUpdateEvent(call, sdk.TaskStateWorking, nil), nil) {
				<-ctx.Done()
			}
		case "ask":
			yield(sdk.NewStatusUpdateEvent(call, sdk.TaskStateInputRequired, answer), nil)
		default:
			artifact := sdk.NewArtifactEvent(call, call.Message.Parts...)
			artifact.Artifact.Metadata = call.Message.Metadata
			if yield(artifact, nil) {
				yield(sdk.NewStatusUpdateEvent(call, sdk.TaskStateCompleted, answer), nil)
			}
		}
	}
}

func (a *agent) Cancel(_ context.Context, call *a2asrv.ExecutorContext) iter.Seq2[sdk.Event, error] {
	return func(yield func(sdk.Event, error) bool) {
		yield(sdk.NewStatusUpdateEvent(call, sdk.TaskStateCanceled, nil), nil)
	}
}
