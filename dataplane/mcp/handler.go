// Package mcp serves MCP servers over Streamable HTTP at /mcp/{server}, in every
// revision from 2025-03-26 to 2026-07-28.
//
// It reads a request into a hop for the gate, forwards the bytes that it read, and
// takes out of the reply what the caller may not see. It stores nothing: session
// and event ids carry their owner in a MAC, and the log knows who owns a task.
package mcp

import (
	"context"
	"maps"
	"net/http"
	"time"

	"github.com/waybill-gateway/waybill/dataplane/gate"
	"github.com/waybill-gateway/waybill/dataplane/snapshot"
	"github.com/waybill-gateway/waybill/dataplane/strictjson"
	"github.com/waybill-gateway/waybill/dataplane/upstream"
	"github.com/waybill-gateway/waybill/internal/policy"
	"github.com/waybill-gateway/waybill/internal/receipt"
)

const basePath = "/mcp/"

// Mount adds the MCP servers and their metadata to mux. A stream that has been
// quiet for heartbeat gets a comment, unless that is zero.
func Mount(mux *http.ServeMux, g *gate.Gate, heartbeat time.Duration) {
	h := &handler{gate: g, heartbeat: heartbeat}
	mux.Handle(basePath+"{server}", h)
	mux.Handle(basePath+"{server}/{$}", h)
	mux.HandleFunc(metadataPath+"/", h.serveMetadata)
}

type handler struct {
	gate      *gate.Gate
	heartbeat time.Duration
	openings  openings
}

// A call is one HTTP request on its way through the gateway.
type call struct {
	*handler
	w http.ResponseWriter
	r *http.Request

	// hop and the fields after it are as much as has been read of the request.
	hop gate.Hop
	// id is that of a JSON-RPC request, and nil for all that expects no answer.
	id     []byte
	method method
	// name is what the Mcp-Name header must say, if it is sent.
	name string
	// watched are the resources that a subscriptions/listen request names.
	watched []string
	// params is where in doc a repeatable request has them, and cursor where a list request has one.
	doc            *strictjson.Document
	params, cursor strictjson.Value
	// header is what goes upstream of the caller's headers.
	header http.Header
	// wording is how to refuse the request, where the reason alone does not say.
	wording wording
	// foreign is set for a request from a browser origin that is not allowed.
	foreign bool

	// session is the upstream's own id for the call's session, or empty.
	session string
	pass    *gate.Pass
	// opening is set for a GET that the rest of its session waits for.
	opening *opening
}

func (h *handler) ServeHTTP(w http.ResponseWriter, r *http.Request) {
	c := &call{handler: h, w: w, r: r}
	c.hop.Target = policy.Target{AccessType: policy.AccessServer, Server: r.PathValue("server")}
	if err := c.serve(); err != nil {
		c.refuse(receipt.AsRefusal(err, receipt.InternalError))
	}
}

// serve returns an error only while nothing has been written.
func (c *call) serve() (err error) {
	if err := c.checkOrigin(); err != nil {
		return err
	}
	if isPreflight(c.r) && !c.foreign {
		answerPreflight(c.w, c.r)
		return nil
	}
	if c.hop.Caller, err = c.gate.Enter(c.r, c.hop.Target); err != nil {
		return err
	}
	defer c.hop.Caller.Leave()
	if c.hop.Unreadable = c.read(); c.foreign {
		c.hop.Unreadable = errForeignOrigin
	}
	c.opening = c.announce()
	defer c.opening.end()
	watches, err := c.admit()
	if err != nil {
		for _, watch := range watches {
			_ = watch.Fail(err)
		}
		return err
	}
	c.w.Header()[receipt.IDHeader] = []string{c.pass.ReceiptID()}

	ctx, end := context.WithCancelCause(c.r.Context())
	defer end(nil)
	if c.method.standing {
		// A server may keep back even the headers until it has something to say.
		defer c.hold(ctx, end)()
	}
	c.awaitOpening(ctx)
	response, err := c.pass.Send(ctx)
	c.opening.end()
	for _, watch := range watches {
		_ = watch.Finish(gate.Outcome{Failed: err != nil || response.StatusCode != http.StatusOK})
	}
	if err == nil {
		err = c.reply(ctx, end, response)
	}
	if err != nil {
		return c.pass.Fail(err)
	}
	return nil
}

// admit gets the call its pass. Each resource that it would watch is first a
// decision of its own, with its own receipt, and one denial denies the call.
func (c *call) admit() (watches []*gate.Pass, err error) {
	if c.hop.Unreadable == nil {
		for _, uri := range c.watched {
			hop := gate.Hop{Caller: c.hop.Caller, Target: c.hop.Target, Operation: c.hop.Operation, Body: c.hop.Body}
			aim(&hop, policy.AccessResource, uri)
			watch, err := c.gate.Admit(c.r.Context(), &hop)
			if err != nil {
				return watches, err
			}
			watches = append(watches, watch)
		}
	}
	c.hop.Forward, c.hop.Stream = c.forward, c.method.standing
	c.pass, err = c.gate.Admit(c.r.Context(), &c.hop)
	return watches, err
}

// forward builds the upstream request, with the upstream's own ids in place of
// those that the caller was given.
func (c *call) forward(_ context.Context, allowed *gate.Allowance) (*upstream.Request, error) {
	header, seal := maps.Clone(c.header), c.sealer(allowed.Snapshot, allowed.Route)
	var err error
	if c.session, err = seal.open(header, sessionHeader, ""); err == nil {
		_, err = seal.open(header, lastEventHeader, c.session)
	}
	if err != nil {
		c.wording = wording{status: http.StatusNotFound, plain: true}
		return nil, err
	}
	body, err := c.upstreamBody(seal)
	request := &upstream.Request{Method: c.r.Method, URL: allowed.Route.URL, Header: header, Body: body}
	if c.opening != nil {
		request.Written = c.opening.written
	}
	return request, err
}

func (c *call) sealer(current *snapshot.Snapshot, route *snapshot.Route) sealer {
	return sealer{tokens: current.Tokens, server: c.hop.Target.Server, audience: route.Audience, owner: c.hop.Caller.Owner()}
}
