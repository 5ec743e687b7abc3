package demo

import (
	"context"
	"fmt"
	"net/http"
	"sync/atomic"

	"github.com/modelcontextprotocol/go-sdk/mcp"

	waybill "github.com/waybill-gateway/waybill/sdk/go"
	"github.com/waybill-gateway/waybill/sdk/go/waybillmcp"
)

// IncidentID is the one incident that the ticket system has.
const IncidentID = 4711

// Tickets is the MCP server at the end of the chain. It runs the guard.
type Tickets struct{ closed atomic.Bool }

// Closed reports whether the incident has been closed.
func (t *Tickets) Closed() bool { return t.closed.Load() }

type incidentArguments struct {
	ID int `json:"id"`
}

func (t *Tickets) handler(guard *waybill.Guard) http.Handler {
	server := mcp.NewServer(&mcp.Implementation{Name: "tickets", Version: "1"}, nil)
	addTool := func(name, description string, act func()) {
		mcp.AddTool(server, &mcp.Tool{Name: name, Description: description},
			func(_ context.Context, _ *mcp.CallToolRequest, arguments incidentArguments) (*mcp.CallToolResult, any, error) {
				if arguments.ID != IncidentID {
					return nil, nil, fmt.Errorf("there is no incident %d", arguments.ID)
				}
				act()
				return &mcp.CallToolResult{Content: []mcp.Content{&mcp.TextContent{Text: t.describe()}}}, nil, nil
			})
	}
	addTool("get_incident", "Read an incident.", func() {})
	addTool("close_incident", "Close an incident.", func() { t.closed.Store(true) })
	return waybillmcp.NewHandler(server, guard, &mcp.StreamableHTTPOptions{Stateless: true})
}

func (t *Tickets) describe() string {
	state := "open"
	if t.Closed() {
		state = "closed"
	}
	return fmt.Sprintf("Incident %d, \"Checkout is slow\", is %s.", IncidentID, state)
}
