package a2a

import (
	"context"
	"errors"
	"fmt"
	"net/http"

	"github.com/waybill-gateway/waybill/dataplane/snapshot"
	"github.com/waybill-gateway/waybill/dataplane/strictjson"
	"github.com/waybill-gateway/waybill/dataplane/upstream"
	"github.com/waybill-gateway/waybill/internal/chain"
	"github.com/waybill-gateway/waybill/internal/receipt"
)

// ErrPrivateCard is Inspect's error for a card that is shown only for a token.
var ErrPrivateCard = errors.New("the agent shows its card only for a token")

// An Inspection is what a replica makes of an agent's card.
type Inspection struct {
	// Actor is who the agent asks to be delegated to, or nil.
	Actor      *chain.Identity
	Interfaces []Interface
}

// An Interface is one way in which the gateway can call an agent.
type Interface struct {
	Name string
	// Probe asks, with no token, for a task that does not exist. That runs no skill.
	Probe *upstream.Request
}

// Inspect fetches an agent's card, and holds it to all that a call would.
func Inspect(ctx context.Context, route *snapshot.Route) (Inspection, error) {
	text, err := fetchCard(ctx, route)
	if errors.Is(err, errCardNeedsToken) {
		return Inspection{}, ErrPrivateCard
	} else if err != nil {
		return Inspection{}, err
	}
	card, err := readCard(text, route.URL)
	if err != nil {
		return Inspection{}, err
	}
	var found Inspection
	if card.delegates() {
		found.Actor = &card.actor
	}
	for _, to := range card.endpoints {
		probe, err := probeOf(route, to)
		if err != nil {
			return Inspection{}, err
		}
		found.Interfaces = append(found.Interfaces, Interface{to.String(), probe})
	}
	return found, card.check(route)
}

func probeOf(route *snapshot.Route, to endpoint) (_ *upstream.Request, err error) {
	var q request
	q.op, _ = operationNamed("GetTask")
	q.dialect, q.taskID = to.dialect, receipt.NewID()
	params := []setting{{"id", strictjson.Quote(q.taskID)}}
	if to.tenant != "" {
		params = append(params, setting{"tenant", strictjson.Quote(to.tenant)})
	}

	probe := &upstream.Request{Method: http.MethodPost, Header: http.Header{versionHeader: {to.version}}}
	switch to.binding {
	case bindingREST:
		probe.Method = http.MethodGet
	case bindingGRPC:
		probe.GRPC, probe.Header["Content-Type"], probe.Header["Te"] = true, []string{"application/grpc"}, []string{"trailers"}
		if probe.Body, err = jsonToProto(object(params...), q.op.grpcMethod().Input(), nil, receipt.InternalError); err != nil {
			return nil, err
		}
	default:
		method := q.op.name
		if to.version == version03 {
			method = q.op.legacyName
		}
		probe.Header["Content-Type"] = []string{"application/json"}
		probe.Body = fmt.Appendf(nil, `{"jsonrpc":"2.0","id":1,"method":%q,"params":%s}`, method, object(params...))
	}
	probe.URL, err = q.upstreamURL(route.URL, to)
	return probe, err
}
