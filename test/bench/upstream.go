package main

import (
	"bytes"
	"encoding/json"
	"fmt"
	"net"
	"net/http"
	"strconv"
	"strings"
	"sync"
	"sync/atomic"
	"time"

	"github.com/waybill-gateway/waybill/dataplane/a2a"
)

// An upstream is every agent and MCP server of a scenario. It gives one answer,
// and does as little as it can, since it shares a core with the controller.
type upstream struct {
	*stage
	address string
	server  *http.Server
	calls   atomic.Int64
}

func (u *upstream) start() error {
	port, err := net.Listen("tcp", "127.0.0.1:0")
	if err != nil {
		return err
	}
	u.address = port.Addr().String()
	u.server = &http.Server{Handler: u, Protocols: new(http.Protocols), ReadHeaderTimeout: time.Minute}
	u.server.Protocols.SetHTTP1(true)
	u.server.Protocols.SetUnencryptedHTTP2(true)
	go func() { _ = u.server.Serve(port) }() // until the server is closed
	return nil
}

var buffers = sync.Pool{New: func() any { return new(bytes.Buffer) }}

func (u *upstream) ServeHTTP(w http.ResponseWriter, r *http.Request) {
	if agent, ok := strings.CutSuffix(r.URL.Path, "/.well-known/agent-card.json"); ok {
		u.serveCard(w, agent)
		return
	}
	u.calls.Add(1)
	buffer := buffers.Get().(*bytes.Buffer)
	defer buffers.Put(buffer)
	if err := u.read(r, buffer); err != nil {
		http.Error(w, err.Error(), http.StatusInternalServerError)
		return
	}

	w.Header().Set("Content-Type", u.replyType)
	streams := len(u.events) > 1 || u.hold
	if !streams && !u.grpc {
		w.Header().Set("Content-Length", strconv.Itoa(len(u.events[0])))
	}
	placeholder, id := freshID, newID()
	if at := bytes.Index(buffer.Bytes()[:min(buffer.Len(), idsWithin)], []byte(ownPrefix)); at >= 0 {
		placeholder, id = ownID, bytes.Clone(buffer.Bytes()[at:][:len(ownID)])
	}
	for _, event := range u.events {
		buffer.Reset()
		buffer.Write(event)
		stamp(buffer.Bytes(), placeholder, id)
		_, _ = w.Write(buffer.Bytes())
		if streams || u.grpc {
			_ = http.NewResponseController(w).Flush()
		}
	}
	if u.hold {
		<-r.Context().Done()
	}
	if u.grpc {
		w.Header().Set(http.TrailerPrefix+"Grpc-Status", "0")
	}
}

func (u *upstream) read(r *http.Request, body *bytes.Buffer) error {
	body.Reset()
	if _, err := body.ReadFrom(r.Body); err != nil {
		return err
	}
	// Waybill takes the tenant out of a gRPC call.
	if body.Len() < len(u.body)-len("..bench.plain") || !bytes.Contains(body.Bytes(), []byte(u.forwarded)) {
		return fmt.Errorf("the upstream got %d bytes, and wants about %d with %q", body.Len(), len(u.body), u.forwarded)
	}
	if u.reacts == nil {
		return nil
	}
	return u.reacts(u.stage, r, body.Bytes())
}

// serveCard offers every binding. The agent "delegating" asks for subject tokens, and "guarded" declares a guard.
func (u *upstream) serveCard(w http.ResponseWriter, path string) {
	interfaces := []map[string]string{{"url": u.address, "protocolBinding": "GRPC", "protocolVersion": "1.0"}}
	for _, version := range []string{"1.0", "0.3"} {
		for _, name := range []string{"JSONRPC", "HTTP+JSON"} {
			interfaces = append(interfaces, map[string]string{"url": "http://" + u.address + path, "protocolBinding": name, "protocolVersion": version})
		}
	}
	capabilities := map[string]any{"streaming": true}
	if strings.HasSuffix(path, "/delegating") {
		capabilities["extensions"] = []map[string]any{{
			"uri":    a2a.DelegationExtension,
			"params": map[string]any{"actor_identity": map[string]string{"iss": u.issuer.URL(), "sub": "delegating"}},
		}}
	} else if strings.HasSuffix(path, "/guarded") {
		capabilities["extensions"] = []map[string]any{{"uri": a2a.GuardExtension}}
	}
	w.Header().Set("Content-Type", "application/json")
	_ = json.NewEncoder(w).Encode(map[string]any{"name": "bench", "supportedInterfaces": interfaces, "capabilities": capabilities})
}
