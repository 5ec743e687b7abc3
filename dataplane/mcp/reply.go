package mcp

import (
	"bytes"
	"context"
	"net/http"
	"strconv"

	"github.com/waybill-gateway/waybill/dataplane/gate"
	"github.com/waybill-gateway/waybill/dataplane/jsonrpc"
	"github.com/waybill-gateway/waybill/dataplane/sse"
	"github.com/waybill-gateway/waybill/internal/receipt"
)

// reply passes on the upstream's response, which end cuts short. It returns an
// error only while nothing has been written.
func (c *call) reply(ctx context.Context, end context.CancelCauseFunc, response *http.Response) error {
	if id := c.pass.ScrubText(response.Header.Get(sessionHeader)); id != "" {
		c.session = id
		c.w.Header()[sessionHeader] = []string{c.sealer(c.pass.Snapshot(), c.pass.Route()).seal(sessionHeader, "", id)}
	}
	if response.StatusCode == http.StatusOK && sse.IsStream(response.Header) {
		defer response.Body.Close()
		if !c.method.standing {
			defer c.hold(ctx, end)()
		}
		c.relay(response.Body)
		return nil
	}

	body, err := c.pass.ReadReply(response)
	if err != nil {
		return err
	}
	var outcome gate.Outcome
	contentType := "application/json"
	switch succeeded := response.StatusCode < http.StatusBadRequest; {
	case succeeded && c.id == nil:
		body = nil
	case succeeded:
		message, err := c.vet(body)
		if err != nil {
			return err
		}
		if !message.answers {
			return receipt.Refuse(receipt.UpstreamInvalid, "the reply is not a JSON-RPC response")
		}
		body, outcome = message.data, message.outcome
	default:
		// The status and the body of a refusal tell a client which revision to try, or
		// that its session is lost. The body need not be JSON-RPC.
		if message, err := c.vet(body); err == nil {
			body, outcome = message.data, message.outcome
		} else if bytes.Contains(body, []byte(`"result"`)) {
			body = nil // It may hold a list that was not filtered.
		}
		if !jsonrpc.IsJSON(response.Header) {
			contentType = "text/plain; charset=utf-8"
		}
		for _, name := range []string{"Allow", "Retry-After"} {
			if value := c.pass.ScrubText(response.Header.Get(name)); value != "" {
				c.w.Header().Set(name, value)
			}
		}
	}
	if err := c.pass.Finish(outcome); err != nil {
		return err
	}

	header := c.w.Header()
	header["Cache-Control"] = []string{"no-store"}
	if len(body) > 0 {
		header["Content-Type"] = []string{contentType}
		header["Content-Length"] = []string{strconv.Itoa(len(body))}
	}
	c.w.WriteHeader(response.StatusCode)
	sse.WriteWhole(c.w, body)
	return nil
}
