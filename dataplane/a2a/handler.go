// Package a2a is the bridge to A2A agents: versions 1.0 and 0.3 on JSON-RPC and
// HTTP+JSON, and 1.0 on gRPC.
//
// Each binding reads a call into a request and words refusals. The table of
// operations says the rest, for all of them: what a request names, how the gate
// decides it, and what in the reply the caller may see. A call goes upstream in the
// binding and version that it came in.
package a2a

import (
	"bytes"
	"cmp"
	"context"
	"log/slog"
	"net/http"
	"strings"
	"time"

	"golang.org/x/time/rate"

	"github.com/waybill-gateway/waybill/dataplane/gate"
	"github.com/waybill-gateway/waybill/dataplane/sse"
	"github.com/waybill-gateway/waybill/internal/policy"
	"github.com/waybill-gateway/waybill/internal/receipt"
	"github.com/waybill-gateway/waybill/internal/ruling"
)

// Config holds what the bridge needs.
type Config struct {
	Gate *gate.Gate
	// Heartbeat is how often a quiet event stream gets a comment. Zero is never.
	Heartbeat time.Duration
	Logger    *slog.Logger
	Now       func() time.Time
}

type handler struct {
	Config
	// Strangers can fill only publicCards, so they cannot push out what calls need.
	callCards, publicCards *cardCache
	// guesses limits the fetches for names that nothing shows to be an agent's.
	guesses *rate.Limiter
}

// Mount adds the routes of every bridge to mux.
func Mount(mux *http.ServeMux, config Config) {
	h := &handler{
		Config:      config,
		callCards:   newCardCache(config, false),
		publicCards: newCardCache(config, true),
		guesses:     rate.NewLimiter(guessRate, guessBurst),
	}
	mux.HandleFunc("/a2a/{bridge}/agents/{agent}", h.serveHTTP)
	mux.HandleFunc("/a2a/{bridge}/agents/{agent}/", h.serveHTTP)
	mux.HandleFunc(grpcPrefix, h.serveGRPC)
	mux.HandleFunc(legacyGRPCPrefix, h.serveGRPC)
}

func (h *handler) serveHTTP(w http.ResponseWriter, r *http.Request) {
	route := r.URL.EscapedPath()
	for range 4 { // past /a2a/{bridge}/agents/{agent}
		_, route = nextSegment(route)
	}
	q := &request{dialect: dialect{bindingREST, versionOfRoute(route)}, bridge: r.PathValue("bridge"), agent: r.PathValue("agent")}
	switch {
	case (r.Method == http.MethodGet || r.Method == http.MethodHead) && (isCardRoute(route) || q.agent == wellKnown):
		h.serveCard(w, r, q)
	case strings.Trim(route, "/") == "":
		q.binding = bindingJSONRPC
		h.serve(w, r, q, func(limit int64) error { return q.readJSONRPC(r, limit) })
	default:
		h.serve(w, r, q, func(limit int64) error { return q.readREST(r, route, limit) })
	}
}

func (h *handler) serveGRPC(w http.ResponseWriter, r *http.Request) {
	q := &request{dialect: dialect{bindingGRPC, version1}}
	h.serve(w, r, q, func(limit int64) error { return q.readGRPC(r, limit) })
}

// A call is a request from a known caller, and the place for its answer.
type call struct {
	*handler
	*request
	w      http.ResponseWriter
	header http.Header
	caller *gate.Caller
	// card is the agent's, once the call is allowed.
	card *card
}

func (h *handler) serve(w http.ResponseWriter, r *http.Request, q *request, read func(limit int64) error) {
	caller, err := h.Gate.Enter(r, q.target())
	if err == nil {
		defer caller.Leave()
		c := &call{handler: h, request: q, w: w, header: r.Header, caller: caller}
		unreadable := read(h.Gate.MaxBodyBytes())
		if q.op != nil && q.op.push && q.malformed == invalidParams {
			unreadable = cmp.Or(c.pushIsOff(), unreadable)
		}
		if unreadable == nil && q.op.name == listTasks {
			err = c.list(r.Context())
		} else {
			err = c.run(r.Context(), unreadable)
		}
	}
	if err != nil {
		q.refuse(w, receipt.AsRefusal(err, receipt.InternalError))
	}
}

func (q *request) target() policy.Target {
	return policy.Target{AccessType: policy.AccessAgent, Bridge: q.bridge, Name: q.agent}
}

// admit puts the request to the gate. One that is unreadable gets its receipt so.
func (c *call) admit(ctx context.Context, unreadable error) (*gate.Pass, error) {
	hop := &gate.Hop{
		Caller: c.caller, Target: c.target(), Body: c.body, Unreadable: unreadable,
		TaskID: c.taskID, ContextID: c.contextID, MessageID: c.messageID,
		Input: c.input, Forward: c.forward,
	}
	if c.op != nil {
		hop.Operation, hop.ReachOnly, hop.Stream = c.op.name, ruling.ReachAdmits(c.op.name), c.op.stream
	}
	if c.taskID != "" {
		hop.Owned = append(hop.Owned, gate.Task(c.taskID))
	}
	for _, id := range c.otherTasks {
		hop.Owned = append(hop.Owned, gate.Task(id))
	}
	if c.contextID != "" && c.op.sends {
		hop.Claimed = append(hop.Claimed, gate.Context(c.contextID))
	} else if c.contextID != "" {
		hop.Owned = append(hop.Owned, gate.Context(c.contextID))
	}
	pass, err := c.Gate.Admit(ctx, hop)
	if err == nil {
		c.w.Header()[receipt.IDHeader] = []string{pass.ReceiptID()}
	}
	return pass, err
}

// run takes a call through the gate to the agent and back. It returns an error
// only if nothing has been written.
func (c *call) run(ctx context.Context, unreadable error) error {
	pass, err := c.admit(ctx, unreadable)
	if err != nil {
		return err
	}
	if c.op.stream {
		var release func()
		ctx, release = pass.Hold(ctx)
		defer release()
		// A stream may be open for hours, so it lets go of the request's body.
		*c.request = request{dialect: c.dialect, bridge: c.bridge, agent: c.agent, op: c.op, rpcID: bytes.Clone(c.rpcID)}
	}
	response, err := pass.Send(ctx)
	if c.op.stream {
		c.caller.ForgetRequest()
	}
	switch {
	case err != nil:
	case c.op.stream && response.StatusCode == http.StatusOK && c.binding == bindingGRPC && isGRPC(response.Header):
		c.relayFrames(pass, response)
	case c.op.stream && response.StatusCode == http.StatusOK && c.binding != bindingGRPC && sse.IsStream(response.Header):
		c.relayEvents(pass, response)
	default:
		err = c.relayAnswer(pass, response)
	}
	if err != nil {
		return pass.Fail(err)
	}
	return nil
}
