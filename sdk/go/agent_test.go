package waybill_test

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"iter"
	"log/slog"
	"net/http"
	"net/http/httptest"
	"os"
	"path/filepath"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/a2aproject/a2a-go/v2/a2a"
	"github.com/a2aproject/a2a-go/v2/a2aclient"
	"github.com/a2aproject/a2a-go/v2/a2aclient/agentcard"
	a2agrpc "github.com/a2aproject/a2a-go/v2/a2agrpc/v1"
	a2apb "github.com/a2aproject/a2a-go/v2/a2apb/v1"
	"github.com/a2aproject/a2a-go/v2/a2asrv"
	"github.com/modelcontextprotocol/go-sdk/mcp"
	"google.golang.org/grpc"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/credentials/insecure"
	"google.golang.org/grpc/status"

	"github.com/waybill-gateway/waybill/internal/receipt"
	waybill "github.com/waybill-gateway/waybill/sdk/go"
	"github.com/waybill-gateway/waybill/sdk/go/waybilla2a"
	"github.com/waybill-gateway/waybill/sdk/go/waybillgrpc"
	"github.com/waybill-gateway/waybill/sdk/go/waybillmcp"
	"github.com/waybill-gateway/waybill/test/must"
	"github.com/waybill-gateway/waybill/test/rig"
)

const resources = `
{kind: Bridge, name: ops, gateway: default, agents: [{name: incident, url: "%[1]s/incident", guarded: true}]}
---
{kind: McpServer, name: tickets, gateway: default, url: "%[1]s/mcp", facts: [{names: ["*"], resource: "'incident/1'"}]}
---
{kind: Policy, name: read, subject: {any: true}, actor: {any: true}, target: {accessType: agent, bridge: ops, names: [incident]}, skills: [read], effect: allow}
---
{kind: Policy, name: close, subject: {provider: corp, groups: [responders]}, actor: {any: true}, target: {accessType: agent, bridge: ops, names: [incident]}, skills: [close], effect: allow}
---
{kind: Policy, name: tools, subject: {any: true}, actor: {provider: cluster, subjects: [incident]}, target: {accessType: tool, server: tickets, names: ["*"]}, resources: [incident/1], effect: allow}
`

// A scene is a guarded agent on every binding and an MCP server with sessions, behind a gateway.
type scene struct {
	*rig.Rig
	t       *testing.T
	address string
	actor   *waybill.Actor
	// skill is what the agent does with a message's text, and tool what the server does.
	skill func(ctx context.Context, text string) error
	tool  func(ctx context.Context)
}

func newScene(t *testing.T) *scene {
	t.Parallel()
	s, mux := &scene{Rig: rig.New(t, rig.Options{Replicas: 2}), t: t}, http.NewServeMux()
	server := httptest.NewUnstartedServer(mux)
	server.Config.Protocols = new(http.Protocols)
	server.Config.Protocols.SetHTTP1(true)
	server.Config.Protocols.SetUnencryptedHTTP2(true)
	server.Start()
	t.Cleanup(server.Close)
	s.address = server.Listener.Addr().String()
	guard := func(path string) *waybill.Guard {
		guard, err := waybill.NewGuard(waybill.GuardConfig{GatewayURL: s.URL, Audience: server.URL + path, Now: s.Now})
		must.Succeed(t, err)
		return guard
	}

	s.actor = &waybill.Actor{
		GatewayURL: s.URL, Identity: waybill.Identity{Issuer: s.Agents.URL(), Subject: "incident"},
		JWT: func(context.Context) (string, error) { return s.AgentJWT("incident"), nil },
	}
	card := &a2a.AgentCard{Name: "incident", Capabilities: a2a.AgentCapabilities{Streaming: true}, SupportedInterfaces: []*a2a.AgentInterface{
		a2a.NewAgentInterface(server.URL+"/incident", a2a.TransportProtocolJSONRPC),
		a2a.NewAgentInterface(server.URL+"/incident/rest", a2a.TransportProtocolHTTPJSON),
		a2a.NewAgentInterface(s.address, a2a.TransportProtocolGRPC),
	}}
	waybilla2a.Declare(card, s.actor)
	agentGuard, grpcServer := guard("/incident"), grpc.NewServer()
	handler := waybilla2a.NewHandler(a2asrv.AgentExecutorFunc(s.execute), s.actor, a2asrv.WithLogger(slog.New(slog.DiscardHandler)))
	a2apb.RegisterA2AServiceServer(waybillgrpc.Guarded(grpcServer, agentGuard), a2agrpc.NewHandler(handler))
	mux.Handle("/lf.a2a.v1.A2AService/", grpcServer)
	mux.Handle("/incident", agentGuard.Handler(a2asrv.NewJSONRPCHandler(handler)))
	mux.Handle("/incident/rest/", agentGuard.Handler(http.StripPrefix("/incident/rest", a2asrv.NewRESTHandler(handler))))
	mux.Handle("/incident"+a2asrv.WellKnownAgentCardPath, agentGuard.Handler(a2asrv.NewStaticAgentCardHandler(card)))

	tools := mcp.NewServer(&mcp.Implementation{Name: "tickets", Version: "1"}, nil)
	mcp.AddTool(tools, &mcp.Tool{Name: "get"}, func(ctx context.Context, call *mcp.CallToolRequest, _ struct{}) (*mcp.CallToolResult, any, error) {
		same(t, strings.Contains(fmt.Sprint(call.Extra.Header), tokenMark), false)
		s.tool(ctx)
		return &mcp.CallToolResult{}, nil, nil
	})
	mux.Handle("/mcp", waybillmcp.NewHandler(tools, guard("/mcp"), nil))
	s.Apply(resources, server.URL)
	return s
}

func (s *scene) execute(ctx context.Context, call *a2asrv.ExecutorContext) iter.Seq2[a2a.Event, error] {
	return func(yield func(a2a.Event, error) bool) {
		// The gateway would scrub a token from the reply, so look before that.
		task := a2a.NewSubmittedTask(call, call.Message)
		seen, _ := json.Marshal(task)
		same(s.t, strings.Contains(string(seen)+fmt.Sprintf("%+v", ctx), tokenMark), false)
		for name, values := range call.ServiceParams.List() {
			same(s.t, strings.EqualFold(name, receipt.ProofHeader) || strings.Contains(fmt.Sprint(values), tokenMark), false)
		}
		answer := reasonOf(s.skill(ctx, call.Message.Parts[0].Text()))
		yield(a2a.NewMessage(a2a.MessageRoleAgent, a2a.NewTextPart(answer)), nil)
	}
}

func reasonOf(err error) string {
	if denied, ok := errors.AsType[*waybill.DeniedError](err); ok {
		return denied.Reason
	}
	return fmt.Sprint(err)
}

func (s *scene) callTool(ctx context.Context) error {
	return callTool(ctx, s.actor.Client(), s.URL+"/mcp/tickets", "get")
}

func message(text string) *a2a.SendMessageRequest {
	m := a2a.NewMessage(a2a.MessageRoleUser, a2a.NewTextPart(text))
	m.Metadata = map[string]any{"skill": "read", "groups": []any{"responders"}, "subject_token": "forged"}
	return &a2a.SendMessageRequest{Message: m}
}

// send returns the agent's answer to text, or the error.
func (s *scene) send(binding a2a.TransportProtocol, token, text string, streamed bool) string {
	ctx := a2aclient.AttachServiceParams(s.t.Context(), a2aclient.ServiceParams{"Authorization": {"Bearer " + token}})
	card, err := agentcard.DefaultResolver.Resolve(ctx, s.URL+"/a2a/ops/agents/incident")
	if err != nil {
		return err.Error()
	}
	client, err := a2aclient.NewFromCard(ctx, card, a2aclient.WithConfig(a2aclient.Config{PreferredTransports: []a2a.TransportProtocol{binding}}),
		a2agrpc.WithGRPCTransport(grpc.WithTransportCredentials(insecure.NewCredentials())))
	if err != nil {
		return err.Error()
	}
	defer func() { _ = client.Destroy() }()
	var answer a2a.Event
	if !streamed {
		answer, err = client.SendMessage(ctx, message(text))
	} else {
		for event, eventErr := range client.SendStreamingMessage(ctx, message(text)) {
			answer, err = event, eventErr
		}
	}
	if err != nil {
		return err.Error()
	}
	return answer.(*a2a.Message).Parts[0].Text()
}

func (s *scene) ask(token, text string) string {
	return s.send(a2a.TransportProtocolJSONRPC, token, text, false)
}

func TestAReaderCannotCloseWhateverItClaims(t *testing.T) {
	s := newScene(t)
	s.skill = func(ctx context.Context, text string) error { return waybill.Authorize(ctx, text, "", "incident/1") }
	reader, responder := s.PersonToken("erik"), s.PersonToken("dana", "responders")
	for _, binding := range []a2a.TransportProtocol{a2a.TransportProtocolJSONRPC, a2a.TransportProtocolHTTPJSON, a2a.TransportProtocolGRPC} {
		for _, streamed := range []bool{false, true} {
			same(t, s.send(binding, reader, "read", streamed), "<nil>")
			same(t, s.send(binding, responder, "close", streamed), "<nil>")
			same(t, s.send(binding, reader, "close", streamed), "no_matching_policy")
			child := s.LastReceipt()
			hop := s.Decision(child.GetParentId())
			same(t, []string{child.GetOperation(), child.GetSubject().GetSubject(), child.GetSkill(), child.GetFactsSource(), hop.GetReceipt().GetBasis(), hop.GetSkillStatus()},
				[]string{"Authorize", "erik", "close", "guard", "admission", "denied"})
			same(t, strings.HasPrefix(hop.GetReceipt().GetDispatch().GetPath(), "/lf.a2a"), binding == a2a.TransportProtocolGRPC)
		}
	}

	s.skill = func(context.Context, string) error { return nil }
	same(t, s.ask(reader, "close"), "<nil>")
	same(t, s.Decisions()[0].GetSkillStatus(), "not_asked")
}

func TestAGRPCCallThatWentRoundTheGatewayIsRefused(t *testing.T) {
	s := newScene(t)
	connection, err := grpc.NewClient(s.address, grpc.WithTransportCredentials(insecure.NewCredentials()))
	must.Succeed(t, err)
	defer connection.Close()
	client := a2apb.NewA2AServiceClient(connection)
	_, err = client.SendMessage(t.Context(), &a2apb.SendMessageRequest{})
	same(t, status.Code(err), codes.Unauthenticated)
	stream, err := client.SendStreamingMessage(t.Context(), &a2apb.SendMessageRequest{})
	must.Succeed(t, err)
	_, err = stream.Recv()
	same(t, status.Code(err), codes.Unauthenticated)
}

func TestFiftyConcurrentInvocationsEachSendOnlyTheirOwnChain(t *testing.T) {
	s := newScene(t)
	const people = 50
	var arrived, answered sync.WaitGroup
	var chains sync.Map
	arrived.Add(people)
	s.skill = func(ctx context.Context, name string) error {
		arrived.Done()
		arrived.Wait()
		if err := s.callTool(ctx); err != nil {
			return err
		}
		hop, _ := waybill.HopFrom(ctx)
		called, _ := chains.LoadAndDelete(hop.Receipt.GetId())
		same(t, called, []waybill.Identity{{Issuer: s.People.URL(), Subject: name}, s.actor.Identity})
		return nil
	}
	s.tool = func(ctx context.Context) {
		hop, _ := waybill.HopFrom(ctx)
		chains.Store(hop.Receipt.GetParentId(), hop.Chain)
	}
	for i := range people {
		name := fmt.Sprint("person-", i)
		token := s.PersonToken(name)
		answered.Go(func() { same(t, s.ask(token, name), "<nil>") })
	}
	answered.Wait()
}

func (s *scene) count(operation string) (n int) {
	for _, decision := range s.Decisions() {
		if decision.GetReceipt().GetOperation() == operation {
			n++
		}
	}
	return n
}

func TestAToolIsAuthorizedByItsOwnReceiptOnlyForExactlyItsFacts(t *testing.T) {
	s := newScene(t)
	s.skill = func(ctx context.Context, _ string) error { return s.callTool(ctx) }
	var got []any
	s.tool = func(ctx context.Context) {
		try := func(skill, resource string) {
			got = append(got, reasonOf(waybill.Authorize(ctx, skill, "", resource)), s.count(receipt.Authorize))
		}
		try("get", "incident/1")
		try("get", "incident/2")
		try("other", "incident/1")
		s.Advance(receipt.Lifetime)
		try("get", "incident/1")
	}
	same(t, s.ask(s.PersonToken("dana"), "read"), "<nil>")
	same(t, got, []any{"<nil>", 0, "no_matching_policy", 1, "malformed_request", 2, "<nil>", 3})
}

func TestASubjectTokenIsRedeemedOnFirstUseAndAgainOnExpiry(t *testing.T) {
	s := newScene(t)
	s.tool = func(context.Context) {}
	var redeemed []int
	s.skill = func(ctx context.Context, _ string) (err error) {
		for _, later := range []time.Duration{0, time.Minute, 20 * time.Minute} {
			redeemed = append(redeemed, s.count(receipt.ExtendChain))
			s.Advance(later)
			err = errors.Join(err, s.callTool(ctx))
		}
		_, withoutToken := s.actor.Client().Get(s.URL + "/mcp/tickets")
		same(t, errors.Is(withoutToken, waybill.ErrNotDelegated), true)
		s.Advance(time.Hour)
		same(t, strings.Contains(fmt.Sprint(s.callTool(ctx)), "chain_ended"), true)
		return err
	}
	same(t, s.ask(s.PersonToken("dana"), "read"), "<nil>")
	same(t, redeemed, []int{0, 1, 1})
	same(t, s.count(receipt.BeginChain), 1)
}

func TestAContextThatOutlivesItsInvocationCanDoNothing(t *testing.T) {
	s := newScene(t)
	kept := make(chan context.Context, 1)
	s.tool = func(ctx context.Context) {
		ended, end := context.WithCancel(ctx)
		end()
		same(t, waybill.Authorize(ended, "get", "", "incident/1"), context.Canceled)
	}
	s.skill = func(ctx context.Context, _ string) error {
		kept <- ctx
		return s.callTool(ctx)
	}
	same(t, s.ask(s.PersonToken("dana"), "read"), "<nil>")
	ctx := <-kept
	rig.Eventually(t, "the invocation's end", func() bool { return ctx.Err() != nil })
	_, err := s.actor.Token(ctx)
	same(t, []error{err, waybill.Authorize(ctx, "read", "", "")}, []error{context.Canceled, context.Canceled})
}

func TestASourceRereadsItsFileAndPresentsOnlyToTheGateway(t *testing.T) {
	s := newScene(t)
	path := filepath.Join(t.TempDir(), "jwt")
	source := waybill.TokenClient{GatewayURL: s.URL}.Source(waybill.JWTFile(path), s.actor.JWT)
	must.Succeed(t, os.WriteFile(path, nil, 0o600))
	_, err := source.Token(t.Context())
	same(t, fmt.Sprint(err), "waybill: get a JWT: "+path+" is empty")
	must.Succeed(t, os.WriteFile(path, []byte("\ufeff"+s.PersonJWT("dana")+"\r\n"), 0o600))
	s.tool = func(context.Context) {}
	must.Succeed(t, callTool(t.Context(), source.Client(), s.URL+"/mcp/tickets", "get"))
	same(t, s.LastReceipt().GetSubject().GetSubject(), "dana")

	elsewhere := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		same(t, r.Header.Get("Authorization"), "")
		http.Redirect(w, r, s.URL+"/a2a/ops/agents/incident/rest/tasks", http.StatusTemporaryRedirect)
	}))
	defer elsewhere.Close()
	response, err := source.Client().Get(elsewhere.URL)
	must.Succeed(t, err)
	must.Succeed(t, response.Body.Close())
	same(t, []any{response.StatusCode, s.LastReceipt().GetReason()}, []any{http.StatusUnauthorized, "missing_token"})
}

func TestDeclareReplacesWhatACardSaidOfTheActor(t *testing.T) {
	var card a2a.AgentCard
	for _, subject := range []string{"old", "new"} {
		waybilla2a.Declare(&card, &waybill.Actor{Identity: waybill.Identity{Issuer: "cluster", Subject: subject}})
	}
	same(t, card.Capabilities.Extensions, []a2a.AgentExtension{
		{URI: waybill.GuardExtension},
		{URI: waybill.DelegationExtension, Params: map[string]any{"actor_identity": map[string]any{"iss": "cluster", "sub": "new"}}},
	})
}
