package demo

import (
	"context"
	"errors"
	"fmt"
	"iter"
	"log/slog"
	"net/http"

	"github.com/a2aproject/a2a-go/v2/a2a"
	"github.com/a2aproject/a2a-go/v2/a2aclient"
	"github.com/a2aproject/a2a-go/v2/a2aclient/agentcard"
	"github.com/a2aproject/a2a-go/v2/a2asrv"
	"github.com/modelcontextprotocol/go-sdk/mcp"

	waybill "github.com/waybill-gateway/waybill/sdk/go"
	"github.com/waybill-gateway/waybill/sdk/go/waybilla2a"
)

// The skills that both agents offer.
const (
	ReadIncident  = "read-incident"
	CloseIncident = "close-incident"
)

// A Request is the data part that both agents dispatch on. The bridge's facts
// read the same two fields.
type Request struct {
	Skill string `json:"skill"`
	ID    int    `json:"id"`
}

// Ask sends a request to an agent through the gateway, and returns its answer.
func (c *Cast) Ask(ctx context.Context, token, agent string, request Request) (string, error) {
	return c.ask(ctx, c.client(token), agent, request)
}

func (c *Cast) ask(ctx context.Context, gateway *http.Client, agent string, request Request) (string, error) {
	card, err := agentcard.NewResolver(gateway).Resolve(ctx, c.agentURL(agent))
	if err != nil {
		return "", err
	}
	client, err := a2aclient.NewFromCard(ctx, card, a2aclient.WithJSONRPCTransport(gateway))
	if err != nil {
		return "", err
	}
	result, err := client.SendMessage(ctx, &a2a.SendMessageRequest{Message: a2a.NewMessage(a2a.MessageRoleUser, a2a.NewDataPart(request))})
	if err != nil {
		return "", err
	}
	answer, ok := result.(*a2a.Message)
	if !ok || len(answer.Parts) == 0 {
		return "", fmt.Errorf("%s did not answer with a message", agent)
	}
	return answer.Parts[0].Text(), nil
}

func (c *Cast) agentURL(agent string) string {
	return c.gatewayURL + "/a2a/ops/agents/" + agent
}

// work is what an agent does with a request, given a client that carries the chain on.
type work func(ctx context.Context, gateway *http.Client, request Request) (string, error)

func (c *Cast) triage(ctx context.Context, gateway *http.Client, request Request) (string, error) {
	return c.ask(ctx, gateway, "incident", request)
}

func (c *Cast) incident(ctx context.Context, gateway *http.Client, request Request) (string, error) {
	tool, ok := map[string]string{ReadIncident: "get_incident", CloseIncident: "close_incident"}[request.Skill]
	if !ok {
		return "", fmt.Errorf("no skill %q", request.Skill)
	}
	transport := &mcp.StreamableClientTransport{Endpoint: c.gatewayURL + "/mcp/tickets", HTTPClient: gateway, DisableStandaloneSSE: true}
	session, err := mcp.NewClient(&mcp.Implementation{Name: "incident", Version: "1"}, nil).Connect(ctx, transport, nil)
	if err != nil {
		return "", err
	}
	defer session.Close()
	result, err := session.CallTool(ctx, &mcp.CallToolParams{Name: tool, Arguments: incidentArguments{ID: request.ID}})
	if err != nil {
		return "", err
	}
	for _, content := range result.Content {
		if text, ok := content.(*mcp.TextContent); ok {
			return text.Text, nil
		}
	}
	return "", fmt.Errorf("%s gave no text", tool)
}

// mountAgent serves an agent that runs the guard and carries its callers' chains on.
func (c *Cast) mountAgent(mux *http.ServeMux, name, description string, do work) error {
	guard, err := c.guard(c.agentsURL + "/" + name)
	if err != nil {
		return err
	}
	actor := &waybill.Actor{
		GatewayURL: c.gatewayURL, HTTPClient: c.toGateway,
		Identity: waybill.Identity{Issuer: c.Agents.URL(), Subject: name},
		JWT:      func(context.Context) (string, error) { return c.agentJWT(name) },
	}
	card := &a2a.AgentCard{
		Name: name, Description: description, Version: "1",
		SupportedInterfaces: []*a2a.AgentInterface{a2a.NewAgentInterface(c.agentsURL+"/"+name, a2a.TransportProtocolJSONRPC)},
		DefaultInputModes:   []string{"application/json"},
		DefaultOutputModes:  []string{"text/plain"},
		Skills: []a2a.AgentSkill{
			{ID: ReadIncident, Name: "Read an incident", Description: "Says what an incident is about.", Tags: []string{"incidents"}},
			{ID: CloseIncident, Name: "Close an incident", Description: "Marks an incident as closed.", Tags: []string{"incidents"}},
		},
	}
	waybilla2a.Declare(card, actor)
	executor := a2asrv.AgentExecutorFunc(func(ctx context.Context, call *a2asrv.ExecutorContext) iter.Seq2[a2a.Event, error] {
		return func(yield func(a2a.Event, error) bool) {
			answer, err := perform(ctx, actor, call.Message, do)
			if err != nil {
				answer = name + " could not do that: " + err.Error()
			}
			yield(a2a.NewMessage(a2a.MessageRoleAgent, a2a.NewTextPart(answer)), nil)
		}
	})
	handler := waybilla2a.NewHandler(executor, actor, a2asrv.WithLogger(slog.New(slog.DiscardHandler)))
	mux.Handle("/"+name, guard.Handler(a2asrv.NewJSONRPCHandler(handler)))
	mux.Handle("/"+name+a2asrv.WellKnownAgentCardPath, a2asrv.NewStaticAgentCardHandler(card))
	return nil
}

// perform does what a message asks, if that is what the gateway allowed.
func perform(ctx context.Context, actor *waybill.Actor, message *a2a.Message, do work) (string, error) {
	request, err := readRequest(message)
	if err != nil {
		return "", err
	}
	if err := waybill.Authorize(ctx, request.Skill, "", fmt.Sprint("incident/", request.ID)); err != nil {
		return "", err
	}
	return do(ctx, actor.Client(), request)
}

// readRequest takes the exact keys that the facts read. Decoding into a struct
// would also take "Skill", and so could run what the gateway did not see.
func readRequest(message *a2a.Message) (Request, error) {
	for _, part := range message.Parts {
		if part.Data() == nil {
			continue
		}
		data, _ := part.Data().(map[string]any)
		skill, _ := data["skill"].(string)
		if id, ok := data["id"].(float64); ok && id == float64(int(id)) {
			return Request{Skill: skill, ID: int(id)}, nil
		}
		break
	}
	return Request{}, errors.New(`the first data part must be like {"skill": "read-incident", "id": 4711}`)
}
