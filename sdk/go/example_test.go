package waybill_test

import (
	"context"
	"iter"
	"log"
	"net/http"

	"github.com/a2aproject/a2a-go/v2/a2a"
	"github.com/a2aproject/a2a-go/v2/a2aclient"
	"github.com/a2aproject/a2a-go/v2/a2aclient/agentcard"
	"github.com/a2aproject/a2a-go/v2/a2asrv"
	"github.com/modelcontextprotocol/go-sdk/mcp"

	waybill "github.com/waybill-gateway/waybill/sdk/go"
	"github.com/waybill-gateway/waybill/sdk/go/waybilla2a"
	"github.com/waybill-gateway/waybill/sdk/go/waybillmcp"
)

const gateway = "https://gateway.example.com"

// An agent asks before it closes an incident, and calls the tool in its caller's chain.
func Example() {
	const self = "https://agents.internal/incident"
	guard, err := waybill.NewGuard(waybill.GuardConfig{GatewayURL: gateway, Audience: self})
	if err != nil {
		log.Fatal(err)
	}
	identity := waybill.Identity{Issuer: "https://oidc.cluster.example.com", Subject: "system:serviceaccount:agents:incident"}
	actor := &waybill.Actor{GatewayURL: gateway, Identity: identity, JWT: waybill.JWTFile("/var/run/secrets/waybill/token")}

	executor := a2asrv.AgentExecutorFunc(func(ctx context.Context, _ *a2asrv.ExecutorContext) iter.Seq2[a2a.Event, error] {
		return func(yield func(a2a.Event, error) bool) {
			err := waybill.Authorize(ctx, "close-incident", "", "incident/4711")
			if err == nil {
				err = callTool(ctx, actor.Client(), gateway+"/mcp/tickets", "close_incident")
			}
			yield(a2a.NewMessage(a2a.MessageRoleAgent, a2a.NewTextPart("closed")), err)
		}
	})
	card := &a2a.AgentCard{Name: "incident", SupportedInterfaces: []*a2a.AgentInterface{a2a.NewAgentInterface(self, a2a.TransportProtocolJSONRPC)}}
	waybilla2a.Declare(card, actor)
	mux := http.NewServeMux()
	mux.Handle("/incident", a2asrv.NewJSONRPCHandler(waybilla2a.NewHandler(executor, actor)))
	mux.Handle("/incident"+a2asrv.WellKnownAgentCardPath, a2asrv.NewStaticAgentCardHandler(card))
	log.Fatal(http.ListenAndServe("127.0.0.1:8080", guard.Handler(mux)))
}

func callTool(ctx context.Context, client *http.Client, endpoint, tool string) error {
	transport := &mcp.StreamableClientTransport{Endpoint: endpoint, HTTPClient: client, DisableStandaloneSSE: true}
	session, err := mcp.NewClient(&mcp.Implementation{Name: "incident", Version: "1"}, nil).Connect(ctx, transport, nil)
	if err != nil {
		return err
	}
	defer session.Close()
	_, err = session.CallTool(ctx, &mcp.CallToolParams{Name: tool})
	return err
}

func Example_mcpServer() {
	guard, err := waybill.NewGuard(waybill.GuardConfig{GatewayURL: gateway, Audience: "https://tickets.internal/mcp"})
	if err != nil {
		log.Fatal(err)
	}
	server := mcp.NewServer(&mcp.Implementation{Name: "tickets", Version: "1"}, nil)
	log.Fatal(http.ListenAndServe("127.0.0.1:8080", waybillmcp.NewHandler(server, guard, nil)))
}

// A scheduled agent begins chains of its own.
func ExampleTokenClient_Source() {
	ctx := context.Background()
	client := waybill.TokenClient{GatewayURL: gateway}.Source(nil, waybill.JWTFile("/var/run/secrets/waybill/token")).Client()
	card, err := agentcard.NewResolver(client).Resolve(ctx, gateway+"/a2a/ops/agents/triage")
	if err != nil {
		log.Fatal(err)
	}
	triage, err := a2aclient.NewFromCard(ctx, card, a2aclient.WithJSONRPCTransport(client))
	if err != nil {
		log.Fatal(err)
	}
	log.Print(triage.SendMessage(ctx, &a2a.SendMessageRequest{Message: a2a.NewMessage(a2a.MessageRoleUser, a2a.NewTextPart("What is open?"))}))
}
