package a2a

import (
	"context"
	"errors"
	"net/http"
	"net/url"
	"strings"

	"github.com/waybill-gateway/waybill/dataplane/gate"
	"github.com/waybill-gateway/waybill/dataplane/jsonrpc"
	"github.com/waybill-gateway/waybill/dataplane/snapshot"
	"github.com/waybill-gateway/waybill/dataplane/token"
	"github.com/waybill-gateway/waybill/dataplane/upstream"
	"github.com/waybill-gateway/waybill/internal/policy"
	"github.com/waybill-gateway/waybill/internal/receipt"
)

const (
	wellKnown = ".well-known"
	cardPath  = "/" + wellKnown + "/agent-card.json"
	// getCard is the operation in the receipt of a card that was fetched with a token.
	getCard = "GetAgentCard"
)

// cardForCall returns the card by which an allowed call is forwarded.
func (c *call) cardForCall(ctx context.Context, route *snapshot.Route) (*card, error) {
	entry := c.callCards.fresh(route)
	if entry == nil {
		entry = c.callCards.refresh(ctx, route, func(ctx context.Context) ([]byte, error) {
			text, err := fetchCard(ctx, route)
			if errors.Is(err, errCardNeedsToken) {
				if _, text, err = c.fetchCardAs(ctx, c.caller, c.target()); err != nil {
					// Other callers get this error too, so it must not be about this one.
					err = cardUnavailable(err)
				}
			}
			return text, err
		})
	}
	return entry.card, entry.err
}

// fetchCard asks for a card as a stranger would.
func fetchCard(ctx context.Context, route *snapshot.Route) ([]byte, error) {
	request, err := cardRequest(route)
	if err != nil {
		return nil, err
	}
	response, err := route.Client.Do(ctx, request)
	if err != nil {
		return nil, cardUnavailable(err)
	}
	return readCardResponse(response)
}

// fetchCardAs asks for a card on behalf of a caller, which needs reach and leaves a receipt.
func (h *handler) fetchCardAs(ctx context.Context, caller *gate.Caller, target policy.Target) (*gate.Pass, []byte, error) {
	pass, err := h.Gate.Admit(ctx, &gate.Hop{
		Caller: caller, Target: target, Operation: getCard, ReachOnly: true,
		Forward: func(_ context.Context, allowed *gate.Allowance) (*upstream.Request, error) {
			return cardRequest(allowed.Route)
		},
	})
	if err != nil {
		return nil, nil, err
	}
	ctx, cancel := context.WithTimeout(ctx, cardTimeout)
	defer cancel()
	var text []byte
	response, err := pass.Send(ctx)
	if err == nil {
		text, err = readCardResponse(response)
	}
	if err != nil {
		return nil, nil, pass.Fail(err)
	}
	return pass, text, pass.Finish(gate.Outcome{})
}

func cardRequest(route *snapshot.Route) (request *upstream.Request, err error) {
	request = &upstream.Request{Method: http.MethodGet, Header: http.Header{"Accept": {"application/json"}, versionHeader: {version1}}}
	if address := route.Agent.GetCardUrl(); address != "" {
		request.URL, err = url.Parse(address)
	} else {
		request.URL, err = url.Parse(strings.TrimRight(route.Audience, "/") + cardPath)
	}
	return request, err
}

func readCardResponse(response *http.Response) ([]byte, error) {
	defer response.Body.Close()
	switch status := response.StatusCode; {
	case status == http.StatusUnauthorized || status == http.StatusForbidden:
		return nil, errCardNeedsToken
	case status == http.StatusNotFound:
		return nil, errNoCard
	case status/100 == 3:
		return nil, receipt.Refuse(receipt.CardUnavailable, "the agent's cardUrl answered with a redirect (%d), which is never followed; configure its final URL", status)
	case status != http.StatusOK:
		return nil, receipt.Refuse(receipt.CardUnavailable, "the agent's cardUrl answered HTTP %d", status)
	}
	text, err := jsonrpc.ReadReply(response.Body, response.ContentLength, maxCardBytes)
	if err != nil {
		return nil, cardUnavailable(err)
	}
	token.Scrub(text)
	return text, nil
}

func cardUnavailable(err error) error {
	refusal := receipt.AsRefusal(err, receipt.InternalError)
	if refusal.Reason == receipt.LogUnavailable {
		return refusal
	}
	return receipt.Refuse(receipt.CardUnavailable, "cannot fetch the agent's card: %s", refusal.Detail)
}
