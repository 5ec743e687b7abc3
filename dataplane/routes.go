package dataplane

import (
	"net/http"

	"github.com/waybill-gateway/waybill/dataplane/a2a"
	"github.com/waybill-gateway/waybill/dataplane/browser"
	"github.com/waybill-gateway/waybill/dataplane/connection"
	"github.com/waybill-gateway/waybill/dataplane/decision"
	"github.com/waybill-gateway/waybill/dataplane/gate"
	"github.com/waybill-gateway/waybill/dataplane/mcp"
	"github.com/waybill-gateway/waybill/dataplane/oauth"
	"github.com/waybill-gateway/waybill/internal/listener"
)

// routes returns all that a replica serves.
func routes(g *gate.Gate, config Config) *http.ServeMux {
	mux := http.NewServeMux()
	desk := browser.Mount(mux, g, config.Now)
	oauth.Mount(mux, g, desk, config.Now)
	connection.Mount(mux, g, desk)
	decision.Mount(mux, g)
	a2a.Mount(mux, a2a.Config{Gate: g, Heartbeat: config.Heartbeat, Logger: config.Logger, Now: config.Now})
	mcp.Mount(mux, g, config.Heartbeat)
	listener.MountProbes(mux, g.Ready)
	return mux
}
