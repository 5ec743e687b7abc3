package dataplane

import (
	"io"
	"net/http"

	"github.com/waybill-gateway/waybill/dataplane/a2a"
	"github.com/waybill-gateway/waybill/dataplane/decision"
	"github.com/waybill-gateway/waybill/dataplane/gate"
	"github.com/waybill-gateway/waybill/dataplane/mcp"
	"github.com/waybill-gateway/waybill/dataplane/oauth"
)

// routes returns all that a replica serves.
func routes(g *gate.Gate, config Config) *http.ServeMux {
	mux := http.NewServeMux()
	oauth.Mount(mux, g)
	decision.Mount(mux, g)
	a2a.Mount(mux, a2a.Config{Gate: g, Heartbeat: config.Heartbeat, Logger: config.Logger, Now: config.Now})
	mcp.Mount(mux, g, config.Heartbeat)

	mux.HandleFunc("GET /healthz", func(w http.ResponseWriter, _ *http.Request) {
		_, _ = io.WriteString(w, "ok\n")
	})
	mux.HandleFunc("GET /readyz", func(w http.ResponseWriter, _ *http.Request) {
		if !g.Ready() {
			http.Error(w, "draining, or out of touch with the controller", http.StatusServiceUnavailable)
			return
		}
		_, _ = io.WriteString(w, "ok\n")
	})
	return mux
}
