package formats

import (
	"encoding/json"
	"fmt"
	"net/http"
	"net/http/httptest"
	"strings"
	"sync/atomic"
	"testing"
)

const (
	ticketsKey  = "throw-away-tickets-key"
	redirectURI = "http://127.0.0.1/callback"
	asForm      = "Content-Type: application/x-www-form-urlencoded"

	// targets is a format for the URL of an upstream.
	targets = `
{kind: McpServer, name: tickets, gateway: default, url: "%[1]s/tickets", credential: {header: {secret: tickets, prefix: "Bearer "}},
  facts: [{names: ["*"], resource: "'incident/' + string(arguments.id)"}]}
---
{kind: Bridge, name: ops, gateway: default, agentHost: %[1]q, agents: [{name: triage}]}`
)

// An upstream serves the MCP server "tickets", which wants its key, and the agent
// "triage", which knows one task.
type upstream struct {
	url string
	// extensions are those in the agent's card, and subjectToken is the last that it was sent.
	extensions   string
	subjectToken atomic.Value
}

func startUpstream(t *testing.T, extensions ...string) *upstream {
	u := &upstream{extensions: strings.Join(extensions, ",")}
	server := httptest.NewServer(u)
	t.Cleanup(server.Close)
	u.url = server.URL
	return u
}

func (u *upstream) ServeHTTP(w http.ResponseWriter, r *http.Request) {
	var call struct {
		Method string
		Params struct {
			Message struct {
				MessageID string
				Metadata  map[string]string
			}
		}
	}
	_ = json.NewDecoder(r.Body).Decode(&call)
	u.subjectToken.Store(call.Params.Message.Metadata["subject_token"])
	w.Header().Set("Content-Type", "application/json")
	result := `{"id":"task-1","contextId":"context-1","status":{"state":"TASK_STATE_WORKING"}}`
	switch {
	case r.Method == http.MethodGet:
		fmt.Fprintf(w, `{"name":"triage","description":"","version":"1","skills":[],"defaultInputModes":[],"defaultOutputModes":[],"capabilities":{"extensions":[%s]},
			"supportedInterfaces":[{"url":"http://%s/triage","protocolBinding":"JSONRPC","protocolVersion":"1.0"}]}`, u.extensions, r.Host)
		return
	case call.Params.Message.MessageID == "open-task":
		result = `{"task":` + result + `}`
	case call.Method == "SendMessage":
		result = `{"message":{"messageId":"reply","role":"ROLE_AGENT","parts":[{"text":"done"}]}}`
	case call.Method == "tools/call" && r.Header.Get("Authorization") == "Bearer "+ticketsKey:
		result = `{"content":[{"type":"text","text":"done"}]}`
	case call.Method != "GetTask":
		w.WriteHeader(http.StatusUnauthorized)
		return
	}
	fmt.Fprintf(w, `{"jsonrpc":"2.0","id":1,"result":%s}`, result)
}

// A caller holds a gateway token.
type caller struct {
	t                 *testing.T
	gatewayURL, token string
}

func (c caller) tool(server, name string, incident int) reply {
	return post(c.t, c.gatewayURL+"/mcp/"+server, c.token,
		fmt.Sprintf(`{"jsonrpc":"2.0","id":1,"method":"tools/call","params":{"name":%q,"arguments":{"id":%d}}}`, name, incident))
}

func (c caller) agent(method, params string) reply {
	return post(c.t, c.gatewayURL+"/a2a/ops/agents/triage", c.token,
		fmt.Sprintf(`{"jsonrpc":"2.0","id":1,"method":%q,"params":%s}`, method, params), "A2A-Version: 1.0")
}

func (c caller) message(id string) reply {
	return c.agent("SendMessage", fmt.Sprintf(`{"message":{"messageId":%q,"role":"ROLE_USER","parts":[{"text":"hello"}]}}`, id))
}
