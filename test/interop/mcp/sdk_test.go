// Package mcp_test runs clients and servers on the Go, TypeScript and Python MCP
// SDKs against each other, through two replicas taken in turn.
package mcp_test

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"net/http"
	"net/http/httptest"
	"slices"
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"
	"github.com/modelcontextprotocol/go-sdk/jsonrpc"
	sdk "github.com/modelcontextprotocol/go-sdk/mcp"
	"golang.org/x/oauth2"

	"github.com/waybill-gateway/waybill/test/interop/peer"
	"github.com/waybill-gateway/waybill/test/rig"
)

const (
	sessions  = "2025-11-25"
	stateless = "2026-07-28"

	resources = `
{kind: McpServer, name: notes, gateway: default, url: %q}
---
{kind: Policy, name: tools, subject: {principalKind: agent}, actor: {any: true}, target: {accessType: tool, server: notes, names: [echo, ask, later]}, effect: allow}
---
{kind: Policy, name: prompts, subject: {principalKind: agent}, actor: {any: true}, target: {accessType: prompt, server: notes, names: [public]}, effect: allow}
---
{kind: Policy, name: resources, subject: {principalKind: agent}, actor: {any: true}, target: {accessType: resource, server: notes, names: ["note://public"]}, effect: allow}
`
)

// seen is what a client reports of a server's catalog.
type seen struct {
	Revision                  string
	Tools, Prompts, Resources []string
	Denial                    struct {
		Code    int64
		Message string
	}
	Echo, Prompt, Resource, Ask, Later string
	Tasks                              int
}

// A client gets a token with a workload's JWT, and tries the catalog and the extra tools.
type client func(t *testing.T, gateway *rig.Rig, jwt string, extras ...string) seen

func script(file, mode string) client {
	return func(t *testing.T, gateway *rig.Rig, jwt string, extras ...string) (report seen) {
		output := peer.Run(t, file, append([]string{gateway.URL + "/mcp/notes", gateway.URL, jwt, mode}, extras...)...)
		if err := json.Unmarshal(output, &report); err != nil {
			t.Fatalf("%v in %s", err, output)
		}
		return report
	}
}

func TestEveryClientWithEveryServer(t *testing.T) {
	clients := []struct {
		name, revision string
		run            client
	}{
		{"go", stateless, goClient},
		{"typescript-v1", sessions, script("peers/client.js", "v1")},
		{"typescript-v2", stateless, script("peers/client.js", "v2")},
		{"python", stateless, script("peers/client.py", "auto")},
		{"python-legacy", sessions, script("peers/client.py", "legacy")},
	}
	for _, server := range []struct {
		name, revision, script string
		// keepsSessions says that it can put a question to a client of an older revision.
		keepsSessions, hasTasks bool
	}{
		{name: "go", revision: sessions, keepsSessions: true},
		{name: "go-stateless", revision: stateless},
		{name: "typescript-v1", revision: sessions, script: "peers/server-v1.js", keepsSessions: true, hasTasks: true},
		{name: "typescript-v2", revision: stateless, script: "peers/server-v2.js"},
		{name: "python", revision: stateless, script: "peers/server.py", keepsSessions: true},
	} {
		t.Run(server.name, func(t *testing.T) {
			t.Parallel()
			var url string
			if server.script == "" {
				url = goServer(t, !server.keepsSessions)
			} else {
				url = peer.Serve(t, server.script)
			}
			gateway := rig.New(t, rig.Options{Replicas: 2})
			gateway.Apply(resources, url)

			for _, client := range clients {
				t.Run(client.name, func(t *testing.T) {
					want := seen{
						Revision: min(client.revision, server.revision),
						Tools:    []string{"ask", "echo"}, Prompts: []string{"public"}, Resources: []string{"note://public"},
						Echo: "héllo", Prompt: "public", Resource: "public",
					}
					var extras []string
					if want.Revision == stateless || server.keepsSessions {
						extras, want.Ask = append(extras, "ask"), "triage"
					}
					if server.hasTasks {
						want.Tools = append(want.Tools, "later")
						if client.name == "typescript-v1" {
							extras, want.Later, want.Tasks = append(extras, "later"), "done", 1
						}
					}
					got := client.run(t, gateway, gateway.AgentJWT(client.name), extras...)
					slices.Sort(got.Tools)

					denial := checkReceipts(t, gateway, client.name)
					want.Denial.Code, want.Denial.Message = -31403, got.Denial.Message
					if diff := cmp.Diff(want, got); diff != "" || !strings.Contains(got.Denial.Message, denial) {
						t.Errorf("the denial %q should name %s (-want +got):\n%s", got.Denial.Message, denial, diff)
					}
				})
			}
		})
	}
}

// checkReceipts checks what the log holds of one agent, and returns the id of its one denial.
func checkReceipts(t *testing.T, gateway *rig.Rig, agent string) (denial string) {
	t.Helper()
	recorded, replicas := map[string]bool{}, map[string]bool{}
	for _, decision := range gateway.Decisions() {
		r := decision.GetReceipt()
		if r.GetActor().GetSubject() != agent {
			continue
		}
		recorded[r.GetOperation()+" "+r.GetTarget().GetName()], replicas[r.GetReplica()] = true, true
		if r.GetOutcome() == "allow" {
			continue
		}
		if denial != "" || r.GetTarget().GetName() != "private" {
			t.Errorf("denied: %v", r)
		}
		denial = r.GetId()
	}
	for _, call := range []string{"BeginChain ", "tools/list ", "tools/call echo", "tools/call private", "prompts/get public", "resources/read note://public"} {
		if !recorded[call] {
			t.Errorf("no receipt for %q in %v", call, recorded)
		}
	}
	if len(replicas) != 2 {
		t.Errorf("served by %v", replicas)
	}
	return denial
}

func goServer(t *testing.T, stateless bool) string {
	server := sdk.NewServer(&sdk.Implementation{Name: "go", Version: "1"}, nil)
	type input struct {
		Text string `json:"text,omitempty"`
	}
	for _, name := range []string{"echo", "private", "ask"} {
		sdk.AddTool(server, &sdk.Tool{Name: name}, func(_ context.Context, r *sdk.CallToolRequest, in input) (*sdk.CallToolResult, any, error) {
			if who, ok := r.Params.InputResponses["who"].(*sdk.ElicitResult); ok {
				in.Text = fmt.Sprint(who.Content["name"])
			} else if name == "ask" {
				schema := json.RawMessage(`{"type":"object","properties":{"name":{"type":"string"}}}`)
				return &sdk.CallToolResult{InputRequests: sdk.InputRequestMap{"who": &sdk.ElicitParams{Message: "Who is there?", RequestedSchema: schema}}}, nil, nil
			}
			return &sdk.CallToolResult{Content: []sdk.Content{&sdk.TextContent{Text: in.Text}}}, nil, nil
		})
	}
	for _, name := range []string{"public", "private"} {
		server.AddPrompt(&sdk.Prompt{Name: name}, func(context.Context, *sdk.GetPromptRequest) (*sdk.GetPromptResult, error) {
			return &sdk.GetPromptResult{Messages: []*sdk.PromptMessage{{Role: "user", Content: &sdk.TextContent{Text: name}}}}, nil
		})
		server.AddResource(&sdk.Resource{Name: name, URI: "note://" + name}, func(_ context.Context, r *sdk.ReadResourceRequest) (*sdk.ReadResourceResult, error) {
			return &sdk.ReadResourceResult{Contents: []*sdk.ResourceContents{{URI: r.Params.URI, Text: name}}}, nil
		})
	}
	listener := httptest.NewServer(sdk.NewStreamableHTTPHandler(func(*http.Request) *sdk.Server { return server }, &sdk.StreamableHTTPOptions{Stateless: stateless}))
	t.Cleanup(listener.Close)
	return listener.URL
}

// goClient is handed its token, since the Go SDK has no grant that takes a JWT.
func goClient(t *testing.T, gateway *rig.Rig, jwt string, extras ...string) (report seen) {
	ctx := t.Context()
	check := func(err error) {
		t.Helper()
		if err != nil {
			t.Fatal(err)
		}
	}
	session, err := sdk.NewClient(&sdk.Implementation{Name: "go", Version: "1"}, &sdk.ClientOptions{
		ElicitationHandler: func(context.Context, *sdk.ElicitRequest) (*sdk.ElicitResult, error) {
			return &sdk.ElicitResult{Action: "accept", Content: map[string]any{"name": "triage"}}, nil
		},
	}).Connect(ctx, &sdk.StreamableClientTransport{
		Endpoint:   gateway.URL + "/mcp/notes",
		HTTPClient: oauth2.NewClient(ctx, oauth2.StaticTokenSource(&oauth2.Token{AccessToken: gateway.Token("", jwt)})),
	}, nil)
	check(err)
	defer session.Close()

	report.Revision = session.InitializeResult().ProtocolVersion
	for tool, err := range session.Tools(ctx, nil) {
		check(err)
		report.Tools = append(report.Tools, tool.Name)
	}
	for prompt, err := range session.Prompts(ctx, nil) {
		check(err)
		report.Prompts = append(report.Prompts, prompt.Name)
	}
	for resource, err := range session.Resources(ctx, nil) {
		check(err)
		report.Resources = append(report.Resources, resource.URI)
	}
	_, err = session.CallTool(ctx, &sdk.CallToolParams{Name: "private"})
	if denial, ok := errors.AsType[*jsonrpc.Error](err); ok {
		report.Denial.Code, report.Denial.Message = denial.Code, denial.Message
	}
	call := func(name string, arguments map[string]any) string {
		result, err := session.CallTool(ctx, &sdk.CallToolParams{Name: name, Arguments: arguments})
		check(err)
		return result.Content[0].(*sdk.TextContent).Text
	}
	report.Echo = call("echo", map[string]any{"text": "héllo"})
	if slices.Contains(extras, "ask") {
		report.Ask = call("ask", map[string]any{})
	}
	prompt, err := session.GetPrompt(ctx, &sdk.GetPromptParams{Name: "public"})
	check(err)
	resource, err := session.ReadResource(ctx, &sdk.ReadResourceParams{URI: "note://public"})
	check(err)
	report.Prompt, report.Resource = prompt.Messages[0].Content.(*sdk.TextContent).Text, resource.Contents[0].Text
	return report
}
