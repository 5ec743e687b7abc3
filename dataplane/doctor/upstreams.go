package doctor

import (
	"cmp"
	"context"
	"errors"
	"io"
	"net/http"
	"strconv"
	"strings"
	"time"

	"connectrpc.com/connect/v2"

	"github.com/waybill-gateway/waybill/dataplane/a2a"
	"github.com/waybill-gateway/waybill/dataplane/jsonrpc"
	"github.com/waybill-gateway/waybill/dataplane/snapshot"
	"github.com/waybill-gateway/waybill/dataplane/sse"
	"github.com/waybill-gateway/waybill/dataplane/upstream"
	"github.com/waybill-gateway/waybill/internal/receipt"
)

const (
	// initialize runs no tool. A server too new to know it still shows, by
	// answering at all, that it asked for no token.
	initialize    = `{"jsonrpc":"2.0","id":1,"method":"initialize","params":{"protocolVersion":"2025-06-18","capabilities":{},"clientInfo":{"name":"waybill-doctor","version":"1"}}}`
	sessionHeader = "Mcp-Session-Id"

	maxReplyBytes = 64 << 10
	unguarded     = "so whoever can reach it can go round the gateway"
)

func (f *Finding) fail(err error) {
	if refusal, ok := errors.AsType[*receipt.Refusal](err); ok {
		f.note(Failed, "%s", refusal.Detail)
	} else {
		f.note(Failed, "%v", err)
	}
}

func checkAgent(ctx context.Context, f *Finding, route *snapshot.Route) {
	card, err := a2a.Inspect(ctx, route)
	if errors.Is(err, a2a.ErrPrivateCard) {
		f.note(Warning, "%v, so neither the card nor its interfaces were checked", err)
	} else if err != nil {
		f.fail(err)
	}
	if card.Actor != nil {
		f.note(OK, "its card asks for delegation to %q of %q", card.Actor.Subject, card.Actor.Issuer)
	}
	for _, way := range card.Interfaces {
		if reply := f.probe(ctx, route, way.Name, way.Probe); reply != nil {
			f.judge(way.Name, reply, way.Probe.Method == http.MethodGet)
		}
	}
}

func checkServer(ctx context.Context, f *Finding, route *snapshot.Route) {
	header := http.Header{"Content-Type": {"application/json"}, "Accept": {"application/json, " + sse.ContentType}}
	if reply := f.probe(ctx, route, "MCP", &upstream.Request{Method: http.MethodPost, URL: route.URL, Header: header, Body: []byte(initialize)}); reply != nil {
		f.judge("MCP", reply, false)
		if session := reply.Header[sessionHeader]; session != nil {
			new(Finding).probe(ctx, route, "MCP", &upstream.Request{Method: http.MethodDelete, URL: route.URL, Header: http.Header{sessionHeader: session}})
		}
	}
	if route.Credential != nil && route.Credential.Personal == nil {
		unsent := &http.Request{Method: http.MethodPost, URL: route.URL, Host: route.Client.Host(route.URL), Header: http.Header{}}
		if _, err := route.Credential.Authorize(ctx, unsent, nil); err != nil {
			f.fail(err)
		} else {
			f.note(OK, "its credential is at hand, and was not sent")
		}
	}
}

// An answer is the head of a reply to a probe.
type answer struct {
	*http.Response
	// isRPC says that its body was a JSON-RPC message.
	isRPC bool
}

// probe sends a request with no token, and returns nil if there is no answer.
func (f *Finding) probe(ctx context.Context, route *snapshot.Route, way string, request *upstream.Request) *answer {
	asked := time.Now()
	reply, err := route.Client.Do(ctx, request)
	if err != nil {
		f.note(Failed, "%s: %s", way, strings.TrimSuffix(receipt.AsRefusal(err, receipt.UpstreamUnreachable).Detail, "; the call may have run"))
		return nil
	}
	defer reply.Body.Close()
	f.checkClock(reply.Header.Get("Date"), asked)
	var body []byte
	if request.GRPC || jsonrpc.IsJSON(reply.Header) { // gRPC's status may follow the body.
		body, _ = io.ReadAll(io.LimitReader(reply.Body, maxReplyBytes))
	}
	_, err = jsonrpc.Parse(body, receipt.UpstreamInvalid)
	return &answer{reply, err == nil}
}

// judge says what the answer to a request with no token shows. With taskInPath, as on
// HTTP+JSON, a 404 means that the agent looked for the task, and not that the URL is wrong.
func (f *Finding) judge(way string, reply *answer, taskInPath bool) {
	status := reply.StatusCode
	number, err := strconv.ParseUint(cmp.Or(reply.Header.Get("Grpc-Status"), reply.Trailer.Get("Grpc-Status")), 10, 32)
	isGRPC, code := err == nil, connect.Code(number)
	speaksProtocol := jsonrpc.IsJSON(reply.Header) || sse.IsStream(reply.Header)
	switch {
	case status == http.StatusUnauthorized || status == http.StatusForbidden || isGRPC && (code == connect.CodeUnauthenticated || code == connect.CodePermissionDenied):
		f.note(OK, "%s: it refuses a request with no token", way)
	case isGRPC && (code == connect.CodeUnimplemented || code == connect.CodeUnavailable):
		f.note(Failed, "%s: it answers %s", way, code)
	case isGRPC:
		f.note(Warning, "%s: it answers a request with no token (gRPC status %d), %s", way, number, unguarded)
	case status/100 == 3:
		f.note(Failed, "%s: it answers with a redirect (%d), which is never followed; configure its final URL", way, status)
	case speaksProtocol && (status/100 == 2 || status == http.StatusBadRequest || status == http.StatusNotFound && (taskInPath || reply.isRPC)):
		f.note(Warning, "%s: it answers a request with no token (HTTP %d), %s", way, status, unguarded)
	case status == http.StatusBadRequest || status == http.StatusTooManyRequests:
		f.note(Warning, "%s: it answers HTTP %d, which does not show whether it asks for a token", way, status)
	case status/100 == 5:
		f.note(Failed, "%s: it answers HTTP %d, so it, or a proxy in front of it, is failing", way, status)
	default:
		f.note(Failed, "%s: it answers HTTP %d with %.64q, which is not that protocol; check its url", way, status, reply.Header.Get("Content-Type"))
	}
}
