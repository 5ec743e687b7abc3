package a2a

import (
	"context"
	"net"
	"net/http"
	"net/url"
	"slices"
	"strings"

	"github.com/waybill-gateway/waybill/dataplane/gate"
	"github.com/waybill-gateway/waybill/dataplane/snapshot"
	"github.com/waybill-gateway/waybill/dataplane/strictjson"
	"github.com/waybill-gateway/waybill/dataplane/upstream"
	"github.com/waybill-gateway/waybill/internal/receipt"
)

// forward builds the upstream request of a call that policy allows. Only now is
// the agent's card fetched, so a denied caller causes no traffic to the agent.
func (c *call) forward(ctx context.Context, allowed *gate.Allowance) (*upstream.Request, error) {
	route := allowed.Route
	err := c.checkWebhooks(route.Bridge.GetPushUrls())
	if err != nil {
		return nil, err
	}
	if c.card, err = c.cardForCall(ctx, route); err != nil {
		return nil, err
	}
	if err := c.card.check(route); err != nil {
		return nil, err
	}
	to, err := c.card.endpoint(c.dialect)
	if err != nil {
		return nil, err
	}
	subjectToken := ""
	if c.op.sends && c.card.delegates() {
		if subjectToken, err = allowed.SubjectToken(c.card.actor); err != nil {
			return nil, err
		}
	}
	body, err := c.upstreamBody(to, subjectToken)
	if err != nil {
		return nil, err
	}
	request := &upstream.Request{Method: http.MethodPost, Header: c.upstreamHeader(len(body) > 0), Body: body, GRPC: c.binding == bindingGRPC}
	request.GRPCStream = request.GRPC && c.op.stream
	if c.binding == bindingREST {
		request.Method = c.method
	}
	request.URL, err = c.upstreamURL(route.URL, to)
	return request, err
}

// check holds a card to what the bridge says of its agent.
func (c *card) check(route *snapshot.Route) error {
	if route.Agent.GetGuarded() && !slices.Contains(c.extensions, GuardExtension) {
		return receipt.Refuse(receipt.CardMismatch, "the bridge says that the agent is guarded, but its card does not declare %s", GuardExtension)
	}
	if c.delegates() {
		return route.CheckActor(c.actor)
	}
	return nil
}

// upstreamBody returns the caller's bytes with the tenant pinned to the card's, and
// no subject token but the one given.
func (q *request) upstreamBody(to endpoint, subjectToken string) ([]byte, error) {
	if q.doc == nil {
		return nil, nil
	}
	q.doc.Revert()
	q.setSubjectToken(subjectToken)
	var settings []setting
	if to.tenant != "" && q.binding != bindingREST {
		settings = append(settings, setting{"tenant", strictjson.Quote(to.tenant)})
	} else {
		q.params.Remove("tenant")
	}
	if q.op.name == listTasks {
		settings = append(settings, q.window.settings()...)
	}
	q.set(settings)

	body, err := q.doc.Bytes()
	if err != nil || q.binding != bindingGRPC {
		return body, err
	}
	return jsonToProto(body, q.op.grpcMethod().Input(), q.aside, receipt.MalformedRequest)
}

// set sets parameters, which JSON-RPC lets a request leave out altogether.
func (q *request) set(settings []setting) {
	if q.params.Exists() {
		for _, s := range settings {
			q.params.Set(s.name, s.value)
		}
	} else if len(settings) > 0 {
		q.doc.Root().Set("params", object(settings...))
	}
}

func (q *request) upstreamURL(base *url.URL, to endpoint) (*url.URL, error) {
	address := &url.URL{Scheme: base.Scheme, Host: base.Host, RawPath: to.path}
	switch q.binding {
	case bindingGRPC:
		if address.RawPath = grpcPrefix + q.op.name; to.port != "" {
			address.Host = net.JoinHostPort(base.Hostname(), to.port)
		}
	case bindingREST:
		address.RawPath = strings.TrimSuffix(to.path, "/") + q.restPath(to.tenant)
		if address.RawQuery = q.query.Encode(); q.op.name == listTasks {
			address.RawQuery = q.window.query(q.query).Encode()
		}
	}
	var err error
	address.Path, err = url.PathUnescape(address.RawPath)
	return address, err
}

// upstreamHeader is the allow-list: no other header of the caller's goes upstream.
func (c *call) upstreamHeader(hasBody bool) http.Header {
	header := http.Header{versionHeader: {c.version}}
	switch {
	case c.binding == bindingGRPC:
		header["Content-Type"], header["Te"] = []string{"application/grpc"}, []string{"trailers"}
	case hasBody && c.binding == bindingREST && strings.HasPrefix(c.header.Get("Content-Type"), a2aJSON):
		header["Content-Type"] = []string{a2aJSON}
	case hasBody:
		header["Content-Type"] = []string{"application/json"}
	}
	for _, name := range [...]string{"Accept", "Grpc-Timeout"} {
		if values := c.header[name]; values != nil {
			header[name] = values
		}
	}

	// One URI a line is the form that both HTTP and gRPC servers read.
	extensions := slices.Clip(c.extensions)
	for _, uri := range c.card.extensions {
		if !slices.Contains(extensions, uri) {
			extensions = append(extensions, uri)
		}
	}
	if len(extensions) > 0 && c.version == version03 {
		header[legacyExtensionsHeader] = extensions
	} else if len(extensions) > 0 {
		header[extensionsHeader] = extensions
	}
	return header
}

const a2aJSON = "application/a2a+json"
