package mcp_test

import (
	"context"
	"errors"
	"fmt"
	"iter"
	"net/http"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/modelcontextprotocol/go-sdk/jsonrpc"
	sdk "github.com/modelcontextprotocol/go-sdk/mcp"
	"github.com/modelcontextprotocol/go-sdk/oauthex"
	"golang.org/x/oauth2"

	"github.com/waybill-gateway/waybill/test/rig"
)

var allRevisions = []string{"2025-03-26", "2025-06-18", "2025-11-25", stateless}

func text(text string) *sdk.CallToolResult {
	return &sdk.CallToolResult{Content: []sdk.Content{&sdk.TextContent{Text: text}}}
}

// notes is a server on the Go SDK. Its lists have one entry a page, so some are emptied.
func notes() *sdk.Server {
	server := sdk.NewServer(&sdk.Implementation{Name: "notes"}, &sdk.ServerOptions{
		PageSize:           1,
		SubscribeHandler:   func(context.Context, *sdk.SubscribeRequest) error { return nil },
		UnsubscribeHandler: func(context.Context, *sdk.UnsubscribeRequest) error { return nil },
		CompletionHandler: func(context.Context, *sdk.CompleteRequest) (*sdk.CompleteResult, error) {
			return &sdk.CompleteResult{Completion: sdk.CompletionResultDetails{Values: []string{"suggestion"}}}, nil
		},
	})
	read := func(_ context.Context, r *sdk.ReadResourceRequest) (*sdk.ReadResourceResult, error) {
		return &sdk.ReadResourceResult{Contents: []*sdk.ResourceContents{{URI: r.Params.URI, Text: "note"}}}, nil
	}
	for _, name := range []string{"private", "public"} {
		addTool(server, name, func(*sdk.CallToolRequest) (*sdk.CallToolResult, error) { return text(name), nil })
		server.AddPrompt(&sdk.Prompt{Name: name}, func(context.Context, *sdk.GetPromptRequest) (*sdk.GetPromptResult, error) {
			return &sdk.GetPromptResult{Messages: []*sdk.PromptMessage{{Role: "user", Content: &sdk.TextContent{Text: name}}}}, nil
		})
		server.AddResource(&sdk.Resource{Name: name, URI: "note://" + name}, read)
		server.AddResourceTemplate(&sdk.ResourceTemplate{Name: name, URITemplate: "note://" + name + "/{id}"}, read)
	}
	return server
}

func addTool(server *sdk.Server, name string, run func(*sdk.CallToolRequest) (*sdk.CallToolResult, error)) {
	server.AddTool(&sdk.Tool{Name: name, InputSchema: map[string]any{"type": "object"}},
		func(_ context.Context, r *sdk.CallToolRequest) (*sdk.CallToolResult, error) { return run(r) })
}

func serveSDK(server *sdk.Server, options sdk.StreamableHTTPOptions) http.Handler {
	return sdk.NewStreamableHTTPHandler(func(*http.Request) *sdk.Server { return server }, &options)
}

func (f *fixture) dial(token, revision string, options *sdk.ClientOptions) (*sdk.ClientSession, error) {
	client := oauth2.NewClient(f.Context(), oauth2.StaticTokenSource(&oauth2.Token{AccessToken: token}))
	return sdk.NewClient(&sdk.Implementation{Name: "test"}, options).
		Connect(f.Context(), &sdk.StreamableClientTransport{Endpoint: f.url, HTTPClient: client}, &sdk.ClientSessionOptions{ProtocolVersion: revision})
}

func (f *fixture) connect(token, revision string, options *sdk.ClientOptions) *sdk.ClientSession {
	f.Helper()
	session, err := f.dial(token, revision, options)
	if err != nil {
		f.Fatal(err)
	}
	f.Cleanup(func() { _ = session.Close() })
	return session
}

func (f *fixture) callTool(session *sdk.ClientSession, name string) string {
	f.Helper()
	params := &sdk.CallToolParams{Name: name}
	params.SetProgressToken("progress")
	result, err := session.CallTool(f.Context(), params)
	if err != nil {
		f.Fatalf("%s: %v", name, err)
	}
	return result.Content[0].(*sdk.TextContent).Text
}

func (f *fixture) wantReceipts(summaries ...string) {
	f.Helper()
	var got []string
	for _, decision := range f.rig.Decisions() {
		got = append(got, summary(decision.GetReceipt()))
	}
	for _, wanted := range summaries {
		if !slices.Contains(got, wanted) {
			f.Errorf("no receipt %q among:\n%s", wanted, strings.Join(got, "\n"))
		}
	}
}

func names[T any](t testing.TB, entries iter.Seq2[T, error], name func(T) string) string {
	t.Helper()
	var all []string
	for entry, err := range entries {
		if err != nil {
			t.Fatal(err)
		}
		all = append(all, name(entry))
	}
	return strings.Join(all, " ")
}

func TestEveryRevisionIsDecidedAndFiltered(t *testing.T) {
	t.Parallel()
	for _, revision := range allRevisions {
		for _, asJSON := range []bool{false, true} {
			t.Run(fmt.Sprint(revision, " JSON=", asJSON), func(t *testing.T) {
				f := start(t, serveSDK(notes(), sdk.StreamableHTTPOptions{Stateless: revision == stateless, JSONResponse: asJSON}))
				session, ctx := f.connect(f.dana, revision, nil), t.Context()
				want(t, "revision", session.InitializeResult().ProtocolVersion, revision)

				want(t, "tools", names(t, session.Tools(ctx, nil), func(e *sdk.Tool) string { return e.Name }), "public")
				want(t, "prompts", names(t, session.Prompts(ctx, nil), func(e *sdk.Prompt) string { return e.Name }), "public")
				want(t, "resources", names(t, session.Resources(ctx, nil), func(e *sdk.Resource) string { return e.Name }), "public")
				want(t, "templates", names(t, session.ResourceTemplates(ctx, nil), func(e *sdk.ResourceTemplate) string { return e.Name }), "public")

				complete := func(ref *sdk.CompleteReference) (any, error) {
					return session.Complete(ctx, &sdk.CompleteParams{Ref: ref, Argument: sdk.CompleteParamsArgument{Name: "id"}})
				}
				for what, use := range map[string]func(string) (any, error){
					"tool":   func(n string) (any, error) { return session.CallTool(ctx, &sdk.CallToolParams{Name: n}) },
					"prompt": func(n string) (any, error) { return session.GetPrompt(ctx, &sdk.GetPromptParams{Name: n}) },
					"resource": func(n string) (any, error) {
						return session.ReadResource(ctx, &sdk.ReadResourceParams{URI: "note://" + n})
					},
					"prompt's completion": func(n string) (any, error) {
						return complete(&sdk.CompleteReference{Type: "ref/prompt", Name: n})
					},
					"template's completion": func(n string) (any, error) {
						return complete(&sdk.CompleteReference{Type: "ref/resource", URI: "note://" + n + "/{id}"})
					},
				} {
					_, err := use("private")
					if denial, ok := errors.AsType[*jsonrpc.Error](err); !ok || denial.Code != -31403 || !strings.Contains(denial.Message, f.rig.LastReceipt().GetId()) {
						t.Errorf("private %s: got %v, want a denial that names its receipt", what, err)
					}
					if _, err := use("public"); err != nil {
						t.Errorf("public %s: %v", what, err)
					}
					want(t, what+"'s result", f.rig.Result(f.rig.LastReceipt().GetId()).GetStatus(), "ok")
				}
				want(t, "close", session.Close(), nil)

				f.wantReceipts(
					"tools/list server reach allowed",
					"tools/call tool public full allowed", "tools/call tool private full denied_by_policy",
					"prompts/get prompt public full allowed", "prompts/get prompt private full no_matching_policy",
					"resources/read resource note://public full allowed", "resources/read resource note://private full denied_by_policy",
					"completion/complete prompt private full no_matching_policy",
					"completion/complete resource note://private/{id} full denied_by_policy",
				)
				if revision == stateless {
					f.wantReceipts("server/discover server reach allowed")
				} else {
					f.wantReceipts("initialize server reach allowed", "notifications/initialized server reach allowed",
						"GET server reach allowed", "DELETE server reach allowed")
				}
				replicas := map[string]bool{}
				for _, sent := range f.dispatched() {
					recorded := f.rig.Decision(sent.Header.Get("Waybill-Receipt-Id")).GetReceipt()
					want(t, "the receipt of a dispatch", recorded.GetOutcome(), "allow")
					replicas[recorded.GetReplica()] = true
				}
				want(t, "replicas used", len(replicas), 2)
			})
		}
	}
}

//nolint:staticcheck // Sampling is deprecated, and still in every revision that the gateway serves.
func TestServerAsksClient(t *testing.T) {
	t.Parallel()
	for _, revision := range allRevisions[1:] {
		t.Run(revision, func(t *testing.T) {
			server := notes()
			addTool(server, "ask", func(r *sdk.CallToolRequest) (*sdk.CallToolResult, error) {
				if who, ok := r.Params.InputResponses["who"].(*sdk.ElicitResult); ok {
					return text(fmt.Sprint(who.Content["name"], " ", len(r.Params.InputResponses))), nil
				}
				return &sdk.CallToolResult{InputRequests: sdk.InputRequestMap{
					"who":  &sdk.ElicitParams{Message: "Who?", RequestedSchema: map[string]any{"type": "object", "properties": map[string]any{"name": map[string]any{"type": "string"}}}},
					"poem": &sdk.CreateMessageParams{MaxTokens: 1, Messages: []*sdk.SamplingMessage{{Role: "user", Content: &sdk.TextContent{Text: "Sing"}}}},
				}}, nil
			})
			progress := make(chan string)
			server.AddTool(&sdk.Tool{Name: "slow", InputSchema: map[string]any{"type": "object"}}, func(ctx context.Context, r *sdk.CallToolRequest) (*sdk.CallToolResult, error) {
				err := r.Session.NotifyProgress(ctx, &sdk.ProgressNotificationParams{ProgressToken: r.Params.GetProgressToken(), Message: "halfway"})
				return text(<-progress), err
			})
			f := start(t, serveSDK(server, sdk.StreamableHTTPOptions{Stateless: revision == stateless}))
			session := f.connect(f.dana, revision, &sdk.ClientOptions{
				ElicitationHandler: func(context.Context, *sdk.ElicitRequest) (*sdk.ElicitResult, error) {
					return &sdk.ElicitResult{Action: "accept", Content: map[string]any{"name": "Dana"}}, nil
				},
				CreateMessageHandler: func(context.Context, *sdk.CreateMessageRequest) (*sdk.CreateMessageResult, error) {
					return &sdk.CreateMessageResult{Role: "assistant", Model: "none", Content: &sdk.TextContent{Text: "La"}}, nil
				},
				ProgressNotificationHandler: func(_ context.Context, r *sdk.ProgressNotificationClientRequest) { progress <- r.Params.Message },
			})
			want(t, "answers", f.callTool(session, "ask"), "Dana 2")
			// The tool ends only after its notification has reached the client.
			want(t, "progress", f.callTool(session, "slow"), "halfway")
			if revision != stateless {
				f.wantReceipts("response server reach allowed")
			}
		})
	}
}

func TestSubscriptionDeliversUpdates(t *testing.T) {
	t.Parallel()
	for revision, method := range map[string]string{"2025-11-25": "resources/subscribe", stateless: "subscriptions/listen"} {
		t.Run(revision, func(t *testing.T) {
			server, updates := notes(), make(chan string, 10000)
			f := start(t, serveSDK(server, sdk.StreamableHTTPOptions{Stateless: revision == stateless}))
			session := f.connect(f.dana, revision, &sdk.ClientOptions{
				ResourceUpdatedHandler: func(_ context.Context, r *sdk.ResourceUpdatedNotificationRequest) { updates <- r.Params.URI },
			})
			_ = session.Subscribe(t.Context(), &sdk.SubscribeParams{URI: "note://private"})
			want(t, "subscribe", session.Subscribe(t.Context(), &sdk.SubscribeParams{URI: "note://public"}), nil)
			rig.Eventually(t, "an update", func() bool {
				for _, uri := range []string{"note://private", "note://public"} {
					_ = server.ResourceUpdated(t.Context(), &sdk.ResourceUpdatedNotificationParams{URI: uri})
				}
				return len(updates) > 0
			})
			want(t, "update", <-updates, "note://public")
			f.wantReceipts(method+" resource note://public full allowed", method+" resource note://private full denied_by_policy")
		})
	}
}

func TestListReplayedOnAResumedStreamIsFiltered(t *testing.T) {
	server := notes()
	server.AddReceivingMiddleware(func(next sdk.MethodHandler) sdk.MethodHandler {
		return func(ctx context.Context, method string, r sdk.Request) (sdk.Result, error) {
			if method == "tools/list" {
				r.GetExtra().CloseSSEStream(sdk.CloseSSEStreamArgs{RetryAfter: time.Millisecond})
			}
			return next(ctx, method, r)
		}
	})
	f := start(t, serveSDK(server, sdk.StreamableHTTPOptions{EventStore: sdk.NewMemoryEventStore(nil)}))
	session := f.connect(f.dana, "2025-11-25", nil)
	want(t, "tools", names(t, session.Tools(t.Context(), nil), func(e *sdk.Tool) string { return e.Name }), "public")
	if !slices.ContainsFunc(f.dispatched(), func(r received) bool { return r.Header.Get("Last-Event-ID") != "" }) {
		t.Error("no stream was resumed")
	}
}

func TestClientFallsBackToASession(t *testing.T) {
	f := start(t, serveSDK(notes(), sdk.StreamableHTTPOptions{}))
	session := f.connect(f.dana, "", nil)
	want(t, "revision", session.InitializeResult().ProtocolVersion, "2025-11-25")
	want(t, "call", f.callTool(session, "public"), "public")
}

func TestSessionOutlivesReplicasAndTokensButNotItsServer(t *testing.T) {
	server := notes()
	f := start(t, serveSDK(server, sdk.StreamableHTTPOptions{}))
	session := f.connect(f.dana, "2025-11-25", nil)
	f.rig.RestartReplicas()
	want(t, "call", f.callTool(session, "public"), "public")
	want(t, "another token of the owner's", f.post(f.rig.PersonToken("dana"), request("ping", "{}"), "Mcp-Session-Id: "+session.ID()).StatusCode, 200)

	f.serve(serveSDK(server, sdk.StreamableHTTPOptions{}).ServeHTTP)
	if err := session.Ping(t.Context(), nil); !errors.Is(err, sdk.ErrSessionMissing) {
		t.Errorf("got %v, want a lost session", err)
	}
	want(t, "a fresh session", f.callTool(f.connect(f.dana, "2025-11-25", nil), "public"), "public")
}

func TestCallerWithNoReachCannotOpenASession(t *testing.T) {
	f := start(t, serveSDK(notes(), sdk.StreamableHTTPOptions{}))
	_, err := f.dial(f.rig.AgentToken("nightly"), "", nil)
	wantIn(t, fmt.Sprint(err), "no_matching_policy")
	want(t, "dispatches", len(f.dispatched()), 0)
	f.wantReceipts("server/discover server reach no_matching_policy", "initialize server reach no_matching_policy")
}

func TestClientFindsItsWayToAToken(t *testing.T) {
	f := start(t, serveSDK(notes(), sdk.StreamableHTTPOptions{Stateless: true}))
	f.rig.Apply(`{kind: Policy, name: agents, subject: {principalKind: agent}, actor: {any: true}, target: {accessType: tool, server: notes, names: [public]}, effect: allow}`)
	for _, called := range []string{f.url, f.url + "/"} {
		f.url = called
		refused := f.post("", callEcho)
		refused.wantRefused(401, -31401, "missing_token")
		challenges, err := oauthex.ParseWWWAuthenticate(refused.Header.Values("WWW-Authenticate"))
		if err != nil || len(challenges) != 1 || challenges[0].Params["error"] != "" {
			t.Fatalf("challenges %v: %v", challenges, err)
		}
		// The SDK checks that the metadata's resource is the URL that was called.
		metadata, err := oauthex.GetProtectedResourceMetadata(t.Context(), challenges[0].Params["resource_metadata"], called, nil)
		if err != nil {
			t.Fatal(err)
		}
		issuer := metadata.AuthorizationServers[0]
		endpoints, err := oauthex.GetAuthServerMeta(t.Context(), issuer+"/.well-known/oauth-authorization-server", issuer, nil)
		if err != nil {
			t.Fatal(err)
		}
		want(t, "token endpoint", endpoints.TokenEndpoint, f.rig.URL+"/token")
		form := rig.Form("", f.rig.AgentJWT("nightly"))
		form.Set("resource", metadata.Resource)
		want(t, "call", f.callTool(f.connect(f.rig.Exchange(form).Token, "", nil), "public"), "public")
		f.dispatched()
	}
}
